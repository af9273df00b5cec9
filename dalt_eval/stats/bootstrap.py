"""Intervals from resampling word pairs. They hold for the talkers that were tested.

The bootstrap is studentized, because scores near the ceiling are skewed: percentile intervals
cover a feature's 16 pairs only 88 to 91% of the time there.

A table of `totals` is one of `voting.pair_totals`. If its index has a level `feature`, the
features' shares are taken as fixed by the design.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from dalt_eval.stats.intervals import Interval

TAIL = 0.025  # on each side of a 95% interval
RESAMPLES = 10_000
N_BLOCKS = 20  # bounds the memory
MIN_PAIRS = 8
SEED = 0
# A resample of flawless pairs has no spread, and would stretch the interval without end.
MIN_SPREAD_RATIO = 0.25

type Floats = NDArray[np.float64]


def t_quantile(degrees_of_freedom: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return float(special.stdtrit(degrees_of_freedom, 1 - TAIL))


def score(totals: pd.DataFrame) -> Interval:
    value, residuals, of_pairs = _linearise(totals)
    if len(totals) < MIN_PAIRS:
        return Interval(value)
    if abs(value) == 1 and (of_pairs == value).all():
        # Without one error there is nothing to resample: this is the exact binomial limit.
        limit = 2 * TAIL ** (1 / totals["denominator"].sum()) - 1
        return Interval(value, *sorted((value, value * limit)))
    return _interval(value, _studentize(value, residuals, of_pairs, totals.index))


def difference(totals: pd.DataFrame, baseline: pd.DataFrame) -> Interval:
    """A score less the baseline's, which has the same pairs in the same order."""
    own, other = _linearise(totals), _linearise(baseline)
    value, of_pairs = own[0] - other[0], own[2] - other[2]
    if len(totals) < MIN_PAIRS:
        return Interval(value)
    found = _interval(value, _studentize(value, own[1] - other[1], of_pairs, totals.index))
    weights = totals["denominator"].to_numpy(float)
    parts = (of_pairs * weights / weights.sum())[of_pairs != 0]
    if not 0 < len(parts) < MIN_PAIRS:
        return found
    # So few pairs differ that a bootstrap takes two flipped answers for a clear difference.
    # Each could as well have gone the other way, so reach at least as far as flipping them does.
    is_kept = np.random.default_rng(SEED).integers(2, size=(RESAMPLES, len(parts)))
    flipped = _interval(value, 2 * is_kept @ parts)
    return Interval(value, min(found.low, flipped.low), max(found.high, flipped.high))


def _interval(value: float, resampled: Floats) -> Interval:
    return Interval(value, *np.quantile(resampled, [TAIL, 1 - TAIL]).tolist())


def _linearise(totals: pd.DataFrame) -> tuple[float, Floats, Floats]:
    """The score, the residuals whose mean errs as that ratio does, and each pair's score."""
    numerator, denominator = (totals[name].to_numpy(float) for name in ("numerator", "denominator"))
    value = float(numerator.sum() / denominator.sum())
    return value, (numerator - value * denominator) / denominator.mean(), numerator / denominator


def _studentize(estimate: float, residuals: Floats, of_pairs: Floats, pairs: pd.Index) -> Floats:
    n_pairs, n_features = len(residuals), 1
    if "feature" in pairs.names:
        feature, names = pd.factorize(pairs.get_level_values("feature"))
        if n_pairs >= MIN_PAIRS * len(names):
            n_features = len(names)
            means = np.bincount(feature, residuals) / np.bincount(feature)
            residuals = residuals - means[feature]
    spread = residuals.std()
    if not spread:
        return np.full(RESAMPLES, estimate)
    powers = (residuals[:, None] / spread) ** [1, 2] / n_pairs
    mean, square = np.concatenate([block @ powers for block in _draws(n_pairs)]).T
    t = mean / np.sqrt(np.maximum(square - mean**2, MIN_SPREAD_RATIO**2))
    spread *= np.sqrt(n_pairs / (n_pairs - n_features))  # residuals lie closer than errors do
    # The pairs' own range keeps a voting score within -1 and 1.
    limits = min(of_pairs.min(), estimate), max(of_pairs.max(), estimate)
    return np.clip(estimate - t * spread, *limits)


@lru_cache(maxsize=16)
def _draws(n_pairs: int) -> list[NDArray[np.uint8]]:
    """How often each resample (a row) holds each pair."""
    generator, n_rows = np.random.default_rng(SEED), RESAMPLES // N_BLOCKS
    starts = np.arange(n_rows)[:, None] * n_pairs
    blocks = (generator.integers(n_pairs, size=(n_rows, n_pairs)) + starts for _ in range(N_BLOCKS))
    return [
        np.bincount(block.ravel(), minlength=block.size).reshape(block.shape).astype(np.uint8)
        for block in blocks
    ]
