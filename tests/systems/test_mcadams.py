import re

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from dalt_eval.base.audio import active_level_dbfs
from dalt_eval.base.errors import DaltError
from dalt_eval.systems import mcadams
from simulators.lpc import RATE, frame_by_frame, vowel


def assert_same_but_for_gain(ours, plain):
    np.testing.assert_allclose(ours / np.abs(ours).max(), plain / np.abs(plain).max(), atol=1e-4)


def save(path, samples=None, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, vowel() if samples is None else samples, rate)
    return path


@pytest.mark.parametrize("alpha", [0.5, 0.7, 0.9])
def test_equals_the_plain_method_across_silence_and_blocks(alpha, monkeypatch):
    monkeypatch.setattr(mcadams, "FRAMES_AT_ONCE", 7)
    samples = np.r_[vowel(), np.zeros(1_234, np.float32), vowel(300, 2200)]
    assert_same_but_for_gain(mcadams.anonymize(samples, alpha), frame_by_frame(samples, alpha))


def test_equals_the_plain_method_on_speech(shared_data):
    for path in sorted((shared_data / "rhyme/words").iterdir())[::100]:
        samples, alpha = soundfile.read(path, dtype="float32")[0], mcadams.draw_alpha(path.name, 0)
        assert_same_but_for_gain(mcadams.anonymize(samples, alpha), frame_by_frame(samples, alpha))


@given(st.integers(0, 1_000))
def test_alpha_one_gives_back_the_input(length):
    samples = vowel()[:length]
    np.testing.assert_allclose(mcadams.anonymize(samples, 1), samples, atol=1e-6)


@pytest.mark.parametrize(("formant_hz", "alpha"), [(600, 0.8), (1200, 0.7), (4000, 0.9)])
def test_a_formant_moves_as_predicted(formant_hz, alpha):
    moved = mcadams.anonymize(vowel(formant_hz, seconds=3), alpha)
    hertz, power = signal.welch(moved, RATE, nperseg=1024)
    expected_hz = (2 * np.pi * formant_hz / RATE) ** alpha * RATE / (2 * np.pi)
    assert abs(expected_hz - formant_hz) > 150
    assert hertz[power.argmax()] == pytest.approx(expected_hz, abs=40)


def test_keeps_the_level():
    samples = vowel(peak=0.05)
    level = active_level_dbfs(mcadams.anonymize(samples, 0.5))
    assert level == pytest.approx(active_level_dbfs(samples), abs=0.01)


@given(
    st.floats(0.05, 1),
    st.sampled_from([np.sin, np.cos, signal.square, np.ones_like, lambda t: t == t[200]]),
    st.floats(0.01, np.pi),
    st.sampled_from([1e-30, 1e-4, 1, 32768]),
)
def test_tones_steps_and_clicks_stay_finite_and_never_clip(alpha, wave, angle, gain):
    samples = (gain * wave(angle * np.arange(800))).astype(np.float32)
    assert 0 < np.abs(mcadams.anonymize(samples, alpha)).max() < 1


@pytest.mark.parametrize("alpha", [0, -1, 1.5, float("nan")])
def test_refuses_an_alpha_out_of_range(alpha):
    with pytest.raises(DaltError, match="at most 1"):
        mcadams.anonymize(vowel(), alpha)


def test_alphas_are_uniform_and_follow_the_seed():
    alphas = [mcadams.draw_alpha(f"{number}.wav", 0) for number in range(2_000)]
    assert stats.kstest(alphas, "uniform", (0.5, 0.4)).pvalue > 0.01
    assert mcadams.draw_alpha("deep/0.flac", 0) == alphas[0] != mcadams.draw_alpha("0.wav", seed=1)


def test_a_folder_keeps_its_names_and_a_file_does_not_depend_on_its_neighbours(dalt, tmp_path):
    save(tmp_path / "in/a b/é.flac")
    save(tmp_path / "in/top.WAV", np.tile(vowel()[:, None], 2), 48_000)
    save(tmp_path / "in/lossy.ogg")
    save(tmp_path / "in/empty.wav", np.zeros(0))
    assert dalt("anonymize", "in", "out", "--csv", "alphas.csv", "--seed", 0).code == 0
    table = pd.read_csv("alphas.csv")
    assert list(table.output) == ["out/a b/é.flac", "out/empty.wav", "out/lossy.wav", "out/top.WAV"]
    assert soundfile.info("out/top.WAV").frames == 1_600

    assert dalt("anonymize", "in/a b/é.flac", "alone.wav", "--seed", 0).code == 0
    alone, original = soundfile.read("alone.wav")[0], soundfile.read("in/a b/é.flac")[0]
    np.testing.assert_allclose(soundfile.read("out/a b/é.flac")[0], alone, atol=2**-15)
    expected = mcadams.anonymize(original.astype(np.float32), table.alpha[0])
    np.testing.assert_allclose(alone, expected, atol=2**-14)


def test_bad_files_are_named_and_the_rest_is_done(dalt, tmp_path):
    save(tmp_path / "in/good.wav")
    (tmp_path / "in/bad.wav").write_text("not audio")
    outcome = dalt("anonymize", "in", "out")
    assert outcome.code == 1
    assert "in/bad.wav" in outcome.err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["good.wav"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("in", "in"),
        ("in", "in/out"),
        ("in", "link"),
        ("in/a.wav", "in"),
        ("in/a.wav", "link/a.wav"),
    ],
)
def test_never_writes_over_its_input(dalt, tmp_path, arguments):
    original = save(tmp_path / "in/a.wav").read_bytes()
    (tmp_path / "link").symlink_to("in")
    assert dalt("anonymize", *arguments, "--overwrite").code == 1
    assert [path.read_bytes() for path in (tmp_path / "in").iterdir()] == [original]


def test_a_rerun_goes_on_but_swapped_arguments_destroy_nothing(dalt, tmp_path):
    original = save(tmp_path / "in/a.wav").read_bytes()
    seed = re.search(r"--seed (\d+)", dalt("anonymize", "in", "out").err)[1]
    assert dalt("anonymize", "in", "out", "--seed", seed).code == 0
    assert "--overwrite" in dalt("anonymize", "out", "in").err
    assert (tmp_path / "in/a.wav").read_bytes() == original
    first = (tmp_path / "out/a.wav").read_bytes()
    assert dalt("anonymize", "in", "out", "--seed", 1, "--overwrite").code == 0
    assert (tmp_path / "out/a.wav").read_bytes() != first


def test_two_inputs_never_share_an_output(dalt, tmp_path):
    save(tmp_path / "in/a.wav")
    save(tmp_path / "in/a.ogg")
    assert "in/a.ogg -> out/a.wav" in dalt("anonymize", "in", "out").err
    assert not (tmp_path / "out").exists()


def test_without_a_seed_a_files_name_does_not_give_its_alpha(dalt, tmp_path):
    save(tmp_path / "in/a.wav")
    for out in "ab":
        assert dalt("anonymize", "in", out, "--csv", f"{out}.csv").code == 0
    alphas = {pd.read_csv(f"{out}.csv").alpha[0] for out in "ab"}
    assert len(alphas | {mcadams.draw_alpha("a.wav", 0)}) == 3
