"""A user's own figures for each system, such as an equal error rate, beside the scores."""

from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from dalt_eval.base.errors import MAX_LISTED, DaltError
from dalt_eval.base.tables import BLANKS, as_table, numbers, read_table
from dalt_eval.scores.breakdown import LEVELS
from dalt_eval.scores.loading import printable

MAX_COLUMNS = 20
# In a number such as 1,250, the comma could mark either thousands or decimals.
AMBIGUOUS_COMMA = r"-?[1-9]\d{0,2},\d{3}"
FIGURES = ("scores", "curves", "baselines", "human", "calibration", *LEVELS)


def join_columns(
    table: pd.DataFrame, source: pd.DataFrame | Path | str, own_names: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Add the user's own measures of each system, such as an error rate, to the scores.

    Also returns a note for each system that the user's table, `source`, lacks. `own_names` gives
    each system's original name, by the name under which it is shown. A row of `source` may have
    either.
    """
    if isinstance(source, pd.DataFrame):
        cells = as_table(source, ["system"], "The table to join")
    else:
        cells = read_table(Path(source), ["system"])
    place, headers = cells.attrs["source"], cells.attrs["headers"]
    columns = [column for column in cells if column != "system"]
    if not 0 < len(columns) <= MAX_COLUMNS:
        raise DaltError(f"{place} needs 1 to {MAX_COLUMNS} columns beside `system`.")
    listed = cells["system"].map(printable)
    rows, notes = {}, {}
    for name, own in own_names.items():
        is_unambiguous = list(own_names.values()).count(own) == 1 and own not in own_names
        wanted = own if is_unambiguous and name not in set(listed) else name
        found = listed.index[listed == wanted]
        if len(found) > 1:
            raise DaltError(f"{place} has {len(found)} rows for {name}. Keep one.")
        if len(found):
            rows[name] = found[0]
        else:
            nearest = get_close_matches(name, set(listed) - set(own_names), n=1)
            hint = f"; the nearest is {nearest[0]}" if nearest else ""
            notes[name] = [f"No row in the joined table{hint}."]
    if not rows:
        raise DaltError(
            f"{place} has no row for any of {', '.join(own_names)}. "
            f"Its systems are: {', '.join(filter(None, listed[:MAX_LISTED])) or 'none'}."
        )
    cells = cells.loc[list(rows.values())]
    joined = {}
    for column in columns:
        heading, values = _column(cells, column, printable(headers[column]))
        # A user's column of numbers can be plotted under its name, so the name must not be that of
        # a built-in figure either.
        if column in table or (column in FIGURES and pd.api.types.is_numeric_dtype(values)):
            raise DaltError(f"{place} has a column {headers[column]}, as we do. Rename it.")
        joined[heading] = values
    return table.join(pd.DataFrame(joined).set_axis(list(rows)), on="system"), notes


def _column(cells: pd.DataFrame, column: str, header: str) -> tuple[str, pd.Series]:
    """Read a user's column as numbers if all cells are numbers or percentages, else as text.

    Returns the column's heading and its values.
    """
    text = cells[column].mask(cells[column].str.casefold().isin(BLANKS), "")
    is_percent = bool((text != "").any() and text[text != ""].str.endswith("%").all())
    plain = text.str.removesuffix("%").str.strip() if is_percent else text
    with_comma = plain[plain.str.contains(",")]
    if with_comma.empty or not with_comma.str.fullmatch(AMBIGUOUS_COMMA).all():
        with suppress(DaltError):
            values = numbers(cells.assign(**{column: plain}), column)
            return (f"{header} (%)" if is_percent and "%" not in header else header), values
    return header, cells[column].map(printable)
