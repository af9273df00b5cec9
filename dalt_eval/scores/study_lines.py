"""The study's evidence that ships with the package, and its regressions for any of its models.

`study_errors.csv` counts each model's wrong answers without a carrier phrase, in each cell of
condition, test type and feature. It was transcribed by a model from the study's tables.
`published_points.csv` has the listeners' scores, and the twelve's soft voting, at three levels.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from dalt_eval.base.choices import CarrierPhrase, Level, Metric
from dalt_eval.base.ensembles import ENSEMBLES, KNOWN_MODELS, PUBLISHED
from dalt_eval.resources import RESOURCES
from dalt_eval.scores.mapping import Conditions, HumanMapping, Line
from dalt_eval.stats.regression import Floats, left_out_errors

SOURCE = "Ménestrel, Möller, Ouni and Kolossa, arXiv 2609.28577"
# The study published these regressions, for hard voting by its twelve models.
PUBLISHED_LINES = {
    Level.ALL: {"slope": 0.733863, "intercept": 0.254060},
    Level.TEST_TYPE: {"slope": 0.756790, "intercept": 0.236537},
    Level.FEATURE: {"slope": 0.788272, "intercept": 0.212755},
}
MEDIAN_SIZES = (1, 2, 3)  # the table of ensembles gives the median error for these sizes
COSTS = ("gflop_per_trial", "parameters_millions")

type Ensemble = Sequence[str]


@cache
def study_errors() -> pd.DataFrame:
    return pd.read_csv(RESOURCES / "study_errors.csv")


def published_points(level: Level) -> pd.DataFrame:
    """The study's soft-voting points: the level's columns, `asr` and `human`."""
    points = pd.read_csv(RESOURCES / "published_points.csv")
    points = points.rename(columns={"asr_soft_voting": "asr", "human_intelligibility": "human"})
    return points.loc[points["level"] == level, [*level.columns, "asr", "human"]]


@dataclass(frozen=True)
class Bundled:
    """The shipped results of some of the study's models. They can stand in for a whole `Study`."""

    models: tuple[str, ...]
    carrier_phrase = CarrierPhrase.WITHOUT

    def suffices(self, metric: Metric, by: Sequence[str] = Level.FEATURE.columns) -> bool:
        """Whether the shipped results give these models' scores, grouped by the columns `by`."""
        if metric == Metric.SOFT_VOTING:
            is_published = any(set(by) == set(level.columns) for level in Level)
            return is_published and set(self.models) == set(PUBLISHED)
        is_counted = set(self.models) <= set(PUBLISHED) and metric == Metric.HARD_VOTING
        return is_counted and any(set(by) <= set(level.columns) for level in Level)

    def points(self, metric: Metric, by: Sequence[str]) -> pd.DataFrame:
        """A sorted row for each group, with the columns `by`, `n_items`, `asr` and `human`."""
        by = list(by)
        level = next(level for level in Level if set(by) <= set(level.columns))
        sizes = _sums(level.columns, "n_items")[PUBLISHED[0]].rename("n_items")
        cells = published_points(level).join(sizes, on=level.columns)
        cells[["asr", "human"]] = cells[["asr", "human"]].mul(cells["n_items"], axis=0)
        points = cells.groupby(by)[["n_items", "asr", "human"]].sum()
        points[["asr", "human"]] = points[["asr", "human"]].div(points["n_items"], axis=0)
        if metric == Metric.HARD_VOTING:
            points["asr"] = self.ensemble_scores(metric, by, [self.models])[0]
        return points.reset_index()

    def ensemble_scores(
        self, metric: Metric, by: Sequence[str], ensembles: Sequence[Ensemble]
    ) -> Floats:
        """The hard-voting scores, with a row for each ensemble and a column for each group."""
        assert metric == Metric.HARD_VOTING
        scores = 1 - 2 * _sums(by, "n_wrong") / _sums(by, "n_items")
        members = membership(ensembles, scores.columns)
        return members @ scores.to_numpy().T / members.sum(axis=1, keepdims=True)


def membership(ensembles: Sequence[Ensemble], models: Sequence[str]) -> Floats:
    """A row for each ensemble, with 1 for each of the models that it holds and 0 for the rest."""
    models = list(models)
    return np.array([[model in chosen for model in models] for chosen in ensembles], dtype=float)


def left_out_rmses(ensembles: Sequence[Ensemble], level: Level) -> Floats:
    """The error of each ensemble's hard-voting regression, with each condition left out in turn."""
    twelve = Bundled(PUBLISHED)
    points = twelve.points(Metric.HARD_VOTING, level.columns)
    scores = twelve.ensemble_scores(Metric.HARD_VOTING, level.columns, ensembles)
    return np.sqrt(np.mean(left_out_errors(scores, points["human"], points["condition"]) ** 2, -1))


def median_rmse(n_models: int, level: Level) -> float:
    """The median of `left_out_rmses` over every ensemble of so many of the study's models."""
    ensembles = list(itertools.combinations(PUBLISHED, min(n_models, len(PUBLISHED))))
    return float(np.median(left_out_rmses(ensembles, level)))


@cache
def study_mapping(models: tuple[str, ...], metric: Metric = Metric.HARD_VOTING) -> HumanMapping:
    """The study's regressions for some of its models, under a metric that `Bundled` covers."""
    is_published = set(models) == set(PUBLISHED) and metric == Metric.HARD_VOTING
    lines = {}
    for level in Level:
        points = Bundled(models).points(metric, level.columns)
        lines[level] = Line.fit(points, median_rmse(len(models), level))
        if is_published:
            lines[level] = lines[level].model_copy(update=PUBLISHED_LINES[level])
    name = "published" if is_published else "study"
    holds_for = Conditions(models=models, metric=metric)
    return HumanMapping(name=name, source=SOURCE, holds_for=holds_for, lines=lines)


def ensemble_table() -> pd.DataFrame:
    """What the named ensembles and each model alone cost, and their `left_out_rmses`.

    The last rows give the median over all ensembles of a size.
    """
    named = {name: models for name, models in ENSEMBLES.items() if set(models) <= set(PUBLISHED)}
    named |= {model: (model,) for model in PUBLISHED}
    rows = [
        {"ensemble": name, "n_models": len(models)}
        | {cost: sum(getattr(KNOWN_MODELS[m], cost) for m in models) for cost in COSTS}
        for name, models in named.items()
    ]
    rows += [{"ensemble": f"median of {size}", "n_models": size} for size in MEDIAN_SIZES]
    table = pd.DataFrame(rows).round().astype(dict.fromkeys(COSTS, "Int64"))
    for level in Level:
        medians = [median_rmse(size, level) for size in MEDIAN_SIZES]
        table[f"rmse_{level}"] = [*left_out_rmses(list(named.values()), level), *medians]
    return table


def _sums(by: Sequence[str], column: str) -> pd.DataFrame:
    """Sum a column of the study's errors, with a row for each group and a column for each model."""
    return study_errors().groupby([*by, "model"])[column].sum().unstack()
