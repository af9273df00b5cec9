"""The SNR of real words, with noise of a known level."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from dalt_eval.base.noise import snr_db
from dalt_eval.resources import RHYME_AUDIO
from dalt_eval.scores.mapping import MIN_SNR_DB, NOISIEST_SHARE
from dalt_eval.systems.mcadams import anonymize
from simulators import masking
from simulators.damage import through_opus

PAD = 8_000


@pytest.fixture(scope="module")
def words():
    """Without their half second of silence on each side."""
    paths = sorted(RHYME_AUDIO.glob("*.flac"))[::16]
    return [soundfile.read(path, dtype="float32")[0][PAD:-PAD] for path in paths]


def noisy(word, db, pad=PAD, pole=0.0):
    noise = lfilter(
        [1], [1, -pole], np.random.default_rng(len(word)).normal(size=len(word) + 2 * pad)
    )
    return np.pad(word, pad) + noise * word.std() / noise.std() / 10 ** (db / 20)


def measured(clips):
    return np.quantile([snr_db(clip) for clip in clips], NOISIEST_SHARE)


@pytest.mark.parametrize("db", [0, 6, 12, 18])
@pytest.mark.parametrize(
    "make",
    [
        noisy,
        lambda word, db: noisy(word, db, pole=0.7),
        lambda word, db: noisy(word, db, pad=0),
        lambda word, db: np.pad(noisy(word, db, pad=0), PAD),
        lambda word, db: noisy(np.pad(noisy(word, db, pad=0), PAD), 60, pad=0),
    ],
    ids=["throughout", "coloured", "trimmed", "digital silence around", "dither around"],
)
def test_noise_is_found_wherever_it_lies(words, make, db):
    assert measured(make(word, db) for word in words) == pytest.approx(db - 1, abs=3)


@pytest.mark.parametrize("n_voices", [3, 8])
def test_background_voices_are_found(words, n_voices):
    generator = np.random.default_rng(0)
    clips = [masking.among_voices(np.pad(w, PAD), words, n_voices, 12, generator) for w in words]
    assert measured(clips) == pytest.approx(11, abs=3)


@pytest.mark.parametrize("suppress", [masking.wiener, masking.afftdn])
def test_noise_is_found_after_a_suppressor_has_hidden_it(words, suppress):
    clips = [suppress(noisy(word, 6).astype(np.float32)) for word in words]
    assert measured(clips) == pytest.approx(6, abs=5)


def test_a_long_clip_is_measured_where_its_word_is(words):
    clip = noisy(words[0], 12).astype(np.float32)
    assert snr_db(np.pad(clip, 14 * 16_000)) == pytest.approx(snr_db(clip), abs=3)


@pytest.mark.parametrize(
    "make",
    [
        lambda word: np.pad(word, PAD),
        lambda word: word,
        lambda word: noisy(word, 30),
        lambda word: anonymize(np.pad(word, PAD), 0.6),
        lambda word: through_opus(np.pad(word, PAD), 6),
        lambda word: word + word.std() * np.sin(2 * np.pi * 50 * np.arange(len(word)) / 16_000),
    ],
    ids=["clean", "trimmed", "a faint floor", "McAdams", "Opus", "mains hum"],
)
def test_ordinary_speech_is_not_noisy(words, make):
    assert measured(map(make, words)) > MIN_SNR_DB + 3


@given(st.integers(0, 3_000), st.integers(0, 3_000), st.floats(1e-4, 10))
def test_any_clip_gets_a_number_or_nan_whatever_its_level(n_sound, n_silent, gain):
    clip = np.pad(np.random.default_rng(0).normal(size=n_sound), (0, n_silent)).astype(np.float32)
    assert snr_db(clip * gain) == pytest.approx(snr_db(clip), abs=0.11, nan_ok=True)
    assert not np.isinf(snr_db(clip))
