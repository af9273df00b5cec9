"""Choosing a predictor under a budget, with the choice itself cross-validated."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dalt_eval.base.errors import DaltError
from dalt_eval.stats.regression import Floats, left_out_errors

MIN_FOLDS = 4  # one to test, one to choose by, and two for a line


def best_for_cost(
    candidates: Floats, costs: Floats, y: ArrayLike, folds: ArrayLike
) -> pd.DataFrame:
    """The candidates (rows of scores) whose left-out error beats that of every cheaper one.

    Indexed by candidate, cheapest first. `rmse_as_chosen` is that error, which flatters the winner.
    `rmse_left_out` does not: for each fold, the best candidate at that cost or less is chosen and
    fitted on the other folds alone. `folds_agreeing` counts the folds that chose this one.
    """
    y, (names, folds) = np.asarray(y), np.unique(np.asarray(folds), return_inverse=True)
    if len(names) < MIN_FOLDS:
        raise DaltError(f"Ranking needs at least {MIN_FOLDS} conditions, and has {len(names)}.")
    outer = left_out_errors(candidates, y, folds) ** 2
    rests = (folds != fold for fold in range(len(names)))
    inner = np.stack(
        [(left_out_errors(candidates[:, r], y[r], folds[r]) ** 2).sum(1) for r in rests]
    )

    errors, rows, best = outer.mean(axis=-1), {}, np.inf
    for candidate in np.lexsort((errors, costs)):
        if errors[candidate] < best:
            best = errors[candidate]
            affordable = np.flatnonzero(costs <= costs[candidate])
            chosen = affordable[inner[:, affordable].argmin(axis=1)]
            rows[candidate] = {
                "rmse_left_out": np.sqrt(outer[chosen[folds], np.arange(len(y))].mean()),
                "rmse_as_chosen": np.sqrt(best),
                "folds_agreeing": np.sum(chosen == candidate),
            }
    if not rows:
        raise DaltError("No ensemble can be ranked: their scores do not vary between conditions.")
    return pd.DataFrame.from_dict(rows, orient="index")
