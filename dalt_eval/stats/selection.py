"""Choosing a predictor under a budget, with the choice itself cross-validated."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dalt_eval.base.errors import DaltError
from dalt_eval.stats.regression import Floats, fold_sums, squared_errors

MIN_FOLDS = 4  # one to test, one to choose by, and two for a line


def best_for_cost(
    candidates: Floats, costs: Floats, y: ArrayLike, folds: ArrayLike
) -> pd.DataFrame:
    """The candidates (rows of scores) whose left-out error beats that of every cheaper one.

    Indexed by candidate, cheapest first. `rmse_as_chosen` is that error, which flatters the winner.
    `rmse_left_out` does not: for each fold, the best candidate at that cost or less is chosen and
    fitted on the other folds alone. `folds_agreeing` counts the folds that chose this one.
    """
    sums = fold_sums(candidates, y, folds)
    n_folds, n_points = sums.shape[-1], np.size(y)
    if n_folds < MIN_FOLDS:
        raise DaltError(f"Ranking needs at least {MIN_FOLDS} conditions, and has {n_folds}.")
    rest = sums.sum(axis=-1, keepdims=True) - sums
    outer = squared_errors(rest, sums)
    inner = np.empty_like(outer)
    for fold in range(n_folds):
        others = np.delete(sums, fold, axis=-1)
        inner[:, fold] = squared_errors(rest[..., [fold]] - others, others).sum(axis=-1)

    errors, rows, best = outer.sum(axis=-1), {}, np.inf
    for candidate in np.lexsort((errors, costs)):
        if errors[candidate] < best:
            best = errors[candidate]
            affordable = np.flatnonzero(costs <= costs[candidate])
            chosen = affordable[inner[affordable].argmin(axis=0)]
            rows[candidate] = {
                "rmse_left_out": np.sqrt(outer[chosen, np.arange(n_folds)].sum() / n_points),
                "rmse_as_chosen": np.sqrt(best / n_points),
                "folds_agreeing": np.sum(chosen == candidate),
            }
    if not rows:
        raise DaltError("No ensemble can be ranked: their scores do not vary between conditions.")
    return pd.DataFrame.from_dict(rows, orient="index")
