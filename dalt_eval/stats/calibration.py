"""How well confidence predicts the outcome: reliability bins and the expected calibration error."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dalt_eval.base.errors import DaltError

N_BINS = 10


def reliability_bins(
    confidence: ArrayLike, outcome: ArrayLike, n_bins: int = N_BINS, *, lowest: float = 0.0
) -> pd.DataFrame:
    """Bin answers by their confidence, for a reliability diagram.

    Each filled bin has a row with `low`, `high`, `n`, and the mean `confidence` and `outcome`. The
    bins are equally wide from `lowest` to 1, and the last is closed. An outcome is right or wrong
    (for the expected calibration error, ECE), or any share such as the raters' agreement (for
    P-ECE).
    """
    confidence, outcome = np.asarray(confidence, dtype=float), np.asarray(outcome, dtype=float)
    if not len(confidence):
        raise DaltError("Calibration needs at least one answer, and there is none.")
    if not (np.all((confidence >= lowest) & (confidence <= 1)) and np.isfinite(outcome).all()):
        raise DaltError(f"Calibration needs confidences from {lowest:g} to 1, with no gaps.")
    # Round the bins' edges. Otherwise the edge 3 * 0.1 would lie just above a confidence of 0.3.
    edges = np.linspace(lowest, 1, n_bins + 1).round(12)
    index = np.digitize(confidence, edges[1:-1])
    n = np.bincount(index, minlength=n_bins)
    bins = pd.DataFrame({"low": edges[:-1], "high": edges[1:], "n": n})
    for name, values in (("confidence", confidence), ("outcome", outcome)):
        bins[name] = np.bincount(index, values, minlength=n_bins) / np.maximum(n, 1)
    return bins[n > 0].reset_index(drop=True)


def calibration_error(bins: pd.DataFrame) -> float:
    """The expected calibration error (ECE): the mean gap between confidence and outcome.

    `bins` is a table from `reliability_bins`.
    """
    return float(np.average((bins["confidence"] - bins["outcome"]).abs(), weights=bins["n"]))
