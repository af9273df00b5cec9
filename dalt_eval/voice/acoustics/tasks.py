"""Which frames of a recording hold sound, which hold a sustained vowel, and how to cut them out."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dalt_eval.base.audio import ACTIVE_RANGE_DB, SAMPLE_RATE, Samples
from dalt_eval.voice.acoustics.frames import FRAME_SECONDS, HOP_SECONDS, MIN_FRAMES, Frames
from dalt_eval.voice.acoustics.pitch import runs
from dalt_eval.voice.recordings.segments import SENTENCE, VOWEL, Part

VOWELS, SENTENCES = TASKS = ("vowels", "sentences")
# A vowel, or speech, is measured only if it has at least this many seconds of sound.
MIN_VOWEL_SECONDS, MIN_SPEECH_SECONDS = 0.75, 2.5
# A sustained vowel stays steady for 0.78 s, which is longer than any sound of running speech.
STEADY_FRAMES = 31
# A sound is steady if the SD of its spectral envelope, in MFCC units, is below this.
MAX_STEADY_DRIFT = 2.6
ENVELOPE_MFCCS = 6
MARGIN_FRAMES = 10  # 0.25 s of pause stays on each side of a sound that is cut out
VOWEL_GAP_FRAMES = 6  # a silence of 0.15 s separates two vowels; a shorter one is a voice break
PAUSE_FRAMES = 7  # the shortest pause in which the background noise is measured
MAX_PAUSE_SWING_DB = 5.0
EDITED_SILENCE_DB = -75.0
NOISE_MARGIN_DB, HIGHEST_FLOOR_DB = 6.0, -15.0
FADE = SAMPLE_RATE // 200  # a fade of 5 ms, so that a cut makes no click

# A mask has one boolean for each analysis frame of a recording.
type Mask = NDArray[np.bool_]
# Spans are pairs of a start and an end time, in seconds.
type Spans = Sequence[tuple[float, float]]


def steady_parts(frames: Frames) -> list[Part]:
    """Split a recording into vowels, which are its steady sounds, and the speech between them."""
    sound = is_sound(frames)
    is_steady = _is_steady(frames, sound)
    parts = vowels_in(sound & is_steady)
    for start, stop in runs(~is_steady):
        speech = (start + np.flatnonzero(sound[start:stop])).tolist()
        # A sound shorter than 0.2 s is a click or the onset of a vowel, and does not count as
        # speech.
        if len(speech) >= MIN_FRAMES:
            parts.append(part_at(SENTENCE, speech[0], speech[-1] + 1))
    return sorted(parts, key=lambda part: part.start_s)


def vowels_in(sound: Mask) -> list[Part]:
    """Make a vowel part of each run of sounding frames that no pause interrupts."""
    return [part_at(VOWEL, start, stop) for start, stop in runs(bridged(sound, VOWEL_GAP_FRAMES))]


def bridged(mask: Mask, n_frames: int) -> Mask:
    """Fill each gap of fewer than `n_frames` False values in a boolean array."""
    padded = np.pad(mask, n_frames)
    return ndimage.binary_closing(padded, np.ones(n_frames, bool))[n_frames:-n_frames]


def part_at(task: str, start: int, stop: int, note: str = "") -> Part:
    """Make a part of a recording from a range of frames, with times rounded to 0.01 s."""
    return Part(task, round(_edge_s(start), 2), round(_edge_s(stop), 2), note)


def frames_in(frames: Frames, parts: Iterable[Part]) -> Mask:
    centres_s = frames.centres_s
    mask = np.zeros(len(centres_s), bool)
    for part in parts:
        mask |= (part.start_s <= centres_s) & (centres_s < part.end_s)
    return mask


def is_sound(frames: Frames) -> Mask:
    """The frames that are neither a pause nor background noise."""
    return frames.is_active & ~is_noise(frames)


def is_noise(frames: Frames) -> Mask:
    """The pauses that background noise makes loud enough to pass for sound, if there are any."""
    floor_db = min(background_db(frames) + NOISE_MARGIN_DB, HIGHEST_FLOOR_DB)
    return (frames.level_db <= floor_db) & (floor_db > -ACTIVE_RANGE_DB)


def background_db(frames: Frames, is_vowel: Mask | None = None) -> float:
    """The level of the steady noise in the pauses, against the loud frames; -inf without a pause.

    A very breathy vowel is also a steady noise, so the frames of known vowels are not pauses.
    """
    level, size = frames.level_db, PAUSE_FRAMES
    swing_db = ndimage.maximum_filter1d(level, size) - ndimage.minimum_filter1d(level, size)
    is_pause = ndimage.binary_erosion(~frames.is_voiced, np.ones(size, bool))
    is_pause &= swing_db < MAX_PAUSE_SWING_DB
    if is_vowel is not None:
        is_pause &= ~is_vowel
    # Digital silence that an editor inserted says nothing about the room's noise.
    is_recorded = level > EDITED_SILENCE_DB
    if not (is_pause & is_recorded).any():
        return -np.inf
    # The background is no louder than the quietest tenth of the recording.
    quietest_db = np.percentile(level[is_recorded], 10)
    return float(min(np.median(level[is_pause & is_recorded]), quietest_db))


def with_margins(mask: Mask) -> Mask:
    return ndimage.binary_dilation(mask, np.ones(2 * MARGIN_FRAMES + 1, bool))


def spans_of(mask: Mask) -> Spans:
    return [(_edge_s(start), _edge_s(stop)) for start, stop in runs(mask)]


def excerpt(samples: Samples, spans: Spans) -> Samples:
    """Cut the given spans out of a recording, fade their edges, and join them."""
    pieces = [np.zeros(0, np.float32)]
    for start_s, end_s in spans:
        piece = samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]
        to_edge = np.minimum(np.arange(len(piece)), np.arange(len(piece))[::-1])
        pieces.append(piece * (to_edge / FADE).clip(max=1).astype(np.float32))
    return np.concatenate(pieces)


def _edge_s(frame: int) -> float:
    """The time halfway between the centre of a frame and that of the one before."""
    return float(frame * HOP_SECONDS + (FRAME_SECONDS - HOP_SECONDS) / 2)


def _is_steady(frames: Frames, sound: Mask) -> Mask:
    """The frames of sounds that hold one spectral envelope, whether they are voiced or not."""
    envelope = np.column_stack([frames.contours[f"mfcc{i + 1}"] for i in range(ENVELOPE_MFCCS)])
    envelope = ndimage.uniform_filter1d(envelope, 3, axis=0)
    mean = ndimage.uniform_filter1d(envelope, STEADY_FRAMES, axis=0)
    mean_square = ndimage.uniform_filter1d(envelope**2, STEADY_FRAMES, axis=0)
    window = np.ones(STEADY_FRAMES, bool)
    is_centre = ndimage.binary_erosion(sound, window)
    is_centre &= (mean_square - mean**2).sum(axis=1) < MAX_STEADY_DRIFT**2
    is_steady = ndimage.binary_dilation(is_centre, window)
    # A sound that is steady for half of its length counts whole, with its onset and its end.
    numbers = ndimage.label(sound)[0]
    steady_share = np.bincount(numbers, is_steady) / np.bincount(numbers).clip(min=1)
    return is_steady | (steady_share[numbers] >= 0.5)
