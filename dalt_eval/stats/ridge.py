"""Ridge regression on wide inputs, with exact predictions for groups of rows that are left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dalt_eval.stats.bca import Floats

type Groups = NDArray[np.intp]  # a label for each row


@dataclass(frozen=True, eq=False)
class Ridge:
    """A fitted ridge regression. Each array has a column for each target."""

    weights: Floats  # a row for each input
    intercepts: Floats
    held_out: Floats  # for each grouping, each row's prediction by the fit that lacks its group


def fit_ridge(
    inputs: NDArray[np.floating], targets: Floats, penalty: float, groupings: Sequence[Groups]
) -> Ridge:
    """Fit in the dual form, in which one matrix inverse also gives every held-out prediction.

    Targets may have gaps. Those with the same gaps share that inverse.
    """
    gram, duals = inputs @ inputs.T, np.zeros(targets.shape)
    intercepts = np.zeros(targets.shape[1])
    held_out = np.full((len(groupings), *targets.shape), np.nan)
    patterns, pattern_of = np.unique(np.isfinite(targets.T), axis=0, return_inverse=True)
    for pattern, is_known in enumerate(patterns):
        rows, columns = np.flatnonzero(is_known), np.flatnonzero(pattern_of == pattern)
        known, inverse = targets[np.ix_(rows, columns)], _inverse(gram[np.ix_(rows, rows)], penalty)
        ones = inverse.sum(axis=1)
        inverse -= np.outer(ones, ones / ones.sum())  # the intercept is not penalised
        intercepts[columns] = ones @ known / ones.sum()
        own = inverse @ known
        duals[np.ix_(rows, columns)] = own
        for predictions, groups in zip(held_out, groupings, strict=True):
            for at in _members(groups[rows]):
                errors = np.linalg.solve(inverse[at[:, :, None], at[:, None]], own[at])
                predictions[rows[at][..., None], columns] = known[at] - errors
    return Ridge((inputs.T @ duals.astype(inputs.dtype)).astype(float), intercepts, held_out)


def _inverse(matrix: Floats, penalty: float) -> Floats:
    """Invert the matrix plus the penalty on its diagonal, overwriting it. Cholesky is fastest."""
    matrix.flat[:: len(matrix) + 1] += penalty
    factor = linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
    upper = linalg.get_lapack_funcs("potri", [factor])(factor, overwrite_c=True)[0]
    return upper + np.triu(upper, 1).T


def _members(groups: Groups) -> list[NDArray[np.intp]]:
    """For each size of group, an array of (groups, size) row numbers."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group, kind="stable")
    return [order[sizes[group[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
