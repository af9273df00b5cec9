"""One table of ratings, in any layout, as a row for each score."""

import numpy as np
import pandas as pd

from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.tables import BLANKS, cell_name, fold, numbers
from dalt_eval.voice.ratings.columns import OWN_IDS, Declared, Layout, rater_name
from dalt_eval.voice.ratings.identifiers import SUMMARY_ROWS, bare_id
from dalt_eval.voice.scales import instrument_named, scales_named

UNNAMED_SCALE = "score"
KEY = ["recording", "scale", "rater", "trial"]
VISIT_COLUMNS = ("visit", "timepoint", "time_point")


def score_rows(
    table: pd.DataFrame,
    layout: Layout,
    label: str,
    scale: str | None,
    declared: Declared,
    remarks: list[str],
) -> pd.DataFrame:
    """Turn a table of ratings into a row for each score. `label` is its file's and sheet's name."""
    source, roles = table.attrs["source"], layout.roles
    table = _without_summary(table, roles["recording"], remarks)
    given = {role: table[column] for role, column in roles.items()}
    if "trial" in roles:
        given["trial"] = numbers(table, roles["trial"])
    parts = []
    for column in layout.scores:
        part = {"speaker": "", "site": "", "scale": "", "rater": "", "trial": np.nan} | given
        if column.scale:
            part["scale"] = column.scale
        if column.rater:
            part["rater"] = column.rater
        if column.trial:
            part["trial"] = float(column.trial)
        part |= {"score": numbers(table, column.name, BLANKS), "is_mean": column.is_mean}
        parts.append(pd.DataFrame(part).assign(column=column.name).dropna(subset="score"))
    rows = pd.concat(parts).rename_axis("row").sort_index(kind="stable").reset_index()
    if rows.empty:
        return rows
    _check_filled(rows, table, roles)
    rows["source"], rows["id_column"] = source, roles["recording"]
    rows["recording"] = rows["recording"].map({i: bare_id(i) for i in rows["recording"].unique()})
    rows["rater"] = rows["rater"].map({r: rater_name(r) for r in rows["rater"].unique()})
    rows["scale"] = _scale_names(rows, label, scale)
    _check_repeats(rows, table[layout.unread])
    return _number_repeats(rows, table, declared)


def _without_summary(table: pd.DataFrame, column: str, remarks: list[str]) -> pd.DataFrame:
    """Drop the last rows if they are headed Mean, SD and the like. A lone `Max` is a name."""
    ids = table[column]
    is_summary = ids.str.fullmatch(SUMMARY_ROWS)[::-1].cummin()[::-1].astype(bool)
    if set(ids[is_summary].str.casefold()) <= {"max"}:
        return table
    names = ", ".join(ids[is_summary])
    remarks.append(f"{table.attrs['source']}: these summary rows were not read: {names}.")
    return table[~is_summary]


def _check_filled(rows: pd.DataFrame, table: pd.DataFrame, roles: dict[str, str]) -> None:
    for role in roles.keys() & {"recording", "rater", "scale"}:
        if len(blank := rows.loc[rows[role] == "", "row"].unique()):
            cells = [cell_name(table, row, roles[role]) for row in blank]
            advice = "Fill in every row, or remove its scores."
            raise DaltError(listing(f"These rows have a score but no {role}", cells, advice))


def _check_repeats(rows: pd.DataFrame, unread: pd.DataFrame) -> None:
    """Refuse two scores for one rating that another column, such as a date, tells apart."""
    twins = rows[rows.duplicated([*KEY, "is_mean"], keep=False)]
    for column, cells in unread.items():
        # Two visits are two recordings, even if different raters scored them.
        seen, key = (rows, ["recording"]) if column in VISIT_COLUMNS else (twins, KEY)
        seen = seen.assign(detail=cells[seen["row"]].to_numpy())
        seen = seen.drop_duplicates([*key, "detail"])
        if len(later := seen[seen.duplicated(key)]):
            raise DaltError(
                f"{cell_name(unread, later['row'].iloc[0], str(column))}: "
                f"{later['recording'].iloc[0]} was already scored with another {column}. If these "
                f"are two visits, {OWN_IDS}. If the column names the rater, or numbers a rater's "
                "repeats, head it `rater` or `trial`."
            )


def _number_repeats(rows: pd.DataFrame, table: pd.DataFrame, declared: Declared) -> pd.DataFrame:
    """Give each score a trial. Unnumbered repeats count in order, if the user declared a retest."""
    rating = [rows["recording"].map(fold), "scale", "rater", "is_mean"]
    order = rows.groupby(rating).cumcount() + 1
    again = rows[rows["trial"].isna() & (order > 1) & ~rows["is_mean"]]
    if len(again) and not declared.is_retest:
        first = again.iloc[0]
        if_raters = "" if first["rater"] else " If it is another rater's, add a `rater` column."
        raise DaltError(
            f"{cell_name(table, first['row'], first['column'])}: {first['recording']} has a second "
            f"score.{if_raters} If it is of another visit, {OWN_IDS}. If a rater scored the same "
            "recording twice, add --retest."
        )
    rows["trial"] = rows["trial"].fillna(order.mask(rows["is_mean"], 1))
    # Repeated scores that name no rater are one rater's own, so they do not count as means.
    if rows["trial"].nunique() > 1:
        rows["rater"] = rows["rater"].mask((rows["rater"] == "") & ~rows["is_mean"], "1")
    return rows


def _scale_names(rows: pd.DataFrame, label: str, default: str | None) -> pd.Series:
    """Each score's scale. Roughness, breathiness and strain are on both CAPE-V and GRBAS, and
    count as on the instrument that the file's name or the table's other scales show.
    """
    if default is None:
        named = scales_named(label) if len(label) > 1 else []
        default = label if len({scale.quality for scale in named}) == 1 else UNNAMED_SCALE
    texts = rows["scale"].replace("", default)
    meanings = {text: scales_named(text) for text in texts.unique()}
    instruments = {scales[0].instrument for scales in meanings.values() if len(scales) == 1}
    instrument = instrument_named(default) or instrument_named(label)
    instrument = instrument or (instruments.pop() if len(instruments) == 1 else None)
    names = {}
    for text, scales in meanings.items():
        if len(scales) > 1 and instrument:
            scales = [scale for scale in scales if scale.instrument == instrument]
        elif len(scales) > 1:
            median = rows.loc[texts == text, "score"].median()
            scales = [scale for scale in scales if median <= scale.highest]
        if len(scales) > 1:
            options = " or ".join(f"'{scale.instrument} {scale.quality}'" for scale in scales)
            raise DaltError(
                f"{rows['source'][0]}: {text!r} could be {options}. "
                "Write which in the table, or pass it as --scale."
            )
        names[text] = scales[0].name if scales else text.casefold()
    return texts.map(names)
