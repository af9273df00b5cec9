"""Ways to part recordings into training and test rows. A speaker is never on both sides."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, StratifiedGroupKFold

from dalt_eval.voice.model.predictor_fit import MIN_SPEAKERS

FOLDS, SITES, RANDOM = "5 folds", "site left out", "random splits"
# A model that was trained elsewhere is scored on all recordings, under this name for its scheme.
FINISHED = "finished model"
N_FOLDS = 5
N_INNER_FOLDS = 3
# Xie et al. (2018) tested on 22 of their 102 recordings, and the random splits do likewise.
TEST_SHARE = 22 / 102
# Hyperparameters are tuned on at most this many recordings, so that large data sets stay quick.
MAX_TUNING_ROWS = 400

type Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Split:
    scheme: str
    # The number of the shuffle. Each shuffle's folds are scored together, and the shuffles
    # averaged.
    repeat: int
    fold: str
    train: Indices
    test: Indices


def fold_splits(speakers: Indices, bands: Indices, n_shuffles: int) -> list[Split]:
    splits = []
    for shuffle in range(n_shuffles):
        # scikit-learn warns if a severity band is too rare to be in every fold, which is harmless.
        with warnings.catch_warnings(action="ignore"):
            folds = StratifiedGroupKFold(N_FOLDS, shuffle=True, random_state=shuffle)
            parts = list(folds.split(bands, bands, speakers))
        splits += [Split(FOLDS, shuffle, str(i + 1), *part) for i, part in enumerate(parts)]
    return splits


def site_splits(speakers: Indices, sites: NDArray[np.object_]) -> list[Split]:
    splits = []
    for site in sorted(set(sites) - {""}):
        test = np.flatnonzero(sites == site)
        train = np.flatnonzero(~np.isin(speakers, speakers[test]))
        if len(np.unique(speakers[train])) >= MIN_SPEAKERS:
            splits.append(Split(SITES, 0, site, train, test))
    return splits


def random_splits(speakers: Indices, n_splits: int) -> list[Split]:
    parts = GroupShuffleSplit(n_splits, test_size=TEST_SHARE, random_state=0)
    return [
        Split(RANDOM, repeat, "1", *part)
        for repeat, part in enumerate(parts.split(speakers, groups=speakers))
    ]


def tuning_rows(n_rows: int) -> Indices:
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:MAX_TUNING_ROWS])


def inner_folds(speakers: Indices) -> list[tuple[Indices, Indices]]:
    folds = GroupKFold(N_INNER_FOLDS, shuffle=True, random_state=0)
    return list(folds.split(speakers, groups=speakers))
