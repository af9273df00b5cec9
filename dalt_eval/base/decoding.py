"""Decoding an audio file. Either all of its samples are read, or there is an error."""

import mmap
import re
import struct
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import note_input

# The limit on a file's samples over all its channels, which take 1 GB once decoded.
MAX_SAMPLES = 2**28
PLACEHOLDER_BYTES = 10**9  # a WAV that was streamed claims 0 bytes, or at least this many
# A WAV may have this many bytes of padding or tags after its last chunk.
MAX_TRAILING_BYTES = 1_024
# A lossy file's stated length may include this many frames of the encoder's padding.
PADDING_FRAMES = 3
LENGTH_ROUNDING_SECONDS = 0.002
# The start of an AIFF or an M4A file. FFmpeg would read only the first of several joined ones.
ONE_PIECE_ONLY = re.compile(rb"FORM....AIF[FC]|\0\0\0.ftyp\w\w\w", re.DOTALL)
MP3_LENGTH_TAG = re.compile(rb"(?:Xing|Info)\0\0\0[\x01\x03\x07\x0f](....)", re.DOTALL)
OPTIONS = {
    # No playlists, which would make a file's content open other files and hosts.
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,"
    "wav,wv",
    # Probing more packets would make a short WAV seven times slower to open.
    "max_probe_packets": "1",
}


class AudioFault(DaltError):
    def __init__(self, name: object, fault: str) -> None:
        super().__init__(name, fault)
        self.fault = fault

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.fault}"


class UnreadableAudio(AudioFault):
    """A file that is absent, damaged or not audio."""


class RefusedAudio(AudioFault):
    """Audio that decodes, but is too long or holds samples that are not finite."""


def decode(path: Path, max_seconds: float) -> tuple[NDArray[np.number], int]:
    """The samples as (frames, channels), and their rate. Pieces joined end to end all count."""
    note_input(path)
    try:
        if not path.is_file():
            raise UnreadableAudio(path, "no such file")
        if path.stat().st_size == 0:
            raise UnreadableAudio(path, "the file has zero bytes")
        with path.open("rb") as file:
            return _decode(path, file, max_seconds)
    except av.FFmpegError as error:
        raise UnreadableAudio(path, f"not readable as audio ({error.strerror})") from error
    except OSError as error:
        raise UnreadableAudio(path, f"{error.strerror}") from error


def _decode(path: Path, file: BinaryIO, max_seconds: float) -> tuple[NDArray[np.number], int]:
    head = file.read(4_096)
    if is_riff := head.startswith(b"RIFF"):
        _check_chunks(path, file)
    elif head.startswith(b"OggS"):
        _check_last_page(path, file)
    elif ONE_PIECE_ONLY.match(head):
        _check_not_joined(path, file)
    file.seek(0)
    with av.open(file, "r", container_options=OPTIONS) as container:
        if not container.streams.audio or not container.streams.audio[0].codec_context:
            raise UnreadableAudio(path, "holds no audio that can be decoded")
        stream = container.streams.audio[0]
        codec, pieces, n_frames, n_packets = stream.codec_context, [], 0, 0
        codec.options = {"err_detect": "crccheck+explode"} if codec.codec.lossless else {}
        rate, channels = codec.sample_rate, codec.channels
        for packet in container.demux(stream):
            if packet.is_corrupt and not is_riff:
                raise UnreadableAudio(path, "cut short or damaged")
            n_packets += packet.size > 0
            for frame in _frames(packet):
                if n_frames and (frame.sample_rate, frame.layout.nb_channels) != (rate, channels):
                    raise UnreadableAudio(path, "its sample rate or channels change midway")
                rate, channels = frame.sample_rate, frame.layout.nb_channels
                array = frame.to_ndarray()
                pieces.append(array.T if frame.format.is_planar else array.reshape(-1, channels))
                n_frames += frame.samples
                check_size(str(path), n_frames, channels, rate, max_seconds)
        if container.format.name == "mp3":
            _check_mp3_tags(path, file, n_packets)
        stated = _stated_seconds(container)
        # A lossy file's stated length may count the encoder's padding.
        padding = 0 if codec.codec.lossless else PADDING_FRAMES * max(map(len, pieces), default=0)
    if n_frames + padding < (stated - LENGTH_ROUNDING_SECONDS) * rate:
        raise UnreadableAudio(
            path, f"cut short or damaged: {n_frames / rate:.2f} of {stated:.2f} s"
        )
    return (np.concatenate(pieces) if pieces else np.zeros((0, 1), np.float32)), rate


def _stated_seconds(container: av.container.InputContainer) -> float:
    """The length in a file's header, or 0 in formats where FFmpeg may estimate it instead."""
    stream = container.streams.audio[0]
    if container.format.name in ("aac", "ac3", "amr", "mp3"):
        return 0
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


def _frames(packet: av.Packet) -> list[Any]:
    try:
        return packet.decode()
    except av.InvalidDataError:
        # Where two MP3s were joined, the second one's ID3 tag is an undecodable packet.
        if b"ID3" in bytes(packet):
            return []
        raise


def check_size(name: str, frames: int, channels: int, rate: int, max_seconds: float) -> None:
    if rate < 1_000:
        raise RefusedAudio(name, f"a sample rate of {rate} Hz cannot carry speech")
    if frames > max_seconds * rate:
        raise RefusedAudio(name, f"too long; the limit is {max_seconds:g} s")
    if frames * channels > MAX_SAMPLES:
        raise RefusedAudio(name, f"too long; the limit is {MAX_SAMPLES:,} samples")


def _check_chunks(path: Path, file: BinaryIO) -> None:
    """Refuse a WAV that is shorter or longer than its header says. FFmpeg reads both unwarned."""
    position, size = 12, path.stat().st_size
    while size - position >= 8:
        file.seek(position)
        name, length = struct.unpack("<4sI", file.read(8))
        present = size - position - 8
        if name == b"data" and not 0 < length < PLACEHOLDER_BYTES:
            return
        if name == b"data" and length > present:
            raise UnreadableAudio(path, f"cut short, with {present} of {length} bytes")
        if name == b"RIFF" or not re.fullmatch(rb"[\w ]{4}", name):
            if present > MAX_TRAILING_BYTES and not name.startswith(b"ID3"):
                raise UnreadableAudio(path, f"its header leaves out {present + 8} bytes")
            return
        position += 8 + length + length % 2


def _check_mp3_tags(path: Path, file: BinaryIO, n_packets: int) -> None:
    """Each piece of an MP3 may have a tag with its number of frames. All those must be there."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        stated = sum(int.from_bytes(count) for count in MP3_LENGTH_TAG.findall(content))
    # Some MP3 encoders count the frame that holds the length tag, and some do not.
    if n_packets < stated - 1:
        raise UnreadableAudio(path, f"cut short or damaged: {n_packets} of {stated} MP3 frames")


def _check_not_joined(path: Path, file: BinaryIO) -> None:
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if ONE_PIECE_ONLY.search(content, 1):
            raise UnreadableAudio(path, "is several files end to end; join their samples instead")


def _check_last_page(path: Path, file: BinaryIO) -> None:
    """Refuse an Ogg stream with no closing page. FFmpeg would take the rest for the whole."""
    file.seek(max(0, path.stat().st_size - 2**16))
    page = file.read().rpartition(b"OggS")[2].ljust(23, b"\0")
    is_last, n_segments = page[1] & 4, page[22]
    if not is_last or len(page) < 23 + n_segments + sum(page[23 : 23 + n_segments]):
        raise UnreadableAudio(path, "cut short, with no end to its Ogg stream")
