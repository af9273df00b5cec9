"""The straight line from ASR scores to human intelligibility, and how far to trust it."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dalt_eval.stats.columns import CONSTANT_WITHIN, varying_columns

MIN_POINTS = 3

type Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Regression:
    n: int
    r: float
    r2: float
    slope: float
    intercept: float
    rmse_identity: float  # before the line: of y against x itself
    rmse_fit: float

    def predict(self, x: ArrayLike) -> Floats:
        return self.slope * np.asarray(x, dtype=float) + self.intercept


@dataclass(frozen=True)
class ResidualTests:
    breusch_pagan_lm: float  # Koenker's form, which does not assume normal residuals
    breusch_pagan_p: float
    breusch_pagan_f_p: float  # of its F form, the better one for few points
    shapiro_w: float
    shapiro_p: float


def regress(x: ArrayLike, y: ArrayLike) -> Regression:
    """The least-squares line of the human scores `y` on the ASR scores `x`."""
    columns = {"the ASR score": x, "the listeners' score": y}
    x, y = varying_columns("A regression", columns, MIN_POINTS)
    r = float(np.corrcoef(x, y)[0, 1])
    slope = float(r * y.std() / x.std())
    intercept = float(y.mean() - slope * x.mean())
    rmse_fit = _rms(y - slope * x - intercept)
    return Regression(len(x), r, r**2, slope, intercept, _rms(y - x), rmse_fit)


def residual_tests(x: ArrayLike, residuals: ArrayLike) -> ResidualTests | None:
    """Are the residuals equally spread and normal? None if they are all of one size."""
    from scipy.stats import shapiro  # these two take half a second to load
    from statsmodels.stats.diagnostic import het_breuschpagan

    if np.ptp(np.abs(np.asarray(residuals))) <= CONSTANT_WITHIN:
        return None
    with warnings.catch_warnings(action="ignore"):  # that p is approximate past 5,000 points
        lm, p, _, f_p = het_breuschpagan(residuals, np.vander(np.asarray(x, dtype=float), 2))
        return ResidualTests(*map(float, (lm, p, f_p, *shapiro(residuals))))


def left_out_rmse(x: ArrayLike, y: ArrayLike, folds: ArrayLike) -> float | None:
    """The error of predicting each fold's points by the line through all the others.

    None if, without some fold, no line can be drawn.
    """
    sums = fold_sums(np.asarray(x, dtype=float), y, folds)
    total = squared_errors(sums.sum(axis=-1, keepdims=True) - sums, sums).sum()
    return float(np.sqrt(total / np.size(y))) if np.isfinite(total) else None


def fold_sums(x: Floats, y: ArrayLike, folds: ArrayLike) -> Floats:
    """The sums of 1, x, y, xx, xy and yy, shaped (6, ..., fold), for `x` shaped (..., point).

    A line and its errors follow from these, so leaving out a fold is a subtraction.
    """
    index = np.unique(np.asarray(folds), return_inverse=True)[1]
    order = np.argsort(index, kind="stable")
    starts = np.flatnonzero(np.diff(index[order], prepend=-1))
    # Centred and scaled, so that the subtractions lose no digits.
    x = x[..., order] - x.mean(axis=-1, keepdims=True)
    x /= np.maximum(np.abs(x).max(axis=-1, keepdims=True), 1)
    y = np.asarray(y, dtype=float)
    y = np.broadcast_to(y[order] - y.mean(), x.shape)
    terms = (np.ones_like(x), x, y, x * x, x * y, y * y)
    return np.stack([np.add.reduceat(term, starts, axis=-1) for term in terms])


def squared_errors(train: Floats, test: Floats) -> Floats:
    """The summed squared error on `test` of the line through `train`; infinite if there is none."""
    n, x, y, xx, xy, _ = train
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = xx - x * x / n
        slope = (xy - x * y / n) / spread
        intercept = (y - slope * x) / n
        n, x, y, xx, xy, yy = test
        squares = yy + slope**2 * xx + intercept**2 * n
        errors = squares + 2 * (slope * intercept * x - slope * xy - intercept * y)
        return np.where(spread > CONSTANT_WITHIN, np.maximum(errors, 0), np.inf)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
