"""Why a system scores as it does: its confusions, and how the models behave on it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dalt_eval.report.comparison import UNKNOWN, Comparison
from dalt_eval.scores.result import Result
from dalt_eval.stats import voting
from dalt_eval.stats.calibration import reliability_bins


@dataclass(frozen=True, eq=False)
class Confusions:
    """A row for each contrast in one direction, the most confused first."""

    labels: pd.DataFrame  # spoken, offered, feature, target, alternative (an example), n_trials
    errors: pd.DataFrame  # the share of wrong answers, a column a system
    is_by_consonant: bool  # or by word, if the design does not name every consonant


@dataclass(frozen=True, eq=False)
class Agreement:
    scores: pd.DataFrame  # models by systems
    unanimous: list[float]  # for each system: the share of trials on which all models agree
    between: pd.DataFrame  # models by models: the share of the same answers, over all systems


def confusions(comparison: Comparison) -> Confusions:
    trials = comparison.trials
    is_by_consonant = bool((trials["consonants"] != UNKNOWN).all())
    suffix = "_consonant" if is_by_consonant else ""
    trials = trials.assign(spoken=trials[f"target{suffix}"], offered=trials[f"alternative{suffix}"])
    votes = pd.DataFrame(
        {r.name: _answered(r).groupby("item")["vote"].mean() for r in comparison.results}
    )
    keys, wrong = ["spoken", "offered", "feature"], (1 - votes.reindex(trials.index)) / 2
    tested = comparison.names[1:] or comparison.names
    errors = wrong.groupby([trials[key] for key in keys]).mean()
    errors = errors.iloc[np.argsort(-errors[tested].mean(axis=1).to_numpy(), kind="stable")]

    by_word = wrong[tested].mean(axis=1).groupby([trials["target"], trials["alternative"]])
    worst_first = trials.loc[by_word.transform("mean").sort_values(ascending=False).index]
    groups = worst_first.groupby(keys)
    labels = groups[["target", "alternative"]].first().assign(n_trials=groups.size())
    return Confusions(labels.loc[errors.index].reset_index(), errors, is_by_consonant)


def agreement(comparison: Comparison) -> Agreement:
    models = [model.name for model in comparison.results[0].run.plan.models]
    scores = pd.DataFrame({result.name: result.model_scores for result in comparison.results})
    votes = [
        result.run.answers.pivot(index="item", columns="model", values="vote")[models]
        for result in comparison.results
    ]
    complete = (own[(own != 0).all(axis=1)] for own in votes)
    unanimous = [float((own.sum(axis=1).abs() == len(models)).mean()) for own in complete]
    pooled = pd.concat(votes).astype(float)
    between = (1 + (pooled.T @ pooled) / (pooled.abs().T @ pooled.abs())) / 2
    return Agreement(scores.loc[models], unanimous, between)


def calibration(comparison: Comparison) -> dict[str, pd.DataFrame]:
    """Reliability bins, pooled over the models, for each system that has an answer."""
    bins = {}
    for result in comparison.results:
        if len(answered := _answered(result)):
            confidence = voting.to_probability(answered["log_odds"])
            bins[result.name] = reliability_bins(confidence, answered["vote"] > 0)
    return bins


def _answered(result: Result) -> pd.DataFrame:
    """An answer that counts as chance was never given, so it confuses nothing."""
    answers = result.run.answers
    return answers.loc[answers["vote"] != 0, ["item", "vote", "log_odds"]]
