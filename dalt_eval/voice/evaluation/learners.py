"""The published learners. Each sees the training rows' labels, and only the test rows' features."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from dalt_eval.stats.bca import Floats
from dalt_eval.voice.evaluation.splits import N_INNER_FOLDS, Indices, inner_folds, tuning_rows
from dalt_eval.voice.scales import BANDS

FOREST, BOOSTING = "random forest", "gradient boosting"
N_TREES = 100
N_BOOSTING_ROUNDS = 60
# Support vector regression is tuned over its cost C and its kernel width times the feature count.
SVR_GRID = tuple(product((0.5, 2.0, 8.0), (0.25, 1.0)))
NEIGHBOURS = np.arange(1, 21)
# Feature selection shortlists this many features, and then tries every subset of them.
SHORTLIST = 8
# A feature is not shortlisted if it correlates more than this with one that already is.
MAX_REDUNDANCY = 0.95
# A distance of zero is raised to this, so that an identical neighbour takes all the weight.
EXACT_MATCH = 1e-12


@dataclass(frozen=True, eq=False)
class Problem:
    """What a learner is given: the features of training and test rows, and the training labels."""

    train: Floats
    truth: Floats  # the training rows' ratings
    speakers: Indices  # the training rows' speakers
    test: Floats

    @classmethod
    def standardised(cls, train: Floats, truth: Floats, speakers: Indices, test: Floats) -> Self:
        """Fill missing features with the training median, and z-score them by the training rows."""
        steps = make_pipeline(
            SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
        )
        return cls(steps.fit_transform(train), truth, speakers, steps.transform(test))

    def for_tuning(self) -> Self:
        rows = tuning_rows(len(self.truth))
        return type(self)(self.train[rows], self.truth[rows], self.speakers[rows], self.test)

    def with_features(self, columns: list[int]) -> Self:
        return type(self)(self.train[:, columns], self.truth, self.speakers, self.test[:, columns])


def forest(problem: Problem) -> Floats:
    trees = ensemble.RandomForestRegressor(N_TREES, max_features=1 / 3, random_state=0)
    return trees.fit(problem.train, problem.truth).predict(problem.test)


def boosting(problem: Problem) -> Floats:
    trees = ensemble.HistGradientBoostingRegressor(**_boosting_settings(problem))
    return trees.fit(problem.train, problem.truth).predict(problem.test)


def tuned_svr(problem: Problem) -> Callable[[Floats | None], Floats]:
    """Tune support vector regression once, and return a function to refit it with row weights."""
    mean, sd = problem.truth.mean(), problem.truth.std() or 1.0
    sample, n_features = problem.for_tuning(), problem.train.shape[1]
    truth, folds = (sample.truth - mean) / sd, inner_folds(sample.speakers)

    def error(svr: SVR) -> float:
        return sum(
            np.abs(svr.fit(sample.train[a], truth[a]).predict(sample.train[b]) - truth[b]).sum()
            for a, b in folds
        )

    best = min((SVR(C=c, gamma=gamma / n_features) for c, gamma in SVR_GRID), key=error)
    fit = partial(best.fit, problem.train, (problem.truth - mean) / sd)
    return lambda weights: mean + sd * fit(weights).predict(problem.test)


def disagreement_weights(disagreement: Floats, gamma: float) -> Floats:
    """Weights that make recordings on which the raters disagree count less in training."""
    weights = np.exp(-gamma * np.nan_to_num(disagreement, nan=np.nanmean(disagreement)))
    return weights / weights.mean()


def band_probabilities(problem: Problem) -> dict[str, Floats]:
    """Each classifier's probability of each severity band, for every test recording."""
    bands = problem.truth.astype(int)
    # Platt scaling needs each severity band in every inner fold, so rare bands are left out.
    n_speakers = [len(set(problem.speakers[bands == band])) for band in range(len(BANDS))]
    is_common = np.take(n_speakers, bands) >= N_INNER_FOLDS
    folds = _banded_folds(bands[is_common], problem.speakers[is_common])
    platt = CalibratedClassifierCV(SVC(kernel="linear", C=0.03), cv=folds)
    trees = ensemble.RandomForestClassifier(N_TREES, random_state=0)
    boosted = ensemble.HistGradientBoostingClassifier(**_boosting_settings(problem))
    found = {}
    for name, classifier in {FOREST: trees, BOOSTING: boosted, "linear SVC": platt}.items():
        rows = is_common if classifier is platt else slice(None)
        if len(set(bands[rows])) > 1 and (classifier is not platt or folds):
            classifier.fit(problem.train[rows], bands[rows])
            found[name] = np.zeros((len(problem.test), len(BANDS)))
            found[name][:, classifier.classes_] = classifier.predict_proba(problem.test)
    return found


def mlr(problem: Problem) -> Floats:
    return LinearRegression().fit(problem.train, problem.truth).predict(problem.test)


def knnr(problem: Problem) -> tuple[Floats, int]:
    """Nearest-neighbour predictions for each number of neighbours, and the index of the best."""
    squared = cdist(problem.test, problem.train, "sqeuclidean")
    errors = _held_out_knnr(problem.for_tuning(), len(NEIGHBOURS))
    return _by_neighbours(squared, problem.truth, len(NEIGHBOURS)), int(errors.argmin())


def select_for_knnr(problem: Problem) -> list[int]:
    """Choose the features for nearest-neighbour regression, by their cross-validated error."""
    k = round(len(tuning_rows(len(problem.truth))) ** 0.5)
    return _select(problem, lambda subset: _held_out_knnr(subset, k)[-1])


def select_for_mlr(problem: Problem) -> list[int]:
    folds = inner_folds(problem.for_tuning().speakers)

    def error(subset: Problem) -> float:
        """A subset's held-out error. numpy fits it, since scikit-learn is slow on tiny fits."""
        x, y = np.c_[np.ones(len(subset.truth)), subset.train], subset.truth
        return sum(np.sum((x[b] @ np.linalg.lstsq(x[a], y[a])[0] - y[b]) ** 2) for a, b in folds)

    return _select(problem, error)


def _select(problem: Problem, error: Callable[[Problem], float]) -> list[int]:
    """Shortlist the features by their correlations, then try every subset of the shortlist."""
    with np.errstate(invalid="ignore", divide="ignore"):
        r = np.abs(np.nan_to_num(np.corrcoef(problem.train, problem.truth, rowvar=False)))
    shortlist: list[int] = []
    for column in np.argsort(-r[-1, :-1], kind="stable"):
        if len(shortlist) < SHORTLIST and (r[column, shortlist] < MAX_REDUNDANCY).all():
            shortlist.append(int(column))
    subsets = [list(s) for n in range(len(shortlist)) for s in combinations(shortlist, n + 1)]
    sample = problem.for_tuning()
    return min(subsets, key=lambda columns: error(sample.with_features(columns)))


def _held_out_knnr(problem: Problem, max_k: int) -> Floats:
    """The squared error of nearest-neighbour regression by neighbour count, on other speakers."""
    squared = cdist(problem.train, problem.train, "sqeuclidean")
    squared[problem.speakers[:, None] == problem.speakers] = np.inf
    predictions = _by_neighbours(squared, problem.truth, max_k)
    return np.sum((predictions - problem.truth[:, None]) ** 2, axis=0)


def _by_neighbours(squared: Floats, truth: Floats, max_k: int) -> Floats:
    """Predict from the nearest 1 to `max_k` neighbours, weighting each by its inverse distance."""
    rows = np.arange(len(squared))[:, None]
    nearest = np.argpartition(squared, max_k - 1, axis=1)[:, :max_k]
    nearest = nearest[rows, np.argsort(squared[rows, nearest], axis=1)]
    weights = 1 / np.sqrt(squared[rows, nearest]).clip(min=EXACT_MATCH)
    return np.cumsum(weights * truth[nearest], axis=1) / np.cumsum(weights, axis=1)


def _boosting_settings(problem: Problem) -> dict[str, object]:
    """Few and shallow trees, since a few hundred recordings make the defaults overconfident."""
    return {
        "max_iter": N_BOOSTING_ROUNDS,
        "learning_rate": 0.08,
        "max_depth": 3,
        "max_bins": 32,
        "min_samples_leaf": min(20, len(problem.truth) // 8),
        "early_stopping": False,
        "random_state": 0,
    }


def _banded_folds(bands: Indices, speakers: Indices) -> list[tuple[Indices, Indices]]:
    if len(set(bands)) < 2:
        return []
    with warnings.catch_warnings(action="ignore"):
        folds = StratifiedGroupKFold(N_INNER_FOLDS, shuffle=True, random_state=0)
        parts = folds.split(bands, bands, speakers)
        return [(a, b) for a, b in parts if set(bands[a]) == set(bands[b]) == set(bands)]
