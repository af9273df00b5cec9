"""The linear regression of human intelligibility on ASR scores, and tests of its fit."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dalt_eval.stats.bootstrap import Floats
from dalt_eval.stats.columns import CONSTANT_WITHIN, varying_columns

MIN_POINTS = 3


@dataclass(frozen=True)
class Regression:
    n: int
    r: float
    r2: float
    slope: float
    intercept: float
    # `rmse_identity` is the error of taking the ASR score itself for the listeners' score.
    rmse_identity: float
    rmse_fit: float

    def predict(self, x: ArrayLike) -> Floats:
        return self.slope * np.asarray(x, dtype=float) + self.intercept


@dataclass(frozen=True)
class ResidualTests:
    # The Breusch-Pagan test of equal variance is in Koenker's form, which does not assume normal
    # residuals.
    breusch_pagan_lm: float
    breusch_pagan_p: float
    # The F form of the Breusch-Pagan test gives a better p-value when there are few points.
    breusch_pagan_f_p: float
    shapiro_w: float
    shapiro_p: float


def regress(x: ArrayLike, y: ArrayLike) -> Regression:
    """The least-squares line of the human scores `y` on the ASR scores `x`."""
    columns = {"the ASR score": x, "the listeners' score": y}
    x, y = varying_columns("A regression", columns, MIN_POINTS)
    r = float(np.corrcoef(x, y)[0, 1])
    slope, intercept = np.polyfit(x, y, 1).tolist()
    rmse_fit = _rms(y - slope * x - intercept)
    return Regression(len(x), r, r**2, slope, intercept, _rms(y - x), rmse_fit)


def residual_tests(x: ArrayLike, residuals: ArrayLike) -> ResidualTests | None:
    """Test whether a regression's residuals have equal variance and are normal.

    Returns None if the residuals are all of one size.
    """
    # scipy.stats and statsmodels are imported late, because they take half a second to import and
    # only the residual tests need them.
    from scipy.stats import shapiro
    from statsmodels.stats.diagnostic import het_breuschpagan

    if np.ptp(np.abs(np.asarray(residuals))) <= CONSTANT_WITHIN:
        return None
    # Silence scipy's warning about the Shapiro-Wilk test on samples of over 5,000 points.
    with warnings.catch_warnings(action="ignore"):
        lm, p, _, f_p = het_breuschpagan(residuals, np.vander(np.asarray(x, dtype=float), 2))
        normality = shapiro(residuals)
    return ResidualTests(
        breusch_pagan_lm=float(lm),
        breusch_pagan_p=float(p),
        breusch_pagan_f_p=float(f_p),
        shapiro_w=float(normality.statistic),
        shapiro_p=float(normality.pvalue),
    )


def left_out_rmse(x: ArrayLike, y: ArrayLike, folds: ArrayLike) -> float | None:
    """The error of predicting each fold's points by the regression on all the other folds.

    None if, without some fold, no regression can be fitted.
    """
    error = _rms(left_out_errors(x, y, folds))
    return error if np.isfinite(error) else None


def left_out_errors(x: ArrayLike, y: ArrayLike, folds: ArrayLike) -> Floats:
    """Each point's cross-validated regression error, or infinity if no regression fits.

    `x` is shaped (..., point), so that one call fits the regressions of thousands of ensembles.
    """
    x, y, folds = np.asarray(x, dtype=float), np.asarray(y, dtype=float), np.asarray(folds)
    errors = np.full(x.shape, np.inf)
    for fold in np.unique(folds):
        is_out = folds == fold
        if is_out.all():
            continue
        dx = x - x[..., ~is_out].mean(axis=-1, keepdims=True)
        dy = y - y[~is_out].mean()
        spread = (dx[..., ~is_out] ** 2).sum(axis=-1, keepdims=True)
        slope = dx[..., ~is_out] @ dy[~is_out, None] / np.maximum(spread, CONSTANT_WITHIN)
        np.copyto(errors, dy - slope * dx, where=is_out & (spread > CONSTANT_WITHIN))
    return errors


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
