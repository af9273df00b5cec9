"""Whether the models agree, so that one model's weakness is not taken for the system's."""

from dataclasses import dataclass

import pandas as pd

from dalt_eval.scores.breakdown import Breakdown


@dataclass(frozen=True, eq=False)
class ModelAgreement:
    # `unanimous` gives, for each system, the share of trials on which all models agree.
    unanimous: list[float]
    # `between` gives, for each two models, the share of trials on which they agree.
    between: pd.DataFrame


def agreement(found: Breakdown) -> ModelAgreement:
    models = found.models
    votes_by_system = [
        run.answers.pivot(index="item", columns="model", values="vote")[models]
        for run in found.runs.values()
    ]
    unanimous = []
    for votes in votes_by_system:
        answered_by_all = votes[(votes != 0).all(axis=1)]
        unanimous.append(float((answered_by_all.sum(axis=1).abs() == len(models)).mean()))
    # A model's vote is 1 for right, -1 for wrong and 0 for no answer. So the product of two votes
    # is 1 if the models agree, -1 if they differ, and 0 if either gave no answer.
    pooled = pd.concat(votes_by_system).astype(float)
    n_both_answered = pooled.abs().T @ pooled.abs()
    between = (1 + (pooled.T @ pooled) / n_both_answered) / 2
    return ModelAgreement(unanimous, between)
