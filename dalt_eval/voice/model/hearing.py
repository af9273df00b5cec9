"""One stretch of audio, split into tasks, with its embeddings and descriptors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, SAMPLE_RATE, Samples, active_level_dbfs
from dalt_eval.voice.acoustics.features import describe
from dalt_eval.voice.acoustics.frames import HOP, HOP_SECONDS, MIN_FRAMES, Frames, analyse_frames
from dalt_eval.voice.acoustics.spectra import Floats
from dalt_eval.voice.acoustics.tasks import Mask, Segments, excerpt, is_noise, spans_of, task_frames

if TYPE_CHECKING:
    from dalt_backends.embedding import LayerEmbedder

ENCODER_FRAME = SAMPLE_RATE // 50
LOG_OFFSET = 0.2  # a GELU unit goes no lower than -0.17


class Unratable(Exception):
    """Audio that can be read, but not rated."""


@dataclass(frozen=True, eq=False)
class Hearing:
    samples: Samples
    frames: Frames  # a brief analysis
    both: Mask  # the frames of the tasks, with their pauses cut short
    tasks: tuple[Mask, ...]  # the same for each of TASKS

    @classmethod
    def of(cls, samples: Samples, segments: Segments | None) -> Self:
        frames = analyse_frames(samples, is_brief=True)
        both, *tasks = task_frames(frames, segments)
        return cls(samples, frames, both, tuple(tasks))

    @cached_property
    def is_sound(self) -> Mask:
        return self.frames.is_active & ~is_noise(self.frames)

    @property
    def seconds(self) -> Floats:
        """Of sound, in each task."""
        return np.sum(self.tasks & self.is_sound, axis=1) * HOP_SECONDS

    def half(self) -> Self:
        """With half of the sound of each task: the first or the second, as chance has it."""
        is_second = len(self.both) % 2 == 1
        counts = np.cumsum(self.tasks & self.is_sound, axis=1)
        tasks = self.tasks & ((counts > counts[:, -1:] / 2) == is_second)
        return replace(self, both=tasks.any(axis=0), tasks=tuple(tasks))

    def descriptors(self, source_rate: int) -> NDArray[np.float32]:
        """(PARTS, FEATURES)"""
        full = analyse_frames(excerpt(self.samples, spans_of(self.both)))
        masks = ((self.both, *self.tasks) & ~is_noise(self.frames))[:, self.both]
        found = [describe(full.within(mask[: len(full.f0_hz)]), source_rate) for mask in masks]
        return np.array([list(measures.values.values()) for measures in found], np.float32)

    def embeddings(self, embedder: "LayerEmbedder", size: int) -> NDArray[np.float32]:
        """(TASKS, size): each task's sounds, heard apart and at their own level. NaN without it."""
        found = np.full((len(self.tasks), size), np.nan, np.float32)
        for row, task in zip(found, self.tasks, strict=True):
            if np.sum(task & self.is_sound) >= MIN_FRAMES:
                heard = levelled(excerpt(self.samples, spans_of(task)))
                centres = (np.arange(len(heard) // ENCODER_FRAME) + 0.5) * ENCODER_FRAME
                is_counted = self.is_sound[task][(centres // HOP).astype(int)]
                row[:] = np.log(embedder.activity(heard, is_counted).ravel()[-size:] + LOG_OFFSET)
        return found

    def whole_embedding(self, embedder: "LayerEmbedder") -> NDArray[np.float32]:
        """What the models of 0.1.0 take: both tasks at once, pauses and all."""
        return embedder.embed(excerpt(levelled(self.samples), spans_of(self.both))).ravel()


def levelled(samples: Samples) -> Samples:
    return samples * np.float32(10 ** ((DEFAULT_LEVEL_DBFS - active_level_dbfs(samples)) / 20))
