"""The silence around a word. A listener does not care how long it is, and the models do."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dalt_eval.base.audio import SAMPLE_RATE, Samples

CORPUS_SILENCE = SAMPLE_RATE // 2  # samples, on each side
FAR = 2  # times more or less than that
BLOCK = SAMPLE_RATE // 100
CLICK_BLOCKS = 3  # a sound that lasts no longer is not speech


def loud_margins(samples: Samples) -> tuple[int, int]:
    """Samples before and after the speech that stands well clear of any noise."""
    return _margins(samples)[1]


def fit_silence(samples: Samples, max_samples: int) -> Samples:
    """Bring a lead or tail that is far from the corpus's to it.

    Either way, doubt leaves the audio alone: only what is surely no speech is cut, and only a
    margin that is surely short is filled.
    """
    quiet, loud = _margins(samples)
    start, end = (n - CORPUS_SILENCE if n > CORPUS_SILENCE * FAR else 0 for n in quiet)
    kept = samples[start : len(samples) - end]
    room = (max_samples - len(kept)) // 2
    added = [min(CORPUS_SILENCE - n, room) if n < CORPUS_SILENCE / FAR else 0 for n in loud]
    return np.pad(kept, added) if any(added) else kept


def _margins(samples: Samples) -> list[tuple[int, int]]:
    """Samples before and after: any sound above the background, and the loud speech."""
    blocks = np.pad(samples, (0, -len(samples) % BLOCK)).reshape(-1, BLOCK)
    power = np.pad(blocks.var(axis=1), CLICK_BLOCKS)
    sustained = np.sort(sliding_window_view(power, 2 * CLICK_BLOCKS + 1))[:, CLICK_BLOCKS]
    levels = 10 * np.log10(np.maximum(sustained, 1e-20))
    floor, top = np.percentile(levels, 10), levels.max()
    sounds = levels >= max(floor + 6, top - 45), levels >= max((floor + top) / 2, top - 25)
    return [(int(is_on.argmax()) * BLOCK, int(is_on[::-1].argmax()) * BLOCK) for is_on in sounds]
