"""From files to the table of descriptors: of each whole recording, its vowels and its sentences."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from dalt_eval.base.arguments import forgiving
from dalt_eval.base.audio import Samples, read_mono
from dalt_eval.base.decoding import RefusedAudio, UnreadableAudio
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.acoustics.features import FEATURES, Measures, describe, not_measured
from dalt_eval.voice.acoustics.frames import HOP_SECONDS, analyse_frames
from dalt_eval.voice.acoustics.recordings import MAX_VOICE_SECONDS, find_recordings, read_voice
from dalt_eval.voice.acoustics.tasks import (
    MIN_SECONDS,
    SENTENCES,
    TASKS,
    VOWELS,
    Mask,
    Segments,
    is_noise,
    read_segments,
    spans_of,
    task_frames,
)
from dalt_eval.voice.workers import in_workers

WHOLE = "whole"
PREFIXES = {WHOLE: "", VOWELS: "vowels_", SENTENCES: "sentences_"}
COLUMNS = (
    *("file", *FEATURES, "seconds", "source_rate_hz", "not_measured", "error"),
    *(PREFIXES[task] + name for task in TASKS for name in ("seconds", *FEATURES, "not_measured")),
)
PRAAT_COLUMNS = (
    *(f"{prefix}praat_{name}_db" for prefix in PREFIXES.values() for name in ("cpps", "hnr")),
    "praat_avqi",
)
MAX_PRAAT_SECONDS = 180  # Praat holds 2 MB of cepstra for each second
MIN_AVQI_RATE_HZ = 20_000  # it reads the spectrum up to 10 kHz
MAX_GAP_FRAMES = 10  # a shorter silence belongs to its sentence, as a stop's closure does

type Row = dict[str, Any]


@forgiving
def feature_table(
    files: Sequence[Path],
    *,
    segments: Path | None = None,
    praat: bool = False,
    progress: Progress = no_progress,
    jobs: int | None = None,
    keep_unreadable: bool = False,
) -> pd.DataFrame:
    """A row of COLUMNS for each file, or each in a folder, on `jobs` processes (default: all).

    Files that cannot be read raise one DaltError; with `keep_unreadable` their rows say why.
    """
    if praat and not find_spec("parselmouth"):
        raise DaltError("Praat's measures need the extra `praat` (GPL): `uv sync --extra praat`.")
    files = find_recordings(files)
    marked = read_segments(segments, files) if segments else {}
    calls = [(file.absolute(), marked.get(file), praat) for file in files]
    rows = in_workers(_row, calls, jobs, progress("Measuring voices", len(files)))
    table = pd.DataFrame(list(rows), columns=COLUMNS + PRAAT_COLUMNS * praat)
    table["file"] = [str(file) for file in files]
    table["source_rate_hz"] = table["source_rate_hz"].astype("Int64")
    if not keep_unreadable:
        check_all_read(table)
    return table


def by_task(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each task that was found; for a file without one, a row for the whole."""
    parts = []
    for task, least in zip(TASKS, MIN_SECONDS, strict=True):
        names = {c: c.removeprefix(PREFIXES[task]) for c in table if c.startswith(PREFIXES[task])}
        part = table[["file", *names]].rename(columns=names)
        parts.append(part[part["seconds"] >= least].assign(task=task))
    rows = pd.concat(parts)
    rest = table.drop(rows.index).assign(task=WHOLE)
    names_in_order = ["file", "task", *rows.columns.drop(["file", "task"])]
    return pd.concat([rows, rest])[names_in_order].sort_index(kind="stable").reset_index(drop=True)


def check_all_read(table: pd.DataFrame) -> None:
    if errors := [error for error in table["error"] if error]:
        headline = f"{counted(len(errors), 'file')} of {len(table):,} could not be measured"
        raise DaltError(listing(headline, errors, "Replace or remove them, and run again."))


def _row(path: Path, segments: Segments | None, with_praat: bool) -> Row:
    try:
        audio = read_voice(path)
    except (UnreadableAudio, RefusedAudio) as error:
        reasons = {f"{prefix}not_measured": "not read (all)" for prefix in PREFIXES.values()}
        return reasons | {"error": str(error)}
    frames = analyse_frames(audio.samples * (not audio.is_silent))
    parts = {WHOLE: _part(audio.seconds, describe(frames, audio.source_rate))}
    sounds, masks = {}, task_frames(frames, segments)[1:] & ~is_noise(frames)
    for task, mask, least in zip(TASKS, masks, MIN_SECONDS, strict=True):
        if (seconds := np.sum(mask & frames.is_active) * HOP_SECONDS) < least:
            parts[task] = _part(seconds, not_measured(f"under {least:g} s of {task}"))
        else:
            parts[task] = _part(seconds, describe(frames.within(mask), audio.source_rate))
            sounds[task] = mask & frames.is_active
    if with_praat and not audio.is_silent:
        _add_praat(parts, path, sounds)
    row = {PREFIXES[task] + name: v for task, part in parts.items() for name, v in part.items()}
    return row | {"source_rate_hz": audio.source_rate, "error": ""}


def _part(seconds: float, measures: Measures) -> Row:
    return measures.values | {"seconds": seconds, "not_measured": _explain(measures)}


def _add_praat(parts: dict[str, Row], path: Path, sounds: dict[str, Mask]) -> None:
    """Praat answers for any sound, so it is asked only where our own measure can be taken."""
    from dalt_eval.voice.acoustics import praat

    samples, rate = read_mono(path, MAX_VOICE_SECONDS)
    pieces = {task: _pieces(samples, rate, sound) for task, sound in sounds.items()}
    measured = {}
    for task, joined in {WHOLE: samples, **{t: np.hstack(p) for t, p in pieces.items()}}.items():
        part = parts[task]
        if len(joined) > MAX_PRAAT_SECONDS * rate:
            reason = f"over {MAX_PRAAT_SECONDS} s (praat*)"
            part["not_measured"] = "; ".join(filter(None, [part["not_measured"], reason]))
            continue
        for name, measure in (("cpps", praat.cpps), ("hnr", praat.hnr)):
            if np.isfinite(part[f"{name}_db_mean"]):
                part[f"praat_{name}_db"] = measure(joined, rate)
        if "praat_cpps_db" in part:
            measured[task] = joined
    if measured.keys() >= set(TASKS) and rate >= MIN_AVQI_RATE_HZ:
        vowels = [piece for piece in pieces[VOWELS] if len(piece) >= MIN_SECONDS[0] * rate]
        if vowels:
            parts[WHOLE]["praat_avqi"] = praat.avqi(vowels[0], measured[SENTENCES], rate)


def _pieces(samples: Samples, rate: int, sound: Mask) -> list[Samples]:
    spans = spans_of(sound | ndimage.binary_closing(sound, np.ones(MAX_GAP_FRAMES)))
    return [samples[round(start * rate) : round(end * rate)] for start, end in spans]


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
