"""The one audio reader: a file or an array, to 16 kHz mono at a set level."""

import hashlib
import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from dalt_backends.contract import SAMPLE_RATE as SAMPLE_RATE
from dalt_backends.contract import Samples as Samples
from dalt_eval.base.decoding import RefusedAudio, check_size, decode
from dalt_eval.base.files import replacing
from dalt_eval.base.names import AUDIO_SUFFIXES, check_unicode

MAX_CHANNELS = 64
DEFAULT_LEVEL_DBFS = -26.0
# The level of speech is measured in frames of 20 ms.
LEVEL_FRAME = SAMPLE_RATE // 50
# Only frames within this many dB of the loudest count towards the level of the speech.
ACTIVE_RANGE_DB = 25.0
# A clip below this level, which is one step of 16-bit audio, counts as silent.
SILENCE_DBFS = -90.0
DEAD_CHANNEL_DB = 40.0  # a channel this far below the loudest carries no signal


@dataclass(frozen=True, eq=False)
class Audio:
    # The samples are mono, at 16 kHz.
    samples: Samples
    source_rate: int
    # A hash of the decoded samples. Renaming, tagging or losslessly converting a file leaves it
    # alike.
    digest: str
    # A clip with no samples also counts as silent.
    is_silent: bool
    peak: float = 0.0  # the largest sample before levelling, where 1 is full scale
    # The share of the non-silent samples that lie at the peak, which shows clipping.
    clipped_share: float = 0.0

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE


def find_audio(folder: Path, ignoring: Iterable[Path] = ()) -> list[Path]:
    """The audio files at any depth, sorted. Links are followed, and hidden names left out."""
    found = []
    visited = {os.path.realpath(path) for path in ignoring}
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]
    for path in [folder.absolute(), *found]:
        check_unicode(path)
    return sorted(found, key=lambda path: path.parts)


def read_audio(path: Path, *, level_dbfs: float | None, max_seconds: float) -> Audio:
    """Decode a file. A level of None keeps the file's own."""
    frames, rate = decode(path, max_seconds)
    return from_samples(str(path), frames, rate, level_dbfs=level_dbfs, max_seconds=max_seconds)


def read_mono(path: Path, max_seconds: float) -> tuple[Samples, int]:
    """Decode a file to mono at its own rate and level, and return that rate too."""
    samples, rate = decode(path, max_seconds)
    return mix(to_frames(str(path), samples, rate, max_seconds)), rate


def from_samples(
    name: str, samples: Any, rate: int, *, level_dbfs: float | None, max_seconds: float
) -> Audio:
    """Treat an array or a tensor exactly as a file's content."""
    frames = to_frames(name, samples, rate, max_seconds)
    digest = hashlib.sha256(f"{rate} {frames.shape}".encode() + frames.tobytes()).hexdigest()
    if frames.size == 0:
        return Audio(np.zeros(0, np.float32), rate, digest, is_silent=True)

    mono, size = mix(frames), np.abs(frames)
    centred = resample(mono - np.float32(mono.mean(dtype=np.float64)), rate)
    level, peak = active_level_dbfs(centred), float(size.max())
    clipped_share = (size >= 0.999 * peak).sum() / (size >= 0.05 * peak).sum()
    is_silent = level < SILENCE_DBFS
    if level_dbfs is None or is_silent:
        heard = resample(mono, rate)
    else:
        heard = centred * np.float32(10 ** ((level_dbfs - level) / 20))
    return Audio(heard, rate, digest, is_silent, peak, clipped_share)


def to_array(name: str, samples: Any) -> NDArray[Any]:
    """Copy samples into an array. A tensor may be on any device, in bfloat16 or in a graph."""
    if hasattr(samples, "detach"):
        samples = samples.detach().cpu()
        samples = samples.float() if samples.is_floating_point() else samples
    try:
        return np.asarray(samples).copy()
    except (TypeError, ValueError) as error:
        raise RefusedAudio(name, f"is no array of samples ({error})") from error


def to_frames(name: str, samples: Any, rate: int, max_seconds: float) -> NDArray[np.float32]:
    """Check samples, which may be mono or a batch of one, and return (frames, channels)."""
    frames = samples if isinstance(samples, np.ndarray) else to_array(name, samples)
    while frames.ndim > 1 and len(frames) == 1 and frames.size > MAX_CHANNELS:
        frames = frames[0]
    if frames.dtype == np.uint8:
        frames = (frames ^ 128).view(np.int8)
    if frames.dtype.kind == "i":
        _check_integers(name, frames)
        frames = frames / np.float32(-float(np.iinfo(frames.dtype).min))
    if frames.dtype.kind != "f" or frames.ndim not in (1, 2):
        raise RefusedAudio(name, f"expected samples, not {frames.dtype} of shape {frames.shape}")
    frames = np.ascontiguousarray(frames[:, None] if frames.ndim == 1 else frames, np.float32)
    if 0 < len(frames) < frames.shape[1] and frames.shape[1] > MAX_CHANNELS:
        raise RefusedAudio(name, f"has shape {frames.shape}; transpose it to (frames, channels)")
    check_size(name, len(frames), frames.shape[1], rate, max_seconds)
    if not np.isfinite(frames).all():
        raise RefusedAudio(name, "holds samples that are not finite (NaN or infinity)")
    return frames


def _check_integers(name: str, samples: NDArray[Any]) -> None:
    """Integers are scaled by the range of their type, which a wider type would make silent."""
    if samples.itemsize <= 2:
        return
    peak = max(int(samples.max(initial=0)), -int(samples.min(initial=0)))
    is_24_bit = not (samples % 256).any()  # a decoder puts 24-bit samples in the top of an int32
    if samples.itemsize > 4 or (peak <= 2**15 and not is_24_bit):
        raise RefusedAudio(
            name,
            f"holds {samples.dtype} samples that reach only {peak:,}. If they are 16-bit samples, "
            "give them as int16; or give floats from -1 to 1",
        )


def active_level_dbfs(samples: Samples) -> float:
    """The level of the speech: the RMS of the 20 ms frames that are nearly as loud as the loudest.

    A frame starts at every sample, so the level does not change when silence is trimmed.
    """
    energy = np.cumsum(np.pad(np.square(samples, dtype=np.float64), LEVEL_FRAME))
    power = (energy[LEVEL_FRAME:] - energy[:-LEVEL_FRAME]) / LEVEL_FRAME
    loudest = power.max()
    if loudest <= 0:
        return -np.inf
    return float(10 * np.log10(power[power >= loudest * 10 ** (-ACTIVE_RANGE_DB / 10)].mean()))


def encoded(samples: Samples, container: str) -> bytes:
    """Encode a clip as 16-bit WAV or FLAC for a page, turning it down if it would clip."""
    file, peak = io.BytesIO(), np.abs(samples).max(initial=1)
    soundfile.write(file, samples / peak, SAMPLE_RATE, "PCM_16", format=container)
    return file.getvalue()


def write_audio(path: Path, samples: Samples) -> None:
    """Write 16-bit audio at SAMPLE_RATE, as WAV or FLAC by the path's suffix."""
    with replacing(path) as draft, draft.open("wb") as file:
        soundfile.write(file, samples, SAMPLE_RATE, "PCM_16", format=path.suffix[1:])


def mix(frames: NDArray[np.float32]) -> Samples:
    """Average the live channels, turning over any whose polarity would cancel the loudest."""
    if frames.shape[1] == 1 or not len(frames):
        return frames[:, 0]
    covariance = np.cov(frames, rowvar=False, bias=True)
    power = covariance.diagonal()
    is_live = power >= power.max() * 10 ** (-DEAD_CHANNEL_DB / 10)
    # Take the first loud channel, since rounding could make either of two equal ones the loudest.
    reference = np.argmax(power >= power.max() / 2)
    weights = np.where(covariance[reference] < 0, -1, 1) * is_live / is_live.sum()
    return frames @ weights.astype(np.float32)


def resample(samples: Samples, rate: int, to_rate: int = SAMPLE_RATE) -> Samples:
    return samples if rate == to_rate else soxr.resample(samples, rate, to_rate)
