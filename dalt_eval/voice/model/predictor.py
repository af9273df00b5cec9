"""From one kind of input to ratings, their intervals and their noise.

Ratings are shares of their scale here, from 0 to 1. The regression and all errors are in angle:
the arcsine of the share's square root, in which raters differ about equally all along a scale.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from dalt_eval.stats.bca import Floats

COVERAGE = 0.9
ERROR_LEVELS = np.linspace(0, 1, 101)
UNADAPTED = (0.0, 1.0)
# A standardised input is clipped to this many SDs, so that one wild value cannot decide a rating.
Z_LIMIT = 4.0

type Inputs = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted regression. The arrays after `usual_distance` have a row for each scale."""

    centre: Inputs  # the mean of each input in training
    spread: Inputs  # the SD of each input in training
    # The distance from the training mean within which 99% of the training recordings lie.
    usual_distance: Floats
    # The regression's weights, scaled to unit length for each scale so that half precision
    # suffices.
    weights: NDArray[np.float16]
    curves: Floats  # the logistic curves that turn a weighted sum of inputs into a rating
    # The quantiles of the cross-validated errors, from which the intervals are made.
    errors: Floats
    # The coefficients of a parabola that predicts the SD among clinicians from the rating.
    disagreement: Floats
    # Three columns: the variance of a rating that recording conditions cause, the variance that one
    # second of speech leaves, and the usual number of seconds in training.
    noise: Floats
    # The offset and slope that adapt the ratings to one clinic's raters.
    clinic: Floats

    def ratings(self, inputs: Inputs) -> Floats:
        """The ratings as shares of their scales, with a row for each recording."""
        offset, slope = self.clinic.T
        return share(offset + slope * angle(logistic(self.curves, self._scores(inputs))))

    def interval(self, ratings: Floats, seconds: Floats) -> tuple[Floats, Floats]:
        """The 90% interval in which the clinicians' mean rating is expected to lie."""
        tail = round((1 - COVERAGE) / 2 * (len(ERROR_LEVELS) - 1))
        widening = self._widening(seconds)
        low = share(angle(ratings) + widening * self.errors[:, tail])
        high = share(angle(ratings) + widening * self.errors[:, -1 - tail])
        return np.minimum(low, ratings), np.maximum(high, ratings)

    def chances(self, ratings: Floats, seconds: Floats, scale: int, cuts: Floats) -> Floats:
        """For each of a scale's ratings, the chance that the raters' mean is in each band."""
        gaps = (angle(cuts) - angle(ratings)[:, None]) / self._widening(seconds)[:, [scale]]
        return np.diff(np.interp(gaps, self.errors[scale], ERROR_LEVELS), prepend=0, append=1)

    def noise_sd(self, ratings: Floats, seconds: Floats) -> Floats:
        """The SD of the ratings that other takes of the same voice would get, in other rooms."""
        sd = np.sqrt(self.noise[:, 0] + self.noise[:, 1] / seconds[:, None])
        return (share(angle(ratings) + sd) - share(angle(ratings) - sd)) / 2

    def expected_sd(self, ratings: Floats, scale: int) -> Floats:
        return np.polyval(self.disagreement[scale], angle(ratings)).clip(min=0)

    def distance(self, inputs: Inputs) -> Floats:
        """How unlike the training recordings each one is. 99% of those have a distance below 1."""
        return standardised(inputs, self.centre, self.spread)[1] / self.usual_distance

    def _scores(self, inputs: Inputs) -> Floats:
        standard = standardised(inputs, self.centre, self.spread)[0]
        return (standard @ self.weights.T.astype(np.float32)).astype(float)

    def _widening(self, seconds: Floats) -> Floats:
        """The factor by which an interval widens for a take that is shorter than usual."""
        _, per_second, usual = self.noise.T
        added = np.nan_to_num(per_second * (1 / seconds[:, None] - 1 / usual)).clip(min=0)
        return np.sqrt(1 + added / mean_square(self.errors).clip(min=1e-12))


def logistic(curves: Floats, scores: Floats) -> Floats:
    offset, slope, floor, ceiling = curves.T
    return floor + (ceiling - floor) * special.expit(offset + slope * scores)


def angle(shares: Floats) -> Floats:
    return np.arcsin(np.sqrt(np.clip(shares, 0, 1)))


def share(angles: Floats) -> Floats:
    return np.sin(angles.clip(0, np.pi / 2)) ** 2


def mean_square(errors: Floats) -> Floats:
    """The mean square of each scale's errors, estimated from their quantiles."""
    return np.mean(errors[:, 1:-1] ** 2, axis=1)


def standardised(inputs: Inputs, centre: Inputs, spread: Inputs) -> tuple[Inputs, Floats]:
    """The inputs as clipped z-scores, and each row's RMS before clipping. A gap counts as 0."""
    standard = inputs - centre
    standard /= spread
    standard[np.isnan(standard)] = 0
    rms = np.sqrt(np.vecdot(standard, standard).astype(float) / len(centre))
    return standard.clip(-Z_LIMIT, Z_LIMIT, out=standard), rms
