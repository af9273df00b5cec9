"""Means and correlations under many weightings at once: a row of `weights` gives one value."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from dalt_eval.stats.bca import Floats

# A tiny variance is taken as zero, since it is only rounding error.
NEGLIGIBLE = 1e-10


@dataclass(frozen=True, eq=False)
class Ratio:
    """A statistic kept as a numerator and a denominator, so that several can be pooled.

    Adding two ratios pools them, for example over several rating scales.
    """

    numerator: Floats
    denominator: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Wrap plain values as ratios, so that pooling gives the mean of those that are defined."""
        return cls(np.nan_to_num(values), np.isfinite(values).astype(float))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.numerator + other.numerator, self.denominator + other.denominator)

    @property
    def values(self) -> Floats:
        return divide(self.numerator, self.denominator)


class Moments(NamedTuple):
    """The gap between two variables' means, their variances and their covariance (divisor N)."""

    # The gap is the first variable's mean minus the second's.
    gap: Floats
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
    # Subtract each variable's first value, so that a constant variable has a variance of exactly 0.
    x, y = x - x[0], y - y[0]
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

    def weighted_sum(first: Floats, second: Floats) -> Floats:
        return np.einsum("ij,ij,ij->i", weights, first, second)

    return divide(weighted_sum(a, b), np.sqrt(weighted_sum(a, a) * weighted_sum(b, b)))


def level_counts(values: Floats, levels: Floats, weights: Floats) -> Floats:
    """The weighted count of each value on a rating scale, for each row of weights.

    `levels` is sorted, and holds every value that occurs.
    """
    rows, at = np.arange(len(values)), np.searchsorted(levels, values)
    return weights @ sparse.csr_array((np.ones(len(rows)), (rows, at)), (len(rows), len(levels)))


def _centred_ranks(values: Floats, weights: Floats) -> Floats:
    levels, at = np.unique(values, return_inverse=True)
    counts = level_counts(values, levels, weights)
    return (counts.cumsum(axis=1) - counts / 2 - counts.sum(axis=1, keepdims=True) / 2)[:, at]
