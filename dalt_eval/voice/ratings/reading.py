"""Reading perceptual ratings: PVQD's files as published, and one's own, long or wide."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from dalt_eval.base.arguments import forgiving
from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.tables import WORKBOOK_SUFFIXES, NoHeader, column_name, read_tables
from dalt_eval.voice.ratings import checks
from dalt_eval.voice.ratings.columns import ROLE_COLUMNS, Layout, rater_key, read_layout
from dalt_eval.voice.ratings.identifiers import id_column, pvqd_sites
from dalt_eval.voice.ratings.score_rows import KEY, score_rows
from dalt_eval.voice.scales import SCALES, in_order

MAX_SCORES = 2_000_000
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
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


@forgiving
def read_ratings(
    paths: Sequence[Path], scale: str | None = None, raters: Sequence[str] = (), slots: bool = False
) -> Ratings:
    """Read files, and the tables in folders. `scale` serves for scores whose table names none.

    `raters` says which columns are raters, and leaves out everyone else's scores. `slots` says that
    different people filled each rater's column.
    """
    remarks = list[str]()
    rows = _all_rows(paths, scale, {rater_key(rater) for rater in raters}, remarks)
    for name, key in (("recording", str.casefold), ("rater", column_name)):
        keys = rows[name].map({spelling: key(spelling) for spelling in rows[name].unique()})
        rows[name] = rows.groupby(keys)[name].transform("first")
    rows = _of_raters(rows, raters) if raters else rows
    checks.check_limits(rows)
    if not raters:
        checks.check_raters(rows)
    checks.check_ranges(rows)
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
    are_slots = slots or bool(sites) or bool(rows["is_slot"].any())
    remarks += checks.suspicions(
        pd.concat([scores, means]).pivot_table("score", "recording", "scale")
    )
    return Ratings(scores[[*KEY, "score"]], means, recordings, are_slots, tuple(remarks))


def _all_rows(
    paths: Sequence[Path], scale: str | None, raters: set[str], remarks: list[str]
) -> pd.DataFrame:
    parts, unread, n_scores = [], dict[str, None](), 0
    for table, layout, label in _tables(paths, raters, remarks):
        if layout.objection:
            raise DaltError(f"{table.attrs['source']}: {layout.objection}")
        unread |= dict.fromkeys(layout.unread)
        if layout.scores and len(part := score_rows(table, layout, label, scale, remarks)):
            parts.append(part)
            if (n_scores := n_scores + len(part)) > MAX_SCORES:
                raise DaltError(f"The ratings hold over {MAX_SCORES:,} scores, which is the limit.")
    if unread:
        remarks.append(f"These columns were not read as scores: {', '.join(unread)}.")
    if not parts:
        headline = f"There are no ratings in {', '.join(map(str, paths))}."
        advice = "Head scores with their scale or rater, or name the raters' columns with --raters."
        raise DaltError("\n".join([headline, *remarks, advice]))
    return pd.concat(parts, ignore_index=True)


def _tables(
    paths: Sequence[Path], raters: set[str], remarks: list[str]
) -> Iterator[tuple[pd.DataFrame, Layout, str]]:
    """Each table with its layout, and the names of its file and sheet.

    In a folder, or beside a sheet that is marked as ratings, a table must be marked too.
    """
    for path in paths:
        inside = (file for file in path.rglob("[!.~]*") if file.suffix.lower() in TABLE_SUFFIXES)
        for file in sorted(inside) if path.is_dir() else [path]:
            try:
                tables = tables_with_ids(file)
            except NoHeader:
                if file == path:
                    raise
                remarks.append(f"No ratings were recognised in {file}.")
                continue
            layouts = [read_layout(table, raters) for table in tables]
            needs_mark = file != path or any(layout.is_marked for layout in layouts)
            for table, layout in zip(tables, layouts, strict=True):
                source = table.attrs["source"]
                if needs_mark and not layout.is_marked:
                    remarks.append(f"No ratings were recognised in {source}.")
                else:
                    yield table, layout, file.stem + source.removeprefix(str(file))


def tables_with_ids(file: Path) -> list[pd.DataFrame]:
    def is_header(names: list[str]) -> bool:
        return bool(id_column(names)) and len(set(names) - {""}) > 1

    return read_tables(file, is_header, WANTED, ungrouped=ROLE_COLUMNS)


def _of_raters(rows: pd.DataFrame, raters: Sequence[str]) -> pd.DataFrame:
    known = {column_name(name): name for name in rows.loc[~rows["is_mean"], "rater"].unique()}
    if unknown := [rater for rater in raters if rater_key(rater) not in known]:
        names = ", ".join(sorted(known.values(), key=_natural)) or "only means"
        raise DaltError(f"There are no scores by a rater {unknown[0]}. Found: {names}.")
    return rows[rows["rater"].isin([known[rater_key(r)] for r in raters]) & ~rows["is_mean"]]


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _without_copies(rows: pd.DataFrame) -> pd.DataFrame:
    """The same score may stand in two files, as in PVQD's workbooks; two scores may not."""
    first = rows.index.to_series().groupby([rows[name] for name in KEY]).transform("first")
    earlier = rows.loc[first].set_axis(rows.index)
    differs = (rows["score"] - earlier["score"]).abs() > 1e-6
    if differs.any():
        here, there = (
            checks.cells(part) + " has " + part["score"].map("{:g}".format)
            for part in (rows[differs], earlier[differs])
        )
        advice = "Remove one, or tell them apart with a `rater` or a `trial` column."
        headline = "There are two scores for the same recording, scale, rater and trial"
        raise DaltError(listing(headline, list(there + ", but " + here), advice))
    return rows[rows.index == first].copy()


def _recordings(rows: pd.DataFrame) -> pd.DataFrame:
    firsts = rows.drop_duplicates("recording").set_index("recording")
    recordings = pd.DataFrame({"cell": checks.cells(firsts, "id_column")})
    for name in ("speaker", "site"):
        stated = rows[rows[name] != ""]
        stated = stated.assign(**{name: stated[name].str.upper()})
        stated = stated.drop_duplicates(["recording", name])
        if len(twice := stated[stated.duplicated("recording")]):
            cell, row = checks.cells(twice, "id_column").iloc[0], twice.iloc[0]
            raise DaltError(
                f"{cell}: {row['recording']} has a second {name}, {row[name]}. "
                "Give each recording an id of its own."
            )
        recordings[name] = stated.set_index("recording")[name].reindex(firsts.index).fillna("")
    return recordings.sort_index(key=lambda ids: ids.str.casefold())
