"""Bias-corrected and accelerated (BCa) bootstrap intervals, for statistics that take weights.

A resample is a row of counts, so one matrix product gives a statistic for all resamples.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from dalt_eval.stats.bootstrap import SEED, TAIL, Floats
from dalt_eval.stats.intervals import Interval

RESAMPLES = 1_000
# The jackknife leaves out blocks of speakers, not single ones, so that its cost stays linear.
JACKKNIFE_BLOCKS = 250
MIN_UNITS = 10
# A statistic gets an interval only if it is defined in at least 90% of the bootstrap resamples.
MIN_DEFINED_SHARE = 0.9


def resampling_weights(units: ArrayLike) -> Floats:
    """Weights for a bootstrap, which say how often each observation counts in each sample.

    The first row is the original sample. The resamples follow, and then the jackknife samples.
    Observations of the same unit (a speaker) are drawn together. With too few units for an
    interval, there is only the first row.
    """
    unit_of_row = np.unique(np.asarray(units), return_inverse=True)[1]
    n_units = unit_of_row.max() + 1
    if n_units < MIN_UNITS:
        return np.ones((1, len(unit_of_row)))
    generator = np.random.default_rng(SEED)
    drawn = generator.multinomial(n_units, np.full(n_units, 1 / n_units), size=RESAMPLES)
    block = generator.permutation(n_units) % JACKKNIFE_BLOCKS
    kept = block != np.arange(block.max() + 1)[:, None]
    return np.vstack([np.ones(n_units), drawn, kept])[:, unit_of_row]


def estimate(values: Floats) -> Interval:
    """A statistic with its bias-corrected and accelerated (BCa) bootstrap interval.

    `values` holds the statistic under each row of `resampling_weights`.
    """
    resampled, jackknifed = np.split(values[1:], [RESAMPLES])
    resampled = resampled[np.isfinite(resampled)]
    jackknifed = jackknifed[np.isfinite(jackknifed)]
    value = float(values[0])
    if np.isnan(value) or len(resampled) < MIN_DEFINED_SHARE * RESAMPLES:
        return Interval(value)
    is_tied = np.isclose(resampled, value, rtol=0, atol=1e-12)
    below = np.where(is_tied, 0.5, resampled < value).mean()
    bias = special.ndtri(np.clip(below, 1 / RESAMPLES, 1 - 1 / RESAMPLES))
    influence = jackknifed.mean() - jackknifed
    spread = np.sum(influence**2)
    acceleration = np.sum(influence**3) / (6 * spread**1.5) if spread > 1e-24 else 0.0
    z = bias + special.ndtri(1 - TAIL) * np.array([-1, 1])
    low, high = np.quantile(resampled, special.ndtr(bias + z / (1 - acceleration * z)))
    return Interval(value, float(low), float(high))
