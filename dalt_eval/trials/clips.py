"""Reading and checking every recording of a test, once, before any model loads."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import pandas as pd

from dalt_eval.base.audio import (
    Audio,
    RefusedAudio,
    Samples,
    UnreadableAudio,
    from_samples,
    read_audio,
)
from dalt_eval.base.choices import Missing
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.settings import Settings
from dalt_eval.trials.matching import Found

MAX_CLIP_SECONDS = 30  # Whisper hears no further
MAX_THREADS = 8


class Status(StrEnum):
    OK = "ok"
    SILENT = "silent"  # or empty: the system's failure, which always counts as chance
    MISSING = "missing"
    UNREADABLE = "unreadable"


ABSENT = (Status.MISSING, Status.UNREADABLE)  # what `--missing` rules on


@dataclass(frozen=True, eq=False)
class Clips:
    trials: pd.DataFrame  # as given, with file_path, status, audio_digest and source_rate
    samples: dict[str, Samples]  # by audio_digest


def read_clips(
    trials: pd.DataFrame, matched: Mapping[str, Found], settings: Settings, problems: Problems
) -> Clips:
    """`matched` is by the trials' `recording`. Whatever must stop the run goes to `problems`."""
    level_dbfs = settings.level_dbfs

    def read(found: Found) -> Audio | DaltError:
        try:
            if isinstance(found.source, Path):
                return read_audio(found.source, level_dbfs=level_dbfs, max_seconds=MAX_CLIP_SECONDS)
            return from_samples(
                found.name, *found.source, level_dbfs=level_dbfs, max_seconds=MAX_CLIP_SECONDS
            )
        except (UnreadableAudio, RefusedAudio) as error:
            return error

    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
        outcomes = dict(zip(matched, pool.map(read, matched.values()), strict=True))

    rows, samples = {}, {}
    faults: dict[type, list[str]] = {type(None): [], UnreadableAudio: [], RefusedAudio: []}
    for recording, filename in dict(
        zip(trials["recording"], trials["filename"], strict=True)
    ).items():
        outcome = outcomes.get(recording)
        path = _path(matched[recording]) if recording in matched else filename
        if isinstance(outcome, Audio):
            status = Status.SILENT if outcome.is_silent else Status.OK
            rows[recording] = (path, str(status), outcome.digest, outcome.source_rate)
            samples[outcome.digest] = outcome.samples
        else:
            faults[type(outcome)].append(str(outcome or filename))
            rows[recording] = (path, str(Status.UNREADABLE if outcome else Status.MISSING), "", 0)

    problems.add("Refused recordings", faults[RefusedAudio], "Correct the system's output.")
    if settings.missing == Missing.STOP or not samples:
        advice = "Supply them, or pass `--missing chance` to count them against the system."
        advice = advice if samples else "None is usable. Check the folder and the design."
        problems.add("Missing recordings", faults[type(None)], advice)
        problems.add("Unreadable recordings", faults[UnreadableAudio], advice)
    columns = ["file_path", "status", "audio_digest", "source_rate"]
    found = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    return Clips(trials.join(found, on="recording"), samples)


def _path(found: Found) -> str:
    path = str(found.source.absolute()) if isinstance(found.source, Path) else found.name
    return path.encode(errors="backslashreplace").decode()  # a name need not be valid Unicode
