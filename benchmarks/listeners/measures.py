"""From a judge's scores to the benchmark's figures, with 95% intervals over word pairs.

Each function takes trials with a `score`. The listeners' own sampling error is not counted.
"""

import numpy as np
import pandas as pd
from scipy.stats import norm, pearsonr

from benchmarks.listeners.material import CLEAN, OPUS_RATES, Condition, Corpus, Noise, Opus, of_kind
from dalt_eval.stats import bootstrap
from dalt_eval.stats.intervals import Interval

RESAMPLES = 2_000
CORRELATIONS = ("r conditions", "r features")


def measure(trials: pd.DataFrame, *, hears_words: bool = True) -> dict[str, Interval]:
    """Those that its trials allow. ESTOI hears no words, so it has no errors."""
    found = {}
    if hears_words:
        score = trials["score"]
        shares = {
            "wrong, rhyme": (CLEAN, score <= 0),
            "wrong, corpus": (Corpus(is_noisy=False), score <= 0),
            "misheard alike": (Corpus(is_noisy=True), score < 0),
        }
        heard = set(trials["condition"])
        found |= {name: share(trials, *of) for name, of in shares.items() if of[0] in heard}
    for name, resampled in zip(CORRELATIONS, correlations(trials), strict=True):
        found[name] = Interval(*np.clip(_interval(resampled), -1, 1))
    return found | drops(trials)


def lead(trials: pd.DataFrame, peer: pd.DataFrame) -> dict[str, Interval]:
    """In each correlation, on the trials that both scored."""
    shared = trials.index.intersection(peer.index)
    ahead = correlations(trials.loc[shared]) - correlations(peer.loc[shared])
    return dict(zip(CORRELATIONS, map(_interval, ahead), strict=True))


def share(trials: pd.DataFrame, condition: Condition, holds: pd.Series) -> Interval:
    votes = trials.assign(score=2 * holds - 1)
    return Interval(*((1 + x) / 2 for x in bootstrap.score(_totals(votes, condition))))


def drops(trials: pd.DataFrame) -> dict[str, Interval]:
    clean, found = _totals(trials, CLEAN), {}
    for rate in OPUS_RATES:
        coded = _totals(trials, Opus(rate))
        found[f"drop, Opus {rate}"] = bootstrap.difference(clean.loc[coded.index], coded)
    return found


def correlations(trials: pd.DataFrame) -> np.ndarray:
    """r with the listeners over conditions, and over features: as found, then in each resample.

    For features, each condition's mean is taken from its six, and all conditions are pooled.
    """
    noisy = trials[of_kind(trials, Noise)]
    cells = noisy.groupby(["feature", "pair", noisy["condition"].map(repr)])
    table = cells[["score", "listeners"]].sum().assign(n=cells.size()).unstack()
    generator, sums = np.random.default_rng(0), []
    for _, pairs in table.groupby("feature"):
        n = len(pairs)
        # Drawing one pair fewer keeps the spread right for a feature with only a few.
        drawn = generator.multinomial(n - 1, [1 / n] * n, RESAMPLES) * n / (n - 1)
        weights = np.vstack([np.ones(n), drawn])
        sums.append([weights @ pairs[name].to_numpy() for name in ("score", "listeners", "n")])
    totals = np.stack(sums, axis=-1)  # (3, resamples, conditions, features)
    by_condition, by_feature = totals[:2].sum(-1) / totals[2].sum(-1), totals[:2] / totals[2]
    patterns = by_feature - by_feature.mean(-1, keepdims=True)
    both = by_condition, patterns.reshape(2, RESAMPLES + 1, -1)
    return np.array([pearsonr(*sides, axis=-1).statistic for sides in both])


def _interval(found: np.ndarray) -> Interval:
    """From the resamples' spread alone: their added noise lowers r, so percentiles lie too low."""
    value, reach = found[0], norm.isf(bootstrap.TAIL) * found[1:].std()
    return Interval(value, value - reach, value + reach)


def _totals(trials: pd.DataFrame, condition: Condition) -> pd.DataFrame:
    scores = trials[trials["condition"] == condition].groupby("pair")["score"]
    return scores.agg(numerator="sum", denominator="size")
