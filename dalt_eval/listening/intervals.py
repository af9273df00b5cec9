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

# The variances that `forecast` assumes, at a score of 0.8. A difference has only those that are
# a system's own, once for each system.
TYPICAL_SCORE = 0.8
LISTENER_VARIANCE, OWN_LISTENER_VARIANCE = 0.07**2, 0.03**2
PAIR_VARIANCE, OWN_PAIR_VARIANCE = 0.15**2, 0.09**2


class _Spread(NamedTuple):
    variance: float
    freedom: float


class Answers:
    """From a table of `listener`, `system`, `feature`, `pair` and `vote` (1, -1, or 0)."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.system, self.vote = table["system"].to_numpy(), table["vote"].to_numpy(float)
        self.listener, self.feature = (pd.factorize(table[c])[0] for c in ("listener", "feature"))
        self.pair = table.groupby(["feature", "pair"]).ngroup().to_numpy()
        self.cell = self.listener * (self.pair.max() + 1) + self.pair

    def score(self, system: str) -> Interval:
        own = self.system == system
        if not self._suffices(own):
            return Interval(self.vote[own].mean() if own.any() else math.nan)
        spread = self._spread(self._errors(own), own)
        return self._wilson(own, spread.variance, spread.freedom)

    def difference(self, system: str, baseline: str) -> Interval:
        sides = self.system == system, self.system == baseline
        if not all(map(self._suffices, sides)):
            return Interval(self.score(system).value - self.score(baseline).value)
        errors = [self._errors(own) for own in sides]
        variances = [self._spread(e, own).variance for e, own in zip(errors, sides, strict=True)]
        joint = self._spread(errors[0] - errors[1], sides[0] | sides[1])
        a, b = (self._wilson(o, v, joint.freedom) for o, v in zip(sides, variances, strict=True))
        scale = 2 * math.sqrt(math.prod(map(max, variances, map(self._least_variance, sides))))
        r = np.clip((sum(variances) - joint.variance) / scale, -1, 1) if scale else 0

        def reach(x: float, y: float) -> float:
            return math.sqrt(max(x**2 + y**2 - 2 * r * x * y, 0))

        value = a.value - b.value
        down, up = (
            reach(a.value - a.low, b.high - b.value),
            reach(a.high - a.value, b.value - b.low),
        )
        return Interval(value, value - down, value + up)

    def _suffices(self, rows: np.ndarray) -> bool:
        return not lacking(_count(self.listener[rows]), _count(self.pair[rows]))

    def _strata(self, rows: np.ndarray) -> np.ndarray:
        """The design fixes the features' shares, as for the models' intervals."""
        has_enough = _count(self.pair[rows]) >= MIN_PAIRS * _count(self.feature[rows])
        return self.feature * has_enough

    def _errors(self, rows: np.ndarray) -> Floats:
        """Each answer's part in the error of the mean of these rows."""
        strata = self._strata(rows)
        means = np.bincount(strata, self.vote * rows) / np.bincount(strata, rows).clip(1)
        return (self.vote - means[strata]) * rows / rows.sum()

    def _spread(self, errors: Floats, rows: np.ndarray) -> _Spread:
        n_listeners, n_pairs = _count(self.listener[rows]), _count(self.pair[rows])
        free_listeners, free_pairs = n_listeners - 1, n_pairs - _count(self._strata(rows)[rows])
        of_listeners, of_pairs, of_cells = (
            float(np.sum(np.bincount(groups, errors) ** 2))
            for groups in (self.listener, self.pair, self.cell)
        )
        of_listeners *= n_listeners / free_listeners
        of_pairs *= n_pairs / free_pairs
        # Both sums hold the answers' own noise, and one is enough.
        variance = max(of_listeners + of_pairs - of_cells, of_cells)
        doubt = of_listeners**2 / free_listeners + of_pairs**2 / free_pairs
        return _Spread(variance, max(variance**2 / doubt, free_listeners) if doubt else free_pairs)

    def _least_variance(self, rows: np.ndarray) -> float:
        """That of independent answers."""
        return (1 - self.vote[rows].mean() ** 2) / rows.sum()

    def _wilson(self, rows: np.ndarray, variance: float, freedom: float) -> Interval:
        value, least = float(self.vote[rows].mean()), self._least_variance(rows)
        n_independent = rows.sum() * (least / variance if variance > least else 1)
        k = t_quantile(freedom) ** 2 / n_independent
        reach = math.sqrt(k * (1 - value**2 + k))
        return Interval(value, (value - reach) / (1 + k), (value + reach) / (1 + k))


def lacking(n_listeners: int, n_pairs: int) -> str:
    """Why there is no interval, or "" if there is one."""
    if n_listeners < MIN_LISTENERS:
        return f"An interval needs {MIN_LISTENERS} listeners, and this test has {n_listeners}."
    if n_pairs < MIN_PAIRS:
        return f"An interval needs {MIN_PAIRS} word pairs, and this test has {n_pairs}."
    return ""


def forecast(n_listeners: int, n_pairs: int, n_answers: float) -> tuple[float, float]:
    """Half the width of a score's interval and of a difference's, with `n_answers` a system."""
    noise = (1 - TYPICAL_SCORE**2) / n_answers
    of_score = LISTENER_VARIANCE / n_listeners + PAIR_VARIANCE / n_pairs + noise
    of_each = OWN_LISTENER_VARIANCE / n_listeners + OWN_PAIR_VARIANCE / n_pairs + noise
    t = t_quantile(min(2 * n_listeners, n_pairs))
    return t * math.sqrt(of_score), t * math.sqrt(2 * of_each)


def _count(codes: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(codes)))
