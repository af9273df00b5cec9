"""The study's evidence that ships with the package, and its lines for any of its models.

`study_errors.csv` counts each model's wrong answers without a carrier phrase, in each cell of
condition, test type and feature. Hard voting follows from those counts alone.
"""

from collections.abc import Sequence

import pandas as pd

from dalt_eval.base.choices import Level, Metric
from dalt_eval.resources import RESOURCES
from dalt_eval.scores.mapping import Conditions, HumanMapping, Line


def published_points(level: Level) -> pd.DataFrame:
    """The study's soft-voting points: the level's columns, `asr` and `human`."""
    points = pd.read_csv(RESOURCES / "published_points.csv")
    points = points.rename(columns={"asr_soft_voting": "asr", "human_intelligibility": "human"})
    return points.loc[points["level"] == level, [*level.columns, "asr", "human"]]


def counted_points(models: Sequence[str], level: Level) -> pd.DataFrame:
    """The same points for hard voting by some of the twelve."""
    counts = pd.read_csv(RESOURCES / "study_errors.csv")
    sums = counts[counts["model"].isin(models)].groupby(level.columns).sum(numeric_only=True)
    asr = (1 - 2 * sums["n_wrong"] / sums["n_items"]).rename("asr")
    return published_points(level).drop(columns="asr").join(asr, on=level.columns)


def study_mapping(models: Sequence[str]) -> HumanMapping:
    lines = {level: Line.fit(counted_points(models, level)) for level in Level}
    holds_for = Conditions(models=tuple(models), metric=Metric.HARD_VOTING)
    return HumanMapping(name="study's", source="arXiv 2609.28577", holds_for=holds_for, lines=lines)
