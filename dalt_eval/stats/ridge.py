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
    """A column for each target."""

    weights: Floats  # a row an input
    intercepts: Floats
    held_out: Floats  # for each grouping, each row's prediction by the fit that lacks its group


def fit_ridge(
    inputs: NDArray[np.floating], targets: Floats, penalty: float, groupings: Sequence[Groups]
) -> Ridge:
    """Targets may have gaps. One inverse serves every group, and all targets with the same gaps."""
    gram, duals = inputs @ inputs.T, np.zeros(targets.shape)
    intercepts = np.zeros(targets.shape[1])
    held_out = np.full((len(groupings), *targets.shape), np.nan)
    patterns, pattern_of = np.unique(np.isfinite(targets.T), axis=0, return_inverse=True)
    for pattern, is_known in enumerate(patterns):
        rows, columns = np.flatnonzero(is_known), np.flatnonzero(pattern_of == pattern)
        known, inverse = targets[np.ix_(rows, columns)], _inverse(gram[np.ix_(rows, rows)], penalty)
        ones = inverse.sum(axis=1)
        inverse -= np.outer(ones, ones / ones.sum())  # which leaves the intercept unpenalised
        intercepts[columns] = ones @ known / ones.sum()
        duals[np.ix_(rows, columns)] = own = inverse @ known
        for predictions, groups in zip(held_out, groupings, strict=True):
            for at in _members(groups[rows]):
                errors = np.linalg.solve(inverse[at[:, :, None], at[:, None]], own[at])
                predictions[rows[at][..., None], columns] = known[at] - errors
    return Ridge((inputs.T @ duals.astype(inputs.dtype)).astype(float), intercepts, held_out)


def _inverse(matrix: Floats, penalty: float) -> Floats:
    """In place and by Cholesky's factor, in a third of the time of a general inverse."""
    matrix.flat[:: len(matrix) + 1] += penalty
    factor = linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
    upper = linalg.get_lapack_funcs("potri", [factor])(factor, overwrite_c=True)[0]
    return upper + np.triu(upper, 1).T


def _members(groups: Groups) -> list[NDArray[np.intp]]:
    """For each size of group, an array of (groups, size) row numbers."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group, kind="stable")
    return [order[sizes[group[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
