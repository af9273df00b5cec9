"""Synthetic vowels give back what was planted, and what cannot be measured says why."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from dalt_eval.base.audio import from_samples
from dalt_eval.voice.acoustics import (
    CAPEV_FEATURES,
    FEATURES,
    GRBAS_FEATURES,
    analyse_frames,
    frames,
    measure,
)
from simulators.vowels import local_pct, noise, quotient_pct, vowel

RATE = 16_000
PERTURBATION = {name for name in FEATURES if name.startswith(("jitter", "shimmer"))}


def values(samples):
    return measure(np.asarray(samples, np.float32)).values


def tone(hz, seconds=1.0):
    return np.sin(2 * np.pi * hz * np.arange(round(seconds * RATE)) / RATE)


def hoarse():
    return vowel(140, jitter=0.01, shimmer=0.04, hnr_db=15).samples


def recorded_at(rate, samples):
    """Through another resampler than the reader's, and back."""
    resampled = signal.resample(samples, len(samples) * rate // RATE)
    return from_samples("voice", resampled, rate, level_dbfs=-26, max_seconds=10).samples


def test_the_lists_have_the_published_sizes():
    assert (len(set(CAPEV_FEATURES)), len(set(GRBAS_FEATURES))) == (97, 20)
    measures = measure(hoarse())
    assert tuple(measures.values) == FEATURES
    assert measures.reasons == {}


@given(st.floats(62, 780), st.sampled_from("ai"), st.sampled_from([None, 20, 5]))
def test_planted_f0(f0_hz, kind, hnr_db):
    found = values(vowel(f0_hz, kind=kind, hnr_db=hnr_db, seconds=1).samples)
    assert found["f0_median_hz"] == pytest.approx(f0_hz, rel=0.005)
    assert found["voiced_fraction"] > 0.95


@pytest.mark.parametrize("f0_hz", [85, 120, 173])
@pytest.mark.parametrize("jitter", [0.002, 0.005, 0.01])
def test_planted_jitter(f0_hz, jitter):
    planted = vowel(f0_hz, jitter=jitter)
    found = values(planted.samples)
    assert found["jitter_local_pct"] == pytest.approx(local_pct(planted.periods), rel=0.06)
    assert found["jitter_rap_pct"] == pytest.approx(quotient_pct(planted.periods, 3), rel=0.06)
    assert found["jitter_ppq5_pct"] == pytest.approx(quotient_pct(planted.periods, 5), rel=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_cycles_too_irregular_to_pass_as_voiced_still_count(seed):
    planted = vowel(85, jitter=0.03, seed=seed)
    found = values(planted.samples)
    assert found["voiced_fraction"] < 0.9
    assert found["jitter_local_pct"] == pytest.approx(local_pct(planted.periods), rel=0.2)


@pytest.mark.parametrize("f0_hz", [85, 120, 173])
@pytest.mark.parametrize("shimmer", [0.01, 0.04, 0.1])
def test_planted_shimmer(f0_hz, shimmer):
    planted = vowel(f0_hz, shimmer=shimmer)
    expected = {
        "shimmer_local_pct": local_pct(planted.amplitudes),
        "shimmer_db": np.abs(np.diff(20 * np.log10(planted.amplitudes))).mean(),
        **{f"shimmer_apq{n}_pct": quotient_pct(planted.amplitudes, n) for n in (3, 5, 11)},
    }
    found = values(planted.samples)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.07)


@pytest.mark.parametrize("f0_hz", [65, 120, 173, 251, 440])
def test_a_steady_vowel_has_no_perturbation_wherever_its_pulses_fall(f0_hz):
    found = values(vowel(f0_hz).samples)
    assert found["jitter_local_pct"] < 0.01
    assert found["shimmer_local_pct"] < 0.05


@pytest.mark.parametrize("f0_hz", [85, 120, 220, 330])
@pytest.mark.parametrize("hnr_db", [0, 10, 20, 30])
def test_planted_noise(f0_hz, hnr_db):
    found = values(vowel(f0_hz, hnr_db=hnr_db).samples)
    assert found["hnr_db_mean"] == pytest.approx(hnr_db, abs=0.7 if hnr_db < 30 else 2)
    assert found["api_mean"] == pytest.approx(1 / (1 + 10 ** (hnr_db / 10)), abs=0.04)


def test_a_glide_has_the_planted_spread():
    f0_hz = 100 * 2 ** np.linspace(0, 1, 4 * RATE)
    phase = 2 * np.pi * f0_hz.cumsum() / RATE
    found = values(sum(np.sin(k * phase) / k for k in range(1, 12)))
    assert found["f0_median_hz"] == pytest.approx(100 * 2**0.5, rel=0.005)
    assert found["f0_iqr_semitones"] == pytest.approx(6, rel=0.03)
    assert found["f0_sd_semitones"] == pytest.approx(12 / 12**0.5, rel=0.03)


def test_a_childs_glide_is_followed_through_the_usual_ceiling():
    f0_hz = np.linspace(350, 700, 2 * RATE)
    phase = 2 * np.pi * f0_hz.cumsum() / RATE
    track = analyse_frames(sum(np.sin(k * phase) / k for k in range(1, 9)) + 0.05 * noise(2 * RATE))
    assert track.f0_hz == pytest.approx(350 + 175 * track.centres_s, rel=0.01)


@pytest.mark.parametrize("formant_hz", [400, 550, 730])
def test_a_whisper_has_no_pitch(formant_hz):
    whisper = sum(
        signal.lfilter(*signal.iirpeak(hz, hz / 110, RATE), noise(8 * RATE))
        for hz in (formant_hz, 1_200, 2_500)
    )
    found = measure(whisper.astype(np.float32))
    assert {"f0_median_hz", *PERTURBATION} <= set(found.reasons)
    assert found.values["voiced_fraction"] == 0


@pytest.mark.parametrize("rate", [8_000, 11_025])
def test_upsampled_audio_counts_as_what_it_was(rate):
    voice = recorded_at(rate, hoarse())
    assert measure(voice).reasons == measure(voice, source_rate=rate).reasons != {}


def test_cepstral_prominence_falls_with_noise():
    found = [values(vowel(hnr_db=hnr_db).samples) for hnr_db in (30, 20, 10, 0)]
    for name in ("cpp_db_mean", "cpps_db_mean"):
        assert (np.diff([row[name] for row in found]) < -1).all()


def test_cepstral_prominence_has_no_cliff_at_the_usual_ceiling():
    below, above = (values(vowel(hz, hnr_db=25).samples)["cpps_db_mean"] for hz in (310, 360))
    assert above == pytest.approx(below, abs=2)


def test_spectral_shape_of_two_tones():
    found = values(tone(1_000) + 0.1 * tone(5_000))
    spectrum = stats.rv_discrete(values=([1_000, 5_000], [100 / 101, 1 / 101]))
    assert found["lh1500_db_mean"] == pytest.approx(20, abs=0.05)
    assert found["lh4000_db_mean"] == pytest.approx(20, abs=0.05)
    assert found["centroid_hz_mean"] == pytest.approx(spectrum.mean(), rel=0.002)
    assert found["spread_hz_mean"] == pytest.approx(spectrum.std(), rel=0.005)
    assert found["skewness_mean"] == pytest.approx(spectrum.stats(moments="s"), rel=0.005)
    assert found["rolloff_hz_mean"] == pytest.approx(1_000, abs=16)
    assert found["zcr_hz_mean"] == pytest.approx(2_000, rel=0.01)
    assert found["flux_mean"] < 0.01


def test_spectral_shape_of_white_noise():
    found = values(np.random.default_rng(0).standard_normal(5 * RATE))
    assert found["slope_db_per_khz_mean"] == pytest.approx(0, abs=0.05)
    assert found["flatness_db_mean"] == pytest.approx(-10 * np.euler_gamma / np.log(10), abs=0.1)
    assert found["entropy_mean"] == pytest.approx(1 - (1 - np.euler_gamma) / np.log(915), abs=0.003)


def test_mfccs_equal_torchaudio_filters_on_scipy_spectra():
    functional = pytest.importorskip("torchaudio.functional")
    found = analyse_frames(hoarse())
    _, _, power = signal.spectrogram(found.waveform, RATE, "hann", 1024, 624, 2048, detrend=False)
    mel = power.T @ functional.melscale_fbanks(1025, 50, 7_200, 26, RATE).numpy()
    expected = np.log(mel) @ functional.create_dct(14, 26, "ortho").numpy()
    for order in range(1, 14):
        assert found.contours[f"mfcc{order}"] == pytest.approx(expected[:, order], abs=0.06)


@given(st.floats(-80, 40), st.sampled_from([1, -1]))
def test_gain_and_polarity_change_nothing(gain_db, sign):
    voice = hoarse()[:8_000]
    found = values(voice * sign * 10 ** (gain_db / 20))
    assert found == pytest.approx(values(voice), rel=1e-3, abs=0.01)


@pytest.mark.parametrize("rate", [22_050, 25_000, 44_100, 48_000, 96_000])
def test_the_sample_rate_changes_nothing(rate):
    voice = hoarse()[:RATE]
    assert values(recorded_at(rate, voice)) == pytest.approx(values(voice), rel=0.005, abs=0.02)


def test_offset_rumble_and_long_pauses_leave_the_voice_as_it_is():
    voice = vowel(140, jitter=0.01, shimmer=0.04, hnr_db=15, seconds=3).samples
    recording = np.pad(voice, 40 * RATE)
    recording += 0.3 + 0.1 * tone(10, len(recording) / RATE) + 0.001 * noise(len(recording))
    found, expected = values(recording), values(voice)
    for name in ("f0_median_hz", "hnr_db_mean", "cpps_db_mean", *PERTURBATION):
        assert found[name] == pytest.approx(expected[name], rel=0.07), name


@pytest.mark.parametrize("block", [1, 7, 57])
def test_blocks_leave_no_seams(monkeypatch, block):
    expected = values(hoarse())
    monkeypatch.setattr(frames, "BLOCK", block)
    assert values(hoarse()) == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_the_track_says_when_the_voice_sounds():
    track = analyse_frames(np.concatenate([0.1 * noise(RATE), np.zeros(RATE, "f"), hoarse()]))
    voiced_s = track.centres_s[track.is_voiced]
    assert (voiced_s.min(), voiced_s.max()) == pytest.approx((2, 3.5), abs=0.06)
    assert not track.is_active[(track.centres_s > 1.05) & (track.centres_s < 1.95)].any()


@pytest.mark.parametrize(
    ("samples", "reason", "lost", "kept"),
    [
        (np.zeros(0), "silent", FEATURES, ()),
        (np.full(RATE, 0.1), "silent", FEATURES, ()),
        (vowel(seconds=0.1).samples, "0.2 s of sound", FEATURES, ()),
        (noise(RATE), "of voicing", {"f0_median_hz", *PERTURBATION}, {"cpps_db_mean"}),
        (vowel(45).samples, "at 60 to 800 Hz", {"f0_median_hz"}, {"mfcc1_mean"}),
        (vowel(900, hnr_db=20).samples, "above 800", {"f0_median_hz", "cpps_db_mean"}, ()),
        (vowel(65, seconds=0.32).samples, "cycles", PERTURBATION, {"f0_median_hz"}),
    ],
)
def test_what_cannot_be_measured_says_why(samples, reason, lost, kept):
    reasons = measure(samples.astype(np.float32)).reasons
    assert all(reason in reasons[name] for name in lost)
    assert not set(kept) & set(reasons)


@pytest.mark.parametrize(("rate", "has_cpp"), [(8_000, False), (11_025, True)])
def test_a_low_rate_gives_the_same_value_or_none(rate, has_cpp):
    voice = vowel(140, jitter=0.01, shimmer=0.04, hnr_db=35).samples[:RATE]
    measures = measure(recorded_at(rate, voice), source_rate=rate)
    assert set(measures.reasons.values()) == {f"sampled at only {rate} Hz"}
    assert ("cpps_db_mean" not in measures.reasons) == has_cpp
    kept = {name: value for name, value in measures.values.items() if name not in measures.reasons}
    expected = values(voice)
    assert set(kept) > PERTURBATION
    assert kept == pytest.approx({name: expected[name] for name in kept}, rel=0.05, abs=0.05)


PIECES = st.one_of(
    st.integers(0, 6_000).map(np.zeros),
    st.integers(100, 6_000).map(noise),
    st.floats(20, 7_900).map(lambda hz: tone(hz, 0.3)),
    st.floats(50, 900).map(lambda hz: np.sign(tone(hz, 0.3))),
    st.floats(55, 550).map(lambda hz: vowel(hz, jitter=0.03, seconds=0.3).samples),
    st.lists(st.floats(-1, 1), max_size=5).map(np.array),
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(st.lists(PIECES, min_size=1, max_size=5))
def test_any_sound_gives_a_finite_value_or_a_reason(pieces):
    measures = measure(np.concatenate(pieces).astype(np.float32))
    for name, value in measures.values.items():
        assert math.isnan(value) if name in measures.reasons else math.isfinite(value)
