"""The human estimate of the bundled model: on real speech, and on simulated answers."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dalt_backends.families.ear import bundled
from dalt_eval.api import Panel, take_the_test
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.choices import Level, Metric, Missing
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.resources import RHYME_AUDIO, RHYME_DESIGN
from dalt_eval.scores.ear_mapping import MAX_ERROR, shipped_mapping
from dalt_eval.scores.result import summarise
from dalt_eval.scores.study_lines import study_mapping
from dalt_eval.stats.intervals import Interval
from dalt_eval.systems.mcadams import anonymize
from simulators.damage import in_white_noise
from simulators.stores import dalt_trials, simulate

ESTIMATE = ["estimated_human_intelligibility", "estimate_low", "estimate_high"]


def simulated(skill=5.0, models=("ear",), trials=None, **settings):
    settings.setdefault("revision", bundled().revision)
    return simulate("mine", skill, models=models, trials=trials, **settings).run


def overall(result):
    return result.estimates.loc[0, ESTIMATE].tolist()


def test_the_estimate_is_the_documented_formula():
    run = simulated(3.0, trials=dalt_trials().assign(masking_snr_db=18.0))
    p_target = stats.logistic.cdf(run.answers["vote"] * run.answers["log_odds"])
    mapping, result = shipped_mapping(), summarise(run)
    expected = mapping.slope * ((2 * p_target - 1).mean() + 7 * mapping.lift_per_db)
    value, low, high = overall(result)
    assert value == pytest.approx(expected) and low < value < high
    assert result.estimate_source == "ear" and "from ear" in result.notes[-1]
    assert result.estimates[ESTIMATE].notna().all(axis=None)


@pytest.mark.parametrize("metric", Metric)
def test_neither_other_models_nor_the_metric_move_it(metric):
    together = simulated(models=("ear", *PUBLISHED[:2]))
    assert overall(summarise(together, metric)) == pytest.approx(overall(summarise(simulated())))


def test_listeners_get_no_credit_for_silence():
    statuses = np.resize(["ok", "ok", "ok", "silent"], 1_152)
    run = simulated(trials=dalt_trials().assign(status=statuses, masking_snr_db=10.0))
    heard = replace(run, answers=run.answers.query("status == 'ok'"))
    assert overall(summarise(run))[0] == pytest.approx(0.75 * overall(summarise(heard))[0])


def with_skipped():
    statuses = ["missing"] + ["ok"] * 1_151
    return simulated(trials=dalt_trials().assign(status=statuses), missing=Missing.SKIP)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (
            lambda: simulated(trials=dalt_trials()[:120]),
            "or more, and this run has 10",
        ),
        (lambda: simulated(trials=dalt_trials().query("target < alternative")), "both ways"),
        (lambda: simulated(trials=dalt_trials().assign(target_consonant="l")), "DALT's consonant"),
        (lambda: simulated(trials=dalt_trials().assign(status="silent")), "too few of the rec"),
        (lambda: simulated(revision="0" * 40), "older ear"),
        (lambda: simulated(0.0), "off by over 0.12"),
        (lambda: simulated(0.0, trials=dalt_trials().assign(masking_snr_db=-15.0)), "over 0.12"),
        (with_skipped, "--missing chance"),
    ],
)
def test_where_it_does_not_hold_there_is_none_and_a_reason(make, reason):
    result = summarise(make())
    assert result.estimates[ESTIMATE].isna().all(axis=None) and not result.estimate_source
    assert result.notes[-1].startswith("No human estimate") and reason in result.notes[-1]


def test_a_score_that_may_be_chance_gets_no_estimate_however_loud_the_noise():
    estimate, note = shipped_mapping().estimate(Level.ALL, Interval(0.2, -0.01, 0.4), -10)
    assert math.isnan(estimate.value) and note == "too uncertain"


@pytest.mark.parametrize(("snr_db", "has_allowance"), [(12.0, True), (30.0, False)])
def test_the_note_says_when_an_estimate_has_an_allowance_for_noise(snr_db, has_allowance):
    run = simulated(trials=dalt_trials().assign(masking_snr_db=snr_db))
    assert ("rank systems by the ASR score" in summarise(run).notes[-1]) == has_allowance


def test_ones_own_mapping_goes_first():
    note = summarise(simulated(), mapping=study_mapping(PUBLISHED)).notes[-1]
    assert "the mapping published holds only" in note and "Leave out --mapping" in note


@given(st.sampled_from(Level), st.floats(-1, 1), st.floats(-25, 35))
def test_an_estimate_is_on_the_scale_and_no_surer_than_the_mapping(level, score, snr_db):
    mapping = shipped_mapping()
    (value, low, high), note = mapping.estimate(level, Interval(score, score, score), snr_db)
    if math.isnan(value):
        assert note == "too uncertain"
    else:
        assert score >= 0.15 and -1 <= low < value <= high <= 1
        assert 0.04 < value - low < 3.2 * MAX_ERROR


@given(st.floats(0.45, 1), st.floats(-25, 35))
def test_noise_never_lifts_an_estimate_above_that_of_clean_speech(score, snr_db):
    def estimate(score, snr_db):
        return shipped_mapping().estimate(Level.ALL, Interval(score, score, score), snr_db)[0].value

    best = max(score, shipped_mapping().clean_score)
    assert estimate(score, snr_db) <= estimate(best, 35) + 1e-12


@pytest.fixture(scope="module")
def hear():
    """Test 47 pairs of the talker M3, each recording through a given function."""
    design = pd.read_csv(RHYME_DESIGN, keep_default_na=False).query("speaker_id == 'M3'")
    pair = design[["target", "alternative"]].apply(lambda words: "/".join(sorted(words)), axis=1)
    design = design[pair.isin(pair.unique()[::3])]
    words = {n: soundfile.read(RHYME_AUDIO / n, dtype="float32")[0] for n in design["filename"]}
    panel = Panel("ear")

    def through(system):
        audio = {name: system(samples) for name, samples in words.items()}
        return take_the_test(audio, panel, design=design, sample_rate=SAMPLE_RATE)

    return through


def test_real_speech_gets_about_what_listeners_scored_on_the_like(hear):
    generator = np.random.default_rng(0)
    systems = {  # listeners' scores, from the IETF draft, the study and the UIUC database
        0.95: lambda samples: samples,
        0.72: lambda samples: anonymize(samples, generator.uniform(0.5, 0.9)),
        0.99: lambda samples: in_white_noise(samples, 12, generator),
    }
    for listeners, system in systems.items():
        value, low, high = overall(hear(system))
        assert low < listeners < high and value == pytest.approx(listeners, abs=0.15)


def test_noise_or_unrelated_speech_gets_no_estimate(hear):
    generator = np.random.default_rng(0)
    others = sorted(RHYME_AUDIO.glob("*.flac"))

    def another_word_in_noise(_):
        word = soundfile.read(others[generator.integers(len(others))], dtype="float32")[0]
        return in_white_noise(word, 0, generator)

    for system in (lambda samples: generator.normal(0, 0.1, len(samples)), another_word_in_noise):
        assert math.isnan(overall(hear(system))[0])


def test_it_sits_out_another_language(bench):
    result = bench.json("--models", "ear", "--language", "de")
    assert [model["model"] for model in result["models"]] == [str(bench.model)]
