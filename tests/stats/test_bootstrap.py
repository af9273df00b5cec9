import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from statsmodels.stats.power import TTestPower

from dalt_eval.stats import bootstrap
from simulators.coverage import coverage
from simulators.stores import World


def totals(margins, n_answers=144, features=None):
    table = pd.DataFrame({"numerator": margins, "denominator": n_answers})
    return table if features is None else table.set_index(pd.Index(features, name="feature"))


def interval(table):
    return bootstrap.score(table)[1:]


def paired(table, baseline):
    return bootstrap.difference(table, baseline)[1:]


def test_normal_pairs_get_students_interval():
    first, noise = np.random.default_rng(1).normal(size=(2, 96))
    second = first + 0.3 * noise + 0.1
    assert interval(totals(first, 1)) == pytest.approx(
        stats.ttest_1samp(first, 0).confidence_interval(), abs=0.01
    )
    assert paired(totals(second, 1), totals(first, 1)) == pytest.approx(
        stats.ttest_rel(second, first).confidence_interval(), abs=0.003
    )


def test_skewed_pairs_get_the_interval_of_a_plain_studentized_bootstrap():
    generator = np.random.default_rng(2)
    scores = 1 - generator.exponential(0.1, 16)
    samples = generator.choice(scores, (40_000, 16))
    t = (samples.mean(axis=1) - scores.mean()) / samples.std(axis=1)
    plain = scores.mean() - np.quantile(t, [0.975, 0.025]) * scores.std(ddof=1)
    assert interval(totals(scores, 1)) == pytest.approx(plain, abs=0.004)


def test_pairs_of_unequal_size_agree_with_scipy():
    generator = np.random.default_rng(3)
    sizes = generator.integers(2, 60, 400)
    margins = 2 * generator.binomial(sizes, generator.uniform(0.5, 0.9, 400)) - sizes
    theirs = stats.bootstrap(
        (margins, sizes), lambda m, n, axis: m.sum(axis) / n.sum(axis), paired=True, rng=0
    )
    assert interval(totals(margins, sizes)) == pytest.approx(theirs.confidence_interval, abs=0.002)


def test_the_gaps_between_features_are_no_uncertainty():
    noise, features = np.random.default_rng(4).normal(size=96), np.arange(96) // 16
    alike, apart = (interval(totals(noise + gap * features, 1, features)) for gap in (0, 5))
    assert np.ptp(apart) == pytest.approx(np.ptp(alike))


def test_a_flawless_score_gets_the_exact_binomial_limit():
    lowest_share = stats.binomtest(192, 192).proportion_ci().low
    assert interval(totals([12] * 16, 12)) == pytest.approx((2 * lowest_share - 1, 1), abs=1e-4)
    assert interval(totals([-12] * 16, 12)) == pytest.approx((-1, 1 - 2 * lowest_share), abs=1e-4)


@pytest.mark.parametrize("n_errors", [1, 2, 3, 4])
def test_a_few_errors_do_not_stretch_the_interval_without_end(n_errors):
    low, high = interval(totals([10] * n_errors + [12] * (16 - n_errors), 12))
    exact = stats.binomtest(192 - n_errors, 192).proportion_ci().low
    assert 0.6 < (1 - low) / (2 - 2 * exact) < 2
    assert high <= 1


def test_few_pairs_get_no_interval():
    assert np.isnan(interval(totals(range(7)))).all()
    assert np.isnan(interval(totals([3]))).all()
    assert np.isfinite(interval(totals(range(8)))).all()


@given(st.lists(st.tuples(st.integers(-12, 12), st.integers(-12, 12)), min_size=8, max_size=20))
def test_intervals_hold_their_estimate_and_mirror(margins):
    first, second = (totals(side, 12) for side in zip(*margins, strict=True))
    score, difference = first["numerator"].mean() / 12, (second - first)["numerator"].mean() / 12
    low, high = interval(first)
    assert -1 <= low <= score + 1e-12 and score - 1e-12 <= high <= 1
    low, high = paired(second, first)
    assert low - 1e-12 <= difference <= high + 1e-12
    assert paired(first, second) == pytest.approx((-high, -low))
    assert paired(first, first) == (0, 0)


@pytest.mark.extended
def test_the_simulations_truth_is_what_many_pairs_score():
    log_odds = World().log_odds([2.0], np.random.default_rng(0), n_pairs=20_000)[0]
    scores = 2 * expit(log_odds).mean(axis=(1, 2, 3)) - 1
    assert scores == pytest.approx(World().truth(2.0).to_numpy(), abs=0.006)


@pytest.mark.extended
def test_coverage_is_near_95_per_cent():
    found = coverage(World(), n_models=12, n_repeats=200)
    assert 92 <= found["all"].mean() <= 98
    assert found.drop(columns="all").to_numpy().mean() >= 93


@pytest.mark.slow
def test_coverage_meets_its_targets():
    found = coverage(World(), n_models=12, n_repeats=2_000)
    assert found["all"].between(93, 97).all()
    assert found.drop(columns="all").to_numpy().min() >= 92


@pytest.mark.parametrize("n_flipped", range(1, 10))
def test_a_few_flipped_answers_are_clear_only_where_the_sign_test_agrees(n_flipped):
    baseline = pd.DataFrame({"numerator": [2.0] * 100, "denominator": 2.0})
    worse = baseline.assign(numerator=[0.0] * n_flipped + [2.0] * (100 - n_flipped))
    _, high = paired(worse, baseline)
    assert (high < 0) == (stats.binomtest(0, n_flipped).pvalue < 0.05)


@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(-4, 4)), min_size=8, max_size=12))
def test_a_differences_interval_stays_within_what_is_possible(margins):
    first, second = (totals(side, 4) for side in zip(*margins, strict=True))
    value, low, high = bootstrap.difference(second, first, is_voting=True)
    is_below_chance = min(first["numerator"].sum(), second["numerator"].sum()) < 0
    limit = 2 if is_below_chance else 1
    assert -limit <= low <= value + 1e-12 and value - 1e-12 <= high <= limit


def test_the_smallest_detectable_difference_is_that_of_a_paired_t_test():
    first, noise = np.random.default_rng(5).normal(size=(2, 96))
    found = bootstrap.difference(totals(first + noise, 1), totals(first, 1))
    effect_size = TTestPower().solve_power(nobs=96, alpha=0.05, power=0.8)
    assert bootstrap.smallest_detectable(found, totals(first, 1), is_voting=False) == pytest.approx(
        effect_size * noise.std(ddof=1), rel=0.03
    )
