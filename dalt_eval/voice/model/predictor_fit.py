"""Fitting a predictor: anew, by ridge regression on recordings and their copies, or to a clinic.

Intervals, noise and the expected disagreement all come from predictions that were made without
the recording's own speaker, and the intervals without its site, where there are several.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from dalt_eval.stats.bca import Floats
from dalt_eval.stats.ridge import Groups, fit_ridge
from dalt_eval.voice.model.predictor import (
    ERROR_LEVELS,
    UNADAPTED,
    Inputs,
    Predictor,
    angle,
    logistic,
    mean_square,
    share,
    standardised,
)

# A model needs this many speakers, since fewer give too few errors for a 90% interval.
MIN_SPEAKERS = 20
MIN_SITES = 3
USUAL_SHARE = 0.99
N_ANCHORS = 7  # evenly spaced points that hold the logistic curve where there are no ratings
# The prior SDs of a clinic's offset and slope against the shipped model, in units of the model's
# error on one recording.
CLINIC_OFFSET_SD, CLINIC_SLOPE_SD = 0.6, 1.0
# In adapting a model's intervals, its own errors count as much as this many of the clinic's.
TRUST_IN_ERRORS = 10


@dataclass(frozen=True)
class Recipe:
    """The settings of a ridge regression."""

    penalty: float  # the ridge penalty, for each row and each standardised input
    # How much a rating's change between altered copies is penalised, relative to a rating's error.
    steadiness: float
    # The relative weights of the inputs' equal parts, such as the vowels' and the sentences'.
    emphasis: tuple[float, ...]
    # This is added to each input's SD, so that standardising does not magnify a near constant.
    least_spread: float = 0


@dataclass(frozen=True, eq=False)
class Examples:
    """The training rows of a predictor: rated recordings, followed by their altered copies."""

    inputs: Inputs
    # How long each row's sentences last or, if it has none, its vowels.
    seconds: Floats
    # The row of the original recording that each row is, or was copied from.
    recordings: NDArray[np.intp]
    is_half: NDArray[np.bool_]
    # The ratings to predict, with a column for each scale and NaN where one was not rated.
    targets: Floats
    rater_sd: Floats
    speakers: Groups
    sites: Groups

    @property
    def is_original(self) -> NDArray[np.bool_]:
        return self.recordings == np.arange(len(self.recordings))


def fit_predictor(examples: Examples, recipe: Recipe) -> tuple[Predictor, Floats]:
    """The predictor, and each original's rating by a fit that leaves its speaker out."""
    centre, spread = _standards(examples.inputs[examples.is_original])
    spread += recipe.least_spread
    standard, distances = standardised(examples.inputs, centre, spread)
    usual = np.quantile(distances, [USUAL_SHARE]).clip(min=1e-6)
    emphasis = np.sqrt(np.divide(recipe.emphasis, np.mean(recipe.emphasis)), dtype=np.float32)
    emphasis = emphasis[np.arange(len(centre)) * len(emphasis) // len(centre)]
    # Moving copies apart from their mean makes least squares weigh their differences more.
    stretch, truth = recipe.steadiness**0.5, angle(examples.targets)
    standard = _moved_apart(standard, examples.recordings, stretch)
    standard *= emphasis
    penalty = recipe.penalty * standard.shape[1] * len(truth) / examples.is_original.sum()
    ridge = fit_ridge(standard, truth, penalty, [examples.speakers, _far_groups(examples)])
    sums = [_moved_apart(p, examples.recordings, 1 / stretch) for p in ridge.held_out]
    whole, originals = ~examples.is_half, examples.is_original
    scales = range(truth.shape[1])
    curves = np.array(
        [_curve(sums[0][originals, s], examples.targets[originals, s]) for s in scales]
    )
    # Each row's rating with its speaker left out, and with its whole site left out.
    near, far = [angle(logistic(curves, own)) for own in sums]
    parabolas = [_parabola(near[originals, s], examples.rater_sd[originals, s]) for s in scales]

    weights = ridge.weights.T * emphasis
    lengths = np.linalg.norm(weights, axis=1).clip(min=1e-12)
    curves[:, 0] += curves[:, 1] * ridge.intercepts
    curves[:, 1] *= lengths
    predictor = Predictor(
        centre=centre,
        spread=spread,
        usual_distance=usual,
        weights=(weights / lengths[:, None]).astype(np.float16),
        curves=curves,
        errors=_quantiles((truth - far)[whole]),
        disagreement=np.array(parabolas),
        noise=_noise(examples, near),
        clinic=np.tile(UNADAPTED, (len(curves), 1)),
    )
    return predictor, share(near[originals])


def adapt_predictor(
    predictor: Predictor, scale: int, inputs: Inputs, target: Floats, speakers: Groups
) -> tuple[Predictor, Floats]:
    """Shift and tilt one scale towards a clinic's ratings, as far as their number warrants.

    The weights do not change, so rooms still move a rating little. Also gives held-out ratings.
    """
    given = angle(predictor.ratings(inputs)[:, scale])
    middle = np.mean(given[np.isfinite(target)])
    # The offset and slope are scaled by their prior SDs, so that ridge regression with a penalty
    # of 1 gives their posterior mean.
    terms = np.column_stack(
        [np.full(len(given), CLINIC_OFFSET_SD), CLINIC_SLOPE_SD * (given - middle)]
    )
    gaps, known = angle(target) - given, np.isfinite(target)

    def fit(rows: NDArray[np.bool_]) -> Floats:
        return np.linalg.solve(terms[rows].T @ terms[rows] + np.eye(2), terms[rows].T @ gaps[rows])

    moves = np.array(
        [row @ fit(known & (speakers != own)) for row, own in zip(terms, speakers, strict=True)]
    )
    shift, tilt = fit(known) * (CLINIC_OFFSET_SD, CLINIC_SLOPE_SD)
    clinic, errors, noise = predictor.clinic.copy(), predictor.errors.copy(), predictor.noise.copy()
    clinic[scale] = clinic[scale] * (1 + tilt) + (shift - tilt * middle, 0)
    noise[scale, :2] *= (1 + tilt) ** 2
    before = mean_square(errors)[scale]
    after = (np.nansum((gaps - moves) ** 2) + TRUST_IN_ERRORS * before) / (
        known.sum() + TRUST_IN_ERRORS
    )
    errors[scale] *= np.sqrt(after / before)
    return replace(predictor, clinic=clinic, errors=errors, noise=noise), share(given + moves)


def _standards(inputs: Inputs) -> tuple[Inputs, Inputs]:
    # numpy warns about an input that no recording has, which then gets no weight.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        centre, spread = np.nan_to_num([np.nanmean(inputs, axis=0), np.nanstd(inputs, axis=0)])
    return centre, np.where(spread > 1e-6 * np.abs(centre), spread, np.inf).astype(np.float32)


def _moved_apart[T: NDArray[np.floating]](
    rows: T, recordings: NDArray[np.intp], factor: float
) -> T:
    """Scale the differences between a recording and its altered copies by `factor`, around their
    mean.
    """
    n = len(recordings)
    members = sparse.csr_array((np.ones(n), (np.arange(n), recordings)), shape=(n, n))
    means = members / np.bincount(recordings)[recordings, None] @ members.T
    return (factor * sparse.eye_array(n) + (1 - factor) * means).astype(rows.dtype).tocsr() @ rows


def _far_groups(examples: Examples) -> Groups:
    """The groups to leave out for the intervals: sites if there are enough, or else speakers."""
    sites, is_rated = np.unique(examples.sites), np.isfinite(examples.targets).all(axis=1)
    others = (examples.speakers[is_rated & (examples.sites != site)] for site in sites)
    can_leave = len(sites) >= MIN_SITES and all(len(set(rest)) >= MIN_SPEAKERS for rest in others)
    return examples.sites if can_leave else examples.speakers


def _curve(angles: Floats, targets: Floats) -> Floats:
    """Fit the logistic curve that undoes half of ridge regression's shrinkage towards the mean.

    Undoing all of it would also magnify a new site's offset.
    """
    known, anchors = np.isfinite(angles + targets), np.linspace(0, np.pi / 2, N_ANCHORS)
    aims = np.r_[(targets + share(angles))[known] / 2, share(anchors)]
    return optimize.least_squares(
        lambda curve: logistic(curve, np.r_[angles[known], anchors]) - aims,
        (-4, 5, 0.02, 0.98),
        # The bounds make the curve rise, and make it reach towards both ends of the scale.
        bounds=((-np.inf, 0, -0.1, 0.5), (np.inf, np.inf, 0.5, 1.1)),
        loss="soft_l1",
        f_scale=0.03,
    ).x


def _quantiles(errors: Floats) -> Floats:
    """The errors' quantiles, made symmetric, since a new clinic may rate higher or lower.

    Weibull's positions give the guarantee of split conformal prediction.
    """
    sizes = np.nanquantile(np.abs(errors), np.abs(2 * ERROR_LEVELS - 1), axis=0, method="weibull")
    return (np.sign(ERROR_LEVELS - 0.5)[:, None] * sizes).T


def _parabola(angles: Floats, rater_sd: Floats) -> Floats:
    known = np.isfinite(angles + rater_sd)
    if known.sum() < MIN_SPEAKERS:
        return np.full(3, np.nan)
    return np.linalg.lstsq(np.vander(angles[known], 3), rater_sd[known], rcond=1e-4)[0]


def _noise(examples: Examples, angles: Floats) -> Floats:
    """Estimate `Predictor.noise` from how the copies' ratings differ from their originals'."""
    squares, seconds = (angles - angles[examples.recordings]) ** 2, examples.seconds
    # A half take's rating differs from the whole take's with a variance that is proportional to
    # 1 / the half's seconds - 1 / the whole's seconds.
    shortness = 1 / seconds - 1 / seconds[examples.recordings]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        conditions = np.nanmean(squares[~examples.is_original & ~examples.is_half], axis=0)
        per_second = np.nanmean(squares[examples.is_half], 0) / shortness[examples.is_half].mean()
    usual = np.full(len(conditions), np.median(seconds[examples.is_original]))
    return np.column_stack([conditions, per_second, usual])
