"""From answers to a score.

A table of answers has a row for each item and model, with these columns:

- `item`: what was asked; rows with one value are different models' answers to it.
- `vote`: +1 for the target, -1 for the alternative, 0 for a trial that counts as chance.
- `log_odds`: of the chosen word, so never negative.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from dalt_eval.base.choices import Metric

# The largest float32 below 1 lies 2^-24 from 1.
FLOAT32_RESOLUTION = 2.0**-24


def to_probability(log_odds: ArrayLike) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -np.asarray(log_odds, dtype=float)))


def to_log_odds(probability: ArrayLike) -> NDArray[np.float64]:
    """Convert float32 probabilities to log-odds. Exactly 0 or 1 gets the nearest finite value."""
    p = np.clip(np.asarray(probability, dtype=float), FLOAT32_RESOLUTION, 1 - FLOAT32_RESOLUTION)
    return np.log(p) - np.log1p(-p)


def terms(answers: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Each answer's `numerator` and `denominator`. A group's score is the ratio of their sums."""
    vote, metric = answers["vote"].astype(float), Metric(metric)
    if metric == Metric.HARD_VOTING:
        numerator, denominator = vote, np.ones(len(vote))
    elif metric == Metric.SOFT_VOTING:
        denominator = to_probability(answers["log_odds"])
        numerator = vote * denominator
    else:
        # The log-likelihood ratio is summed over an item's models, and averaged over the items.
        numerator = vote * answers["log_odds"]
        denominator = 1 / answers.groupby("item")["vote"].transform("size")
    return pd.DataFrame({"numerator": numerator, "denominator": denominator}, index=answers.index)


def scores(answers: pd.DataFrame, metric: Metric, by: Sequence[str]) -> pd.Series:
    """Score each group of answers, where the columns named in `by` define the groups."""
    sums = terms(answers, metric).groupby([answers[column] for column in by]).sum()
    return (sums["numerator"] / sums["denominator"]).rename("score")
