"""Which parts of a recording are sustained vowels, and which are sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dalt_eval.base.audio import ACTIVE_RANGE_DB, SAMPLE_RATE, Samples
from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.tables import cell_name, numbers, read_tables
from dalt_eval.voice.acoustics.frames import FRAME_SECONDS, HOP_SECONDS, Frames
from dalt_eval.voice.ratings.identifiers import id_column, id_key, match_audio

VOWELS, SENTENCES = TASKS = ("vowels", "sentences")
MIN_SECONDS = (0.75, 2.5)  # of sound, in the vowels or in the sentences
STEADY_FRAMES = 31  # 0.78 s, longer than any sound of running speech
MAX_STEADY_DRIFT = 2.6  # the SD of the spectral envelope over those frames, in MFCC units
ENVELOPE_MFCCS = 6
MARGIN_FRAMES = 10  # 0.25 s of pause stays on each side of a sound
PAUSE_FRAMES = 7
MAX_PAUSE_SWING_DB = 5.0
EDITED_SILENCE_DB = -75.0
NOISE_MARGIN_DB, HIGHEST_FLOOR_DB = 6.0, -15.0
FADE = SAMPLE_RATE // 200  # 5 ms, so that a cut makes no click
TASK_WORDS = {"vowel": VOWELS, "sustained": VOWELS, "sentence": SENTENCES, "speech": SENTENCES}

type Mask = NDArray[np.bool_]  # a value for each frame
type Spans = Sequence[tuple[float, float]]  # start and end, in seconds
type Segments = Mapping[str, Spans]  # by task


def is_sustained(frames: Frames) -> Mask:
    """The frames of sounds that hold one spectral envelope. Voicing is not asked for."""
    envelope = np.column_stack([frames.contours[f"mfcc{i + 1}"] for i in range(ENVELOPE_MFCCS)])
    envelope = ndimage.uniform_filter1d(envelope, 3, axis=0)
    mean, square = (
        ndimage.uniform_filter1d(values, STEADY_FRAMES, axis=0)
        for values in (envelope, envelope**2)
    )
    window = np.ones(STEADY_FRAMES, bool)
    is_centre = ndimage.binary_erosion(frames.is_active, window)
    is_centre &= (square - mean**2).sum(axis=1) < MAX_STEADY_DRIFT**2
    is_steady = ndimage.binary_dilation(is_centre, window)
    sound = ndimage.label(frames.is_active)[0]
    share = np.bincount(sound, is_steady) / np.bincount(sound).clip(min=1)
    return is_steady | (share[sound] >= 0.5)  # with its onset and its end


def background_db(frames: Frames) -> float:
    """The steady noise in the pauses, against the loud frames; -inf without a pause."""
    level, size = frames.level_db, PAUSE_FRAMES
    swing_db = ndimage.maximum_filter1d(level, size) - ndimage.minimum_filter1d(level, size)
    is_pause = ndimage.binary_erosion(~frames.is_voiced, np.ones(size, bool))
    is_pause &= swing_db < MAX_PAUSE_SWING_DB
    is_recorded = level > EDITED_SILENCE_DB  # silence that was edited in says nothing of the room
    if not (is_pause & is_recorded).any():
        return -np.inf
    # A voiceless vowel passes for a pause too, but then the quietest frames lie far below it.
    return float(
        min(np.median(level[is_pause & is_recorded]), np.percentile(level[is_recorded], 10))
    )


def is_noise(frames: Frames) -> Mask:
    """Pauses that a noisy room lifts to where they would pass for sound. None in a quiet one."""
    floor_db = min(background_db(frames) + NOISE_MARGIN_DB, HIGHEST_FLOOR_DB)
    return (frames.level_db <= floor_db) & (floor_db > -ACTIVE_RANGE_DB)


def task_frames(frames: Frames, segments: Segments | None) -> tuple[Mask, Mask, Mask]:
    """The frames of both tasks, the vowels and the sentences, with every pause cut short.

    So the silence around and between the tasks does not change a rating.
    """
    frames = replace(frames, is_active=frames.is_active & ~is_noise(frames))
    if segments is None:
        is_vowel = is_sustained(frames)
        is_sentence = ~is_vowel
    else:
        is_vowel, is_sentence = (_within(frames.centres_s, segments[task]) for task in TASKS)
    vowel, sentence = frames.is_active & is_vowel, frames.is_active & is_sentence
    other, margin = frames.is_active & ~vowel & ~sentence, np.ones(2 * MARGIN_FRAMES + 1, bool)
    near_vowel, near_sentence = (ndimage.binary_dilation(own, margin) for own in (vowel, sentence))
    return (
        (near_vowel | near_sentence) & ~other,
        near_vowel & (vowel | ~frames.is_active),
        near_sentence & (sentence | ~frames.is_active),
    )


def spans_of(mask: Mask) -> Spans:
    lead = (FRAME_SECONDS - HOP_SECONDS) / 2
    runs = ndimage.find_objects(ndimage.label(mask)[0])
    return [(run.start * HOP_SECONDS + lead, run.stop * HOP_SECONDS + lead) for (run,) in runs]


def excerpt(samples: Samples, spans: Spans) -> Samples:
    """The spans, faded in and out, and joined."""
    parts = [np.zeros(0, np.float32)]
    for start_s, end_s in spans:
        part = samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]
        to_edge = np.minimum(np.arange(len(part)), np.arange(len(part))[::-1])
        parts.append(part * (to_edge / FADE).clip(max=1).astype(np.float32))
    return np.concatenate(parts)


def read_segments(path: Path, files: Sequence[Path]) -> dict[Path, Segments]:
    """A table with an id, `task` (vowel or sentence), and `start` and `end` in seconds."""
    table, *others = read_tables(
        path,
        lambda names: bool(id_column(names)) and {"task", "start", "end"} <= set(names),
        "the columns file, task, start and end",
    )
    if others or table.empty:
        raise DaltError(f"{path} must list the segments under one header, on one sheet.")
    ids = table[str(id_column(table.columns))]
    starts, ends = (numbers(table, name, blanks=()) for name in ("start", "end"))
    tasks = table["task"].str.casefold().str.extract(f"({'|'.join(TASK_WORDS)})")[0].map(TASK_WORDS)
    faults = [
        f"{cell_name(table, row, 'task')}: {table['task'][row]!r} is neither vowel nor sentence"
        for row in table.index[tasks.isna()]
    ] + [
        f"{cell_name(table, row, 'end')}: from {starts[row]:g} s to {ends[row]:g} s"
        for row in table.index[(starts < 0) | (ends <= starts)]
    ]
    if faults:
        raise DaltError(listing("These segments cannot be used", faults, "Correct them."))
    names = ids.map(id_key)
    cells = {n: cell_name(table, row, str(ids.name)) for row, n in names.drop_duplicates().items()}
    matching = match_audio(cells, files)
    if strays := [f"{cells[name]}: {name}" for name in matching.without_audio]:
        raise DaltError(listing("These ids match no recording", strays, "Correct or remove them."))
    segments: dict[Path, dict[str, list[tuple[float, float]]]] = {}
    for name, task, start, end in zip(names, tasks, starts, ends, strict=True):
        segments.setdefault(matching.files[name], {t: [] for t in TASKS})[task].append((start, end))
    return dict(segments)


def _within(times_s: NDArray[np.floating], spans: Spans) -> Mask:
    is_within = np.zeros(len(times_s), bool)
    for start, end in np.searchsorted(times_s, spans).reshape(-1, 2):
        is_within[start:end] = True
    return is_within
