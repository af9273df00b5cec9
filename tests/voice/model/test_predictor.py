"""The ridge, the predictor and the published learners, against scikit-learn and planted truths."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from dalt_eval.stats.ridge import fit_ridge
from dalt_eval.voice.evaluation import learners
from dalt_eval.voice.model.predictor import angle, share
from dalt_eval.voice.model.predictor_fit import Examples, Recipe, adapt_predictor, fit_predictor

RECIPE = Recipe(penalty=0.1, steadiness=2, emphasis=(1,))
USUAL = np.array([10.0])  # seconds


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([3, 60]))
def test_held_out_ridge_is_a_refit_without_each_group(seed, width):
    random = np.random.default_rng(seed)
    inputs, groupings = random.normal(1, size=(20, width)), random.integers(6, size=(2, 20))
    targets = inputs[:, :2] + random.normal(size=(20, 2))
    targets[:3, 1] = np.nan
    found, plain = fit_ridge(inputs, targets, 2.5, groupings), Ridge(alpha=2.5)
    for column, known in enumerate(np.isfinite(targets.T)):
        x, y = inputs[known], targets[known, column]
        for held_out, groups in zip(found.held_out, groupings, strict=True):
            expected = cross_val_predict(plain, x, y, groups=groups[known], cv=LeaveOneGroupOut())
            assert held_out[known, column] == pytest.approx(expected, abs=1e-8)
        predictions = inputs @ found.weights[:, column] + found.intercepts[column]
        assert predictions == pytest.approx(plain.fit(x, y).predict(inputs))


def fit(inputs, truth, recipe=RECIPE, **given):
    """Without `recordings`, each row is a recording of its own speaker at one site."""
    n = len(inputs)
    own = given.get("recordings", np.arange(n))
    usual = {"seconds": USUAL.repeat(n), "recordings": own, "is_half": np.zeros(n, bool)}
    usual |= {"rater_sd": truth * (1 - truth), "speakers": own, "sites": np.zeros(n, int)}
    examples = Examples(inputs.astype(np.float32), targets=truth, **usual | given)
    return fit_predictor(examples, recipe)[0]


def voices(n, seed):
    """Forty noisy signs of one cause."""
    random = np.random.default_rng(seed)
    cause = random.normal(size=(n, 1))
    return (cause + random.normal(0, 2, (n, 40))).astype(np.float32), share(0.7 + 0.25 * cause)


def coverage(predictor, inputs, truth, seconds=USUAL):
    low, high = predictor.interval(predictor.ratings(inputs), seconds)
    return np.mean((low <= truth) & (truth <= high))


@pytest.fixture(scope="module")
def planted():
    """A predictor from 400 simulated recordings, and 2,000 new ones with their truths."""
    inputs, truth = voices(2_400, 0)
    inputs[::7, 0], inputs[:, 1], inputs[:, 2] = np.nan, 5.0, np.nan
    return fit(inputs[:400], truth[:400]), inputs[400:], truth[400:]


def test_intervals_cover_new_recordings(planted):
    assert coverage(*planted) == pytest.approx(0.9, abs=0.04)


def test_chances_and_disagreement_are_calibrated(planted):
    predictor, inputs, truth = planted
    ratings, cuts = predictor.ratings(inputs)[:, 0], np.array([0.155, 0.395, 0.695])
    chances = predictor.chances(ratings, USUAL, 0, cuts)
    assert chances.sum(axis=1) == pytest.approx(1)
    is_right = chances.argmax(axis=1) == np.digitize(truth[:, 0], cuts)
    assert is_right.mean() == pytest.approx(chances.max(axis=1).mean(), abs=0.04)
    assert np.abs(predictor.expected_sd(ratings, 0) - (truth * (1 - truth))[:, 0]).mean() < 0.03


def test_distance_tells_unusual_inputs(planted):
    predictor, inputs, _ = planted
    assert np.mean(predictor.distance(inputs) > 1) < 0.03
    assert np.median(predictor.distance(inputs + 6)) > 1


def test_altered_copies_teach_what_must_not_count():
    """The room pushes half of the inputs the way that a worse voice does."""
    (inputs, truth), room = voices(300, 0), 2.0 * (np.arange(40) < 20)
    copies = inputs + np.random.default_rng(1).normal(size=(300, 1)) * room
    twice = np.tile(np.arange(300), 2)
    plain, steady = fit(inputs, truth), fit(np.r_[inputs, copies], truth[twice], recordings=twice)
    moves = [np.abs(p.ratings(inputs + room) - p.ratings(inputs)).mean() for p in (plain, steady)]
    assert moves[1] < moves[0] / 5


def test_intervals_hold_at_a_new_site():
    """Each site marks its recordings, and has raters of its own strictness."""
    random, sites = np.random.default_rng(0), np.arange(3_000) // 15
    inputs, truth = voices(3_000, 1)
    inputs = np.c_[inputs, random.normal(0, 1, (200, 60))[sites]].astype(np.float32)
    truth = share(angle(truth) + random.normal(0, 0.15, (200, 1))[sites])
    blind, aware = (fit(inputs[:450], truth[:450], sites=s) for s in (0 * sites[:450], sites[:450]))
    assert coverage(blind, inputs[450:], truth[450:]) < 0.7
    assert coverage(aware, inputs[450:], truth[450:]) == pytest.approx(0.9, abs=0.07)


def test_short_takes_get_wider_intervals_and_the_noise_is_what_takes_show():
    """An input is a mean over the speech, so its noise falls with the root of the seconds."""
    random = np.random.default_rng(0)

    def take(inputs, seconds):
        return (inputs + random.normal(0, 5 / seconds**0.5, inputs.shape)).astype(np.float32)

    (inputs, truth), (new, new_truth) = voices(600, 0), voices(3_000, 1)
    first, second = take(inputs, 5), take(inputs, 5)
    whole, thrice = (first + second) / 2, np.tile(np.arange(600), 3)
    is_half = np.arange(1_800) >= 1_200
    known = {"recordings": thrice, "is_half": is_half, "seconds": np.where(is_half, 5.0, 10.0)}
    predictor = fit(np.r_[whole, whole, first], truth[thrice], **known)
    short = take(new, 2.5)
    assert coverage(predictor, short, new_truth) < 0.8
    assert coverage(predictor, short, new_truth, np.array([2.5])) == pytest.approx(0.9, abs=0.03)
    before, after = (predictor.ratings(take(new, 10)) for _ in range(2))
    smallest = 1.96 * np.hypot(*(predictor.noise_sd(r, USUAL) for r in (before, after)))
    assert np.mean(np.abs(after - before) > smallest) == pytest.approx(0.05, abs=0.025)


def test_adapting_learns_a_clinics_strictness_and_harms_no_usual_clinic(planted):
    predictor, inputs, truth = planted
    usual_error = np.abs(predictor.ratings(inputs) - truth).mean()
    for strictness in (0, 0.2):
        own = share(angle(truth) + strictness)
        adapted, _ = adapt_predictor(predictor, 0, inputs[:30], own[:30, 0], np.arange(30))
        assert np.abs(adapted.ratings(inputs) - own).mean() < 1.15 * usual_error
        assert coverage(adapted, inputs, own) == pytest.approx(0.9, abs=0.08)


def test_adapting_stretches_the_noise_as_it_does_the_ratings(planted):
    predictor, inputs, truth = planted
    predictor = replace(predictor, noise=np.array([[1e-4, 1e-3, 10]]))
    own = share(np.pi / 4 + 1.4 * (angle(truth) - np.pi / 4))
    adapted, _ = adapt_predictor(predictor, 0, inputs[:30], own[:30, 0], np.arange(30))
    before, after = (p.noise_sd(np.array([[0.5]]), USUAL) for p in (predictor, adapted))
    stretch = adapted.clinic[0, 1]
    assert stretch > 1.2
    assert after / before == pytest.approx(stretch, rel=0.01)


def test_copies_of_a_speaker_do_not_narrow_the_intervals():
    random = np.random.default_rng(0)
    speakers = np.repeat(np.arange(40), 3)
    inputs, truth = random.normal(size=(40, 200))[speakers], random.uniform(size=(40, 1))[speakers]
    low, high = fit(inputs, truth, speakers=speakers).interval(np.array([[0.5]]), USUAL)
    assert high - low > 0.7


@pytest.mark.parametrize("value", [0.0, 0.4, 1.0])
def test_a_scale_that_never_varies_is_predicted_as_it_is(value):
    inputs = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)
    truth = np.full((30, 1), value)
    assert fit(inputs, truth).ratings(inputs) == pytest.approx(truth, abs=0.01)


def test_the_curve_undoes_some_of_the_ridges_pull_to_the_mean():
    inputs, truth = voices(2_400, 0)
    predictor = fit(inputs[:400], truth[:400], replace(RECIPE, penalty=20))
    plain = Ridge(20 * 40).fit(inputs[:400] / inputs[:400].std(axis=0), angle(truth[:400, 0]))
    drawn_in = share(plain.predict(inputs[400:] / inputs[:400].std(axis=0)))
    ratings = predictor.ratings(inputs[400:])[:, 0]
    assert 1.05 * drawn_in.std() < ratings.std() < truth.std()
    assert np.abs(ratings - truth[400:, 0]).mean() < np.abs(drawn_in - truth[400:, 0]).mean()


def test_a_model_of_mild_voices_can_still_rate_a_severe_one():
    inputs, truth = voices(2_400, 0)
    mild, severe = truth[:, 0] < 0.4, truth[:, 0] > 0.8
    assert np.median(fit(inputs[mild], truth[mild]).ratings(inputs[severe])) > 0.45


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
