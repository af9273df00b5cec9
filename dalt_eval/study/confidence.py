"""Are the models right as often as they are confident?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dalt_eval.base.choices import CarrierPhrase
from dalt_eval.base.errors import DaltError
from dalt_eval.stats.calibration import N_BINS, calibration_error, reliability_bins
from dalt_eval.stats.voting import to_probability

POOLED = "pooled"


@dataclass(frozen=True)
class Calibration:
    # The summary has the columns carrier_phrase, model, n, accuracy, confidence and ece (the
    # expected calibration error).
    summary: pd.DataFrame
    # The table of confidence bins has the columns carrier_phrase and model, and those of
    # `reliability_bins`.
    bins: pd.DataFrame


def calibrate(answers: pd.DataFrame, n_bins: int = N_BINS) -> Calibration:
    """Set accuracy against confidence for each model, and for all models pooled.

    There are results for each carrier phrase setting and, if there are two, for both together. A
    trial that counts as chance was never answered, so it is left out.
    """
    answers = answers[answers["vote"] != 0]
    if answers.empty:
        raise DaltError("No model answered a trial, so there is no confidence to check.")
    # Round the confidence, so that a stored probability on the edge of a bin stays in that bin.
    answers = answers.assign(confidence=to_probability(answers["log_odds"]).round(12))
    settings = {str(name): rows for name, rows in answers.groupby("carrier_phrase", sort=False)}
    if len(settings) > 1:
        settings[str(CarrierPhrase.BOTH)] = answers

    summary, all_bins = [], []
    for setting, pooled in settings.items():
        for model, rows in [*pooled.groupby("model", sort=False), (POOLED, pooled)]:
            confidence, is_right = rows["confidence"], rows["vote"] > 0
            bins = reliability_bins(confidence, is_right, n_bins)
            labels = {"carrier_phrase": setting, "model": model}
            means = {"accuracy": np.mean(is_right), "confidence": np.mean(confidence)}
            summary.append(labels | {"n": len(rows)} | means | {"ece": calibration_error(bins)})
            all_bins.append(pd.DataFrame(labels | dict(bins.items())))
    return Calibration(pd.DataFrame(summary), pd.concat(all_bins, ignore_index=True))
