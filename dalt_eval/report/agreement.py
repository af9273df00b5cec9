"""Whether the models agree, so that one model's weakness is not taken for the system's."""

from dataclasses import dataclass

import pandas as pd

from dalt_eval.scores.breakdown import Breakdown


@dataclass(frozen=True, eq=False)
class ModelAgreement:
    unanimous: list[float]  # for each system: the share of trials on which all models agree
    between: pd.DataFrame  # for each two models: the share of trials on which they agree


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
    # The product of two votes is 1 if they agree, -1 if they differ, and 0 if either is missing.
    pooled = pd.concat(votes_by_system).astype(float)
    n_both_answered = pooled.abs().T @ pooled.abs()
    between = (1 + (pooled.T @ pooled) / n_both_answered) / 2
    return ModelAgreement(unanimous, between)
