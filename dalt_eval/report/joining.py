"""A user's own figures for each system, such as an equal error rate, beside the scores."""

from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from dalt_eval.base.errors import MAX_LISTED, DaltError
from dalt_eval.base.tables import BLANKS, as_table, numbers, read_table
from dalt_eval.scores.breakdown import LEVELS
from dalt_eval.scores.comparable import printable

MAX_COLUMNS = 20
THOUSANDS = r"-?[1-9]\d{0,2},\d{3}"  # or three decimals
FIGURES = ("scores", "human", "calibration", *LEVELS)


def join_columns(
    table: pd.DataFrame, source: pd.DataFrame | Path | str, own_names: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The table with the source's columns, and a note for each system that the source lacks.

    A row is found by the name that the system is shown under, or else by its own.
    """
    if isinstance(source, pd.DataFrame):
        cells = as_table(source, ["system"], "The table to join")
    else:
        cells = read_table(Path(source), ["system"])
    place, headers = cells.attrs["source"], cells.attrs["headers"]
    columns = [column for column in cells if column != "system"]
    if not 0 < len(columns) <= MAX_COLUMNS:
        raise DaltError(f"{place} needs 1 to {MAX_COLUMNS} columns beside `system`.")
    if taken := [column for column in columns if column in (*table.columns, *FIGURES)]:
        raise DaltError(f"{place} has a column {headers[taken[0]]}, as we do. Rename it.")

    listed, rows, notes = cells["system"].map(printable), {}, {}
    for name, own in own_names.items():
        is_unique = list(own_names.values()).count(own) == 1 and own not in own_names
        found = listed.index[listed == (own if is_unique and name not in set(listed) else name)]
        if len(found) > 1:
            raise DaltError(f"{place} has {len(found)} rows for {name}. Keep one.")
        if len(found):
            rows[name] = found[0]
        else:
            nearest = get_close_matches(name, set(listed) - set(own_names), n=1)
            hint = "".join(f"; the nearest is {other}" for other in nearest)
            notes[name] = [f"No row in the joined table{hint}."]
    if not rows:
        raise DaltError(
            f"{place} has no row for any of {', '.join(own_names)}. "
            f"Its systems are: {', '.join(filter(None, listed[:MAX_LISTED])) or 'none'}."
        )
    cells = cells.loc[list(rows.values())]
    joined = pd.DataFrame(dict(_column(cells, c, printable(headers[c])) for c in columns))
    return table.join(joined.set_axis(list(rows)), on="system"), notes


def _column(cells: pd.DataFrame, column: str, header: str) -> tuple[str, pd.Series]:
    """Numbers if every cell is one, or every cell a percentage; or else the text as typed."""
    text = cells[column].mask(cells[column].str.casefold().isin(BLANKS), "")
    is_percent = bool((text != "").any() and text[text != ""].str.endswith("%").all())
    plain = text.str.removesuffix("%").str.strip() if is_percent else text
    with_comma = plain[plain.str.contains(",")]
    if with_comma.empty or not with_comma.str.fullmatch(THOUSANDS).all():
        with suppress(DaltError):
            values = numbers(cells.assign(**{column: plain}), column)
            return header + " (%)" * (is_percent and "%" not in header), values
    return header, cells[column].map(printable)
