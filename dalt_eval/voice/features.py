"""From files to the table of descriptors: a row for each vowel, and one for a file's speech."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dalt_eval.base.arguments import user_facing
from dalt_eval.base.audio import Samples, mix, resample
from dalt_eval.base.choices import Visits
from dalt_eval.base.decoding import AudioFault
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.acoustics.features import FEATURES, Measures, describe
from dalt_eval.voice.acoustics.frames import HOP_SECONDS, Frames, analyse_frames
from dalt_eval.voice.acoustics.tasks import (
    MIN_SPEECH_SECONDS,
    MIN_VOWEL_SECONDS,
    Mask,
    bridged,
    frames_in,
    is_noise,
    is_sound,
    spans_of,
    steady_parts,
    vowels_in,
    with_margins,
)
from dalt_eval.voice.recordings.files import ASK_FOR_CHANNEL, ChannelsDiffer, read_channel
from dalt_eval.voice.recordings.segments import SENTENCE, VOWEL, Part
from dalt_eval.voice.recordings.visits import Take, Visit, find_visits
from dalt_eval.voice.workers import in_workers

# A file in which neither a vowel nor speech is found gets one row, with this as its task.
WHOLE = "whole"
CLINICAL_FEATURES = (
    *("f0_median_hz", "f0_sd_semitones", "cpps_db_mean", "cpps_db_sd", "hnr_db_mean"),
    *("jitter_local_pct", "jitter_rap_pct", "shimmer_local_pct", "shimmer_db"),
    *("lh4000_db_mean", "csid_analogue", "voiced_fraction"),
)
PART_COLUMNS = ("file", "task", "start", "end", "seconds", "declared")
PRAAT_COLUMNS = ("praat_cpps_db", "praat_hnr_db", "praat_avqi")
# Praat needs 2 MB of memory for each second of audio, so it is not given longer parts.
MAX_PRAAT_SECONDS = 180
MIN_AVQI_RATE_HZ = 20_000  # the AVQI reads the spectrum up to 10 kHz
# A silence shorter than 0.25 s belongs to its sentence, as the closure of a stop does.
SPEECH_GAP_FRAMES = 10

type FeatureRow = dict[str, Any]


@dataclass(frozen=True, eq=False)
class _MeasuredPart:
    """A row of the feature table with its audio: one vowel, or all the speech of a file."""

    take: Take
    row: FeatureRow
    # The part's audio for Praat, at the file's own sample rate. It is empty if Praat is not used.
    samples: Samples
    rate: int


@user_facing
def feature_table(
    files: Sequence[Path],
    *,
    visits: Visits = Visits.FILE,
    segments: Path | None = None,
    channel: int | None = None,
    praat: bool = False,
    progress: Progress = no_progress,
    jobs: int | None = None,
    keep_unreadable: bool = False,
) -> pd.DataFrame:
    """Measure files, and the recordings in folders, on `jobs` processes (default: one a core).

    Files that cannot be read raise one DaltError; with `keep_unreadable` their rows say why.
    """
    if praat and not find_spec("parselmouth"):
        raise DaltError("Praat's measures need the extra `praat` (GPL): `uv sync --extra praat`.")
    found = find_visits(files, visits, segments, channel)
    calls = [(visit.absolute(), praat) for visit in found]
    results = in_workers(_visit_rows, calls, jobs, progress("Measuring voices", len(found)))
    names = {take.path.absolute(): str(take.path) for visit in found for take in visit.takes}
    rows = [row | {"file": names[row["file"]]} for own in results for row in own]
    for row in rows:
        row["error"] = row["error"] and f"{row['file']}: {row['error']}"

    columns = [*PART_COLUMNS, *CLINICAL_FEATURES]
    if praat:
        columns += PRAAT_COLUMNS
    columns += [name for name in FEATURES if name not in CLINICAL_FEATURES]
    table = pd.DataFrame(rows, columns=[*columns, "source_rate_hz", "not_measured", "error"])
    table["source_rate_hz"] = table["source_rate_hz"].astype("Int64")
    if not keep_unreadable:
        check_all_read(table)
    return table


def check_all_read(table: pd.DataFrame) -> None:
    if errors := [error for error in table["error"] if error]:
        count = f"{counted(len(errors), 'file')} of {table['file'].nunique():,}"
        raise DaltError(listing(f"{count} could not be measured", errors))


def _visit_rows(visit: Visit, with_praat: bool) -> list[FeatureRow]:
    rows, measured = [], []
    for take in visit.takes:
        try:
            own = _measure_take(take, with_praat)
        except AudioFault as error:
            fault = error.fault + (f". {ASK_FOR_CHANNEL}" if type(error) is ChannelsDiffer else "")
            rows.append({"file": take.path, "not_measured": "not read (all)", "error": fault})
        else:
            measured += own
            rows += [part.row for part in own]
    if with_praat:
        _add_praat(measured)
        if len(measured) == len(rows):
            _add_avqi(measured)
    return rows


def _measure_take(take: Take, with_praat: bool) -> list[_MeasuredPart]:
    audio = take.read()
    frames = analyse_frames(np.zeros_like(audio.samples) if audio.is_silent else audio.samples)
    is_signal = ~is_noise(frames)
    original, rate = np.zeros(0, np.float32), audio.source_rate
    if with_praat:
        original = mix(read_channel(take.path, take.channel)[0])

    measured = []
    for task, mask in _masks(take, frames):
        own = frames.within(mask & is_signal)
        measures = describe(own, audio.source_rate)
        spans = spans_of(bridged(own.is_active, SPEECH_GAP_FRAMES))
        row = measures.values | {
            "file": take.path,
            "task": task,
            "start": round(spans[0][0], 2) if spans else np.nan,
            "end": round(spans[-1][1], 2) if spans else np.nan,
            "seconds": own.is_active.sum() * HOP_SECONDS,
            "declared": take.is_declared,
            "source_rate_hz": audio.source_rate,
            "not_measured": _explain(measures),
            "error": "",
        }
        pieces = [original[round(start * rate) : round(end * rate)] for start, end in spans]
        measured.append(_MeasuredPart(take, row, np.concatenate([original[:0], *pieces]), rate))
    return measured


def _masks(take: Take, frames: Frames) -> list[tuple[str, Mask]]:
    """The task and the frames of each vowel in a file, and of its speech, in order of time."""
    parts = take.parts if take.is_declared else steady_parts(frames)
    sound = is_sound(frames)
    masks = []
    for part in parts:
        if part.is_vowel:
            masks += [(part.task, frames_in(frames, [own])) for own in _apart(part, sound)]
    speech = frames_in(frames, [part for part in parts if part.task == SENTENCE])
    if speech.any():
        masks.append((SENTENCE, speech))
    if take.is_declared:
        masks = masks or [(WHOLE, np.zeros_like(sound))]
    else:
        least_s = {VOWEL: MIN_VOWEL_SECONDS, SENTENCE: MIN_SPEECH_SECONDS}
        masks = [
            (task, mask | (with_margins(mask & sound) & ~sound))
            for task, mask in masks
            if np.sum(mask & sound) * HOP_SECONDS >= least_s[task]
        ]
        masks = masks or [(WHOLE, np.ones_like(sound))]
    return sorted(masks, key=lambda pair: int(np.argmax(pair[1])))


def _apart(vowel: Part, sound: Mask) -> list[Part]:
    """Split a file that is declared a vowel as a whole into the vowels that pauses separate."""
    if math.isfinite(vowel.end_s):
        return [vowel]
    held = [part for part in vowels_in(sound) if part.seconds >= MIN_VOWEL_SECONDS]
    return held if len(held) > 1 else [vowel]


def _add_praat(measured: Sequence[_MeasuredPart]) -> None:
    """Add Praat's measures to each row in which our own version of the measure could be taken."""
    from dalt_eval.voice.acoustics import praat

    for part in measured:
        if len(part.samples) > MAX_PRAAT_SECONDS * part.rate:
            _note_gap(part.row, f"over {MAX_PRAAT_SECONDS} s (praat*)")
            continue
        if np.isfinite(part.row["cpps_db_mean"]):
            part.row["praat_cpps_db"] = praat.cpps(part.samples, part.rate)
        if np.isfinite(part.row["hnr_db_mean"]):
            part.row["praat_hnr_db"] = praat.hnr(part.samples, part.rate)


def _add_avqi(measured: Sequence[_MeasuredPart]) -> None:
    """Give each /a/ of a visit the AVQI of that vowel joined to the visit's speech."""
    from dalt_eval.voice.acoustics import praat

    usable = [part for part in measured if "praat_cpps_db" in part.row]
    speech = [part for part in usable if part.row["task"] == SENTENCE]
    vowels = [part for part in usable if part.row["task"] == "a"]
    is_named = bool(vowels)
    vowels = vowels or [part for part in usable if part.row["task"] == VOWEL]
    if not (speech and vowels):
        return
    used = [*vowels, *speech]
    undeclared_files = [part.take.path for part in measured if not part.take.is_declared]
    reason = ""
    if min(part.rate for part in used) < MIN_AVQI_RATE_HZ:
        reason = f"sampled below {MIN_AVQI_RATE_HZ} Hz"
    elif len(vowels) > 1 and not is_named:
        reason = "several vowels; declare the /a/ with --segments"
    elif any(undeclared_files.count(part.take.path) > 1 for part in used):
        reason = "the speech beside the vowel may be a clinician's; declare both with --segments"
    for vowel in vowels:
        if reason:
            _note_gap(vowel.row, f"{reason} (praat_avqi)")
        else:
            joined = np.concatenate([resample(s.samples, s.rate, vowel.rate) for s in speech])
            vowel.row["praat_avqi"] = praat.avqi(vowel.samples, joined, vowel.rate)


def _note_gap(row: FeatureRow, reason: str) -> None:
    row["not_measured"] = f"{row['not_measured']}; {reason}" if row["not_measured"] else reason


def _explain(measures: Measures) -> str:
    """Say which descriptors could not be measured and why, as in "too few cycles (jitter*)"."""
    explanations = []
    for reason in dict.fromkeys(measures.reasons.values()):
        lost = [name for name in FEATURES if measures.reasons.get(name) == reason]
        kept_families = {_family(name) for name in FEATURES if name not in lost}
        labels = [name if _family(name) in kept_families else f"{_family(name)}*" for name in lost]
        names = " ".join(dict.fromkeys(labels)) if kept_families else "all"
        explanations.append(f"{reason} ({names})")
    return "; ".join(explanations)


def _family(name: str) -> str:
    """The start that a descriptor's name shares with its kin, such as `jitter` or `voiced_cpp`."""
    if name.startswith("mfcc"):
        return "mfcc"
    n_words = 2 if name.startswith("voiced") else 1
    return "_".join(name.split("_")[:n_words])
