"""Reading perceptual ratings: PVQD's files as published, and one's own, long or wide."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from dalt_eval.base.arguments import user_facing
from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.tables import WORKBOOK_SUFFIXES, NoHeader, column_name, fold, read_tables
from dalt_eval.voice.ratings import checks
from dalt_eval.voice.ratings.columns import (
    OWN_IDS,
    ROLE_COLUMNS,
    Declared,
    Layout,
    ask_for_raters,
    is_numbered_rater,
    rater_key,
    rater_name,
    read_layout,
)
from dalt_eval.voice.ratings.identifiers import id_column, pvqd_sites
from dalt_eval.voice.ratings.notations import in_plain_numbers
from dalt_eval.voice.ratings.score_rows import KEY, score_rows
from dalt_eval.voice.scales import SCALES, in_order

MAX_SCORES = 2_000_000
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
WANTED = "a column of ids (file, recording or id) and columns of scores"


@dataclass(frozen=True, eq=False)
class Ratings:
    # A row for each single score, with the columns recording, scale, rater, trial and score.
    scores: pd.DataFrame
    # The raters' mean for each recording and scale on which no single scores were given.
    means: pd.DataFrame
    # Each recording's speaker and site, and the cell of the table in which its id stands.
    recordings: pd.DataFrame
    are_slots: bool  # different people filled each rater's column, as in PVQD
    remarks: tuple[str, ...] = ()

    @cached_property
    def scales(self) -> list[str]:
        return in_order([*self.scores["scale"].unique(), *self.means["scale"].unique()])

    def by_rater(self, scale: str, trial: int | None = None) -> pd.DataFrame:
        """One scale's scores as recordings by raters, from one trial or averaged over all."""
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


@user_facing
def read_ratings(
    paths: Sequence[Path],
    scale: str | None = None,
    raters: Sequence[str] = (),
    slots: bool = False,
    retest: bool = False,
) -> Ratings:
    """Read clinicians' ratings from CSV or xlsx files, or from folders of them.

    `raters` says which columns, sheets or files are raters', and leaves out all other scores.
    `slots` says that different people filled each rater's column. `retest` says that a rater's
    several scores for one id are repeats on the same recording, and not visits.
    """
    remarks = list[str]()
    declared = Declared([rater_key(rater) for rater in raters], retest)
    rows = _all_rows(paths, scale, declared, remarks)
    # An id or a rater that is spelt in several ways takes its first spelling.
    for name, key in (("recording", fold), ("rater", column_name)):
        keys = rows[name].map({spelling: key(spelling) for spelling in rows[name].unique()})
        rows[name] = rows.groupby(keys)[name].transform("first")
    if raters:
        rows = _of_raters(rows, raters)
    checks.check_limits(rows)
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
    are_slots = slots or (
        bool(sites) and all(name.isdecimal() for name in scores["rater"].unique())
    )
    remarks += checks.suspicions(
        pd.concat([scores, means]).pivot_table("score", "recording", "scale")
    )
    return Ratings(scores[[*KEY, "score"]], means, recordings, are_slots, tuple(remarks))


def _all_rows(
    paths: Sequence[Path], scale: str | None, declared: Declared, remarks: list[str]
) -> pd.DataFrame:
    """A row for each score in all the tables."""
    parts, unread, questions, n_scores = [], dict[str, None](), [], 0
    for table, layout, file in _tables(paths, declared, remarks):
        source = table.attrs["source"]
        if layout.possible_raters:
            question = layout.objection or ask_for_raters(layout.possible_raters, "columns")
            if declared.raters and not layout.objection:
                question = f"no column is headed {' or '.join(declared.raters)}, so {question}"
            # Among other sheets or files, a table with bare headers may hold demographics.
            # So the user is asked about its raters only if nothing else was read.
            questions.append((file, f"{source}: {question}"))
        elif layout.objection and (layout.scores or file in paths):
            raise DaltError(f"{source}: {layout.objection}")
        if layout.possible_raters or not layout.scores:
            remarks.append(f"No ratings were recognised in {source}.")
            continue
        unread |= dict.fromkeys(layout.unread)
        sheet = source.removeprefix(str(file)).removeprefix(" (sheet ").removesuffix(")")
        rows = score_rows(table, layout, f"{file.stem} {sheet}".strip(), scale, declared, remarks)
        if len(rows):
            parts.append(rows.assign(file=file, sheet=sheet))
        n_scores += len(rows)
        if n_scores > MAX_SCORES:
            raise DaltError(f"The ratings hold over {MAX_SCORES:,} scores, which is the limit.")
    files_read = {part["file"].iloc[0] for part in parts}
    for file, question in questions:
        if not parts or (file in paths and file not in files_read):
            raise DaltError(question)
    if unread:
        remarks.append(f"These columns were not read as scores: {', '.join(unread)}.")
    if not parts:
        headline = f"There are no ratings in {', '.join(map(str, paths))}."
        advice = "Head scores with their scale or rater, or name the raters' columns with --raters."
        raise DaltError("\n".join([headline, *remarks, advice]))
    return _with_a_table_per_rater(pd.concat(parts, ignore_index=True), declared)


def _tables(
    paths: Sequence[Path], declared: Declared, remarks: list[str]
) -> Iterator[tuple[pd.DataFrame, Layout, Path]]:
    """Each sheet that has a column of ids, with its layout and its file."""

    def is_header(names: list[str]) -> bool:
        return bool(id_column(names)) and len(set(names) - {""}) > 1

    for path in paths:
        inside = (file for file in path.rglob("[!.~]*") if file.suffix.lower() in TABLE_SUFFIXES)
        for file in sorted(inside) if path.is_dir() else [path]:
            try:
                tables = read_tables(file, is_header, WANTED, ungrouped=ROLE_COLUMNS)
            except NoHeader:
                if file == path:
                    raise
                remarks.append(f"No ratings were recognised in {file}.")
                continue
            for table in tables:
                plain = in_plain_numbers(table)
                yield plain, read_layout(plain, declared), file


def _with_a_table_per_rater(rows: pd.DataFrame, declared: Declared) -> pd.DataFrame:
    """Scores that name no rater belong to the one whom their sheet or file is named after.

    In a table that is not named after a rater, they are the raters' means.
    """
    is_nameless = (rows["rater"] == "") & ~rows["is_mean"]
    nameless = rows[is_nameless]
    stems = nameless["file"].map(lambda file: file.stem).astype(str)
    has_several_sheets = nameless.groupby("file")["sheet"].transform("nunique") > 1
    titles = nameless["sheet"].where(has_several_sheets, stems)
    raters = {
        title: rater_name(title)
        for title in titles.unique()
        if rater_key(title) in declared.raters or is_numbered_rater(title)
    }
    if not raters:
        distinct = nameless.drop_duplicates([*KEY, "score"])
        clashes = distinct.index[distinct.duplicated(KEY, keep=False)]
        if titles[clashes].nunique() > 1:
            question = ask_for_raters(list(titles.unique()), "sheets or files")
            raise DaltError(f"{nameless['source'][clashes[0]]}: {question}")
    rows.loc[is_nameless, "rater"] = [raters.get(title, "") for title in titles]
    rows["is_mean"] |= rows["rater"] == ""
    return rows


def _of_raters(rows: pd.DataFrame, raters: Sequence[str]) -> pd.DataFrame:
    known = {column_name(name): name for name in rows.loc[~rows["is_mean"], "rater"].unique()}
    if unknown := [rater for rater in raters if rater_key(rater) not in known]:
        names = ", ".join(sorted(known.values(), key=_natural)) or "only means"
        raise DaltError(f"There are no scores by a rater {unknown[0]}. Found: {names}.")
    return rows[rows["rater"].isin([known[rater_key(r)] for r in raters]) & ~rows["is_mean"]]


def _natural(name: str) -> list[str]:
    """A sort key under which rater 2 comes before rater 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _without_copies(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop a score that stands in two files, as in PVQD's workbooks. Refuse it if they differ."""
    first = rows.index.to_series().groupby([rows[name] for name in KEY]).transform("first")
    earlier = rows.loc[first].set_axis(rows.index)
    differs = (rows["score"] - earlier["score"]).abs() > 1e-6
    if differs.any():
        here, there = [
            checks.cells(part) + " has " + part["score"].map("{:g}".format)
            for part in (rows[differs], earlier[differs])
        ]
        advice = (
            f"If they are of two visits, {OWN_IDS}. Otherwise remove one, or tell them apart with "
            "a `rater` or a `trial` column."
        )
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
