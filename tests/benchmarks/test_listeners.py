"""The benchmark against listeners: its audio, its statistics and its answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from benchmarks.listeners import judges, measures
from benchmarks.listeners.material import (
    CLEAN,
    Corpus,
    Noise,
    Opus,
    of_kind,
    read_trials,
    subset,
    two_way_scores,
)
from dalt_eval.api import take_the_test
from dalt_eval.base.audio import active_level_dbfs
from dalt_eval.base.choices import Scoring
from dalt_eval.base.progress import no_progress
from dalt_eval.resources import DEMO_AUDIO, DEMO_DESIGN

pytestmark = pytest.mark.extended

WORD = min(DEMO_AUDIO.glob("*.flac"))


def test_two_way_scores_ignore_the_other_consonants(tmp_path):
    counts = {"pp": 60, "pt": 20, "pk": 20, "tp": 0, "tt": 50, "tk": 50, "kp": 1, "kt": 1, "kk": 9}
    rows = "".join(f"6,,,{a},{b},{n}\n" for (a, b), n in counts.items())
    (path := tmp_path / "c.csv").write_text("snr_db,low_hz,high_hz,spoken,heard,count\n" + rows)
    scores = two_way_scores(path)[Noise(6, None)]
    assert [scores["p", "t"], scores["t", "p"], scores["t", "k"]] == [0.5, 1, 0]


def test_noise_has_its_level_and_its_band():
    noise = Noise(6, None).read(WORD) - CLEAN.read(WORD)
    assert active_level_dbfs(CLEAN.read(WORD)) - 20 * np.log10(noise.std()) == pytest.approx(
        6, abs=0.1
    )
    hertz, power = signal.welch(Noise(-12, (200, 1200)).read(WORD), 16_000)
    assert power[hertz > 2_400].max() < 1e-4 * power[(hertz > 300) & (hertz < 900)].min()


def test_the_trials_leave_out_the_tuning_talkers_and_subsets_nest(shared_data):
    trials = read_trials(shared_data)
    counts = trials.groupby(trials["condition"].map(type).map(repr)).size().to_dict()
    assert counts == {
        repr(kind): n
        for kind, n in {type(CLEAN): 556, Opus: 2 * 556, Noise: 11 * 496, Corpus: 2 * 360}.items()
    }
    three, six = subset(trials, 3), subset(trials, 6)
    assert set(three.index) < set(six.index)
    assert set(three[of_kind(three, Noise)].groupby("feature")["pair"].nunique()) == {3}


def made_up(seed):
    generator = np.random.default_rng(seed)
    rows = [
        (Noise(snr, None), feature, f"{feature}{pair}", snr / 10 + np.sin(snr * size) / 4)
        for snr in range(5)
        for feature, size in {"a": 3, "b": 9, "c": 12, "d": 5}.items()
        for pair in [*range(size)] * 2
    ]
    trials = pd.DataFrame(rows, columns=["condition", "feature", "pair", "listeners"])
    return trials.assign(score=np.sign(trials["listeners"] + generator.normal(size=len(trials))))


def test_the_correlations_are_those_of_plain_means():
    trials = made_up(0)
    plain = trials.assign(condition=trials["condition"].map(repr))
    conditions = plain.groupby("condition")[["score", "listeners"]].mean()
    cells = plain.groupby(["condition", "feature"])[["score", "listeners"]].mean()
    patterns = cells - cells.groupby("condition").transform("mean")
    expected = [table.corr().iloc[0, 1] for table in (conditions, patterns)]
    assert measures.correlations(trials)[:, 0] == pytest.approx(expected)


def test_a_lead_is_paired_and_on_the_shared_trials():
    trials = made_up(0)
    assert set(measures.lead(trials, trials[trials["pair"] != "b0"]).values()) == {(0, 0, 0)}
    perfect = trials.assign(score=trials["listeners"])
    assert measures.lead(perfect, trials)["r features"].low > 0


def test_transcripts_are_scored_by_whole_words():
    conditions = [CLEAN, CLEAN, CLEAN, Corpus(is_noisy=True)]
    trials = pd.DataFrame({"condition": conditions, "target": "bat", "alternative": "back"})
    scores = judges.score_transcripts(trials, [" Bat!", " Battle.", " Back.", " back"])
    assert scores.tolist() == [1, 0, 0, -1]


def test_one_kept_pass_gives_the_products_answers_under_each_rule(bench, fake, tmp_path):
    trials = pd.read_csv(DEMO_DESIGN).assign(condition=CLEAN, carrier="")
    trials["path"] = [DEMO_AUDIO / name for name in trials["filename"]]
    memory = judges.Memory(tmp_path / "kept", no_progress)
    judges.forced_choice(trials[:20], str(bench.model), False, memory)
    votes = judges.forced_choice(trials, str(bench.model), False, memory)
    assert fake.n_heard == len(trials) + 2  # and the null sound, for each list of words

    for rule in Scoring:
        result = take_the_test(DEMO_AUDIO, bench.model, design=DEMO_DESIGN, scoring=rule)
        expected = result.run.answers.set_index("filename").loc[trials["filename"], "vote"]
        assert votes[rule].tolist() == expected.tolist()
