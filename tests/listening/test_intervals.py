import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from dalt_eval.listening.intervals import ListenerVotes
from simulators.listeners import SKILLS, Crowd, coverage


def crossed(votes, system="a"):
    """From an array by listener and pair."""
    listener, pair = np.indices(votes.shape).reshape(2, -1)
    table = {"listener": listener, "pair": pair, "vote": votes.ravel()}
    return pd.DataFrame(table).assign(system=system, feature="voicing")


@pytest.mark.extended
def test_the_intervals_cover_simulated_listeners_of_known_skill():
    found = coverage(Crowd(), n_listeners=18, n_trials=192, n_repeats=1_500)
    assert found["covered"].between(93, 97).all(), found
    assert found["forecast"]["good"] == pytest.approx(
        found["half_width"][["good", "poor"]].mean(), 0.15
    )
    assert found["forecast"].iloc[-1] == pytest.approx(found["half_width"].iloc[-2:].mean(), 0.15)


@pytest.mark.extended
def test_the_simulators_truth_is_its_mean():
    generator, crowd = np.random.default_rng(0), Crowd()
    rows = np.zeros(1_152, int), np.arange(1_152), np.arange(1_152)
    votes = [crowd.votes([SKILLS["poor"]], *rows, generator) for _ in range(400)]
    assert np.mean(votes) == pytest.approx(crowd.truth(SKILLS["poor"]), abs=0.005)


def test_the_width_is_that_of_a_two_way_analysis_of_variance():
    generator = np.random.default_rng(0)
    votes = np.sign(sum(generator.normal(size=shape) for shape in [(40, 1), (96,), (40, 96)]))
    rows, columns = votes.mean(axis=1, keepdims=True), votes.mean(axis=0)
    residual = np.sum((votes - rows - columns + votes.mean()) ** 2) / (39 * 95)
    variance = rows.var(ddof=1) / 40 + columns.var(ddof=1) / 96 - residual / votes.size
    value, low, high = ListenerVotes(crossed(votes)).score("a")
    assert value == votes.mean()
    assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, 75) * variance**0.5, rel=0.025)


def test_flawless_answers_still_leave_doubt():
    votes = np.ones((6, 400))
    answers = ListenerVotes(pd.concat([crossed(votes, "a"), crossed(votes, "b")]))
    miss = 2 * (1 - proportion_confint(2_400, 2_400, method="wilson")[0])
    assert answers.score("a") == pytest.approx((1, 1 - miss, 1), abs=1e-4)
    assert answers.difference("b", "a") == pytest.approx((0, -miss, miss), abs=1e-4)


def test_pairing_takes_out_what_the_systems_share():
    generator = np.random.default_rng(0)
    shared = generator.normal(size=(20, 1)) + generator.normal(size=50)
    tables = [crossed(np.sign(shared + generator.normal(size=shared.shape)), s) for s in "ab"]
    answers = ListenerVotes(pd.concat(tables))
    gap, score = answers.difference("b", "a"), answers.score("a")
    assert gap.high - gap.low < (score.high - score.low) / 2
    assert answers.difference("a", "b") == pytest.approx((-gap.value, -gap.high, -gap.low))


@pytest.mark.parametrize("shape", [(3, 50), (50, 7)])
def test_too_few_listeners_or_pairs_get_no_interval(shape):
    answers = ListenerVotes(
        pd.concat([crossed(np.ones(shape), "a"), crossed(-np.ones(shape), "b")])
    )
    assert answers.score("a") == pytest.approx((1, np.nan, np.nan), nan_ok=True)
    assert answers.difference("b", "a") == pytest.approx((-2, np.nan, np.nan), nan_ok=True)
