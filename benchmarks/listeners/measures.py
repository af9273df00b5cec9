"""From each judge's scores on the trials to the benchmark's two tables.

A judge's trials have a `score`, which its mapping takes, and a `vote` unless it hears no words.
The listeners' own sampling error is not counted.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.stats import norm, pearsonr

from benchmarks.listeners import fitting
from benchmarks.listeners.material import CLEAN, MCADAMS, OPUS_6, OPUS_9, SPEECH_SHAPED
from dalt_eval.stats import bootstrap

RESAMPLES = 2_000


def compare(
    by_ear: pd.DataFrame, peers: Mapping[str, pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table with a row for each condition, and one with a row for each judge."""
    judges = {"ear": by_ear, **peers}
    judges = {name: fitting.with_clean_score(trials) for name, trials in judges.items()}
    estimates = fitting.left_out_estimates(judges["ear"])
    conditions = fitting.by_condition(judges["ear"]).drop(columns=["score", "clean_score"])
    is_estimated = estimates["value"].notna()
    rows = []
    for name, trials in judges.items():
        points = fitting.by_condition(trials)
        # In each RMS error, every judge but `ear` gets the better of two forms of mapping.
        curves = [fitting.EAR_CURVE] if name == "ear" else fitting.PEER_CURVES
        by_curve = [curve.left_out(points) - points["listeners"] for curve in curves]
        errors = min(by_curve, key=fitting.rms)
        raw = trials.assign(score=trials.get("vote", trials["score"]))
        conditions[name] = fitting.by_condition(raw)["score"]
        row = {"judge": name}
        if "vote" in trials:
            row["clean errors"] = (trials.loc[trials["condition"] == CLEAN, "vote"] <= 0).mean()
            row["score in white noise at 0 dB"] = conditions.loc["white 0 dB", name]
        for condition in (CLEAN, OPUS_9, OPUS_6, MCADAMS):
            row[f"estimate less listeners, {condition.name}"] = errors[condition.name]
        row["RMSE, all conditions"] = fitting.rms(errors)
        row["RMSE, where ear gives an estimate"] = min(
            fitting.rms(each[is_estimated]) for each in by_curve
        )
        row["r over features"], row["its 95% margin"] = r_over_features(raw)
        rows.append(row)

    rows[0]["conditions"] = len(conditions)
    strict = fitting.left_out_estimates(judges["ear"], strict=True)
    for suffix, table in {"": estimates, ", strictly": strict}.items():
        is_inside = conditions["listeners"].between(table["low"], table["high"])
        rows[0][f"with an estimate{suffix}"] = table["value"].notna().sum()
        rows[0][f"inside its interval{suffix}"] = is_inside.sum()
    conditions[["estimate", "estimate_low", "estimate_high"]] = estimates
    return conditions.reset_index(names="condition"), pd.DataFrame(rows)


def r_over_features(trials: pd.DataFrame) -> tuple[float, float]:
    """r with the listeners once each condition's mean is removed, and its margin over word pairs.

    It is over the conditions in noise in which listeners heard all six features.
    """
    is_counted = trials["condition"].map(lambda c: c.snr_db is not None and c.kind != SPEECH_SHAPED)
    counted = trials[is_counted]
    cells = counted.groupby(["feature", "pair", counted["condition"].map(lambda one: one.name)])
    table = cells[["score", "listeners"]].sum().assign(n=cells.size()).unstack()
    generator, means = np.random.default_rng(0), []
    for _, pairs in table.groupby("feature"):
        n = len(pairs)
        # Drawing one pair fewer keeps the spread right for a feature with only a few.
        drawn = generator.multinomial(n - 1, [1 / n] * n, RESAMPLES)
        # The first row of weights is the sample itself, and the others are resamples.
        weights = np.vstack([np.ones(n), drawn])
        n_trials = weights @ pairs["n"].to_numpy()
        means.append(
            [weights @ pairs[side].to_numpy() / n_trials for side in ("score", "listeners")]
        )
    # The axes of the means are judge or listeners, resample, condition and feature.
    by_feature = np.stack(means, axis=-1)
    patterns = by_feature - by_feature.mean(axis=-1, keepdims=True)
    r = pearsonr(*patterns.reshape(2, RESAMPLES + 1, -1), axis=-1).statistic
    # Resampling adds noise and so lowers r; only the resamples' spread is of use.
    return float(r[0]), float(norm.isf(bootstrap.TAIL) * r[1:].std())
