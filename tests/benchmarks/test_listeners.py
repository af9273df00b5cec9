"""The benchmark against listeners: its audio, its statistics and its answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from benchmarks.listeners import fitting, judges, material, measures
from benchmarks.listeners.material import (
    BAND_PASS,
    CLEAN,
    LOW_PASS,
    SPEECH_SHAPED,
    WHITE,
    Condition,
)
from dalt_eval.api import take_the_test
from dalt_eval.base.audio import active_level_dbfs
from dalt_eval.base.choices import Scoring
from dalt_eval.resources import DEMO_DESIGN, RHYME_AUDIO
from dalt_eval.scores.ear_mapping import predict
from dalt_eval.trials.clips import read_scored_clip

pytestmark = pytest.mark.extended

WORD = min(RHYME_AUDIO.glob("*.flac")).name


def test_two_way_scores_ignore_the_other_consonants(tmp_path):
    counts = {"pp": 60, "pt": 20, "pk": 20, "tp": 0, "tt": 50, "tk": 50, "kp": 1, "kt": 1, "kk": 9}
    rows = "".join(f"6,200,6500,{a},{b},{n}\n" for (a, b), n in counts.items())
    (path := tmp_path / "c.csv").write_text("snr_db,low_hz,high_hz,spoken,heard,count\n" + rows)
    (scores,) = material.miller_nicely_scores(path).values()
    assert [scores["p", "t"], scores["t", "p"], scores["t", "k"]] == [0.5, 1, 0]


@pytest.mark.parametrize("kind", [WHITE, SPEECH_SHAPED])
def test_noise_has_its_level(shared_data, kind):
    clean = material.damaged(shared_data, CLEAN, WORD)
    noise = material.damaged(shared_data, Condition(kind, "", 6), WORD) - clean
    assert active_level_dbfs(clean) - 20 * np.log10(noise.std()) == pytest.approx(6, abs=0.1)


def test_a_band_pass_filters_the_noise_too_and_a_low_pass_only_the_speech(shared_data):
    def above_2400_hz(condition):
        hertz, power = signal.welch(material.damaged(shared_data, condition, WORD), 16_000)
        return power[hertz > 2_400].mean()

    unfiltered = above_2400_hz(Condition(WHITE, "", -12))
    assert above_2400_hz(Condition(BAND_PASS, "", -12, (200, 1200))) < 1e-4 * unfiltered
    assert above_2400_hz(Condition(LOW_PASS, "", -12, (0, 1200))) > 0.9 * unfiltered


def test_the_trials_leave_out_the_tuning_talker_and_conditions_with_few_pairs(shared_data):
    trials = material.read_trials(shared_data)
    design = pd.read_csv(shared_data / "rhyme/test_design.csv")
    assert set(design[design["filename"].isin(trials["filename"])]["speaker_id"]) == {"F3", "M3"}
    n_pairs = trials.groupby("condition", sort=False)["pair"].nunique()
    assert (len(n_pairs), n_pairs.min(), n_pairs.max()) == (33, 64, 139)


def made_up(seed):
    generator = np.random.default_rng(seed)
    rows = [
        (Condition(WHITE, str(snr), snr), feature, f"{feature}{pair}", np.sin(snr * size) / 2)
        for snr in range(5)
        for feature, size in {"a": 3, "b": 9, "c": 12, "d": 5}.items()
        for pair in [*range(size)] * 2
    ]
    trials = pd.DataFrame(rows, columns=["condition", "feature", "pair", "listeners"])
    return trials.assign(score=np.sign(trials["listeners"] + generator.normal(size=len(trials))))


def test_r_over_features_is_that_of_plain_means():
    trials = made_up(0)
    plain = trials.assign(condition=trials["condition"].map(repr))
    cells = plain.groupby(["condition", "feature"])[["score", "listeners"]].mean()
    patterns = cells - cells.groupby("condition").transform("mean")
    assert measures.r_over_features(trials)[0] == pytest.approx(patterns.corr().iloc[0, 1])


def test_a_kind_that_is_left_out_has_no_say_in_its_own_prediction():
    generator = np.random.default_rng(0)
    points = pd.DataFrame(
        {
            "kind": np.repeat(["a", "b", "c"], 8),
            "score": generator.uniform(0, 0.6, 24),
            "snr_db": generator.uniform(-5, 35, 24),
            "clean_score": 0.7,
        }
    )
    truth = predict(points["score"], points["snr_db"], 0.7, slope=0.9, lift_per_db=0.008)
    points["listeners"] = np.where(points["kind"] == "a", 0, truth)
    np.testing.assert_allclose(fitting.EAR_CURVE.left_out(points)[:8], truth[:8], atol=1e-6)


def test_one_pass_gives_the_products_answers_under_each_rule(bench):
    trials = pd.read_csv(DEMO_DESIGN)
    examinee = judges.Examinee(str(bench.model), sorted(set(trials["target"])))
    for rule in Scoring:
        run = take_the_test(RHYME_AUDIO, bench.model, design=DEMO_DESIGN, scoring=rule).run
        answers = run.answers.set_index("filename", drop=False)
        level = run.plan.settings.level_dbfs
        clips = {name: read_scored_clip(trial, level) for name, trial in answers.iterrows()}
        expected = answers.loc[trials["filename"], "vote"]
        assert examinee.answers(trials, clips)[rule].tolist() == expected.tolist()
