"""Ways to part recordings into training and test rows. A speaker is never on both sides."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, StratifiedGroupKFold

from dalt_eval.voice.model.predictor_fit import MIN_SPEAKERS

FOLDS, SITES, RANDOM = "5 folds", "site left out", "random splits"
FINISHED = "finished model"  # no split: it was trained elsewhere
N_FOLDS = 5
N_INNER_FOLDS = 3
TEST_SHARE = 22 / 102  # as in Xie et al. (2018)
MAX_TUNING_ROWS = 400  # settings are tuned on a sample this large, so that the cost stays linear

type Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Split:
    scheme: str
    repeat: int  # the splits of one repeat are scored together; repeats are then averaged
    fold: str
    train: Indices
    test: Indices


def fold_splits(speakers: Indices, bands: Indices, n_shuffles: int) -> list[Split]:
    splits = []
    for shuffle in range(n_shuffles):
        with warnings.catch_warnings(action="ignore"):  # a rare band cannot be in every fold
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
