"""Systems, audio and designs as Python objects."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
import torch

from dalt_eval.api import DaltError, take_the_test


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
