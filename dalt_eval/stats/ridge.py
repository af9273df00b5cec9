"""Ridge regression that picks its own penalty, from exact leave-one-group-out predictions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dalt_eval.stats.bca import Floats

PENALTIES = np.logspace(-3, 2, 16)  # per input, for standardised inputs


@dataclass(frozen=True, eq=False)
class Ridge:
    """A column for each target."""

    weights: Floats  # a row an input
    intercepts: Floats
    penalties: Floats
    held_out: Floats  # each row's prediction by the fit that lacks its group


def fit_ridge(inputs: NDArray[np.floating], targets: Floats, groups: NDArray[np.intp]) -> Ridge:
    """One decomposition serves every penalty, target and left-out group."""
    n_rows, n_inputs = inputs.shape
    centre, mean = inputs.mean(axis=0), targets.mean(axis=0)
    centred = inputs - centre
    strengths, basis = _decompose(centred)
    projected = basis.T @ (targets - mean)
    members = _members(groups)
    held_out = np.empty((len(PENALTIES), *targets.shape))
    for index, penalty in enumerate(PENALTIES * n_inputs):
        kept = strengths / (strengths + penalty)
        residuals = targets - mean - basis @ (kept[:, None] * projected)
        for rows in members:
            block = basis[rows]
            leverage = (block * kept) @ block.swapaxes(1, 2) + 1 / n_rows
            errors = np.linalg.solve(np.eye(rows.shape[1]) - leverage, residuals[rows])
            held_out[index, rows] = targets[rows] - errors
    best = ((held_out - targets) ** 2).sum(axis=1).argmin(axis=0)
    duals = basis @ (projected / (strengths[:, None] + PENALTIES[best] * n_inputs))
    weights = (centred.T @ duals.astype(centred.dtype)).astype(float)
    chosen = held_out[best, :, np.arange(len(best))].T
    return Ridge(weights, mean - centre @ weights, PENALTIES[best], chosen)


def _decompose(centred: NDArray[np.floating]) -> tuple[Floats, Floats]:
    """Squared singular values and left singular vectors, by the smaller side."""
    if centred.shape[1] < len(centred):
        basis, singular, _ = np.linalg.svd(centred.astype(float), full_matrices=False)
        strengths = singular**2
    else:
        gram = (centred @ centred.T).astype(float)
        gram -= gram.mean(axis=0)  # what single precision left of the mean
        strengths, basis = np.linalg.eigh(gram - gram.mean(axis=1, keepdims=True))
    is_real = strengths > strengths.max() * 1e-10
    return strengths[is_real], basis[:, is_real]


def _members(groups: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """For each size of group, an array of (groups, size) row numbers."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group, kind="stable")
    return [order[sizes[group[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
