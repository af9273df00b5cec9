"""Means and correlations under many weightings at once: a row of `weights` gives one value."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from dalt_eval.stats.bca import Floats

NEGLIGIBLE = 1e-10  # a variance below this is zero but for rounding


@dataclass(frozen=True, eq=False)
class Ratio:
    """A statistic before its division. Adding two pools them, as over several scales."""

    numerator: Floats
    denominator: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Values that pool by their plain mean, over those that are defined."""
        return cls(np.nan_to_num(values), np.isfinite(values).astype(float))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.numerator + other.numerator, self.denominator + other.denominator)

    @property
    def values(self) -> Floats:
        return divide(self.numerator, self.denominator)


class Moments(NamedTuple):
    """The first and second moments of two variables, with divisor N."""

    gap: Floats  # the mean of x minus that of y
    x_variance: Floats
    y_variance: Floats
    covariance: Floats


def divide(numerator: Floats, denominator: Floats) -> Floats:
    """The quotient, or NaN where the denominator is not positive."""
    return numerator / np.where(denominator > NEGLIGIBLE, denominator, np.nan)


def mean(values: Floats, weights: Floats) -> Floats:
    return divide(weights @ values, weights.sum(axis=1))


def moments(x: Floats, y: Floats, weights: Floats) -> Moments:
    offset = x[0] - y[0]
    x, y = x - x[0], y - y[0]  # so that a constant has exactly no variance
    sums = weights @ np.column_stack([np.ones_like(x), x, y, x * x, y * y, x * y])
    mx, my, xx, yy, xy = divide(sums.T[1:], sums.T[0])
    return Moments(offset + mx - my, xx - mx**2, yy - my**2, xy - mx * my)


def pearson(x: Floats, y: Floats, weights: Floats) -> Ratio:
    _, x_variance, y_variance, covariance = moments(x, y, weights)
    varies = np.minimum(x_variance, y_variance) > NEGLIGIBLE
    return Ratio(covariance * varies, np.sqrt(x_variance * y_variance * varies))


def concordance(x: Floats, y: Floats, weights: Floats) -> Floats:
    """Lin's concordance correlation coefficient."""
    gap, x_variance, y_variance, covariance = moments(x, y, weights)
    return divide(2 * covariance, x_variance + y_variance + gap**2)


def spearman(x: Floats, y: Floats, weights: Floats) -> Floats:
    a, b = _centred_ranks(x, weights), _centred_ranks(y, weights)
    aa, bb, ab = (np.einsum("ij,ij,ij->i", weights, u, v) for u, v in ((a, a), (b, b), (a, b)))
    return divide(ab, np.sqrt(aa * bb))


def level_counts(values: Floats, levels: Floats, weights: Floats) -> Floats:
    """The weight at each of the sorted `levels`, which hold all the values."""
    rows, at = np.arange(len(values)), np.searchsorted(levels, values)
    return weights @ sparse.csr_array((np.ones(len(rows)), (rows, at)), (len(rows), len(levels)))


def _centred_ranks(values: Floats, weights: Floats) -> Floats:
    levels, at = np.unique(values, return_inverse=True)
    counts = level_counts(values, levels, weights)
    return (counts.cumsum(axis=1) - counts / 2 - counts.sum(axis=1, keepdims=True) / 2)[:, at]
