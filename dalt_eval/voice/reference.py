"""Reference scores that trust consistent raters, and pairs who agree, more (Xie et al., 2018)."""

from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import add

import numpy as np
import pandas as pd

from dalt_eval.base.errors import DaltError
from dalt_eval.stats.agreement import Cost, cohen
from dalt_eval.stats.weighted import Ratio, divide
from dalt_eval.voice.ratings import Ratings
from dalt_eval.voice.scales import SCALES

EQUAL_WEIGHTS = "equal weights, since its raters' kappas are zero or below"


@dataclass(frozen=True)
class RaterWeights:
    """The linear Cohen's kappas that weight a reference score; NaN where undefined."""

    # Each rater's kappa between their own first and second ratings.
    own: dict[str, float]
    # Each pair of raters' kappa between their first ratings.
    pairs: dict[tuple[str, str], float]


@dataclass(frozen=True, eq=False)
class ReferenceScores:
    # A row for each recording and scale, with its reference score and the raters' mean and SD.
    scores: pd.DataFrame
    # A row for each rater and each pair of raters, with the kappa that weights their scores.
    weights: pd.DataFrame


def reference_scores(ratings: Ratings, *, average_repeats: bool = False) -> ReferenceScores:
    """Each recording's reference, from each rater's first rating, or their mean of all."""
    if ratings.scores.empty:
        raise DaltError("A reference needs each rater's own scores, and only means were given.")
    scores, weights = [], []
    for scale in ratings.scales:
        table = ratings.by_rater(scale, trial=None if average_repeats else 1)
        fitted = rater_weights(ratings, scale)
        reference, is_equal = weighted_reference(table, fitted)
        consensus, n_raters = ratings.consensus(scale), table.count(axis=1)
        notes = np.select([n_raters == 0, is_equal], ["only the mean was given", EQUAL_WEIGHTS], "")
        columns = {
            "scale": scale,
            "reference": reference.fillna(consensus),
            "mean": table.mean(axis=1).astype(float).fillna(consensus),
            "sd": table.std(axis=1).astype(float),
            "sd_all_ratings": ratings.dispersion(scale, over_all_ratings=True),
            "n_raters": n_raters,
            "note": notes,
        }
        scores.append(pd.DataFrame(columns).dropna(subset="reference").reset_index())
        pairs = {" & ".join(pair): kappa for pair, kappa in fitted.pairs.items()}
        for kind, kappas in (("rater", fitted.own), ("pair", pairs)):
            for raters, weight in _usable(kappas).items():
                kappa = kappas[raters]
                note = "no kappa, so the others' mean weight, or 1" if np.isnan(kappa) else ""
                weights.append((scale, kind, raters, kappa, weight, note))
    names = ["scale", "kind", "raters", "kappa", "weight", "note"]
    return ReferenceScores(
        pd.concat(scores, ignore_index=True), pd.DataFrame(weights, columns=names)
    )


def rater_weights(ratings: Ratings, scale: str) -> RaterWeights:
    """The kappas that weight a scale's reference. A rater's own is pooled over the instrument."""
    first = ratings.by_rater(scale, trial=1)
    instrument = {name: known.instrument for name, known in SCALES.items()}
    trials = [
        (ratings.by_rater(other, trial=1), ratings.by_rater(other, trial=2))
        for other in ratings.scores["scale"].unique()
        if instrument.get(other, other) == instrument.get(scale, scale)
    ]
    own = {
        rater: _pooled_kappa([(one[rater], two[rater]) for one, two in trials if rater in two])
        for rater in first.columns
    }
    pairs = {(a, b): _pooled_kappa([(first[a], first[b])]) for a, b in _pairs(first)}
    return RaterWeights(own, pairs)


def weighted_reference(table: pd.DataFrame, weights: RaterWeights) -> tuple[pd.Series, pd.Series]:
    """The reference of each row of scores by rater, and whether it had to take equal weights.

    Each pair's score is weighted by its raters' consistency; the pairs, by their agreement.
    """
    pairs = _pairs(table)
    own = _usable(dict.fromkeys(table.columns, np.nan) | weights.own)
    between = _usable(dict.fromkeys(pairs, np.nan) | weights.pairs)
    by_agreement, equally, total = np.zeros((3, len(table)))
    n_pairs, is_equal = np.zeros(len(table)), np.zeros(len(table), bool)
    for a, b in pairs:
        shares = np.array([own[a], own[b]]) if own[a] + own[b] else np.ones(2)
        score = (shares[0] * table[a].to_numpy() + shares[1] * table[b].to_numpy()) / shares.sum()
        both = np.isfinite(score)
        by_agreement[both] += between[a, b] * score[both]
        equally[both] += score[both]
        total += between[a, b] * both
        n_pairs += both
        is_equal |= both & (own[a] + own[b] == 0)
    weighted = divide(by_agreement, total)
    reference = pd.Series(np.where(np.isnan(weighted), divide(equally, n_pairs), weighted))
    reference = reference.set_axis(table.index).fillna(table.mean(axis=1).astype(float))
    return reference, pd.Series(is_equal | (np.isnan(weighted) & (n_pairs > 0)), table.index)


def _pairs(table: pd.DataFrame) -> list[tuple[str, str]]:
    """The pairs of raters who share a recording."""
    has = table.notna().to_numpy(float)
    shared = has.T @ has
    names = list(table.columns)
    return [(names[a], names[b]) for a, b in combinations(range(len(names)), 2) if shared[a, b]]


def _pooled_kappa(columns: list[tuple[pd.Series, pd.Series]]) -> float:
    ratios = [Ratio(np.zeros(1), np.zeros(1))]
    for one, two in columns:
        x, y = one.to_numpy(float), two.to_numpy(float)
        if (both := np.isfinite(x + y)).sum() > 1:
            ratios.append(cohen(x[both], y[both], np.ones((1, both.sum())))[Cost.LINEAR])
    return float(reduce(add, ratios).values[0])


def _usable[K](kappas: dict[K, float]) -> dict[K, float]:
    """Kappas as weights: a negative one counts as 0, and an undefined one as the others' mean."""
    weights = np.array(list(kappas.values()), dtype=float).clip(min=0)
    known = weights[np.isfinite(weights)]
    weights = np.nan_to_num(weights, nan=known.mean() if len(known) else 1.0)
    return dict(zip(kappas, weights, strict=True))
