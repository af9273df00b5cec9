"""Fit mappings from a judge's scores to listeners', and test them on kinds left out of the fit.

Trials have the columns of `material.read_trials`, a `score`, each recording's `snr_db`, and the
`clean_score` that `with_clean_score` adds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import expit

from benchmarks.listeners.material import CLEAN
from dalt_backends.families.ear import bundled
from dalt_eval.base.choices import Level
from dalt_eval.scores import ear_mapping
from dalt_eval.scores.ear_mapping import REGIONS, EarMapping, RegionError
from dalt_eval.scores.mapping import run_snr_db
from dalt_eval.stats import bootstrap
from dalt_eval.stats.intervals import Interval

INPUTS = ["score", "snr_db", "clean_score"]
# Noise begins to hurt the other judges at this SNR, which is higher than for `ear`.
PEERS_UNMASKED_DB = 30.0


@dataclass(frozen=True)
class Curve:
    """A form of mapping: a function of the score, the SNR, the clean score and some parameters."""

    function: Callable[..., np.ndarray]
    first_guess: tuple[float, ...]

    def fit(self, points: pd.DataFrame) -> np.ndarray:
        """Each kind of condition weighs the same, however many conditions it has."""
        weights = points.groupby("kind")["kind"].transform("size").to_numpy() ** -0.5

        def residuals(parameters: np.ndarray) -> np.ndarray:
            return weights * (self.predict(points, parameters) - points["listeners"].to_numpy())

        return least_squares(residuals, self.first_guess).x

    def predict(self, points: pd.DataFrame, parameters: np.ndarray) -> np.ndarray:
        return self.function(*points[INPUTS].to_numpy().T, *parameters)

    def left_out(self, conditions: pd.DataFrame, points: pd.DataFrame | None = None) -> pd.Series:
        """Predict each point, or each condition, from the conditions of the other kinds."""
        points = conditions if points is None else points
        predicted = pd.Series(np.nan, points.index)
        for kind, own in points.groupby("kind"):
            parameters = self.fit(conditions[conditions["kind"] != kind])
            predicted[own.index] = self.predict(own, parameters)
        return predicted


def _logistic(
    score: np.ndarray, snr_db: np.ndarray, clean_score: np.ndarray, *parameters: float
) -> np.ndarray:
    ceiling, slope, offset, lift = parameters
    return ceiling * expit(
        slope * score + offset + lift * np.maximum(PEERS_UNMASKED_DB - snr_db, 0)
    )


EAR_CURVE = Curve(ear_mapping.predict, (0.95, 0.01))
# The other judges get the same form, and a logistic curve, since ESTOI is no share of answers.
PEER_CURVES = (
    Curve(partial(ear_mapping.predict, unmasked_db=PEERS_UNMASKED_DB), (0.95, 0.01)),
    Curve(_logistic, (0.95, 4, -1, 0.02)),
)


def with_clean_score(trials: pd.DataFrame) -> pd.DataFrame:
    """Add the mean score on clean speech. It owes nothing to listeners, so no fit leaves it out."""
    return trials.assign(clean_score=trials.loc[trials["condition"] == CLEAN, "score"].mean())


def by_condition(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each condition's name, with its `kind`, `listeners` and the mapping's INPUTS."""
    trials = trials.assign(recording=trials["filename"], masking_snr_db=trials["snr_db"])
    rows = {
        condition.name: {
            "kind": condition.kind,
            "score": own["score"].mean(),
            "snr_db": run_snr_db(own),
            "clean_score": own["clean_score"].mean(),
            "listeners": own["listeners"].mean(),
        }
        for condition, own in trials.groupby("condition", sort=False)
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def by_feature(trials: pd.DataFrame) -> pd.DataFrame:
    """The same for each feature of each condition, where the listeners' score on it is known."""
    known = trials.dropna(subset="listeners_by_feature")
    cells = known.groupby([known["condition"].map(lambda one: one.name), "feature"])
    points = cells.agg(
        score=("score", "mean"),
        listeners=("listeners_by_feature", "mean"),
        n_pairs=("pair", "nunique"),
    )
    of_condition = by_condition(trials)[["kind", "snr_db", "clean_score"]]
    return points.reset_index().join(of_condition, on="condition")


def fit_mapping(trials: pd.DataFrame) -> EarMapping:
    conditions, features = by_condition(trials), by_feature(trials)
    # A feature with few word pairs gets no estimate in a run, so its error is not counted.
    features = features[features["n_pairs"] >= bootstrap.MIN_PAIRS]
    slope, lift_per_db = EAR_CURVE.fit(conditions)
    errors = {
        Level.ALL: _errors_by_region(conditions, EAR_CURVE.left_out(conditions)),
        Level.FEATURE: _errors_by_region(features, EAR_CURVE.left_out(conditions, features)),
    }
    return EarMapping(
        revision=bundled().revision,
        clean_score=round(conditions["clean_score"].mean(), 4),
        slope=round(slope, 4),
        lift_per_db=round(lift_per_db, 5),
        errors=errors,
    )


def left_out_estimates(trials: pd.DataFrame, *, strict: bool = False) -> pd.DataFrame:
    """Each condition's estimate, by a curve that was fitted without its kind.

    The intervals come from the left-out errors of all kinds, or if `strict`, of the other kinds.
    """
    errors = fit_mapping(trials).errors
    conditions = by_condition(trials)
    kinds = trials["condition"].map(lambda one: one.kind)
    estimates = {}
    for kind, of_kind in trials.groupby(kinds):
        mapping = fit_mapping(trials[kinds != kind])
        if not strict:
            mapping = mapping.model_copy(update={"errors": errors})
        for condition, own in of_kind.groupby("condition", sort=False):
            by_pair = own.groupby(["feature", "pair"])["score"]
            score = bootstrap.score(by_pair.agg(numerator="sum", denominator="size"))
            snr_db = conditions.loc[condition.name, "snr_db"]
            estimates[condition.name] = mapping.estimate(Level.ALL, score, snr_db)[0]
    table = pd.DataFrame(list(estimates.values()), list(estimates), Interval._fields)
    return table.loc[conditions.index]


def _errors_by_region(points: pd.DataFrame, predicted: pd.Series) -> tuple[RegionError | None, ...]:
    inputs = points[["score", "snr_db"]].to_numpy()
    regions = np.array([ear_mapping.region_number(score, snr_db) for score, snr_db in inputs])
    errors = []
    for number in range(len(REGIONS)):
        own = (predicted - points["listeners"])[regions == number]
        known = RegionError(rmse=round(rms(own), 4), n_points=len(own)) if len(own) > 1 else None
        errors.append(known)
    return tuple(errors)


def rms(errors: pd.Series) -> float:
    return float(np.sqrt(np.square(errors).mean()))
