"""Intervals from resampling word pairs. They hold for the talkers that were tested."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

CONFIDENCE = 0.95
RESAMPLES = 10_000
MIN_PAIRS = 8
SEED = 0


def t_quantile(degrees_of_freedom: int) -> float:
    """How many standard errors a two-sided interval reaches."""
    return float(special.stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))


def resampled_scores(totals: pd.DataFrame) -> NDArray[np.float64]:
    """The score of each resample, from the summed `voting.terms` of each pair (a row a pair).

    The draws depend only on the number of pairs, so two systems' results are paired.
    """
    n_pairs, generator = len(totals), np.random.default_rng(SEED)
    values = totals["numerator"].to_numpy() + 1j * totals["denominator"].to_numpy()
    block = RESAMPLES // 20  # bounds the memory
    sums = np.concatenate(
        [values[generator.integers(n_pairs, size=(block, n_pairs))].sum(axis=1) for _ in range(20)]
    )
    return sums.real / sums.imag


def interval(resampled: NDArray[np.float64], n_pairs: int) -> tuple[float, float]:
    """The expanded percentile interval, which widens for few pairs as a t interval does."""
    if n_pairs < MIN_PAIRS:
        return np.nan, np.nan
    tail = special.ndtr(-np.sqrt(n_pairs / (n_pairs - 1)) * t_quantile(n_pairs - 1))
    low, high = np.quantile(resampled, [tail, 1 - tail])
    return float(low), float(high)
