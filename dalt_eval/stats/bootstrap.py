"""Intervals from resampling word pairs. They hold for the talkers that were tested.

The bootstrap is studentized, because scores near the ceiling are skewed: percentile intervals
cover a feature's 16 pairs only 88 to 91% of the time there.

A table of `totals` has a row for each word pair, with the `numerator` and `denominator` of its
score (see `voting.terms`). If its index has a level `feature`, the design is taken to fix each
feature's share of the pairs, so the gaps between features add no uncertainty.
"""

from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dalt_eval.stats.intervals import Interval

# A 95% interval leaves out a probability of 2.5% on each side.
TAIL = 0.025
RESAMPLES = 10_000
# The bootstrap's resamples are drawn in blocks, to limit the memory used.
N_BLOCKS = 20
# A group of trials with fewer than eight word pairs gets no interval.
MIN_PAIRS = 8
SEED = 0
# A bootstrap resample's standard deviation counts as at least a quarter of the sample's. Otherwise
# a resample of word pairs without any error would stretch the interval without limit.
MIN_SPREAD_RATIO = 0.25
# A difference between systems is called detectable if it comes out significant in 80% of tests.
POWER = 0.8
# A sign test can be significant only if two systems differ in at least six word pairs.
MIN_FLIPS = 6
# An interval's end that is within rounding error of 0 is taken as exactly 0.
ROUNDING = 1e-12

type Floats = NDArray[np.float64]


class _Ratio(NamedTuple):
    """A score, which is a ratio of sums over word pairs, prepared for resampling."""

    value: float
    # Each word pair has a residual. The residuals' mean has the same sampling error as the score.
    residuals: Floats
    # `of_pairs` holds each word pair's own score.
    of_pairs: Floats
    # A word pair's weight is its part of the score's denominator.
    weights: Floats


def t_quantile(degrees_of_freedom: float) -> float:
    """How many standard errors a 95% interval reaches to each side."""
    # scipy is imported late, because it is slow to import and most runs never need it.
    from scipy import special

    return float(special.stdtrit(degrees_of_freedom, 1 - TAIL))


def score(totals: pd.DataFrame) -> Interval:
    """The score over a set of word pairs, with a bootstrap interval if there are enough pairs."""
    ratio = _linearise(totals)
    value = ratio.value
    if len(totals) < MIN_PAIRS:
        return Interval(value)
    if abs(value) == 1 and (ratio.of_pairs == value).all():
        # A score without any error leaves nothing to resample, so use the exact binomial limit.
        limit = value * (2 * TAIL ** (1 / ratio.weights.sum()) - 1)
        return Interval(value, min(value, limit), max(value, limit))
    resampled = _studentize(value, ratio.residuals, totals.index)
    return _interval(value, resampled, ratio.of_pairs)


def difference(
    totals: pd.DataFrame, baseline: pd.DataFrame, *, is_voting: bool = False
) -> Interval:
    """A system's score minus its baseline's, with a paired bootstrap interval.

    Both tables must have the same word pairs in the same order. With `is_voting`, scores run from 0
    (chance) to 1. The interval then stays within ±1, unless one of the two scores is below chance.
    """
    own, other = _linearise(totals), _linearise(baseline)
    value = own.value - other.value
    if len(totals) < MIN_PAIRS:
        return Interval(value)
    of_pairs = own.of_pairs - other.of_pairs
    resampled = _studentize(value, own.residuals - other.residuals, totals.index)
    _, low, high = _interval(value, resampled, of_pairs)

    contributions = (of_pairs * own.weights / own.weights.sum())[of_pairs != 0]
    if 0 < len(contributions) < MIN_PAIRS:
        # When few word pairs differ, the bootstrap takes two flipped answers for a clear effect.
        # So widen the interval to cover that of a sign-flip test on the pairs that differ.
        is_kept = np.random.default_rng(SEED).integers(2, size=(RESAMPLES, len(contributions)))
        flipped = _interval(value, 2 * is_kept @ contributions, of_pairs)
        low, high = min(low, flipped.low), max(high, flipped.high)
    if is_voting and min(own.value, other.value) >= 0:
        low, high = max(low, -1.0), min(high, 1.0)
    return Interval(value, low, high)


def smallest_detectable(found: Interval, totals: pd.DataFrame, *, is_voting: bool) -> float:
    """Estimate the smallest difference between two systems that the test finds with 80% power.

    It follows from the width of the difference's interval. With `is_voting`, it is never less than
    the fewest changed answers that can be significant. It is NaN if nothing differed to judge by.
    """
    z_interval, z_power = NormalDist().inv_cdf(1 - TAIL), NormalDist().inv_cdf(POWER)
    standard_error = (found.high - found.low) / (2 * z_interval)
    smallest = (z_interval + z_power) * standard_error
    if is_voting:
        smallest = max(smallest, MIN_FLIPS * 2 / totals["denominator"].to_numpy().sum())
    return float(smallest) if smallest > 0 else float("nan")


def _interval(value: float, resampled: Floats, of_pairs: Floats) -> Interval:
    """The middle 95% of the bootstrap's values, kept within the range of the pairs' scores."""
    ends = np.quantile(resampled, [TAIL, 1 - TAIL])
    ends = np.clip(ends, min(of_pairs.min(), value), max(of_pairs.max(), value))
    low, high = np.where(np.abs(ends) < ROUNDING, 0.0, ends).tolist()
    return Interval(value, low, high)


def _linearise(totals: pd.DataFrame) -> _Ratio:
    numerator = totals["numerator"].to_numpy(float)
    denominator = totals["denominator"].to_numpy(float)
    value = float(numerator.sum() / denominator.sum())
    residuals = (numerator - value * denominator) / denominator.mean()
    return _Ratio(value, residuals, numerator / denominator, denominator)


def _studentize(estimate: float, residuals: Floats, pairs: pd.Index) -> Floats:
    """The bootstrap-t value of each resample, whose quantiles are the ends of the interval."""
    n_pairs, n_features = len(residuals), 1
    if "feature" in pairs.names:
        feature, names = pd.factorize(pairs.get_level_values("feature"))
        if n_pairs >= MIN_PAIRS * len(names):
            n_features = len(names)
            means = np.bincount(feature, residuals) / np.bincount(feature)
            residuals = residuals - means[feature]
    spread = residuals.std()
    if not spread:
        return np.array([estimate])
    # Put the standardised residuals and their squares in two columns, so that one matrix product
    # gives every resample's mean and mean square.
    powers = (residuals[:, None] / spread) ** [1, 2] / n_pairs
    mean, square = np.concatenate([block @ powers for block in _draws(n_pairs)]).T
    t = mean / np.sqrt(np.maximum(square - mean**2, MIN_SPREAD_RATIO**2))
    # Correct the standard deviation for the degrees of freedom that the features' means took.
    spread *= np.sqrt(n_pairs / (n_pairs - n_features))
    return estimate - t * spread


@lru_cache(maxsize=16)
def _draws(n_pairs: int) -> list[NDArray[np.uint8]]:
    """Blocks of resamples. Each row counts how often one resample drew each word pair."""
    generator, n_rows = np.random.default_rng(SEED), RESAMPLES // N_BLOCKS
    starts = np.arange(n_rows)[:, None] * n_pairs
    blocks = (generator.integers(n_pairs, size=(n_rows, n_pairs)) + starts for _ in range(N_BLOCKS))
    return [
        np.bincount(block.ravel(), minlength=block.size).reshape(block.shape).astype(np.uint8)
        for block in blocks
    ]
