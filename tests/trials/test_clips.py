"""What the models hear, and what is said about it."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from dalt_eval.api import DaltError, load_run, take_the_test
from dalt_eval.base.audio import read_audio
from dalt_eval.base.errors import Problems
from dalt_eval.base.settings import Settings
from dalt_eval.resources import DEMO_DESIGN, RHYME_AUDIO
from dalt_eval.systems.mcadams import anonymize
from dalt_eval.trials.clips import Clips, read_clip, read_scored_clip
from dalt_eval.trials.matching import Recording
from dalt_eval.trials.material import gather
from simulators.stand_ins import noise, write_clip

NAMES = sorted(pd.read_csv(DEMO_DESIGN)["filename"])
WORDS = {name: soundfile.read(RHYME_AUDIO / name, dtype="float32")[0] for name in NAMES}
WORD = next(iter(WORDS.values()))


def heard(samples, level=-26):
    return read_clip(Recording("x", (samples, 16_000)), level).samples


def notes(audio, design=DEMO_DESIGN, rate=16_000, carrier=""):
    options = {"design": design, "sample_rate": rate, "carrier": carrier}
    material = gather(audio, **options, problems=Problems())
    return " ".join(Clips(Settings.parse()).check(material, Problems()).notes)


@pytest.mark.parametrize(
    "system",
    [
        lambda word: word,
        lambda word: anonymize(word, 0.6),
        lambda word: word + noise(0, len(word)) * 0.3,
        lambda word: word + noise(0, len(word)) * 2,
        lambda word: word[1_500:-1_500],
    ],
)
def test_ordinary_output_passes_unchanged_and_draws_no_remark(system):
    output = {name: system(word) for name, word in WORDS.items()}
    assert [len(heard(word)) for word in output.values()] == list(map(len, output.values()))
    assert notes(output) == ""


@given(st.sampled_from([-8_000, -6_000, 12_000, 128_000]), st.integers(12_000, 200_000))
def test_a_far_lead_or_tail_becomes_half_a_second(lead, tail):
    changed = heard(np.pad(WORD, (max(lead, 0), tail))[max(-lead, 0) :])
    usual = heard(WORD)
    assert len(changed) == pytest.approx(len(usual), abs=800)
    assert changed.argmax() == pytest.approx(usual.argmax(), abs=480)
    assert (changed**2).sum() == pytest.approx((usual**2).sum(), rel=0.01)


def test_a_faint_word_far_from_a_loud_click_is_not_cut_away():
    samples = np.concatenate([[1, -1] * 100, np.zeros(48_000), WORD * 0.2])
    assert np.corrcoef(heard(samples)[-len(WORD) :], WORD)[0, 1] > 0.999


@pytest.mark.parametrize(
    "spoil", [lambda x: np.r_[0.3, x, 0.3], lambda x: x + noise(0, len(x)) * 0.3]
)
def test_neither_a_click_nor_noise_hides_a_long_pause(spoil):
    assert len(heard(spoil(np.pad(WORD, 64_000)))) == pytest.approx(len(WORD), abs=3_000)


def test_level_keep_leaves_the_silence_too():
    assert len(heard(np.pad(WORD, 64_000), None)) == len(WORD) + 128_000


def narrow(word):
    return soxr.resample(soxr.resample(word, 16_000, 8_000), 8_000, 16_000)


@pytest.mark.parametrize(
    ("system", "options", "remark"),
    [
        (lambda word: np.clip(word * 32_768, -1, 1), {}, "saturated in 36"),
        (lambda word: word * 32_768, {}, "Divide them by 32,768"),
        (lambda word: word, {"rate": 24_000}, "header (24,000 Hz) wrong"),
        (lambda word: soxr.resample(word, 16_000, 24_000), {}, "1.5 times as long"),
        (lambda word: soxr.resample(word, 16_000, 48_000), {}, "header (16,000 Hz) wrong"),
        (narrow, {}, "upsampled from 8 kHz"),
        (lambda word: WORD, {}, "36 recordings repeat"),
        (lambda word: np.tile(word[8_000:-8_000], 4), {}, "give them with --carrier"),
        (lambda word: word, {"carrier": "say"}, "one word alone"),
    ],
)
def test_the_likely_mistake_is_named_and_no_other(system, options, remark):
    said = notes({name: system(word) for name, word in WORDS.items()}, **options)
    assert (remark in said, said.count("Check ")) == (True, 1), said


@pytest.mark.parametrize(
    ("case", "remark"),
    {"float_int16": "16-bit range", "saturated": "saturated", "wrong_rate": "sample rate"}.items(),
)
def test_real_mistakes_stand_beside_the_score_and_in_the_store(bench, shared_data, case, remark):
    cases = shared_data / "cases/audio"
    assert (
        remark in bench.take("--audio-folder", cases / case, "--design", cases / "design.csv").out
    )
    assert remark in bench.dalt("compare", bench.results / f"{case}.db").out


def test_an_overlong_output_follows_missing(bench):
    write_clip(bench.files[0], noise(0, 16_000 * 31))
    assert "limit is 30 s" in bench.take().err
    assert bench.json("--missing", "chance")["coverage"]["unreadable"] == 1


@pytest.mark.parametrize("below", ["", "data/dalt"])
def test_segments_of_one_long_recording(bench, fake, tmp_path, below):
    expected, folder = bench.json("--level", "keep"), tmp_path / "kaldi" / below
    clips = [soundfile.read(path, dtype="int16")[0] for path in bench.files]
    write_clip(folder / "all.wav", np.concatenate([np.zeros(640_000, np.int16), *clips]))
    edges = 40 + np.cumsum([0, *map(len, clips)]) / 16_000
    lines = [f"{p.stem} all {edges[i]} {edges[i + 1]}" for i, p in enumerate(bench.files)]
    (folder / "segments").write_text("\n".join(lines))
    (folder / "wav.scp").write_text("all all.wav")
    result = bench.json("--level", "keep", "--audio-folder", "kaldi")
    assert (result["score"], result["notes"]) == (expected["score"], expected["notes"])
    trial = load_run(bench.results / "kaldi.db").answers.iloc[3]
    original = read_audio(bench.audio / trial["filename"], level_dbfs=None, max_seconds=30)
    assert (read_scored_clip(trial, None) == original.samples).all()

    (folder / "segments").write_text("\n".join([*lines[1:], f"{bench.files[0].stem} all 99 100"]))
    assert "too short for" in bench.take("--audio-folder", "kaldi").err
    (folder / "segments").write_text("x all 2 1")
    assert "line 1: x all 2 1" in bench.take("--audio-folder", "kaldi").err


def test_real_segments(bench, shared_data):
    cases = shared_data / "cases/audio"
    bench.take("--audio-folder", cases / "kaldi_segments", "--design", cases / "design.csv")
    trials = load_run(bench.results / "kaldi_segments.db").plan.trials
    seconds = [len(read_scored_clip(trial, None)) / 16_000 for _, trial in trials.iterrows()]
    assert seconds == pytest.approx([1.44, 1.44, 1.42, 1.41], abs=0.01)


def test_an_archive_in_a_list_is_named(bench):
    (bench.audio / "wav.scp").write_text("one x.ark:9")
    assert "points into a Kaldi archive: x.ark:9" in bench.take().err


def test_a_changed_file_is_not_played_for_the_one_that_was_scored(bench):
    bench.take()
    trials = load_run(bench.results / "system.db").plan.trials
    write_clip(bench.audio / trials["filename"][0], noise(99))
    with pytest.raises(DaltError, match="has changed"):
        read_scored_clip(pd.Series(trials.iloc[0]), -26)


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_16_bit_samples_in_a_wider_type_are_named(bench, kind):
    audio = {path.name: soundfile.read(path, dtype="int16")[0].astype(kind) for path in bench.files}
    with pytest.raises(DaltError, match=f"holds {np.dtype(kind)} samples that reach only"):
        take_the_test(audio, bench.model, design=bench.design, sample_rate=16_000)


def test_true_32_bit_samples_are_heard_as_their_floats():
    np.testing.assert_allclose(heard((WORD * 2**31).astype(np.int32)), heard(WORD), atol=1e-6)


def test_a_nearly_silent_24_bit_file_counts_as_chance(bench):
    write_clip(bench.files[0], noise(0) / 50_000, subtype="PCM_24")
    assert bench.json()["coverage"]["silent"] == 1


@pytest.mark.parametrize(
    ("options", "remark"),
    [
        ({"system": lambda x: np.pad(soxr.resample(x, 2, 3), (0, 24_000 - len(x) % 999))}, "rate"),
        ({"system": lambda x: soxr.resample(x, 2, 3)}, "1.50 times"),
        ({"noise": "babble", "snr": -5}, None),
    ],
)
def test_audio_that_we_made_gets_one_remark_or_none(bench, options, remark):
    result = take_the_test(WORDS, bench.model, design=DEMO_DESIGN, sample_rate=16_000, **options)
    said = [note for note in result.notes if note.startswith("Check")]
    assert [remark in note for note in said] == ([True] if remark else [])
