"""Williams' t: does one predictor correlate better than another with the same target?

Steiger, "Tests for Comparing Elements of a Correlation Matrix", 1980, equation 7.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from dalt_eval.base.errors import DaltError
from dalt_eval.stats.columns import varying_columns

MIN_POINTS = 4
ROUNDING = 1e-12


@dataclass(frozen=True)
class Williams:
    n: int
    # `r_a` and `r_b` are the correlations of each of the two predictors with the target.
    r_a: float
    r_b: float
    # `r_ab` is the correlation between the two predictors.
    r_ab: float
    # Williams' t is positive if the first predictor correlates more with the target. It has n - 3
    # degrees of freedom.
    t: float
    # The p-value of Williams' test is two-sided.
    p: float


def williams_t(r_a: float, r_b: float, r_ab: float, n: int) -> Williams:
    """Williams' test of which of two predictors correlates better with a target.

    The arguments are each predictor's correlation with the target, and theirs with each other.
    """
    if n < MIN_POINTS:
        raise DaltError(f"Williams' t needs at least {MIN_POINTS} points, and there are {n}.")
    if 1 - abs(r_ab) < ROUNDING:
        raise DaltError(
            "The two predictors are identical but for their scale, so there is nothing to compare."
        )
    determinant = 1 - r_a**2 - r_b**2 - r_ab**2 + 2 * r_a * r_b * r_ab
    spread = 2 * max(determinant, 0) * (n - 1) / (n - 3) + ((r_a + r_b) / 2) ** 2 * (1 - r_ab) ** 3
    if determinant < -ROUNDING or spread == 0:
        raise DaltError(f"Williams' t is undefined for the correlations {r_a}, {r_b} and {r_ab}.")
    t = (r_a - r_b) * math.sqrt((n - 1) * (1 + r_ab) / spread)
    return Williams(n, r_a, r_b, r_ab, t, float(2 * special.stdtr(n - 3, -abs(t))))


def compare_predictors(target: ArrayLike, a: ArrayLike, b: ArrayLike) -> Williams:
    """Williams' test from the values of the target and both predictors at the same points."""
    columns = {"the target": target, "the first predictor": a, "the second predictor": b}
    values = varying_columns("Williams' t", columns, MIN_POINTS)
    r_a, r_b, r_ab = np.asarray(np.corrcoef(values))[np.triu_indices(3, 1)].tolist()
    return williams_t(r_a, r_b, r_ab, values.shape[1])
