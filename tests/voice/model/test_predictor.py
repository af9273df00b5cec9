"""The ridge, the predictor and the published learners, against scikit-learn and planted truths."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from dalt_eval.stats.ridge import fit_ridge
from dalt_eval.voice.evaluation import learners
from dalt_eval.voice.model.predictor import fit_predictor


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([3, 60]))
def test_held_out_ridge_is_a_refit_without_each_group(seed, width):
    random = np.random.default_rng(seed)
    inputs, groups = random.normal(1, size=(20, width)), random.integers(8, size=20)
    targets = inputs[:, :2] + random.normal(size=(20, 2))
    found = fit_ridge(inputs, targets, groups)
    for column, target in enumerate(targets.T):
        plain = Ridge(alpha=found.penalties[column] * width)
        held_out = cross_val_predict(plain, inputs, target, groups=groups, cv=LeaveOneGroupOut())
        assert found.held_out[:, column] == pytest.approx(held_out, abs=1e-8)
        predictions = inputs @ found.weights[:, column] + found.intercepts[column]
        assert predictions == pytest.approx(plain.fit(inputs, target).predict(inputs))


@pytest.fixture(scope="module")
def planted():
    """A predictor from 400 simulated recordings, and 2,000 new ones with their truths."""
    random = np.random.default_rng(0)
    cause = random.normal(size=2_400)
    inputs = (cause[:, None] + random.normal(0, 2, (2_400, 40))).astype(np.float32)
    inputs[::7, 0], inputs[:, 1], inputs[:, 2] = np.nan, 5.0, np.nan
    truth = 1 / (1 + np.exp(0.5 - 1.5 * cause[:, None]))
    rater_sd = truth * (1 - truth)
    predictor = fit_predictor(inputs[:400], truth[:400], rater_sd[:400], np.arange(400))
    return predictor, inputs[400:], truth[400:]


def test_intervals_cover_new_recordings(planted):
    predictor, inputs, truth = planted
    low, high = predictor.interval(predictor.ratings(inputs))
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.03)


def test_chances_and_disagreement_are_calibrated(planted):
    predictor, inputs, truth = planted
    ratings, cuts = predictor.ratings(inputs)[:, 0], np.array([0.155, 0.395, 0.695])
    chances = predictor.chances(ratings, 0, cuts)
    assert chances.sum(axis=1) == pytest.approx(1)
    is_right = chances.argmax(axis=1) == np.digitize(truth[:, 0], cuts)
    assert is_right.mean() == pytest.approx(chances.max(axis=1).mean(), abs=0.04)
    assert np.abs(predictor.expected_sd(ratings, 0) - (truth * (1 - truth))[:, 0]).mean() < 0.03


def test_distance_tells_unusual_inputs(planted):
    predictor, inputs, _ = planted
    assert np.mean(predictor.distance(inputs) > 1) < 0.03
    assert np.median(predictor.distance(inputs + 6)) > 1


def test_copies_of_a_speaker_do_not_narrow_the_intervals():
    random = np.random.default_rng(0)
    speakers = np.repeat(np.arange(40), 3)
    inputs = random.normal(size=(40, 200)).astype(np.float32)[speakers]
    truth = random.uniform(size=(40, 1))[speakers]
    predictor = fit_predictor(inputs, truth, truth, speakers)
    low, high = predictor.interval(np.array([[0.5]]))
    assert high - low > 0.7


@pytest.mark.parametrize("value", [0.0, 0.4, 1.0])
def test_a_scale_that_never_varies_is_predicted_as_it_is(value):
    inputs = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)
    truth = np.full((30, 1), value)
    assert fit_predictor(inputs, truth, truth, np.arange(30)).ratings(inputs) == pytest.approx(
        truth, abs=0.01
    )


@pytest.fixture
def problem():
    random = np.random.default_rng(0)
    features = random.normal(size=(110, 12))
    truth = 2 * features[:90, 3] - 2 * features[:90, 7] + random.normal(0, 0.1, 90)
    return learners.Problem.standardised(features[:90], truth, np.arange(90), features[89:])


def test_knnr_and_mlr_are_scikit_learns(problem):
    by_k, _ = learners.knnr(problem)
    for k in (1, 6, 20):
        plain = KNeighborsRegressor(k, weights="distance").fit(problem.train, problem.truth)
        assert by_k[:, k - 1] == pytest.approx(plain.predict(problem.test))
    plain = LinearRegression().fit(problem.train, problem.truth)
    assert learners.mlr(problem) == pytest.approx(plain.predict(problem.test))


def test_selection_finds_the_planted_features(problem):
    assert sorted(learners.select_for_knnr(problem)) == [3, 7]
    assert {3, 7} <= set(learners.select_for_mlr(problem))


def test_disagreement_weights():
    disagreement = np.array([0, 1, np.nan])
    assert learners.disagreement_weights(disagreement, 0) == pytest.approx(1)
    weights = learners.disagreement_weights(disagreement, 2)
    assert (weights.mean(), *weights[1:] / weights[0]) == pytest.approx((1, *np.exp([-2, -1])))


def test_a_band_with_one_speaker_still_gets_probabilities(problem):
    bands = np.r_[np.arange(89) % 2, 3.0]
    banded = learners.Problem(problem.train, bands, problem.speakers, problem.test)
    found = learners.band_probabilities(banded)
    assert len(found) == 3
    for chances in found.values():
        assert chances.sum(axis=1) == pytest.approx(1)
        assert not chances[:, 2].any()
