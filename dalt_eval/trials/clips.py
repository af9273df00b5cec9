"""Reading and checking every recording of a test, once, before any model loads."""

import os
from concurrent.futures import ThreadPoolExecutor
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
from dalt_eval.trials.columns import HEARD, Status
from dalt_eval.trials.matching import Recording
from dalt_eval.trials.material import Material

MAX_CLIP_SECONDS = 30  # Whisper hears no further
MAX_THREADS = 8


def read_clip(recording: Recording, level_dbfs: float | None) -> Audio:
    """A recording as the models hear it."""
    name, source = recording.name, recording.source
    if isinstance(source, Path):
        return read_audio(source, level_dbfs=level_dbfs, max_seconds=MAX_CLIP_SECONDS)
    return from_samples(name, *source, level_dbfs=level_dbfs, max_seconds=MAX_CLIP_SECONDS)


def read_clips(
    material: Material, settings: Settings, problems: Problems
) -> tuple[pd.DataFrame, dict[str, Samples]]:
    """The trials with the HEARD columns, and the samples by `audio_digest`."""

    def read(recording: Recording) -> Audio | DaltError:
        try:
            return read_clip(recording, settings.level_dbfs)
        except (UnreadableAudio, RefusedAudio) as error:
            return error

    matched = material.recordings
    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
        outcomes = dict(zip(matched, pool.map(read, matched.values()), strict=True))

    rows, samples = {}, {}
    faults: dict[type, list[str]] = {type(None): [], UnreadableAudio: [], RefusedAudio: []}
    for key, filename in material.design.filenames.items():
        outcome = outcomes.get(key)
        rows[key] = HEARD | {"file_path": matched[key].place if key in matched else filename}
        if isinstance(outcome, Audio):
            samples[outcome.digest] = outcome.samples
            rows[key] |= {
                "status": str(Status.SILENT if outcome.is_silent else Status.OK),
                "audio_digest": outcome.digest,
                "source_rate": outcome.source_rate,
            }
        else:
            faults[type(outcome)].append(str(outcome or filename))
            rows[key]["status"] = str(Status.UNREADABLE if outcome else Status.MISSING)

    problems.add("Refused recordings", faults[RefusedAudio], "Correct the system's output.")
    if settings.missing == Missing.STOP or not samples:
        advice = "Supply them, or pass `--missing chance` to count them against the system."
        advice = advice if samples else "None is usable. Check the folder and the design."
        problems.add("Missing recordings", faults[type(None)], advice)
        problems.add("Unreadable recordings", faults[UnreadableAudio], advice)
    heard = pd.DataFrame.from_dict(rows, orient="index")
    return material.design.trials.join(heard, on="recording"), samples
