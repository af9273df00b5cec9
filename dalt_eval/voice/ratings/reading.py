"""Reading perceptual ratings: PVQD's files as published, and one's own, long or wide."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.base.tables import WORKBOOK_SUFFIXES, NoHeader, read_tables
from dalt_eval.voice.ratings.columns import Layout, read_layout
from dalt_eval.voice.ratings.identifiers import pvqd_sites
from dalt_eval.voice.ratings.score_rows import KEY, rater_name, score_rows
from dalt_eval.voice.scales import CAPEV_QUALITIES, SCALES, SEVERITY, in_order

MAX_RECORDINGS = 20_000
MAX_RATERS = 1_000
MAX_SCALES = 50
MAX_SCORES = 2_000_000
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
MIN_TWIN_CORRELATION = 0.6  # of one quality on both instruments; on PVQD, each pair reaches 0.96
MIN_TWIN_RECORDINGS = 30
WANTED = "a column of ids (file, recording or id) and columns of scores"


@dataclass(frozen=True, eq=False)
class Ratings:
    scores: pd.DataFrame  # recording, scale, rater, trial (from 1), score
    means: pd.DataFrame  # recording, scale, score: where only the raters' mean was given
    recordings: pd.DataFrame  # by recording: the `cell` of its id, `speaker` and `site` (or "")
    are_slots: bool  # the raters' names are columns that different people filled
    remarks: tuple[str, ...] = ()

    @cached_property
    def scales(self) -> list[str]:
        return in_order([*self.scores["scale"].unique(), *self.means["scale"].unique()])

    def by_rater(self, scale: str, trial: int | None = None) -> pd.DataFrame:
        """A row for every recording and a column a rater: one trial, or the mean of all."""
        scores = self.scores[self.scores["scale"] == scale]
        scores = scores if trial is None else scores[scores["trial"] == trial]
        table = scores.groupby(["recording", "rater"])["score"].mean().unstack()
        return table.reindex(self.recordings.index, columns=sorted(table, key=_natural))

    def consensus(self, scale: str) -> pd.Series:
        """The mean over the raters, each counted once; NaN for a recording that has no rating."""
        given = self.means[self.means["scale"] == scale].set_index("recording")["score"]
        return self.by_rater(scale).mean(axis=1).astype(float).fillna(given)

    def dispersion(self, scale: str, *, over_all_ratings: bool = False) -> pd.Series:
        """The sample SD of the raters' means, or of the single ratings."""
        if not over_all_ratings:
            return self.by_rater(scale).std(axis=1).astype(float)
        scores = self.scores[self.scores["scale"] == scale]
        return scores.groupby("recording")["score"].std().reindex(self.recordings.index)

    def of_recordings(self, recordings: Sequence[str]) -> "Ratings":
        return replace(
            self,
            scores=self.scores[self.scores["recording"].isin(recordings)],
            means=self.means[self.means["recording"].isin(recordings)],
            recordings=self.recordings.loc[list(recordings)],
        )

    def of_raters(self, raters: Sequence[str]) -> "Ratings":
        known, wanted = set(self.scores["rater"]), {rater_name(rater) for rater in raters}
        if unknown := sorted(wanted - known):
            names = ", ".join(sorted(known, key=_natural))
            raise DaltError(f"There is no rater {unknown[0]}. The ratings have: {names}.")
        return replace(
            self, scores=self.scores[self.scores["rater"].isin(wanted)], means=self.means[:0]
        )


def read_ratings(paths: Sequence[Path], scale: str | None = None) -> Ratings:
    """Read files, and the tables in folders. `scale` serves for scores whose table names none."""
    remarks, parts, n_scores = list[str](), [], 0
    for table, layout, label in _tables(paths, remarks):
        parts.append(score_rows(table, layout, label, scale, remarks))
        if (n_scores := n_scores + len(parts[-1])) > MAX_SCORES:
            raise DaltError(f"The ratings hold over {MAX_SCORES:,} scores, which is the limit.")
    if not n_scores:
        raise DaltError(
            "\n".join([f"There are no ratings in {', '.join(map(str, paths))}.", *remarks])
        )
    rows = pd.concat([part for part in parts if len(part)], ignore_index=True)
    rows["recording"] = rows.groupby(rows["recording"].str.casefold())["recording"].transform(
        "first"
    )
    _check_limits(rows)
    _check_ranges(rows)
    recordings = _recordings(rows)
    sites = pvqd_sites(recordings.index)
    if sites and not recordings["site"].any():
        recordings["site"] = pd.Series(sites)

    scores = _without_copies(rows[~rows["is_mean"]]).sort_values("trial", kind="stable")
    scores["trial"] = scores.groupby(KEY[:3]).cumcount() + 1
    rated = pd.MultiIndex.from_frame(scores[KEY[:2]])
    means = rows[rows["is_mean"] & ~pd.MultiIndex.from_frame(rows[KEY[:2]]).isin(rated)]
    means = _without_copies(means).groupby(KEY[:2], as_index=False)["score"].mean()
    if others := [name for name in rows["scale"].unique() if name not in SCALES]:
        remarks.append(
            f"Not a CAPE-V or GRBAS scale, so its range was not checked: {', '.join(others)}."
        )
    are_slots = bool(sites) or bool(rows["is_slot"].any())
    remarks += _suspicions(pd.concat([scores, means]).pivot_table("score", "recording", "scale"))
    return Ratings(scores[[*KEY, "score"]], means, recordings, are_slots, tuple(remarks))


def _tables(
    paths: Sequence[Path], remarks: list[str]
) -> Iterator[tuple[pd.DataFrame, Layout, str]]:
    """Each table with its layout, and the names of its file and sheet."""
    for path in paths:
        is_folder = path.is_dir()
        files = sorted(path.rglob("[!.~]*")) if is_folder else [path]
        for file in files:
            if is_folder and file.suffix.lower() not in TABLE_SUFFIXES:
                continue
            tables = _tables_in(file, may_be_other=is_folder)
            if not tables:
                remarks.append(f"No ratings were recognised in {file}.")
            has_clear_sheet = not all(layout.is_guess for _, layout in tables)
            for table, layout in tables:
                source = table.attrs["source"]
                if layout.is_guess and has_clear_sheet:
                    remarks.append(f"No ratings were recognised in {source}.")
                else:
                    label = file.stem + source.removeprefix(str(file))
                    yield table, layout, label


def _tables_in(file: Path, *, may_be_other: bool) -> list[tuple[pd.DataFrame, Layout]]:
    """In a folder, a table counts only if its header speaks of raters, scales or scores."""
    layouts = []

    def is_header(names: list[str]) -> bool:
        layout = read_layout(names)
        if layout is None or (may_be_other and layout.is_guess):
            return False
        layouts.append(layout)
        return True

    try:
        return list(zip(read_tables(file, is_header, WANTED), layouts, strict=True))
    except NoHeader:
        if may_be_other:
            return []
        raise


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _cells(rows: pd.DataFrame, column: str = "column") -> pd.Series:
    return rows["source"] + ", row " + rows["row"].astype(str) + ", column " + rows[column]


def _check_limits(rows: pd.DataFrame) -> None:
    limits = {"recording": MAX_RECORDINGS, "rater": MAX_RATERS, "scale": MAX_SCALES}
    for name, limit in limits.items():
        if (number := rows[name].nunique()) > limit:
            raise DaltError(f"The ratings have {counted(number, name)}; the limit is {limit:,}.")


def _check_ranges(rows: pd.DataFrame) -> None:
    highest = rows["scale"].map({name: scale.highest for name, scale in SCALES.items()})
    wrong = rows[highest.notna() & ~rows["score"].between(0, highest)]
    if len(wrong):
        cells = [
            f"{cell}: {score:g}, where {scale} runs from 0 to {SCALES[scale].highest:g}"
            for cell, score, scale in zip(
                _cells(wrong), wrong["score"], wrong["scale"], strict=True
            )
        ]
        advice = "Correct them; leave a missing rating blank."
        raise DaltError(listing("These scores are outside their scale", cells, advice))


def _suspicions(consensus: pd.DataFrame) -> Iterator[str]:
    """The same quality on both instruments should rank the recordings alike."""
    for capev in CAPEV_QUALITIES:
        grbas = "grbas_grade" if capev == SEVERITY else f"grbas_{capev}"
        both = consensus.reindex(columns=[capev, grbas])
        if (r := both.corr(min_periods=MIN_TWIN_RECORDINGS).iloc[0, 1]) < MIN_TWIN_CORRELATION:
            yield (
                f"Warning: {capev} and {grbas} rate the same quality, but correlate at only "
                f"{r:.2f}. Check that each score stands beside the right id."
            )


def _without_copies(rows: pd.DataFrame) -> pd.DataFrame:
    """The same score may stand in two files, as in PVQD's workbooks; two scores may not."""
    first = rows.index.to_series().groupby([rows[name] for name in KEY]).transform("first")
    earlier = rows.loc[first].set_axis(rows.index)
    differs = (rows["score"] - earlier["score"]).abs() > 1e-6
    if differs.any():
        here, there = (
            _cells(part) + " has " + part["score"].map("{:g}".format)
            for part in (rows[differs], earlier[differs])
        )
        advice = "Remove one, or tell them apart with a `rater` or a `trial` column."
        headline = "There are two scores for the same recording, scale, rater and trial"
        raise DaltError(listing(headline, list(there + ", but " + here), advice))
    return rows[rows.index == first].copy()


def _recordings(rows: pd.DataFrame) -> pd.DataFrame:
    firsts = rows.drop_duplicates("recording").set_index("recording")
    recordings = pd.DataFrame({"cell": _cells(firsts, "id_column")})
    for name in ("speaker", "site"):
        stated = rows[rows[name] != ""]
        stated = stated.assign(**{name: stated[name].str.upper()})
        stated = stated.drop_duplicates(["recording", name])
        if len(twice := stated[stated.duplicated("recording")]):
            raise DaltError(
                f"{_cells(twice, 'id_column').iloc[0]}: {twice['recording'].iloc[0]} has a second "
                f"{name}, {twice[name].iloc[0]}. Give each recording an id of its own."
            )
        recordings[name] = stated.set_index("recording")[name].reindex(firsts.index).fillna("")
    return recordings.sort_index(key=lambda ids: ids.str.casefold())
