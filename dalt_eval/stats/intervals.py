"""A value with its interval, and how the two are written."""

import math
from typing import NamedTuple

import pandas as pd


class Interval(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def with_interval(value: float, low: float, high: float, digits: int = 3, sign: str = "") -> str:
    """Write a value as `0.850 [0.812, 0.884]`, leaving out a value or interval that is NaN.

    `sign` goes before a positive value: "+", " " or nothing.
    """
    if pd.isna(value):
        return ""
    number = f"{value:{sign}z.{digits}f}"
    if pd.isna(low):
        return number
    form = f"{sign.strip()}z.{digits}f"
    return f"{number} [{low:{form}}, {high:{form}}]"


def with_intervals(rows: pd.DataFrame, digits: int = 3, sign: str = "") -> pd.Series:
    """Write each row of a table of value, low and high as `0.850 [0.812, 0.884]`."""
    texts = [with_interval(value, low, high, digits, sign) for value, low, high in rows.to_numpy()]
    return pd.Series(texts, rows.index, dtype=str)
