"""A value with its interval, and how the two are written."""

import math
from typing import NamedTuple

import pandas as pd


class Interval(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def with_interval(value: float, low: float, high: float, digits: int = 3, sign: str = "") -> str:
    """`0.850 [0.812, 0.884]`, less whatever is unknown. `sign` is that of a format: + or space."""
    form = f"{sign.strip()}z.{digits}f"
    number = "" if pd.isna(value) else f"{value:{sign}z.{digits}f}"
    return number if not number or pd.isna(low) else f"{number} [{low:{form}}, {high:{form}}]"


def with_intervals(rows: pd.DataFrame, digits: int = 3, sign: str = "") -> pd.Series:
    """The same for three columns: value, low and high."""
    texts = [with_interval(value, low, high, digits, sign) for value, low, high in rows.to_numpy()]
    return pd.Series(texts, rows.index, dtype=str)
