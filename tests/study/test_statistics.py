import itertools
import statistics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.calibration import calibration_curve

from dalt_eval.base.choices import Level
from dalt_eval.base.errors import DaltError
from dalt_eval.scores.study_lines import published_points
from dalt_eval.stats.calibration import calibration_error, reliability_bins
from dalt_eval.stats.regression import left_out_rmse, regress, residual_tests
from dalt_eval.stats.reliability import split_half
from dalt_eval.stats.williams import compare_predictors, williams_t
from scripts.rank_ensembles import best_for_cost
from simulators import plain_study as plain

seeds = st.integers(0, 2**32 - 1)


def ratings_of(items):
    rows = [(index, score) for index, scores in enumerate(items) for score in scores]
    return pd.DataFrame(rows, columns=["item", "score"])


@pytest.mark.parametrize(
    ("level", "expected"),
    [  # n, R, R², slope, intercept; RMSE before, after, and with a condition left out
        ("all", (6, 0.9924, 0.9850, 0.7709, 0.2120, 0.0426, 0.0102, 0.0158)),
        ("test_type", (12, 0.9823, 0.9648, 0.7922, 0.1956, 0.0440, 0.0168, 0.0212)),
        ("feature", (36, 0.9033, 0.8159, 0.8175, 0.1766, 0.0662, 0.0512, 0.0537)),
    ],
)
def test_the_published_points_give_the_published_lines(level, expected):
    points = published_points(Level(level))
    x, y = points["asr"], points["human"]
    ours = (*vars(regress(x, y)).values(), left_out_rmse(x, y, points["condition"]))
    assert ours == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("arguments", "t", "p"),
    [((0.4, 0.5, 0.1, 103), -0.8913, 0.3749), ((0.3, 0.4, 0.5, 100), -1.0767, 0.2843)],
)
def test_williams_t_gives_the_answers_of_steiger_and_cocor(arguments, t, p):
    result = williams_t(*arguments)
    assert (result.t, result.p) == pytest.approx((t, p), abs=5e-5)


@given(seeds, st.integers(4, 60))
def test_swapping_or_rescaling_the_predictors_only_changes_the_sign(seed, n):
    y, a, b = np.random.default_rng(seed).normal(size=(3, n))
    forward, backward = compare_predictors(y, a, b), compare_predictors(y, 40 * b + 3, a)
    assert (forward.t, forward.p) == pytest.approx(plain.williams(y, a, b))
    assert (backward.t, backward.p) == pytest.approx((-forward.t, forward.p))


@given(seeds, st.integers(6, 60), st.sampled_from([0.01, 1, 200]))
def test_regression_agrees_with_scipy_and_with_refitting(seed, n, scale):
    generator = np.random.default_rng(seed)
    x, y = scale * generator.normal(5, 1, n), generator.normal(size=n)
    folds = generator.permutation(n) % 3
    ours, theirs = regress(x, y), stats.linregress(x, y)
    assert (ours.slope, ours.intercept, ours.r) == pytest.approx(theirs[:3])
    refitted = plain.left_out_rmse(list(zip(folds, x, y, strict=True)))
    assert left_out_rmse(x, y, folds) == pytest.approx(refitted, rel=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: regress([1, 2], [1, 2]), "at least 3 points, and has 2"),
        (lambda: regress([0.1 + 0.2, 0.3, 0.3], [1, 2, 3]), "ASR score is 0.3 at all 3 points"),
        (lambda: regress([1, 2, 3], [1, 1, 1]), "listeners' score is 1 at all"),
        (lambda: regress([1, 2, np.nan], [1, 2, 3]), "missing or infinite"),
        (lambda: compare_predictors([1, 2, 3], [1, 3, 2], [2, 1, 3]), "at least 4 points"),
        (lambda: compare_predictors([1, 2, 3, 5], [1, 3, 2, 4], [2, 6, 4, 8]), "identical"),
        (lambda: williams_t(0.9, -0.9, 0.9, 50), "undefined"),
        (lambda: reliability_bins([], []), "at least one"),
        (lambda: reliability_bins([1.2], [1]), "from 0 to 1"),
        (lambda: split_half(ratings_of([[1] * 8] * 5)), "every item has the same score"),
        (lambda: split_half(ratings_of([[1, -1] * 3] * 5)), "most answers to one item are 6"),
        (lambda: split_half(ratings_of([[1, -1] * 4] * 5)), "undefined"),
        (lambda: split_half(ratings_of([[1] * 8] * 5), 7), "even number"),
        (lambda: split_half(ratings_of([[1] * 8] * 5), 8, 0), "iterations"),
        (lambda: best_for_cost(np.eye(3), np.ones(3), [1, 2, 3], [1, 2, 3]), "at least 4"),
        (lambda: best_for_cost(np.ones((2, 4)), np.ones(2), range(4), range(4)), "do not vary"),
    ],
)
def test_what_is_undefined_is_said_in_words(call, message):
    with pytest.raises(DaltError, match=message):
        call()


@pytest.mark.filterwarnings("error")
def test_no_number_is_made_up_where_there_is_nothing_to_measure():
    assert residual_tests([1, 2, 3], [0, 1e-17, 0]) is None
    assert left_out_rmse([1, 2, 3], [1, 3, 2], ["a", "a", "a"]) is None
    assert left_out_rmse([1, 1, 3], [1, 3, 2], ["a", "b", "c"]) is None


@given(seeds, st.integers(1, 300))
def test_reliability_bins_agree_with_scikit_learn(seed, n):
    confidence, luck = np.random.default_rng(seed).random((2, n))
    bins = reliability_bins(confidence, luck < confidence)
    accuracy, mean = calibration_curve(
        luck < confidence, confidence, n_bins=10, pos_label=True, strategy="uniform"
    )
    assert bins["n"].sum() == n
    np.testing.assert_allclose(bins[["outcome", "confidence"]].T, [accuracy, mean])


def test_an_edge_opens_its_bin_and_the_last_bin_is_closed():
    bins = reliability_bins([0, 0.3, 0.7, 0.95, 1], [0, 1, 1, 0.5, 0])
    assert bins["low"].tolist() == [0, 0.3, 0.7, 0.9]
    assert calibration_error(bins) == pytest.approx((0 + 0.7 + 0.3 + 2 * 0.725) / 5)


def test_split_half_has_the_distribution_of_all_possible_splits():
    items = [[1, 1, 1, 1], [-1] * 4, [1, 1, 1, -1, -1], [1, 1, 1, -1], [1, -1, -1, -1, -1]]
    halves = [
        [(sum(order[:2]), sum(order[2:])) for order in itertools.permutations(scores, 4)]
        for scores in items
    ]
    total = 0
    for split in itertools.product(*map(set, halves)):
        chance = np.prod([h.count(pair) / len(h) for h, pair in zip(halves, split, strict=True)])
        r = statistics.correlation(*zip(*split, strict=True))
        total += chance * 2 * r / (1 + r)
    result = split_half(ratings_of([*items, [1, 1, -1]]), 4, 100_000)
    assert result.reliability == pytest.approx(total, abs=0.001)
    assert (result.n_items, result.n_items_left_out) == (5, 1)


def test_split_half_follows_the_seed_and_not_the_order_of_the_rows(small):
    ratings = ratings_of(plain.item_scores(small))
    assert split_half(ratings) == split_half(ratings.sample(frac=1, random_state=0))
    assert split_half(ratings) != split_half(ratings, seed=1)


@given(seeds)
def test_selection_agrees_with_nested_loops(seed):
    generator = np.random.default_rng(seed)
    folds, y = np.arange(15) % 5, generator.normal(size=15)
    candidates, costs = y + generator.normal(size=(6, 15)), generator.integers(1, 5, 6)
    points = [list(zip(folds, x, y, strict=True)) for x in candidates]
    apparent = [plain.left_out_rmse(own) for own in points]
    best = {min(np.flatnonzero(costs <= cost), key=apparent.__getitem__) for cost in costs}

    ranking = best_for_cost(candidates, costs, y, folds)
    assert list(ranking.index) == sorted(best, key=costs.__getitem__)
    for index, row in ranking.iterrows():
        errors = []
        for fold in range(5):
            affordable = [points[i] for i in np.flatnonzero(costs <= costs[index])]
            chosen = min(
                affordable, key=lambda own: plain.left_out_rmse([p for p in own if p[0] != fold])
            )
            errors += plain.left_out_errors(chosen, fold)
        assert row["rmse_left_out"] == pytest.approx(plain.rms(errors))
        assert row["rmse_as_chosen"] == pytest.approx(apparent[index])


def test_the_luckiest_of_many_useless_predictors_is_not_believed():
    generator = np.random.default_rng(0)
    y, folds = generator.normal(size=36), np.arange(36) % 6
    (row,) = best_for_cost(generator.normal(size=(3000, 36)), np.ones(3000), y, folds).itertuples()
    assert row.rmse_as_chosen < 0.9 * y.std() < y.std() < row.rmse_left_out
