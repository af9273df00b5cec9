"""Intervals from resampling word pairs. They hold for the talkers that were tested.

The bootstrap is studentized, because scores near the ceiling are skewed: percentile intervals
cover a feature's 16 pairs only 88 to 91% of the time there.

A table of `totals` has a row for each pair, with its summed `voting.terms`. If its index has a
level `feature`, the features' shares are taken as fixed by the design.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

CONFIDENCE = 0.95
RESAMPLES = 10_000
N_BLOCKS = 20  # bounds the memory
MIN_PAIRS = 8
SEED = 0
# A resample of flawless pairs has no spread, and would stretch the interval without end.
MIN_SPREAD_RATIO = 0.25

type Values = NDArray[np.float64]


def t_quantile(degrees_of_freedom: int) -> float:
    """How many standard errors a two-sided interval reaches."""
    return float(special.stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))


def resampled_scores(totals: pd.DataFrame) -> Values:
    """The true score that each resample suggests."""
    score, residuals, of_pairs = _linearise(totals)
    if abs(score) == 1 and (of_pairs == score).all():
        # Without one error there is nothing to resample: these are the exact binomial limits.
        shares = np.linspace(0, 1, RESAMPLES)
        return score * np.where(
            shares < 0.5, 2 * shares ** (1 / totals["denominator"].sum()) - 1, 1
        )
    return _studentize(score, residuals, of_pairs, totals.index)


def resampled_differences(totals: pd.DataFrame, baseline: pd.DataFrame) -> Values:
    """The same for a score less the baseline's, which has the same pairs in the same order."""
    own, other = _linearise(totals), _linearise(baseline)
    of_pairs, weights = own[2] - other[2], totals["denominator"].to_numpy(float)
    resampled = _studentize(own[0] - other[0], own[1] - other[1], of_pairs, totals.index)
    parts = (of_pairs * weights / weights.sum())[of_pairs != 0]
    if not 0 < len(parts) < MIN_PAIRS:
        return resampled
    # So few pairs differ that a bootstrap takes two flipped answers for a clear difference.
    # Each could as well have gone the other way, so reach at least as far as flipping them does.
    is_kept = np.random.default_rng(SEED).integers(2, size=(RESAMPLES, len(parts)))
    both, half = np.sort([resampled, 2 * is_kept @ parts]), RESAMPLES // 2
    return np.concatenate([both[:, :half].min(axis=0), both[:, half:].max(axis=0)])


def interval(resampled: Values, n_pairs: int) -> tuple[float, float]:
    if n_pairs < MIN_PAIRS:
        return np.nan, np.nan
    low, high = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def _linearise(totals: pd.DataFrame) -> tuple[float, Values, Values]:
    """The score, the residuals whose mean errs as that ratio does, and each pair's score."""
    numerator, denominator = (totals[name].to_numpy(float) for name in ("numerator", "denominator"))
    score = numerator.sum() / denominator.sum()
    return score, (numerator - score * denominator) / denominator.mean(), numerator / denominator


def _studentize(estimate: float, residuals: Values, of_pairs: Values, pairs: pd.Index) -> Values:
    n_pairs, n_features = len(residuals), 1
    if "feature" in pairs.names:
        feature, names = pd.factorize(pairs.get_level_values("feature"))
        if n_pairs >= MIN_PAIRS * len(names):
            n_features = len(names)
            means = np.bincount(feature, residuals) / np.bincount(feature)
            residuals = residuals - means[feature]
    spread = residuals.std()
    if not spread or n_pairs == 1:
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
