"""Finding and reading recordings of voices."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dalt_eval.base.audio import (
    DEAD_CHANNEL_DB,
    DEFAULT_LEVEL_DBFS,
    Audio,
    find_audio,
    from_samples,
    to_frames,
)
from dalt_eval.base.decoding import RefusedAudio, decode
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.base.files import note_input

MAX_VOICE_SECONDS = 30 * 60
# Channels that correlate less than this hold different signals, and are never averaged.
MIN_CHANNEL_CORRELATION = 0.98
# Formats of voice clinics and dictation machines, which are named although they cannot be read.
UNREAD_SUFFIXES = (".nsp", ".egg", ".dss", ".ds2", ".msv", ".dvf", ".aup", ".aup3", ".sound")
ASK_FOR_CHANNEL = "Name the microphone's channel with --channel, or in a column of --segments."


class ChannelsDiffer(RefusedAudio):
    """An audio file's channels hold different signals, and the user has not chosen one."""


def read_voice(path: Path, channel: int | None = None) -> Audio:
    """Read a voice recording at 16 kHz and a standard level. Its channels count from 1."""
    frames, rate = read_channel(path, channel)
    return from_samples(
        str(path), frames, rate, level_dbfs=DEFAULT_LEVEL_DBFS, max_seconds=MAX_VOICE_SECONDS
    )


def read_channel(path: Path, channel: int | None) -> tuple[NDArray[np.float32], int]:
    """The frames of one channel, or of all if they hold the same signal, at the file's own rate."""
    if path.suffix.lower() in UNREAD_SUFFIXES:
        raise RefusedAudio(path, f"{path.suffix} files cannot be read; export it as WAV")
    samples, rate = decode(path, MAX_VOICE_SECONDS)
    frames = to_frames(str(path), samples, rate, MAX_VOICE_SECONDS)
    n_channels = frames.shape[1]
    if channel is not None:
        if not 1 <= channel <= n_channels:
            fault = f"has {counted(n_channels, 'channel')}, so there is no channel {channel}"
            raise RefusedAudio(path, fault)
        return frames[:, [channel - 1]], rate
    if n_channels > 1 and len(frames) > 1 and _channels_differ(frames):
        fault = "its channels differ, as a microphone's and an electroglottograph's do"
        raise ChannelsDiffer(path, fault)
    return frames, rate


def find_recordings(paths: Iterable[Path]) -> list[Path]:
    """The given files and the recordings in the given folders, in that order, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise DaltError(f"{path}: no such file or folder.")
        files = _recordings_in(path) if path.is_dir() else [path]
        if not files:
            raise DaltError(f"{path}: holds no audio. Convert recordings to WAV, FLAC, OGG or MP3.")
        for file in files:
            # Each recording is protected from being overwritten here, since a worker process may
            # read it.
            note_input(file)
            found.setdefault(file.absolute(), file)
    return list(found.values())


def _recordings_in(folder: Path) -> list[Path]:
    """A folder's audio files, and any in a format that cannot be read and has no converted copy."""
    audio = find_audio(folder)
    converted = {file.with_suffix("") for file in audio}
    unread = [
        file
        for file in folder.rglob("[!.]*")
        if file.suffix.lower() in UNREAD_SUFFIXES
        and file.with_suffix("") not in converted
        and not any(name.startswith(".") for name in file.relative_to(folder).parts)
    ]
    return sorted(audio + unread)


def _channels_differ(frames: NDArray[np.float32]) -> bool:
    power = frames.var(axis=0)
    live = frames[:, power > power.max() * 10 ** (-DEAD_CHANNEL_DB / 10)]
    if live.shape[1] < 2:
        return False
    return bool(np.abs(np.corrcoef(live, rowvar=False)).min() < MIN_CHANNEL_CORRELATION)
