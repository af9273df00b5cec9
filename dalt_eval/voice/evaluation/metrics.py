"""From out-of-fold predictions to tables of metrics. Repeats are scored apart, then averaged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dalt_eval.stats import bca, weighted
from dalt_eval.stats.bca import Floats
from dalt_eval.stats.calibration import calibration_error, reliability_bins
from dalt_eval.voice.model.voice_model import CHANCE_COLUMNS
from dalt_eval.voice.scales import BANDS

ESTIMATE_COLUMNS = ["metric", "value", "low", "high", "n"]

type MetricsFunction = Callable[[pd.DataFrame, Floats], dict[str, Floats]]


@dataclass(frozen=True)
class Thresholds:
    """The limits above which a model's confidence, and the raters' disagreement, count as high."""

    confidence: float = 0.5
    disagreement: float = 0.5


def estimates(
    table: pd.DataFrame, keys: list[str], scorer: MetricsFunction, weights: Floats
) -> pd.DataFrame:
    """Compute each metric with its bootstrap interval, for each group of predictions."""
    rows = []
    for key, group in table.groupby(keys, sort=False):
        repeats = [scorer(part, weights[:, part["row"]]) for _, part in group.groupby("repeat")]
        for metric in repeats[0]:
            values = np.ma.masked_invalid([found[metric] for found in repeats]).mean(axis=0)
            estimate = bca.estimate(values.filled(np.nan))
            rows.append((*key, metric, *estimate, group["row"].nunique()))
    return pd.DataFrame(rows, columns=[*keys, *ESTIMATE_COLUMNS])


def errors(part: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
    """The absolute error, RMSE and correlation of predictions, and their gain over a baseline."""
    truth, prediction = part["truth"].to_numpy(), part["prediction"].to_numpy()
    error = np.abs(prediction - truth)
    return {
        "MAE": weighted.mean(error, weights),
        "RMSE": np.sqrt(weighted.mean(error**2, weights)),
        "Pearson r": weighted.pearson(truth, prediction, weights).values,
        "MAE gain": weighted.mean(part["baseline"].to_numpy() - error, weights),
    }


def regression(part: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
    truth, prediction = part["truth"].to_numpy(), part["prediction"].to_numpy()
    found = errors(part, weights) | {
        "Spearman rho": weighted.spearman(truth, prediction, weights),
        "CCC": weighted.concordance(truth, prediction, weights),
    }
    if part["low"].notna().all():
        low, high = part["low"].to_numpy(), part["high"].to_numpy()
        found["coverage"] = weighted.mean(((low <= truth) & (truth <= high)).astype(float), weights)
        found["interval width"] = weighted.mean(high - low, weights)
    return found


def against_disagreement(part: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
    error, sd = (part["prediction"] - part["truth"]).abs().to_numpy(), part["rater_sd"].to_numpy()
    found = {
        "Pearson r of error with SD": weighted.pearson(error, sd, weights).values,
        "Spearman rho of error with SD": weighted.spearman(error, sd, weights),
    }
    third = np.searchsorted(np.quantile(sd, [1 / 3, 2 / 3]), sd)
    for index, name in enumerate(("lowest", "middle", "highest")):
        found[f"MAE, {name} third of SD"] = weighted.mean(error, weights * (third == index))
    if part["expected_sd"].notna().all():
        expected = part["expected_sd"].to_numpy()
        found["Pearson r of expected SD with SD"] = weighted.pearson(expected, sd, weights).values
        found["MAE of expected SD"] = weighted.mean(np.abs(expected - sd), weights)
    return found


def with_confidence(bands: pd.DataFrame) -> pd.DataFrame:
    """Add each recording's predicted band, the model's confidence, and the raters' agreement."""
    chances = bands[CHANCE_COLUMNS].to_numpy(float)
    confidence = chances.max(axis=1).clip(1 / len(BANDS), 1)
    return bands.assign(
        predicted=np.take(BANDS, chances.argmax(axis=1)),
        confidence=confidence,
        rescaled_confidence=(len(BANDS) * confidence - 1) / (len(BANDS) - 1),
        agreement=1 - bands["disagreement"],
    )


def accuracy_bins(bands: pd.DataFrame) -> pd.DataFrame:
    return reliability_bins(bands["confidence"], bands["predicted"] == bands["band"])


def agreement_bins(bands: pd.DataFrame) -> pd.DataFrame:
    known = bands.dropna(subset="agreement")
    return reliability_bins(known["rescaled_confidence"], known["agreement"])


def is_hchd(bands: pd.DataFrame, thresholds: Thresholds) -> pd.Series:
    is_confident = bands["rescaled_confidence"] >= thresholds.confidence
    return is_confident & (bands["disagreement"] >= thresholds.disagreement)


def classification(
    part: pd.DataFrame, weights: Floats, thresholds: Thresholds
) -> dict[str, Floats]:
    is_true, is_chosen = (
        part[[name]].to_numpy() == np.array(BANDS) for name in ("band", "predicted")
    )
    hits, n_true, n_chosen = (
        weights @ which for which in (is_true & is_chosen, is_true, is_chosen)
    )
    f1 = weighted.divide(2 * hits, n_true + n_chosen)
    squared_gaps = ((part[CHANCE_COLUMNS].to_numpy(float) - is_true) ** 2).sum(axis=1)
    found = {
        "accuracy": weighted.divide(hits.sum(axis=1), n_true.sum(axis=1)),
        "macro F1": weighted.divide(np.nansum(f1, axis=1), np.isfinite(f1).sum(1, float)),
        "weighted F1": weighted.divide(np.nansum(f1 * n_true, axis=1), n_true.sum(axis=1)),
        "Brier": weighted.mean(squared_gaps, weights),
        "ECE": _without_interval(calibration_error(accuracy_bins(part))),
    }
    for index, band in enumerate(BANDS):
        found[f"F1, {band}"] = f1[:, index]
        found[f"precision, {band}"] = weighted.divide(hits[:, index], n_chosen[:, index])
        found[f"recall, {band}"] = weighted.divide(hits[:, index], n_true[:, index])
    known = part["agreement"].notna().to_numpy()
    return found | dict(_against_agreement(part[known], weights[:, known], thresholds))


def _against_agreement(
    part: pd.DataFrame, weights: Floats, thresholds: Thresholds
) -> Iterator[tuple[str, Floats]]:
    if len(part):
        confidence, agreement = part[["rescaled_confidence", "agreement"]].to_numpy(float).T
        yield "P-ECE", _without_interval(calibration_error(agreement_bins(part)))
        yield "signed gap", weighted.mean(confidence - agreement, weights)
        yield "rho of confidence with agreement", weighted.spearman(confidence, agreement, weights)
        yield "HCHD rate", weighted.mean(is_hchd(part, thresholds).to_numpy(float), weights)


def _without_interval(value: float) -> Floats:
    """Give a calibration error no interval, since resampling only ever inflates that error."""
    return np.array([value])
