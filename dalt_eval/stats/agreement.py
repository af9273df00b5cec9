"""Agreement between raters: kappas from one cost formulation, and intraclass correlations.

`scores` has a row a subject and a column a rater. `weights` is as in `stats.weighted`.
Every kappa is (chance cost − observed cost) / chance cost.
"""

from enum import StrEnum

import numpy as np

from dalt_eval.stats.bca import Floats
from dalt_eval.stats.weighted import Ratio, divide, level_counts, mean

# Agreement is put into words by Landis and Koch's bands for kappa (up to each value), and by Koo
# and Li's for an intraclass correlation (below each value).
KAPPA_BANDS = {0.2: "slight", 0.4: "fair", 0.6: "moderate", 0.8: "substantial"}
ICC_BANDS = {0.5: "poor", 0.75: "moderate", 0.9: "good", np.inf: "excellent"}


class Cost(StrEnum):
    """How a kappa weights two raters' disagreement: as 1, as their gap, or as its square."""

    UNWEIGHTED = "unweighted"
    LINEAR = "linear"
    QUADRATIC = "quadratic"

    def between(self, a: Floats, b: Floats) -> Floats:
        gap = np.abs(a - b)
        if self is Cost.UNWEIGHTED:
            return np.sign(gap)
        return gap if self is Cost.LINEAR else gap**2

    def by_chance(self, levels: Floats, p: Floats, q: Floats) -> Floats:
        """The disagreement expected by chance between two raters with given score distributions.

        `p` and `q` are the two raters' probabilities of each of the scale's `levels`.
        """
        if self is Cost.UNWEIGHTED:
            return 1 - np.sum(p * q, axis=1)
        if self is Cost.LINEAR:
            f, g = p.cumsum(axis=1)[:, :-1], q.cumsum(axis=1)[:, :-1]
            return (f + g - 2 * f * g) @ np.diff(levels)
        levels = levels - levels[0]
        return (p + q) @ levels**2 - 2 * (p @ levels) * (q @ levels)


def cohen(x: Floats, y: Floats, weights: Floats) -> dict[Cost, Ratio]:
    """Cohen's kappa of two raters. Pooled over all pairs it is Hubert's, and averaged, Light's."""
    levels, total = np.union1d(x, y), weights.sum(axis=1, keepdims=True)
    p, q = (divide(level_counts(v, levels, weights), total) for v in (x, y))
    return {
        cost: _kappa(mean(cost.between(x, y), weights), cost.by_chance(levels, p, q))
        for cost in Cost
    }


def fleiss(scores: Floats, weights: Floats) -> dict[Cost, Ratio]:
    """Fleiss's kappa. Each subject counts equally and needs two scores; the rest may be NaN."""
    packed, n_scores = _packed(scores)
    levels = np.unique(packed[np.isfinite(packed)])
    p = np.zeros((len(weights), len(levels)))
    for column in packed.T:
        has = np.isfinite(column)
        p += level_counts(column[has], levels, weights[:, has] / n_scores[has])
    p = divide(p, weights.sum(axis=1, keepdims=True))
    return {
        cost: _kappa(observed_cost(scores, weights, cost), cost.by_chance(levels, p, p))
        for cost in Cost
    }


def observed_cost(scores: Floats, weights: Floats, cost: Cost) -> Floats:
    """The mean disagreement between two raters' scores of the same subject."""
    packed, n_scores = _packed(scores)
    total = sum(np.nansum(cost.between(packed, column[:, None]), axis=1) for column in packed.T)
    return mean(total / (n_scores * (n_scores - 1)), weights)


def fisher_icc(scores: Floats, weights: Floats) -> Ratio:
    """Fisher's intraclass correlation between raters.

    It is the covariance of two scores of one subject, divided by the variance of all scores.
    """
    centred = scores - np.nanmin(scores)
    n = np.isfinite(scores).sum(axis=1)
    total, squares = np.nansum(centred, axis=1), np.nansum(centred**2, axis=1)
    grand_square = mean(total / n, weights) ** 2
    product = mean((total**2 - squares) / (n * (n - 1)), weights)
    return Ratio(product - grand_square, mean(squares / n, weights) - grand_square)


def one_way_iccs(scores: Floats, weights: Floats) -> dict[str, Ratio]:
    """Shrout and Fleiss's one-way ICCs. The number of raters may vary between subjects."""
    between, within, k = _one_way(scores, weights)
    return {
        "ICC(1,1)": Ratio(between - within, between + (k - 1) * within),
        "ICC(1,k)": Ratio(between - within, between),
    }


def two_way_iccs(scores: Floats, weights: Floats) -> dict[str, Ratio]:
    """Shrout and Fleiss's two-way ICCs, for a table without gaps."""
    between, within, k = _one_way(scores, weights)
    n = weights.sum(axis=1)
    raters = n * divide(weights @ scores, n[:, None]).var(axis=1, ddof=1)
    residual = divide(n * within - raters, n - 1)
    bias = divide(raters - residual, n)
    return {
        "ICC(2,1)": Ratio(between - residual, between + (k - 1) * residual + k * bias),
        "ICC(2,k)": Ratio(between - residual, between + bias),
        "ICC(3,1)": Ratio(between - residual, between + (k - 1) * residual),
        "ICC(3,k)": Ratio(between - residual, between),
    }


def measurement_error(scores: Floats, weights: Floats) -> Floats:
    """The standard deviation of the raters' scores of one subject, pooled over subjects.

    The raters' biases count as error too.
    """
    return np.sqrt(_one_way(scores, weights)[1])


def others_mean(scores: Floats) -> Floats:
    """For each rater's score, the other raters' mean for that subject; NaN if either is missing."""
    n_others = np.isfinite(scores).sum(axis=1, keepdims=True) - 1.0
    return divide(np.nansum(scores, axis=1, keepdims=True) - scores, n_others)


def verbal_band(statistic: str, value: float, low: float, high: float) -> str:
    """Put rater agreement into words, such as "moderate" or "good".

    An intraclass correlation or a quadratic kappa gets Koo and Li's words for its interval. Other
    kappas get Landis and Koch's word for their value.
    """
    value, low, high = np.round([value, low, high], 10)
    if "ICC" in statistic or Cost.QUADRATIC in statistic:
        lower, upper = _icc_band(low), _icc_band(high)
        return lower if lower == upper else f"{lower} to {upper}"
    if np.isnan(value) or "kappa" not in statistic:
        return ""
    if value < 0:
        return "worse than chance"
    highest = "almost perfect" if value < 1 else "perfect"
    return next((word for edge, word in KAPPA_BANDS.items() if value <= edge), highest)


def _icc_band(value: float) -> str:
    return next((word for edge, word in ICC_BANDS.items() if value < edge), "")


def _kappa(observed: Floats, chance: Floats) -> Ratio:
    return Ratio(chance - observed, chance)


def _packed(scores: Floats) -> tuple[Floats, Floats]:
    """Pack each subject's ratings to the left of a table with gaps, and count the ratings.

    A table in which each rater scored few subjects then becomes narrow.
    """
    n_scores = np.isfinite(scores).sum(axis=1)
    return np.sort(scores, axis=1)[:, : n_scores.max()], n_scores.astype(float)


def _one_way(scores: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean squares between and within subjects, and the effective number of raters."""
    centred = scores - np.nanmin(scores)
    k, means = np.isfinite(scores).sum(axis=1), np.nanmean(centred, axis=1)
    n, n_scores = weights.sum(axis=1), weights @ k
    between = weights @ (k * means**2) - divide((weights @ (k * means)) ** 2, n_scores)
    within = weights @ np.nansum((centred - means[:, None]) ** 2, axis=1)
    effective_k = divide(n_scores - divide(weights @ k**2, n_scores), n - 1)
    return divide(between, n - 1), divide(within, n_scores - n), effective_k
