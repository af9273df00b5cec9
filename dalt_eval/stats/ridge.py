"""Ridge regression on wide inputs, with exact predictions for groups of rows that are left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dalt_eval.stats.bca import Floats

# A grouping gives each row of the data a label. Rows with one label are held out together.
type Groups = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Ridge:
    """A fitted ridge regression. Each array has a column for each target."""

    # The regression's weights have a row for each input.
    weights: Floats
    intercepts: Floats
    # `held_out` gives, for each grouping, each row's prediction by a fit without the row's group.
    held_out: Floats


def fit_ridge(
    inputs: NDArray[np.floating], targets: Floats, penalty: float, groupings: Sequence[Groups]
) -> Ridge:
    """Fit a ridge regression, with cross-validated predictions for each group of rows.

    In the dual form, one matrix inverse gives the fit and every held-out prediction. Targets may
    have gaps, and those with the same gaps share that inverse.
    """
    gram, duals = inputs @ inputs.T, np.zeros(targets.shape)
    intercepts = np.zeros(targets.shape[1])
    held_out = np.full((len(groupings), *targets.shape), np.nan)
    patterns, pattern_of = np.unique(np.isfinite(targets.T), axis=0, return_inverse=True)
    for pattern, is_known in enumerate(patterns):
        rows, columns = np.flatnonzero(is_known), np.flatnonzero(pattern_of == pattern)
        known, inverse = targets[np.ix_(rows, columns)], _inverse(gram[np.ix_(rows, rows)], penalty)
        ones = inverse.sum(axis=1)
        # Adjust the inverse matrix so that the ridge penalty does not apply to the intercept.
        inverse -= np.outer(ones, ones / ones.sum())
        intercepts[columns] = ones @ known / ones.sum()
        own = inverse @ known
        duals[np.ix_(rows, columns)] = own
        for predictions, groups in zip(held_out, groupings, strict=True):
            for at in _members(groups[rows]):
                errors = np.linalg.solve(inverse[at[:, :, None], at[:, None]], own[at])
                predictions[rows[at][..., None], columns] = known[at] - errors
    return Ridge((inputs.T @ duals.astype(inputs.dtype)).astype(float), intercepts, held_out)


def _inverse(matrix: Floats, penalty: float) -> Floats:
    """Invert a Gram matrix with the ridge penalty added to its diagonal, overwriting it.

    The Cholesky factorisation is the fastest way to do so.
    """
    matrix.flat[:: len(matrix) + 1] += penalty
    factor = linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
    upper = linalg.get_lapack_funcs("potri", [factor])(factor, overwrite_c=True)[0]
    return upper + np.triu(upper, 1).T


def _members(groups: Groups) -> list[NDArray[np.intp]]:
    """List the row numbers of each group, with groups of equal size stacked in one array."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group, kind="stable")
    return [order[sizes[group[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
