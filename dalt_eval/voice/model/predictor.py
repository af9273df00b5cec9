"""From one kind of input to ratings: standardise, ridge regression, then an S-shaped curve.

Ratings are shares of their scale here, from 0 to 1. The curve, the intervals and the expected
disagreement are all fitted to predictions made without the recording's own speaker.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from dalt_eval.stats.bca import Floats
from dalt_eval.stats.ridge import fit_ridge

MIN_SPEAKERS = 20  # the fewest that can vouch for a 90% interval
COVERAGE = 0.9
ERROR_LEVELS = np.linspace(0, 1, 101)
Z_LIMIT = 4.0  # a wild value of one input counts as no more than this many SDs
USUAL_SHARE = 0.99

type Inputs = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Predictor:
    """The arrays after `usual_distance` have a row for each scale."""

    centre: Inputs
    spread: Inputs
    usual_distance: Floats  # one value: that of nearly all training recordings is below it
    weights: NDArray[np.float16]  # a row is of unit length, so that half precision holds it
    curves: Floats  # offset, slope, floor and ceiling
    errors: Floats  # the held-out errors in angle, at ERROR_LEVELS
    disagreement: Floats  # a parabola over the angle of the rating

    def ratings(self, inputs: Inputs) -> Floats:
        """(recordings, scales)"""
        scores = _clipped(self._standard(inputs)) @ self.weights.T.astype(np.float32)
        return _curve(self.curves.T, scores.astype(float))

    def interval(self, ratings: Floats) -> tuple[Floats, Floats]:
        """Where the panel's mean lies, with a chance of COVERAGE."""
        tail = round((1 - COVERAGE) / 2 * (len(ERROR_LEVELS) - 1))
        low, high = (_share(_angle(ratings) + self.errors[:, at]) for at in (tail, -1 - tail))
        return np.minimum(low, ratings), np.maximum(high, ratings)

    def chances(self, ratings: Floats, scale: int, cuts: Floats) -> Floats:
        """For each of a scale's ratings, the chance that the panel's mean is in each band."""
        gaps = _angle(cuts) - _angle(ratings)[:, None]
        below = np.interp(gaps, self.errors[scale], ERROR_LEVELS)
        return np.diff(below, prepend=0, append=1)

    def expected_sd(self, ratings: Floats, scale: int) -> Floats:
        return np.polyval(self.disagreement[scale], _angle(ratings)).clip(min=0)

    def distance(self, inputs: Inputs) -> Floats:
        """From the training recordings; 99% of them are within 1."""
        return _distance(self._standard(inputs)) / self.usual_distance

    def _standard(self, inputs: Inputs) -> Inputs:
        return (inputs - self.centre) / self.spread


def fit_predictor(
    inputs: Inputs, targets: Floats, rater_sd: Floats, speakers: NDArray[np.intp]
) -> Predictor:
    """`targets` and `rater_sd` are (recordings, scales), and may have gaps, as `inputs` may."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an empty column
        centre, spread = np.nan_to_num([np.nanmean(inputs, axis=0), np.nanstd(inputs, axis=0)])
    spread = np.where(spread > 1e-6 * np.abs(centre), spread, np.inf).astype(np.float32)
    standard = (inputs - centre) / spread
    usual = np.quantile(_distance(standard), [USUAL_SHARE]).clip(min=1e-6)
    standard, n_scales = _clipped(standard), targets.shape[1]
    weights = np.zeros((n_scales, inputs.shape[1]), np.float16)
    curves, errors, parabolas = (np.full((n_scales, n), np.nan) for n in (4, len(ERROR_LEVELS), 3))

    patterns, pattern_of = np.unique(np.isfinite(targets.T), axis=0, return_inverse=True)
    for pattern, rated in enumerate(patterns):
        scales = np.flatnonzero(pattern_of == pattern)
        ridge = fit_ridge(standard[rated], _angle(targets[rated][:, scales]), speakers[rated])
        for column, scale in enumerate(scales):
            truth, length = targets[rated, scale], float(np.linalg.norm(ridge.weights[:, column]))
            length = length if length > 1e-9 else np.inf  # a scale that never varies
            weights[scale] = ridge.weights[:, column] / length
            scores = (ridge.held_out[:, column] - ridge.intercepts[column]) / length
            curves[scale] = _fit_curve(scores, truth)
            angles = _angle(_curve(curves[scale], scores))
            # Weibull's positions give the guarantee of split conformal prediction.
            errors[scale] = np.quantile(_angle(truth) - angles, ERROR_LEVELS, method="weibull")
            parabolas[scale] = _fit_parabola(angles, rater_sd[rated, scale])
    return Predictor(centre, spread, usual, weights, curves, errors, parabolas)


def _angle(shares: Floats) -> Floats:
    """Panels differ most in the middle of a scale; in this transform, about equally all along."""
    return np.arcsin(np.sqrt(np.clip(shares, 0, 1)))


def _share(angles: Floats) -> Floats:
    return np.sin(angles.clip(0, np.pi / 2)) ** 2


def _clipped(standard: Inputs) -> Inputs:
    """What could not be measured counts as the training mean."""
    return np.nan_to_num(standard.clip(-Z_LIMIT, Z_LIMIT), copy=False)


def _distance(standard: Inputs) -> Floats:
    return np.sqrt(np.mean(np.nan_to_num(standard) ** 2, axis=1, dtype=float))


def _curve(parameters: Floats, scores: Floats) -> Floats:
    offset, slope, floor, ceiling = parameters
    return floor + (ceiling - floor) * special.expit(offset + slope * scores)


def _fit_curve(scores: Floats, truth: Floats) -> Floats:
    """Near least absolute error. It cannot fall, so scores that say nothing give a constant."""
    mean, sd = scores.mean(), scores.std() or 1.0
    offset, slope, floor, ceiling = optimize.least_squares(
        lambda parameters: _curve(parameters, (scores - mean) / sd) - truth,
        x0=[-1, 1, 0.01, 0.99],
        bounds=([-12, 0, 0, 0.7], [12, 6, 0.2, 1]),
        loss="soft_l1",
        f_scale=0.05,
        ftol=1e-5,
    ).x
    return np.array([offset - slope * mean / sd, slope / sd, floor, ceiling])


def _fit_parabola(angles: Floats, rater_sd: Floats) -> Floats:
    known = np.isfinite(rater_sd)
    if known.sum() < MIN_SPEAKERS:
        return np.full(3, np.nan)
    return np.linalg.lstsq(np.vander(angles[known], 3), rater_sd[known], rcond=1e-4)[0]
