"""Finding and reading recordings of voices."""

from collections.abc import Iterable
from pathlib import Path

from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, Audio, find_audio, read_audio
from dalt_eval.base.errors import DaltError

MAX_VOICE_SECONDS = 30 * 60


def read_voice(path: Path) -> Audio:
    return read_audio(path, level_dbfs=DEFAULT_LEVEL_DBFS, max_seconds=MAX_VOICE_SECONDS)


def find_recordings(paths: Iterable[Path]) -> list[Path]:
    """The given files and the audio in the given folders, in that order, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise DaltError(f"{path}: no such file or folder.")
        files = find_audio(path) if path.is_dir() else [path]
        if not files:
            raise DaltError(f"{path}: holds no audio. Convert recordings to WAV, FLAC, OGG or MP3.")
        for file in files:
            found.setdefault(file.absolute(), file)
    return list(found.values())
