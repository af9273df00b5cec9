"""Checking that columns can be correlated, so that users get a message instead of NaN."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dalt_eval.base.errors import DaltError

# A column of scores counts as constant if its values differ only by rounding error.
CONSTANT_WITHIN = 1e-12


def varying_columns(
    purpose: str, columns: Mapping[str, ArrayLike], min_points: int
) -> NDArray[np.float64]:
    """Check that columns can be correlated, and return them as the rows of an array.

    Each column must have enough values, all finite and not all equal.
    """
    values = np.array(list(columns.values()), dtype=float)
    n = values.shape[1]
    if n < min_points:
        raise DaltError(f"{purpose} needs at least {min_points} points, and has {n}.")
    for name, column in zip(columns, values, strict=True):
        if not np.isfinite(column).all():
            raise DaltError(f"{purpose} is undefined: {name} has missing or infinite values.")
        if np.ptp(column) <= CONSTANT_WITHIN:
            raise DaltError(f"{purpose} is undefined: {name} is {column[0]:g} at all {n} points.")
    return values
