"""From files to the table of descriptors."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, Audio, find_audio, read_audio
from dalt_eval.base.decoding import RefusedAudio, UnreadableAudio
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.acoustics.features import FEATURES, Measures, measure, not_measured
from dalt_eval.voice.workers import in_workers

MAX_VOICE_SECONDS = 30 * 60
COLUMNS = ("file", *FEATURES, "seconds", "source_rate_hz", "not_measured", "error")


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


def feature_table(
    files: Sequence[Path],
    *,
    progress: Progress = no_progress,
    jobs: int | None = None,
    keep_unreadable: bool = False,
) -> pd.DataFrame:
    """A row of COLUMNS for each file, in order, on `jobs` processes (default: one a core).

    Files that cannot be read raise one DaltError; with `keep_unreadable` their rows say why.
    """
    advance = progress("Measuring voices", len(files))
    rows = in_workers(_row, [(file.absolute(),) for file in files], jobs, advance)
    table = pd.DataFrame(list(rows), columns=COLUMNS).astype({"source_rate_hz": "Int64"})
    table["file"] = [str(file) for file in files]
    if not keep_unreadable:
        check_all_read(table)
    return table


def check_all_read(table: pd.DataFrame) -> None:
    if errors := [error for error in table["error"] if error]:
        headline = f"{counted(len(errors), 'file')} of {len(table):,} could not be measured"
        raise DaltError(listing(headline, errors, "Replace or remove them, and run again."))


def _row(path: Path) -> dict[str, object]:
    try:
        audio = read_voice(path)
    except (UnreadableAudio, RefusedAudio) as error:
        return {"not_measured": "not read (all)", "error": str(error)}
    if audio.is_silent:
        measures = not_measured("silent")
    else:
        measures = measure(audio.samples, source_rate=audio.source_rate)
    return {
        **measures.values,
        "seconds": audio.seconds,
        "source_rate_hz": audio.source_rate,
        "not_measured": _explain(measures),
        "error": "",
    }


def _explain(measures: Measures) -> str:
    """Each reason with its descriptors, a whole family as one: "too few cycles (jitter*)"."""
    parts = []
    for reason in dict.fromkeys(measures.reasons.values()):
        lost = [name for name in FEATURES if measures.reasons.get(name) == reason]
        spared = {_family(name) for name in FEATURES if name not in lost}
        labels = dict.fromkeys(n if _family(n) in spared else f"{_family(n)}*" for n in lost)
        parts.append(f"{reason} ({' '.join(labels) if spared else 'all'})")
    return "; ".join(parts)


def _family(name: str) -> str:
    words = name.split("_")[: 2 if name.startswith("voiced") else 1]
    return "mfcc" if name.startswith("mfcc") else "_".join(words)
