"""Whether the scores that were read can be ratings. `rows` holds a row for each score."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.stats.agreement import others_mean
from dalt_eval.stats.weighted import concordance
from dalt_eval.voice.scales import CAPEV_QUALITIES, SCALES, SEVERITY

MAX_RECORDINGS = 20_000
MAX_RATERS = 1_000
MAX_SCALES = 50
MIN_CONCORDANCE, MIN_SHARE_OF_BEST = 0.3, 0.8  # of one column with the mean of the others
SUMMARY_ROUNDING = 0.01  # as a share of the highest score
SUMMARY_ROWS = 100
MIN_TWIN_CORRELATION = 0.6  # of one quality on both instruments; on PVQD, each pair reaches 0.96
MIN_TWIN_RECORDINGS = 30


def cells(rows: pd.DataFrame, column: str = "column") -> pd.Series:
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
    """The same quality on both instruments should rank the recordings alike."""
    for capev in CAPEV_QUALITIES:
        grbas = "grbas_grade" if capev == SEVERITY else f"grbas_{capev}"
        both = consensus.reindex(columns=[capev, grbas])
        if (r := both.corr(min_periods=MIN_TWIN_RECORDINGS).iloc[0, 1]) < MIN_TWIN_CORRELATION:
            yield (
                f"Warning: {capev} and {grbas} rate the same quality, but correlate at only "
                f"{r:.2f}. Check that each score stands beside the right id."
            )


def check_raters(rows: pd.DataFrame) -> None:
    """A mere name may head a rater's scores, the patients' weight, or the median of its row.

    So such columns pass only if all agree about as well with the others, and none sums them up.
    """
    rows = rows[~rows["is_mean"]]
    rows = rows[rows["scale"].isin(rows.loc[~rows["is_sure"], "scale"].unique())]
    if rows.empty:
        return
    by_scale = [
        _concordances(part.pivot_table("score", "recording", "rater", "first"))
        for _, part in rows.groupby("scale")
    ]
    found = pd.DataFrame(by_scale).mean()[rows["rater"].unique()]
    if len(odd := found.index[found < max(MIN_CONCORDANCE, MIN_SHARE_OF_BEST * found.max())]):
        raise DaltError(
            f"{rows.loc[~rows['is_sure'], 'source'].iloc[0]}: it is unclear which of these are "
            f"raters: {', '.join(found.index)}. The numbers under {found[odd].idxmin()} do not "
            "behave like another rater's. Name the raters with --raters, as in --raters KT MV."
        )


def _concordances(table: pd.DataFrame) -> dict[str, float]:
    """Of each column with the mean of the others; 0 if it stands alone or sums them up."""
    scores, found = table.to_numpy(float), dict.fromkeys(table, 0.0)
    rounding = SUMMARY_ROUNDING * np.nanmax(scores)
    for at, (rater, others) in enumerate(zip(table, others_mean(scores).T, strict=True)):
        shared = np.flatnonzero(np.isfinite(others))
        own, first = scores[shared, at], scores[shared[:SUMMARY_ROWS]]
        rest = np.delete(first, at, axis=1)
        if len(own) and not any(
            rest.shape[1] > 1 and np.allclose(first[:, at], summary(rest, axis=1), atol=rounding)
            for summary in (np.nanmean, np.nanmedian, np.nanmin, np.nanmax)
        ):
            weights = np.ones((1, len(own)))
            found[rater] = np.nan_to_num(concordance(own, others[shared], weights)[0])
    return found
