"""Systems, audio and designs as Python objects."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
import torch

from dalt_eval.api import DaltError, choose, load_run, take_the_test


@pytest.fixture
def take(bench):
    def run(audio=bench.audio, **options):
        return take_the_test(audio, bench.model, **{"design": bench.design} | options)

    return run


def test_a_function_scores_as_its_output_does(bench, take):
    reversed_words = {path.name: soundfile.read(path)[0][::-1] for path in bench.files}
    expected = take(reversed_words, sample_rate=16_000).run.answers["log_odds"]
    buffer = np.zeros(20_000, np.float32)

    def in_place(samples):
        buffer[: len(samples)] = samples[::-1]
        return buffer[: len(samples)]

    def with_gradient(samples):
        return (torch.tensor(samples, requires_grad=True) * 1).flip(0)[None, None]

    for system in (in_place, with_gradient):
        assert take(system=system, sample_rate=16_000).run.answers["log_odds"].equals(expected)


def test_a_function_takes_its_own_rate_and_may_give_another(bench, take):
    def system(samples):
        return torch.tensor(soxr.resample(samples, 24_000, 44_100)).bfloat16()[None], 44_100

    result = take(system=system, sample_rate=24_000, level_dbfs=None)
    lengths = sorted(soundfile.info(path).frames for path in bench.files)
    assert sorted(map(len, result.run.samples.values())) == pytest.approx(lengths, abs=2)


def test_a_function_may_be_tested_again_into_one_folder(bench, take):
    options = {"sample_rate": 16_000, "output_folder": bench.results}
    results = [take(system=lambda x: (x, np.int64(16_000)), **options) for _ in range(2)]
    assert [result.run.effort.n_new for result in results] == [24, 0]


def test_a_rate_is_never_assumed(bench, take):
    with pytest.raises(DaltError, match="sample_rate"):
        take({path.name: soundfile.read(path)[0] for path in bench.files})
    with pytest.raises(DaltError, match="sample_rate"):
        take(system=lambda samples: samples)


def test_no_output_or_no_number_is_the_systems_failure(take):
    def system(samples):
        return None if len(samples) == 6_000 else samples * (np.nan if len(samples) == 6_077 else 1)

    with pytest.raises(DaltError, match=r"(?s)Missing recordings \(1\).*not finite"):
        take(system=system, sample_rate=16_000)
    assert take(system=system, sample_rate=16_000, missing="chance").estimates["n_heard"][0] == 22


def test_a_design_may_be_a_frame_and_a_subset_a_list(bench, take):
    frame = pd.read_csv(bench.design).rename(columns=str.title).assign(Speaker=np.nan)
    assert take(design=frame.set_axis([7] * 24)).score == take().score
    assert len(take(subset=bench.files[:3]).run.answers) == 3
    with pytest.raises(DaltError, match="one column each for target"):
        take(design=frame.drop(columns="Target"))


def test_a_result_prints_briefly(take):
    result = take(system=lambda samples: samples, sample_rate=16_000)
    assert repr(result).startswith(f"system: {result.score:.3f} [")
    assert len(repr(result) + repr(result.run)) < 600


def test_a_function_that_raises_follows_missing(take):
    def system(samples):
        return samples[: 1 // (len(samples) - 6_000) + 5_000]

    with pytest.raises(
        DaltError, match=r"(?s)failed on 1 of 24.*bean_.*ZeroDivisionError"
    ) as caught:
        take(system=system, sample_rate=16_000)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    for missing, n_trials in (("chance", 24), ("skip", 23)):
        result = take(system=system, sample_rate=16_000, missing=missing)
        assert result.estimates.loc[0, ["n_heard", "n_trials"]].tolist() == [23, n_trials]
        assert "ZeroDivisionError" in " ".join(result.notes)
    with pytest.raises(DaltError, match="each of the first 20"):
        take(system=lambda samples: 1 / 0, sample_rate=16_000, missing="chance")


def test_an_unnamed_function_or_array_does_not_replace_anothers_result(bench, take):
    options = {"sample_rate": 16_000, "output_folder": bench.results}
    first = take(system=lambda samples: samples[::-1], **options)
    with pytest.raises(DaltError, match="Give this system a name"):
        take(system=lambda samples: -samples, **options)
    with pytest.raises(DaltError, match="Give this system a name"):
        take({path.name: soundfile.read(path)[0] for path in bench.files}, **options)
    assert load_run(bench.results / "system.db").answers["vote"].equals(first.run.answers["vote"])
    assert take(system=lambda samples: -samples, name="system", **options).run.effort.n_new == 24


def test_a_function_that_takes_a_talker_is_given_it(bench, take):
    design = pd.read_csv(bench.design).assign(speaker_id=["anna", "ben"] * 12)
    seen = []

    class Network(torch.nn.Module):
        def forward(self, samples, talker):
            seen.append((talker, len(samples) % 531))
            return -samples

    take(system=Network(), design=design, sample_rate=16_000)
    assert set(seen) == {("anna", 6_000 % 531), ("ben", 6_077 % 531)}
    with pytest.raises(DaltError, match="speaker_id"):
        take(system=Network(), sample_rate=16_000)
    assert take(system=lambda samples, talker=None: -samples, sample_rate=16_000).score is not None


@pytest.mark.parametrize(
    ("system", "remark"),
    [
        (lambda x: x if len(x) % 531 == 6_000 % 531 else -x, "12 of 24 outputs are identical"),
        (lambda x: soxr.resample(x, 16_000, 24_000), "last 1.50 times as long"),
        (lambda x: (x, 22_050), "or is it 16,000 Hz"),
        (lambda x: np.pad(x, 2_000), None),
        (lambda x: (soxr.resample(x, 16_000, 24_000), 24_000), None),
        (lambda x: x[:5_000], None),
    ],
)
def test_outputs_are_compared_with_their_inputs(take, system, remark):
    said = [note for note in take(system=system, sample_rate=16_000).notes if "the system" in note]
    assert len(said) == (remark is not None)
    assert all(remark in note for note in said)


def test_one_clip_and_two_words_give_the_tests_answer(bench, take):
    for _, trial in take().run.answers[:4].iterrows():
        words = trial["target"], trial["alternative"]
        expected = words[int(trial["vote"] < 0)], 1 / (1 + np.exp(-trial["log_odds"]))
        samples, rate = soundfile.read(trial["file_path"])
        assert choose(trial["file_path"], *words, bench.model) == pytest.approx(expected)
        from_array = choose(samples, *words[::-1], bench.model, sample_rate=rate)
        assert from_array == pytest.approx(expected)
    assert choose(np.zeros(8_000), "a", "b", bench.model, sample_rate=16_000) == (None, 0.5)
    for audio, words, cause in (
        (samples, "ab", "sample_rate"),
        (bench.files[0], "aA", "two different words"),
        ("absent.wav", "ab", "no such file"),
    ):
        with pytest.raises(DaltError, match=cause):
            choose(audio, *words, bench.model)
