"""Whether the models agree, so that one model's weakness is not taken for the system's."""

from dataclasses import dataclass

import pandas as pd

from dalt_eval.scores.breakdown import Breakdown


@dataclass(frozen=True, eq=False)
class Agreement:
    scores: pd.DataFrame  # models by systems
    unanimous: list[float]  # for each system: the share of trials on which all models agree
    between: pd.DataFrame  # models by models: the share of the same answers, over all systems


def agreement(found: Breakdown) -> Agreement:
    models = [model.name for model in found.results[0].run.plan.models]
    scores = pd.DataFrame({result.name: result.model_scores for result in found.results})
    votes = [
        result.run.answers.pivot(index="item", columns="model", values="vote")[models]
        for result in found.results
    ]
    complete = (own[(own != 0).all(axis=1)] for own in votes)
    unanimous = [float((own.sum(axis=1).abs() == len(models)).mean()) for own in complete]
    pooled = pd.concat(votes).astype(float)
    between = (1 + (pooled.T @ pooled) / (pooled.abs().T @ pooled.abs())) / 2
    return Agreement(scores.loc[models], unanimous, between)
