"""The one audio reader: whatever libsndfile reads, to 16 kHz mono at a set level."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike, NDArray

from backends.contract import SAMPLE_RATE as SAMPLE_RATE
from backends.contract import Samples as Samples
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import replacing
from dalt_eval.base.names import AUDIO_SUFFIXES, check_unicode

MIN_SOURCE_RATE = 1_000
DEFAULT_LEVEL_DBFS = -26.0
LEVEL_FRAME = SAMPLE_RATE // 50  # 20 ms
ACTIVE_RANGE_DB = 25.0  # frames this close to the loudest count towards the level
SILENCE_DBFS = -90.0  # one step of 16-bit audio
DEAD_CHANNEL_DB = 40.0  # a channel this far below the loudest carries no signal
MAX_SAMPLES = 2**28  # over all channels: 1 GB once decoded
STREAMED_LENGTH = 0x7FFF_0000  # a WAV written to a pipe claims at least this many bytes
UNKNOWN_LENGTH = 2**62  # frames
MAX_TRAILING_BYTES = 1_024  # padding or a tag, after the last chunk
CLAIMED_AND_PRESENT_BYTES = re.compile(
    r"^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE
)
NOT_A_CHUNK = re.compile(r"(?:Unknown chunk|Have 0) marker.* at position (\d+)")


class UnreadableAudio(DaltError):
    """A file that is absent, damaged or not audio."""


class RefusedAudio(DaltError):
    """Audio that decodes, but is too long or holds samples that are not finite."""


@dataclass(frozen=True, eq=False)
class Audio:
    samples: Samples  # mono, at SAMPLE_RATE
    source_rate: int
    digest: str  # of the decoded source, so tags, names and lossless formats do not change it
    is_silent: bool  # an empty clip is silent too

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE


def find_audio(folder: Path) -> list[Path]:
    """The audio files at any depth, sorted. Follows links; leaves out what is hidden."""
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    found = sorted(path for path in found if path.suffix.lower() in AUDIO_SUFFIXES)
    for path in found:
        check_unicode(path.absolute())
    return found


def read_audio(path: Path, *, level_dbfs: float | None, max_seconds: float) -> Audio:
    """Decode a file. A level of None keeps the file's own."""
    try:
        if not path.is_file():
            raise UnreadableAudio(f"{path}: no such file")
        if path.stat().st_size == 0:
            raise UnreadableAudio(f"{path}: the file has zero bytes")
        with soundfile.SoundFile(path) as file:
            _check_whole(path, file)
            _check_size(str(path), file.frames, file.channels, file.samplerate, max_seconds)
            frames = file.read(file.frames, dtype="float32", always_2d=True)
            # Without a length tag, an MP3's length is only an estimate.
            if len(frames) < file.frames * (0.9 if file.format == "MP3" else 1):
                raise UnreadableAudio(
                    f"{path}: cut short, with {len(frames):,} of {file.frames:,} samples"
                )
            rate = file.samplerate
    except soundfile.LibsndfileError as error:
        raise UnreadableAudio(f"{path}: not readable as audio ({error.error_string})") from error
    except OSError as error:
        raise UnreadableAudio(f"{path}: {error.strerror}") from error
    return from_samples(str(path), frames, rate, level_dbfs=level_dbfs, max_seconds=max_seconds)


def from_samples(
    name: str, samples: ArrayLike, rate: int, *, level_dbfs: float | None, max_seconds: float
) -> Audio:
    """Treat an array, of (frames,) or (frames, channels), exactly as a file's content."""
    try:
        frames = np.asarray(samples)
    except (TypeError, ValueError, RuntimeError) as error:
        advice = "for a tensor, pass .detach().float().cpu()"
        raise RefusedAudio(f"{name}: is no array of samples; {advice}") from error
    if frames.dtype.kind == "i" and frames.itemsize <= 4:
        frames = frames / -float(np.iinfo(frames.dtype).min)
    if frames.dtype.kind != "f" or frames.ndim not in (1, 2):
        raise RefusedAudio(f"{name}: expected samples, not {frames.dtype} of shape {frames.shape}")
    frames = np.ascontiguousarray(frames[:, None] if frames.ndim == 1 else frames, np.float32)
    if 0 < len(frames) < frames.shape[1] and frames.shape[1] > 64:
        raise RefusedAudio(f"{name}: has shape {frames.shape}; transpose it to (frames, channels)")
    _check_size(name, len(frames), frames.shape[1], rate, max_seconds)
    if not np.isfinite(frames).all():
        raise RefusedAudio(f"{name}: holds samples that are not finite (NaN or infinity)")
    digest = hashlib.sha256(f"{rate} {frames.shape}".encode() + frames.tobytes()).hexdigest()
    if frames.size == 0:
        return Audio(np.zeros(0, np.float32), rate, digest, is_silent=True)

    mono = _mix(frames)
    centred = _resample(mono - np.float32(mono.mean(dtype=np.float64)), rate)
    level = active_level_dbfs(centred)
    is_silent = level < SILENCE_DBFS
    if level_dbfs is None or is_silent:
        return Audio(_resample(mono, rate), rate, digest, is_silent)
    return Audio(centred * np.float32(10 ** ((level_dbfs - level) / 20)), rate, digest, is_silent)


def active_level_dbfs(samples: Samples) -> float:
    """RMS over the frames near the loudest. One starts at every sample, so trimming is moot."""
    energy = np.cumsum(np.pad(np.square(samples, dtype=np.float64), LEVEL_FRAME))
    power = (energy[LEVEL_FRAME:] - energy[:-LEVEL_FRAME]) / LEVEL_FRAME
    loudest = power.max()
    if loudest <= 0:
        return -np.inf
    return float(10 * np.log10(power[power >= loudest * 10 ** (-ACTIVE_RANGE_DB / 10)].mean()))


def write_audio(path: Path, samples: Samples) -> None:
    """Write 16-bit audio at SAMPLE_RATE, as WAV or FLAC by the path's suffix."""
    with replacing(path) as draft, draft.open("wb") as file:
        soundfile.write(file, samples, SAMPLE_RATE, "PCM_16", format=path.suffix[1:])


def _check_whole(path: Path, file: soundfile.SoundFile) -> None:
    """libsndfile reads what it can of a damaged file, and says so only in its log."""
    header_log = file.extra_info
    if file.frames >= UNKNOWN_LENGTH:
        raise UnreadableAudio(
            f"{path}: has no length, as if written to a pipe; encode it to a file"
        )
    if file.format == "NIST":  # here it says nothing at all
        with path.open("rb") as raw:
            claimed = re.search(rb"sample_count -i (\d+)", raw.read(1_024))
        if claimed and file.frames < int(claimed[1]):
            raise UnreadableAudio(f"{path}: cut short, with {file.frames:,} samples")
    sizes = CLAIMED_AND_PRESENT_BYTES.search(header_log)
    if sizes and int(sizes[2]) < int(sizes[1]) < STREAMED_LENGTH:
        raise UnreadableAudio(f"{path}: cut short, with {sizes[2]} of {sizes[1]} bytes")
    if "lacks an end-of-stream bit" in header_log:
        raise UnreadableAudio(f"{path}: cut short, with no end to its Ogg stream")
    lost = NOT_A_CHUNK.search(header_log)
    if lost and (left_over := path.stat().st_size - int(lost[1])) > MAX_TRAILING_BYTES:
        raise UnreadableAudio(f"{path}: its header has a false length, {left_over} bytes too few")


def _check_size(name: str, frames: int, channels: int, rate: int, max_seconds: float) -> None:
    if rate < MIN_SOURCE_RATE:
        raise RefusedAudio(f"{name}: a sample rate of {rate} Hz cannot carry speech")
    if frames > max_seconds * rate:
        raise RefusedAudio(f"{name}: lasts {frames / rate:,.1f} s; the limit is {max_seconds:g} s")
    if frames * channels > MAX_SAMPLES:
        raise RefusedAudio(
            f"{name}: has {frames * channels:,} samples; the limit is {MAX_SAMPLES:,}"
        )


def _mix(frames: NDArray[np.float32]) -> Samples:
    """Average the live channels, turning over any whose polarity would cancel the loudest."""
    if frames.shape[1] == 1:
        return frames[:, 0]
    covariance = np.cov(frames, rowvar=False, bias=True)
    power = covariance.diagonal()
    is_live = power >= power.max() * 10 ** (-DEAD_CHANNEL_DB / 10)
    reference = np.argmax(power >= power.max() / 2)  # the first loud one, so rounding cannot pick
    weights = np.where(covariance[reference] < 0, -1, 1) * is_live / is_live.sum()
    return frames @ weights.astype(np.float32)


def _resample(samples: Samples, rate: int) -> Samples:
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)
