import struct
from collections import namedtuple

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from dalt_eval.base.audio import find_audio, from_samples, read_audio
from dalt_eval.base.decoding import RefusedAudio, UnreadableAudio
from simulators.stand_ins import noise, write_clip

PEAK_AT_MINUS_26 = 10 ** (-26 / 20) * np.sqrt(2)  # of a sine
STREAMS = [("mp3", "mp3"), ("libopus", "opus"), ("flac", "flac")]


def tone(rate, seconds=1.0):
    return 0.4 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def read(path, level=-26):
    return read_audio(path, level_dbfs=level, max_seconds=30)


def assert_is_the_tone(audio, tolerance):
    expected = tone(16_000) / 0.4 * PEAK_AT_MINUS_26
    assert 15_950 <= len(audio.samples) <= 16_000  # Vorbis loses a few at its end
    assert (
        np.abs(audio.samples[:15_200] - expected[:15_200])[800:].max()
        < tolerance * PEAK_AT_MINUS_26
    )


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
@pytest.mark.parametrize("kept", [0, 0.002, 0.6, 0.9])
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


@pytest.mark.parametrize("claimed", [2_000, 64_000, 10**8])
def test_a_false_length_in_the_header_is_refused(tmp_path, claimed):
    with pytest.raises(UnreadableAudio, match="bytes"):
        read(with_length(write_clip(tmp_path / "a.wav", noise(0, 16_000)), claimed))


@pytest.mark.parametrize("claimed", [0, 2 * 10**9, 0xFFFF_FFFF, 0x7FFF_FFFF, 0x7FFF_F000])
def test_a_wav_written_to_a_pipe_is_read_whole(tmp_path, claimed):
    assert_is_the_tone(
        read(with_length(write_clip(tmp_path / "a.wav", tone(16_000)), claimed)), 0.02
    )


def encode(path, samples, codec, **options):
    """As a stream: the encoder cannot go back to write the length."""
    with path.open("ab") as file, av.open(Pipe(file.write), "w", **options) as container:
        stream = container.add_stream(codec, rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
        frame.sample_rate = 48_000
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


Pipe = namedtuple("Pipe", "write")


@pytest.mark.parametrize(
    ("name", "codec", "form", "n_pieces"),
    [
        *((f"a.{form}", codec, form, n) for codec, form in STREAMS for n in (1, 3)),
        ("a.aac", "aac", "adts", 3),
        ("a.webm", "libopus", "webm", 1),
    ],
)
def test_streamed_audio_is_read_whole(tmp_path, name, codec, form, n_pieces):
    for _ in range(n_pieces):
        encode(tmp_path / name, np.pad(tone(48_000, 0.5), (24_000, 0)), codec, format=form)
    (path,) = find_audio(tmp_path)
    assert read(path).seconds == pytest.approx(n_pieces, rel=0.06)


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_mp3s_with_length_tags_may_be_joined_but_not_cut(tmp_path, rate):
    piece = write_clip(tmp_path / "a.mp3", tone(rate), rate).read_bytes()
    assert b"Xing" in piece or b"Info" in piece
    (tmp_path / "joined.mp3").write_bytes(piece * 3)
    assert read(tmp_path / "joined.mp3").seconds == pytest.approx(3, rel=0.15)
    (tmp_path / "cut.mp3").write_bytes(piece * 2 + piece[: len(piece) // 2])
    with pytest.raises(UnreadableAudio, match="cut short"):
        read(tmp_path / "cut.mp3")


def test_a_wav_with_a_latin_1_tag_is_read(tmp_path):
    content = write_clip(tmp_path / "a.wav", tone(16_000)).read_bytes()
    tag = b"LIST" + struct.pack("<I", 18) + b"INFOIART" + struct.pack("<I", 6) + b"Andr\xe9\0"
    tagged = content[8:36] + tag + content[36:]
    (tmp_path / "a.wav").write_bytes(b"RIFF" + struct.pack("<I", len(tagged)) + tagged)
    assert_is_the_tone(read(tmp_path / "a.wav"), 0.01)


@pytest.mark.parametrize(
    ("case", "seconds"),
    [
        *{"piped_mp3": 3.9, "joined_mp3": 6.7, "joined_opus": 5.7}.items(),
        *{"m4a": 5.7, "placeholder_length": 5.7, "joined_tagged_mp3": 6.1}.items(),
    ],
)
def test_real_streamed_files(shared_data, case, seconds):
    paths = find_audio(shared_data / "cases/audio" / case)
    assert sum(read(path).seconds for path in paths) == pytest.approx(seconds, abs=0.1)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW"])
def test_the_samples_are_those_that_libsndfile_reads(tmp_path, subtype):
    path = write_clip(tmp_path / "a.wav", noise(0, 6_000).reshape(-1, 2), subtype=subtype)
    samples = soundfile.read(path, dtype="float32")[0]
    assert (
        read(path).digest == from_samples("", samples, 16_000, level_dbfs=0, max_seconds=1).digest
    )


@pytest.mark.parametrize(("suffix", "subtype"), [("flac", None), ("ogg", "OPUS")])
def test_one_wrong_bit_is_noticed(tmp_path, suffix, subtype):
    path = write_clip(tmp_path / f"a.{suffix}", noise(0, 48_000), subtype=subtype)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(UnreadableAudio):
        read(path)


def test_pieces_that_cannot_be_read_as_one_are_refused(tmp_path):
    path = write_clip(tmp_path / "a.aiff", noise(0))
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(UnreadableAudio, match="several files"):
        read(path)


def test_a_playlist_opens_nothing(tmp_path):
    write_clip(tmp_path / "b.wav", tone(16_000))
    (tmp_path / "a.wav").write_text("ffconcat version 1.0\nfile b.wav\n")
    with pytest.raises(UnreadableAudio, match="not readable"):
        read(tmp_path / "a.wav")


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
