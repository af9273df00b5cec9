"""Turning the text cells of a listening test's tables into checked values."""

import pandas as pd

from dalt_eval.base.tables import BLANKS, fold, numbers, require, to_numbers
from dalt_eval.study.layout import ITEM_COLUMNS

# Excel writes TRUE and FALSE in the language of its menus.
_TRUE = ("true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar")
_FALSE = ("false", "f", "no", "n", "falsch", "faux", "falso", "onwaar", *BLANKS)
# A duration as h:mm:ss, or as the mm:ss.0 to which Excel shortens it. A bare 1:30 is refused.
_CLOCK = r"^(?!\d+:\d+$)(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)$"


def folded(labels: pd.Series) -> pd.Series:
    """Normalise the spelling of a table's labels, so that they can be matched.

    The apostrophe that `write_csv` puts before a name such as +6dB is dropped too.
    """
    return labels.map({label: fold(label.removeprefix("'")) for label in labels.unique()})


def respelt(labels: pd.Series) -> pd.Series:
    """Replace labels that differ only in spelling, such as letter case, by the commonest form."""
    spellings = labels.value_counts().index.to_series()
    return labels.map(spellings.groupby(folded(spellings)).transform("first"))


def item_keys(table: pd.DataFrame) -> pd.Series:
    """A key for each row's item, made of the six columns that identify it, in any letter case."""
    for column in ITEM_COLUMNS:
        require(table, column, table[column] != "", "part of the item's name")
    rows = zip(*(folded(table[column]).tolist() for column in ITEM_COLUMNS), strict=True)
    return pd.Series([" | ".join(row) for row in rows], index=table.index, dtype=str)


def votes(table: pd.DataFrame, column: str) -> pd.Series:
    """Score a column of chosen words: +1 for the spoken word, and -1 for the alternative."""
    chosen = folded(table[column])
    is_target = chosen == folded(table["present_word"])
    is_alternative = chosen == folded(table["absent_word"])
    require(table, column, is_target != is_alternative, "one of the item's two words")
    return is_target.astype(int) * 2 - 1


def flags(table: pd.DataFrame, column: str) -> pd.Series:
    """Read a column that says whether a listener passed an attention check.

    A blank means no, since the listener's session never reached that check.
    """
    text, number = table[column].str.casefold(), to_numbers(table[column])
    require(table, column, text.isin(_TRUE + _FALSE) | number.isin([0, 1]), "1 or 0")
    return text.isin(_TRUE) | (number == 1)


def counts(table: pd.DataFrame, column: str) -> pd.Series:
    values = numbers(table, column, BLANKS)
    require(table, column, values.isna() | ((values >= 0) & (values % 1 == 0)), "a count")
    return values


def seconds(table: pd.DataFrame, column: str) -> pd.Series:
    text = table[column]
    clock = text.str.extract(_CLOCK)
    hours, minutes, rest = to_numbers(clock[0]), to_numbers(clock[1]), to_numbers(clock[2])
    values = to_numbers(text).fillna(hours.fillna(0) * 3600 + minutes * 60 + rest)
    is_blank = text.str.casefold().isin(BLANKS)
    require(table, column, (values >= 0) | is_blank, "a duration as h:mm:ss or in seconds")
    return values
