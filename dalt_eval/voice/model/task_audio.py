"""A visit's audio split into its vowels and its sentences, and the models' inputs from each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, SAMPLE_RATE, Samples, active_level_dbfs
from dalt_eval.voice.acoustics.features import describe
from dalt_eval.voice.acoustics.frames import HOP, HOP_SECONDS, MIN_FRAMES, Frames, analyse_frames
from dalt_eval.voice.acoustics.spectra import Floats
from dalt_eval.voice.acoustics.tasks import (
    Mask,
    excerpt,
    frames_in,
    is_noise,
    spans_of,
    with_margins,
)
from dalt_eval.voice.recordings.segments import SENTENCE, Part

if TYPE_CHECKING:
    from dalt_backends.embedding import LayerEmbedder

# Whisper's encoder gives one frame for every 320 samples, which is 20 ms.
ENCODER_FRAME = SAMPLE_RATE // 50
# This is added to a GELU unit's mean before its logarithm is taken, since GELU goes down to -0.17.
LOG_OFFSET = 0.2


@dataclass(frozen=True, eq=False)
class TaskAudio:
    samples: Samples
    # A brief analysis of the audio, with each frame's level, pitch and MFCCs.
    frames: Frames
    is_sound: Mask  # the frames in which the patient is heard
    # Two masks, of the vowels' and of the sentences' frames, with up to 0.25 s of pause around
    # them.
    tasks: Mask

    @classmethod
    def of(cls, samples: Samples, parts: Sequence[Part]) -> Self:
        """Find the frames of the vowels and sentences in the given parts, with long pauses cut
        short.
        """
        frames = analyse_frames(samples, is_brief=True)
        in_vowels = frames_in(frames, [part for part in parts if part.is_vowel])
        in_sentences = frames_in(frames, [part for part in parts if part.task == SENTENCE])
        is_signal = ~is_noise(frames)
        # The patient's own level decides what is a pause, however loud anyone else is.
        is_sound = frames.within(in_vowels | in_sentences).is_active & is_signal
        is_pause = ~is_sound & ~(frames.is_active & is_signal)
        sounds = [is_sound & in_vowels, is_sound & in_sentences]
        tasks = [sound | (with_margins(sound) & is_pause) for sound in sounds]
        return cls(samples, frames, is_sound, np.array(tasks))

    @property
    def both(self) -> Mask:
        return self.tasks.any(axis=0)

    @property
    def seconds(self) -> Floats:
        """How long the patient is heard in the vowels, and in the sentences."""
        return np.sum(self.tasks & self.is_sound, axis=1) * HOP_SECONDS

    def half(self) -> Self:
        """Keep the first or the second half of each task, by the parity of the number of frames."""
        keeps_second = len(self.is_sound) % 2 == 1
        counts = np.cumsum(self.tasks & self.is_sound, axis=1)
        is_second = counts > counts[:, -1:] / 2
        return replace(self, tasks=self.tasks & (is_second == keeps_second))

    def descriptors(self, source_rate: int) -> NDArray[np.float32]:
        """The acoustic descriptors of both tasks together, of the vowels, and of the sentences."""
        both, is_signal = self.both, ~is_noise(self.frames)
        frames = analyse_frames(excerpt(self.samples, spans_of(both)))
        rows = []
        for task in (both, *self.tasks):
            mask = (task & is_signal)[both][: len(frames.f0_hz)]
            rows.append(list(describe(frames.within(mask), source_rate).values.values()))
        return np.array(rows, np.float32)

    def embeddings(self, embedder: "LayerEmbedder", size: int) -> NDArray[np.float32]:
        """The encoder's embeddings of the vowels and of the sentences; NaN for an absent task."""
        embeddings = np.full((len(self.tasks), size), np.nan, np.float32)
        for row, task in enumerate(self.tasks):
            if np.sum(task & self.is_sound) >= MIN_FRAMES:
                samples = levelled(excerpt(self.samples, spans_of(task)))
                centres = (np.arange(len(samples) // ENCODER_FRAME) + 0.5) * ENCODER_FRAME
                is_counted = self.is_sound[task][(centres // HOP).astype(int)]
                activity = embedder.activity(samples, is_counted).ravel()[-size:]
                embeddings[row] = np.log(activity + LOG_OFFSET)
        return embeddings

    def whole_embedding(self, embedder: "LayerEmbedder") -> NDArray[np.float32]:
        """The input of a model stored by 0.1.0: both tasks at once, with their pauses."""
        return embedder.embed(excerpt(levelled(self.samples), spans_of(self.both))).ravel()


def levelled(samples: Samples) -> Samples:
    return samples * np.float32(10 ** ((DEFAULT_LEVEL_DBFS - active_level_dbfs(samples)) / 20))
