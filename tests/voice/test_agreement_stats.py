"""The statistics against published values, other libraries and the plain slow way."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats as scipy_stats
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from dalt_eval.stats import agreement, bca, weighted
from dalt_eval.stats.agreement import Cost
from simulators.ratings import statistics, write_wide

FLEISS_1971 = (
    "444444 222555 233335 555555 222444 113333 333355 113334 114444 555555 144444 124444 222333 "
    "144444 224445 333335 111455 111112 224444 133555 555555 244444 224555 114444 144445 222224 "
    "111155 224444 133333 555555"
)
CONGER_1980 = "0002 0012 0012 0022 0100 1000 1111 1211 2211 2222"
SHROUT_FLEISS_1979 = "9258 6132 8468 7126 a569 6247"

tables = arrays(
    float,
    st.tuples(st.integers(5, 39), st.integers(2, 6)),
    elements=st.sampled_from([0.0, 1.0, 2.0, 3.0, 7.5]),
    fill=st.nothing(),
).filter(lambda scores: scores.std(axis=0).min() > 0 and scores.mean(axis=1).std() > 1e-6)


def once(scores):
    return np.ones((1, len(scores)))


def hubert(scores, cost):
    pairs = [agreement.cohen(x, y, once(x))[cost] for x, y in combinations(scores.T, 2)]
    return sum(pairs[1:], pairs[0]).values[0]


def kappas(cost, *values):
    names = [f"{author} kappa ({cost})" for author in ("Fleiss", "Hubert", "Light")]
    return dict(zip(names, values, strict=False))


@pytest.mark.parametrize(
    ("subjects", "expected"),
    [
        (FLEISS_1971, kappas("unweighted", 0.4302, 0.4418, 0.4594)),
        (CONGER_1980, kappas("unweighted", 0.2467, 0.2629, 0.2671)),
        (CONGER_1980, kappas("linear", 0.2311, 0.2491, 0.2629)),
        (CONGER_1980, kappas("quadratic", 0.2157, 0.2354, 0.2630)),
        (SHROUT_FLEISS_1979, {"ICC(1,1)": 0.1657, "ICC(2,1)": 0.2898, "ICC(3,1)": 0.7148}),
        (SHROUT_FLEISS_1979, {"ICC(1,k)": 0.4428, "ICC(2,k)": 0.6201, "ICC(3,k)": 0.9093}),
        (SHROUT_FLEISS_1979, {"Fisher ICC": 0.1102} | kappas("quadratic", 0.1102, 0.2537)),
    ],
)
def test_published_tables(tmp_path, subjects, expected):
    scores = [[int(score, 16) for score in subject] for subject in subjects.split()]
    found = statistics(write_wide(tmp_path, scores)).loc[("score", "all raters"), "value"]
    assert found[list(expected)].to_dict() == pytest.approx(expected, abs=5.1e-5)


@given(tables, st.sampled_from(Cost))
def test_cohen_is_the_double_sum_over_subjects(scores, cost):
    x, y = scores.T[:2]
    plain = 1 - cost.between(x, y).mean() / cost.between(x[:, None], y).mean()
    assert agreement.cohen(x, y, once(x))[cost].values[0] == pytest.approx(plain)


@given(tables, st.sampled_from(Cost))
def test_cohen_takes_score_values_and_not_their_ranks(scores, cost):
    x, y = 2 * scores.T[:2]
    weights = None if cost is Cost.UNWEIGHTED else cost.value
    expected = cohen_kappa_score(x.astype(int), y.astype(int), labels=range(16), weights=weights)
    assert agreement.cohen(x, y, once(x))[cost].values[0] == pytest.approx(expected)


@given(tables)
def test_fleiss_from_costs_is_fleiss_from_counts(scores):
    found = agreement.fleiss(scores, once(scores))[Cost.UNWEIGHTED].values[0]
    assert found == pytest.approx(fleiss_kappa(aggregate_raters(scores)[0]))


@given(tables, st.booleans())
def test_fishers_icc_is_quadratic_fleiss_even_with_gaps(scores, has_gaps):
    scores = scores.copy()
    if has_gaps:
        scores[::2, 2:] = np.nan
    fleiss = agreement.fleiss(scores, once(scores))[Cost.QUADRATIC].values
    assert agreement.fisher_icc(scores, once(scores)).values == pytest.approx(fleiss)


@given(tables)
def test_quadratic_hubert_is_never_below_fleiss_and_equal_when_raters_score_alike(scores):
    fisher = agreement.fisher_icc(scores, once(scores)).values[0]
    assert hubert(scores, Cost.QUADRATIC) >= fisher - 1e-12
    alike = np.column_stack([np.roll(scores[:, 0], shift) for shift in range(scores.shape[1])])
    fisher = agreement.fisher_icc(alike, once(alike)).values[0]
    assert hubert(alike, Cost.QUADRATIC) == pytest.approx(fisher)


@given(tables)
def test_quadratic_cohen_is_lins_concordance(scores):
    x, y = scores.T[:2]
    kappa = agreement.cohen(x, y, once(x))[Cost.QUADRATIC].values
    assert kappa == pytest.approx(weighted.concordance(x, y, once(x)))


@pytest.mark.parametrize("seed", range(3))
def test_with_two_raters_hubert_and_light_are_cohen(tmp_path, seed):
    scores = np.random.default_rng(seed).integers(0, 4, (9, 2))
    found = statistics(write_wide(tmp_path, scores)).loc[("score", "all raters"), "value"]
    for cost in Cost:
        cohen = found[f"Cohen kappa ({cost})"]
        assert [found[f"{name} kappa ({cost})"] for name in ("Hubert", "Light")] == pytest.approx(
            [cohen, cohen]
        )


@given(tables, st.randoms(use_true_random=False))
def test_a_weight_is_a_repeated_row(scores, random):
    counts = np.array([random.randint(0, 3) for _ in scores])
    repeated = np.repeat(scores, counts, axis=0)
    assume(len(repeated) > 2 and repeated.std(axis=0).min() > 0)

    def everything(table, weights):
        x, y = table.T[:2]
        ratios = agreement.one_way_iccs(table, weights) | agreement.two_way_iccs(table, weights)
        ratios |= {"r": weighted.pearson(x, y, weights)} | agreement.fleiss(table, weights)
        return [ratio.values[0] for ratio in ratios.values()]

    found = everything(scores, counts[None].astype(float))
    assert found == pytest.approx(everything(repeated, once(repeated)), nan_ok=True, abs=1e-9)
    rho = weighted.spearman(scores[:, 0], scores[:, 1], counts[None].astype(float))[0]
    assert rho == pytest.approx(scipy_stats.spearmanr(*repeated.T[:2]).statistic)


@pytest.mark.parametrize("n", [40, 900])
def test_bca_is_scipys(n):
    skewed = np.random.default_rng(1).lognormal(size=n)
    found = bca.estimate(weighted.mean(skewed, bca.resampling_weights(np.arange(n))))
    low, high = scipy_stats.bootstrap((skewed,), np.mean, rng=0).confidence_interval
    assert found == pytest.approx((skewed.mean(), low, high), abs=0.07 * (high - low))


def test_a_speakers_recordings_are_resampled_together():
    values = np.random.default_rng(0).normal(size=30)
    alone = bca.estimate(weighted.mean(values, bca.resampling_weights(np.arange(30))))
    speakers = np.repeat(np.arange(30), 5)
    copied = bca.estimate(weighted.mean(values[speakers], bca.resampling_weights(speakers)))
    assert copied == pytest.approx(alone)


@pytest.mark.parametrize(
    ("statistic", "interval", "band"),
    [
        ("Cohen kappa (linear)", (-0.01, -1, 1), "worse than chance"),
        ("Cohen kappa (linear)", (0.2 + 0.4, 0, 1), "moderate"),
        ("Cohen kappa (linear)", (0.61, np.nan, np.nan), "substantial"),
        ("Cohen kappa (linear)", (1.0, 1, 1), "perfect"),
        ("Cohen kappa (quadratic)", (0.61, 0.5, 0.74), "moderate"),
        ("ICC(1,k)", (0.93, 0.88, 0.97), "good to excellent"),
        ("ICC(1,k)", (0.6, 0.49, 0.75), "poor to good"),
        ("ICC(1,k)", (0.95, np.nan, np.nan), ""),
        ("Pearson r", (0.9, 0.8, 1), ""),
    ],
)
def test_verbal_bands(statistic, interval, band):
    assert agreement.verbal_band(statistic, *interval) == band
