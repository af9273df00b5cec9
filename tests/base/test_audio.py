import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_eval.base.audio import RefusedAudio, UnreadableAudio, from_samples, read_audio
from simulators.stand_ins import noise, write_clip

PEAK_AT_MINUS_26 = 10 ** (-26 / 20) * np.sqrt(2)  # of a sine


def tone(rate, seconds=1.0):
    return 0.4 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def read(path, level=-26):
    return read_audio(path, level_dbfs=level, max_seconds=30)


def assert_is_the_tone(audio, tolerance):
    expected = tone(16_000) / 0.4 * PEAK_AT_MINUS_26
    assert len(audio.samples) == 16_000
    assert np.abs(audio.samples - expected)[800:-800].max() < tolerance * PEAK_AT_MINUS_26


@pytest.mark.parametrize("rate", [8_000, 16_000, 22_050, 44_100, 96_000])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_any_rate_and_sample_type(tmp_path, rate, subtype):
    audio = read(write_clip(tmp_path / "a.wav", tone(rate), rate, subtype))
    assert_is_the_tone(audio, 0.04)
    assert audio.source_rate == rate


@pytest.mark.parametrize("suffix", ["flac", "ogg", "mp3", "aiff"])
def test_other_formats(tmp_path, suffix):
    assert_is_the_tone(read(write_clip(tmp_path / f"a.{suffix}", tone(48_000), 48_000)), 0.1)


@pytest.mark.parametrize("gains", [(1, 1), (0, 1), (1, 0), (1, -1), (1, 1, 0, 0, -1, 1)])
def test_a_silent_or_inverted_channel_takes_nothing_away(tmp_path, gains):
    path = write_clip(tmp_path / "a.wav", np.outer(tone(16_000), gains))
    assert_is_the_tone(read(path), 0.02)
    assert np.abs(read(path, None).samples).max() == pytest.approx(0.4, abs=1e-3)


def test_an_offset_is_removed_and_clipping_is_kept(tmp_path):
    assert_is_the_tone(read(write_clip(tmp_path / "a.wav", tone(16_000) + 0.5)), 0.02)
    square = read(write_clip(tmp_path / "b.wav", np.clip(tone(16_000) * 1e3, -1, 1))).samples
    assert np.abs(square).max() == pytest.approx(10 ** (-26 / 20), rel=0.03)


@given(st.floats(0.01, 50), st.integers(0, 9_000), st.integers(0, 9_000))
def test_neither_gain_nor_silence_changes_the_level(gain, before, after):
    word = (noise(0, 4_000) * np.hanning(4_000)).astype(np.float32)
    word -= word.mean()
    plain, changed = (
        from_samples("x", samples, 16_000, level_dbfs=-26, max_seconds=30).samples
        for samples in (word, np.pad(word * gain, (before, after)))
    )
    np.testing.assert_allclose(changed[before : before + 4_000], plain, atol=1e-4)


def test_keep_gives_the_samples_as_they_are(tmp_path):
    path = write_clip(tmp_path / "a.wav", noise(0) + 0.1, subtype="FLOAT")
    assert (read(path, None).samples == noise(0) + 0.1).all()


@pytest.mark.parametrize("rate", [16_000, 44_100])
@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(900), np.full(900, 0.3), np.ones(1)])
def test_empty_and_constant_clips_are_silent(tmp_path, samples, rate):
    assert read(write_clip(tmp_path / "a.wav", samples, rate)).is_silent


def test_the_digest_follows_the_samples_not_the_file(tmp_path):
    pcm = (noise(0) * 2**15).astype(np.int16)
    wav, flac = (read(write_clip(tmp_path / name, pcm)) for name in ("a.wav", "b.flac"))
    array = from_samples("c", pcm, 16_000, level_dbfs=-26, max_seconds=30)
    assert wav.digest == flac.digest == array.digest
    assert read(write_clip(tmp_path / "d.wav", pcm, 8_000)).digest != wav.digest


@pytest.mark.parametrize(
    "suffix", ["wav", "flac", "ogg", "mp3", "aiff", "au", "w64", "rf64", "caf", "nist"]
)
@pytest.mark.parametrize("kept", [0, 0.002, 0.6])
def test_a_truncated_file_is_never_read_in_part(tmp_path, suffix, kept):
    path = write_clip(tmp_path / f"a.{suffix}", noise(0, 48_000))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UnreadableAudio, match=f"a.{suffix}"):
        read(path)


def with_length(path, n_bytes):
    content = bytearray(path.read_bytes())
    content[4:8] = struct.pack("<I", min(n_bytes + 36, 2**32 - 1))
    content[40:44] = struct.pack("<I", n_bytes)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("claimed", [0, 2_000, 64_000, 10**9])
def test_a_false_length_in_the_header_is_refused(tmp_path, claimed):
    with pytest.raises(UnreadableAudio, match="bytes"):
        read(with_length(write_clip(tmp_path / "a.wav", noise(0, 16_000)), claimed))


@pytest.mark.parametrize("claimed", [0xFFFF_FFFF, 0x7FFF_FFFF, 0x7FFF_F000])
def test_a_wav_written_to_a_pipe_is_read_whole(tmp_path, claimed):
    assert_is_the_tone(
        read(with_length(write_clip(tmp_path / "a.wav", tone(16_000)), claimed)), 0.02
    )


def test_tags_after_the_audio_are_no_damage(tmp_path):
    path = write_clip(tmp_path / "a.wav", tone(16_000))
    path.write_bytes(path.read_bytes() + b"id3 " + struct.pack("<I", 4_000) + bytes(4_000))
    assert_is_the_tone(read(path), 0.02)


@pytest.mark.parametrize(
    ("samples", "message"),
    [(np.zeros(480_001), "limit is 30 s"), ([0, np.nan], "not finite"), ([np.inf], "not finite")],
)
def test_refusals_name_the_file(tmp_path, samples, message):
    with pytest.raises(RefusedAudio, match=f"a.wav.*{message}"):
        read(write_clip(tmp_path / "a.wav", np.array(samples), subtype="FLOAT"))
