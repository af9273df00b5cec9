"""Whether the scores that were read can be ratings. `rows` holds a row for each score."""

from collections.abc import Iterator

import pandas as pd

from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.voice.scales import CAPEV_QUALITIES, SCALES, SEVERITY

MAX_RECORDINGS = 20_000
MAX_RATERS = 1_000
MAX_SCALES = 50
# One quality's CAPE-V and GRBAS scores should correlate this well. On PVQD, each pair reaches 0.96.
MIN_TWIN_CORRELATION = 0.6
MIN_TWIN_RECORDINGS = 30


def cells(rows: pd.DataFrame, column: str = "column") -> pd.Series:
    """The file, row and column of each score, for an error message."""
    return rows["source"] + ", row " + rows["row"].astype(str) + ", column " + rows[column]


def check_limits(rows: pd.DataFrame) -> None:
    limits = {"recording": MAX_RECORDINGS, "rater": MAX_RATERS, "scale": MAX_SCALES}
    for name, limit in limits.items():
        if (number := rows[name].nunique()) > limit:
            raise DaltError(f"The ratings have {counted(number, name)}; the limit is {limit:,}.")


def check_ranges(rows: pd.DataFrame) -> None:
    highest = rows["scale"].map({name: scale.highest for name, scale in SCALES.items()})
    wrong = rows[highest.notna() & ~rows["score"].between(0, highest)]
    if len(wrong):
        lines = [
            f"{cell}: {score:g}, where {scale} runs from 0 to {SCALES[scale].highest:g}"
            for cell, score, scale in zip(cells(wrong), wrong["score"], wrong["scale"], strict=True)
        ]
        advice = "Correct them; leave a missing rating blank."
        raise DaltError(listing("These scores are outside their scale", lines, advice))


def suspicions(consensus: pd.DataFrame) -> Iterator[str]:
    """Warn where one quality's CAPE-V and GRBAS scores disagree, as in a misaligned column."""
    for capev in CAPEV_QUALITIES:
        grbas = "grbas_grade" if capev == SEVERITY else f"grbas_{capev}"
        both = consensus.reindex(columns=[capev, grbas])
        if (r := both.corr(min_periods=MIN_TWIN_RECORDINGS).iloc[0, 1]) < MIN_TWIN_CORRELATION:
            yield (
                f"Warning: {capev} and {grbas} rate the same quality, but correlate at only "
                f"{r:.2f}. Check that each score stands beside the right id."
            )
