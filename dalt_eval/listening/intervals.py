"""Intervals over listeners and word pairs at once. They hold for the talkers that were tested.

A variance is the two-way cluster estimate of Cameron, Gelbach and Miller (2011), with
Satterthwaite's degrees of freedom. Scores near the ceiling are skewed, so a score has Wilson's
interval at the number of independent answers that would vary as much, and a difference joins two
such intervals (Newcombe, 1998).
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from dalt_eval.stats.bootstrap import MIN_PAIRS, Floats, t_quantile
from dalt_eval.stats.intervals import Interval

MIN_LISTENERS = 4

# To forecast the width of a listening test's intervals, we assume a typical score and typical
# variances between listeners and between word pairs. The `OWN_` variances are the parts that differ
# from system to system, which are all that a paired difference keeps.
TYPICAL_SCORE = 0.8
LISTENER_VARIANCE = 0.07**2
OWN_LISTENER_VARIANCE = 0.03**2
PAIR_VARIANCE = 0.15**2
OWN_PAIR_VARIANCE = 0.09**2


class _ClusteredVariance(NamedTuple):
    variance: float
    degrees_of_freedom: float


class ListenerVotes:
    """Listeners' answers, from which scores and differences are computed with their intervals.

    The table has the columns `listener`, `system`, `feature`, `pair` and `vote` (1 for right,
    -1 for wrong, 0 for chance). In the methods, `rows` is a mask over its rows.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.system = table["system"].to_numpy()
        self.vote = table["vote"].to_numpy(float)
        self.listener = pd.factorize(table["listener"])[0]
        self.feature = pd.factorize(table["feature"])[0]
        self.pair = table.groupby(["feature", "pair"]).ngroup().to_numpy()
        self.listener_and_pair = self.listener * (self.pair.max() + 1) + self.pair

    def score(self, system: str) -> Interval:
        rows = self.system == system
        if not self._has_interval(rows):
            return Interval(self.vote[rows].mean() if rows.any() else math.nan)
        variance, degrees_of_freedom = self._clustered_variance(self._residuals(rows), rows)
        return self._wilson(rows, variance, degrees_of_freedom)

    def difference(self, system: str, baseline: str) -> Interval:
        """The system's score less the baseline's, with Newcombe's interval for paired scores."""
        rows_a, rows_b = self.system == system, self.system == baseline
        if not (self._has_interval(rows_a) and self._has_interval(rows_b)):
            return Interval(self.score(system).value - self.score(baseline).value)
        residuals_a, residuals_b = self._residuals(rows_a), self._residuals(rows_b)
        variance_a = self._clustered_variance(residuals_a, rows_a).variance
        variance_b = self._clustered_variance(residuals_b, rows_b).variance
        joint = self._clustered_variance(residuals_a - residuals_b, rows_a | rows_b)
        a = self._wilson(rows_a, variance_a, joint.degrees_of_freedom)
        b = self._wilson(rows_b, variance_b, joint.degrees_of_freedom)

        covariance = (variance_a + variance_b - joint.variance) / 2
        scale = math.sqrt(
            max(variance_a, self._binomial_variance(rows_a))
            * max(variance_b, self._binomial_variance(rows_b))
        )
        correlation = np.clip(covariance / scale, -1, 1) if scale else 0

        def combined(margin_a: float, margin_b: float) -> float:
            square = margin_a**2 + margin_b**2 - 2 * correlation * margin_a * margin_b
            return math.sqrt(max(square, 0))

        value = a.value - b.value
        low = value - combined(a.value - a.low, b.high - b.value)
        high = value + combined(a.high - a.value, b.value - b.low)
        return Interval(value, low, high)

    def _has_interval(self, rows: np.ndarray) -> bool:
        return not why_no_interval(_n_distinct(self.listener[rows]), _n_distinct(self.pair[rows]))

    def _strata(self, rows: np.ndarray) -> np.ndarray:
        """Each answer's stratum: its feature, or one for all if the features have too few pairs.

        The design fixes the features' shares, so the gaps between features add no uncertainty.
        """
        if _n_distinct(self.pair[rows]) >= MIN_PAIRS * _n_distinct(self.feature[rows]):
            return self.feature
        return np.zeros_like(self.feature)

    def _residuals(self, rows: np.ndarray) -> Floats:
        """Each answer's deviation from its stratum's mean, divided by the number of answers.

        Answers outside the mask `rows` get 0.
        """
        strata = self._strata(rows)
        means = np.bincount(strata, self.vote * rows) / np.bincount(strata, rows).clip(1)
        return (self.vote - means[strata]) * rows / rows.sum()

    def _clustered_variance(self, residuals: Floats, rows: np.ndarray) -> _ClusteredVariance:
        """The variance of a mean, with answers clustered both by listener and by word pair."""

        def sum_of_squares(clusters: np.ndarray) -> float:
            return float(np.sum(np.bincount(clusters, residuals) ** 2))

        n_listeners = _n_distinct(self.listener[rows])
        n_pairs = _n_distinct(self.pair[rows])
        listener_df = n_listeners - 1
        pair_df = n_pairs - _n_distinct(self._strata(rows)[rows])
        of_listeners = sum_of_squares(self.listener) * (n_listeners / listener_df)
        of_pairs = sum_of_squares(self.pair) * (n_pairs / pair_df)
        of_cells = sum_of_squares(self.listener_and_pair)
        # The variances by listener and by word pair both include the noise of single answers, so
        # subtract that noise once.
        variance = max(of_listeners + of_pairs - of_cells, of_cells)
        denominator = of_listeners**2 / listener_df + of_pairs**2 / pair_df
        if not denominator:
            return _ClusteredVariance(variance, pair_df)
        return _ClusteredVariance(variance, max(variance**2 / denominator, listener_df))

    def _binomial_variance(self, rows: np.ndarray) -> float:
        """The variance that the listeners' score would have if all answers were independent."""
        return (1 - self.vote[rows].mean() ** 2) / rows.sum()

    def _wilson(self, rows: np.ndarray, variance: float, degrees_of_freedom: float) -> Interval:
        """Wilson's interval of the listeners' score, at the effective number of answers."""
        value = float(self.vote[rows].mean())
        binomial = self._binomial_variance(rows)
        n_effective = rows.sum() * (binomial / variance if variance > binomial else 1)
        k = t_quantile(degrees_of_freedom) ** 2 / n_effective
        margin = math.sqrt(k * (1 - value**2 + k))
        return Interval(value, (value - margin) / (1 + k), (value + margin) / (1 + k))


def why_no_interval(n_listeners: int, n_pairs: int) -> str:
    """Explain why a listening test is too small for an interval, or return "" if it is not."""
    if n_listeners < MIN_LISTENERS:
        return f"An interval needs {MIN_LISTENERS} listeners, and this test has {n_listeners}."
    if n_pairs < MIN_PAIRS:
        return f"An interval needs {MIN_PAIRS} word pairs, and this test has {n_pairs}."
    return ""


def forecast(n_listeners: int, n_pairs: int, n_answers: float) -> tuple[float, float]:
    """Forecast the half widths of a listening test's intervals, for a score and a difference.

    `n_answers` is the number of answers that each system will get.
    """
    noise = (1 - TYPICAL_SCORE**2) / n_answers
    of_score = LISTENER_VARIANCE / n_listeners + PAIR_VARIANCE / n_pairs + noise
    of_each = OWN_LISTENER_VARIANCE / n_listeners + OWN_PAIR_VARIANCE / n_pairs + noise
    t = t_quantile(min(2 * n_listeners, n_pairs))
    return t * math.sqrt(of_score), t * math.sqrt(2 * of_each)


def _n_distinct(codes: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(codes)))
