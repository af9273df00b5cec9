"""What each sound of a recording is: a CAPE-V sentence, a sustained vowel, or something else.

Whisper's encoder describes each frame by the speech sound in it, much alike for every speaker. A
template is the mean such description, over PVQD, of one short step of a sentence, of one kind of
vowel, or of one kind of machine noise. The Viterbi algorithm finds the sequence of whole
sentences, vowels and other sound that fits the frames best.
"""

import hashlib
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from dalt_eval.base.audio import Samples
from dalt_eval.resources import RESOURCES
from dalt_eval.voice.acoustics.frames import HOP, Frames
from dalt_eval.voice.acoustics.spectra import TINY, Floats
from dalt_eval.voice.acoustics.tasks import (
    VOWEL_GAP_FRAMES,
    excerpt,
    is_sound,
    part_at,
    spans_of,
    with_margins,
)
from dalt_eval.voice.model.task_audio import ENCODER_FRAME, levelled
from dalt_eval.voice.recordings.segments import OTHER, SENTENCE, VOWEL, Part

if TYPE_CHECKING:
    from dalt_backends.embedding import LayerEmbedder

CAPEV_SENTENCES = (
    "The blue spot is on the key again.",
    "How hard did he hit him?",
    "We were away a year ago.",
    "We eat eggs every Easter.",
    "My mama makes lemon muffins.",
    "Peter will keep at the peak.",
)
# A template's label is the index of its sentence, or else marks a vowel or other sound.
VOWEL_LABEL, OTHER_LABEL = len(CAPEV_SENTENCES), len(CAPEV_SENTENCES) + 1
TEMPLATES = RESOURCES / "voice" / "templates.safetensors"
# The sentences are recognised from the output of this layer of Whisper's encoder.
LAYER = 6
# Other words fit some template in every frame, but in no sentence's order. So a frame counts as
# other sound with the cosine of its best template, less this margin.
OTHER_MARGIN = 0.25
# The Viterbi search pays these penalties for starting a new sentence or vowel, after a pause and
# in the middle of a sound.
COST_AFTER_PAUSE, COST_WITHIN_SOUND = 1.0, 3.0

type Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Templates:
    # The mean of the encoder's output, which is subtracted from each frame.
    centre: Floats
    # Linear discriminants that project the encoder's output into the space of the templates.
    projection: Floats
    # One unit vector for each template. A sentence's templates are in the order of speaking.
    vectors: Floats
    # Which sentence, or whether a vowel or a machine's noise, each template stands for.
    labels: Indices

    def cosines(self, encoded: Floats) -> Floats:
        """The cosine similarity of each frame of the encoder's output to each template."""
        return unit_rows((encoded - self.centre) @ self.projection) @ self.vectors.T


@cache
def shipped_templates() -> Templates:
    return Templates(**safetensors.numpy.load_file(TEMPLATES))


def templates_digest() -> str:
    """A hash of the shipped templates, so that cached proposals are not reused if they change."""
    return hashlib.sha256(shipped_templates().vectors.tobytes()).hexdigest()


def recognise(samples: Samples, frames: Frames, embedder: "LayerEmbedder") -> list[Part]:
    """Find the CAPE-V sentences, the vowels and the other sounds of a recording, in order."""
    numbers, encoded = encode_sounds(samples, frames, embedder)
    return parts_of(numbers, encoded, shipped_templates())


def encode_sounds(
    samples: Samples, frames: Frames, embedder: "LayerEmbedder"
) -> tuple[Indices, Floats]:
    """The numbers of the frames that hold sound, and the encoder's standardised output for each."""
    sound = is_sound(frames)
    if not sound.any():
        return np.zeros(0, np.intp), np.zeros((0, 0))
    kept = with_margins(sound)
    output = embedder.frames(levelled(excerpt(samples, spans_of(kept))), LAYER)
    centres = (np.flatnonzero(sound[kept]) + 0.5) * HOP
    encoded = output[(centres // ENCODER_FRAME).astype(int).clip(max=len(output) - 1)]
    encoded -= encoded.mean(axis=1, keepdims=True)
    return np.flatnonzero(sound), encoded / encoded.std(axis=1, keepdims=True)


def parts_of(numbers: Indices, encoded: Floats, templates: Templates) -> list[Part]:
    if not len(numbers):
        return []
    states, labels = best_path(numbers, encoded, templates)
    is_new = (np.diff(labels) != 0) | (np.diff(states) < 0)
    is_new |= _follows_pause(numbers)[1:] & (labels[1:] >= VOWEL_LABEL)
    parts = []
    for rows in np.split(np.arange(len(numbers)), np.flatnonzero(is_new) + 1):
        label, start, stop = labels[rows[0]], numbers[rows[0]], numbers[rows[-1]] + 1
        if label < VOWEL_LABEL:
            parts.append(part_at(SENTENCE, start, stop, CAPEV_SENTENCES[label]))
        else:
            parts.append(part_at(VOWEL if label == VOWEL_LABEL else OTHER, start, stop))
    return parts


def best_path(numbers: Indices, encoded: Floats, templates: Templates) -> tuple[Indices, Indices]:
    """Assign each frame to a sentence, a vowel or other sound, by the Viterbi algorithm.

    Each template of a sentence is a state, which lasts a frame or more and leads to the next. The
    last two states are a vowel and other sound. A part is entered only at its first state, and
    left only at its last.
    """
    cosines, known = templates.cosines(encoded), templates.labels
    as_vowel = cosines[:, known == VOWEL_LABEL].max(axis=1)
    as_machine = cosines[:, known == OTHER_LABEL].max(axis=1)
    as_other = np.maximum(as_machine, cosines.max(axis=1) - OTHER_MARGIN)
    gains = np.column_stack([cosines[:, known < VOWEL_LABEL], as_vowel, as_other])
    labels = np.r_[known[known < VOWEL_LABEL], VOWEL_LABEL, OTHER_LABEL]
    is_first = np.diff(labels, prepend=-1) != 0
    last_states = np.flatnonzero(np.diff(labels, append=-1))
    costs = np.where(_follows_pause(numbers), COST_AFTER_PAUSE, COST_WITHIN_SOUND)

    states = np.arange(len(labels))
    scores = np.where(is_first, gains[0], -np.inf)
    origins = []
    for gain, cost in zip(gains[1:], costs[1:], strict=True):
        best_last = last_states[scores[last_states].argmax()]
        previous = np.where(is_first, best_last, states - 1)
        on_moving = scores[previous] - np.where(is_first, cost, 0)
        origins.append(np.where(on_moving > scores, previous, states).astype(np.int16))
        scores = np.maximum(on_moving, scores) + gain
    path = [last_states[scores[last_states].argmax()]]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    best = np.array(path[::-1], np.intp)
    return best, labels[best]


def unit_rows(rows: Floats) -> Floats:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + TINY)


def _follows_pause(numbers: Indices) -> NDArray[np.bool_]:
    return np.diff(numbers, prepend=numbers[0]) > VOWEL_GAP_FRAMES
