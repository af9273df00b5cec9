"""The silence around a word. A listener does not care how long it is, and the models do."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dalt_eval.base.audio import SAMPLE_RATE, Samples

CORPUS_SILENCE = SAMPLE_RATE // 2  # the samples of silence on each side of a word in the corpus
# A silence up to this many times longer or shorter than the corpus's is left alone.
TOLERATED_FACTOR = 2
# Silence is measured in blocks of 10 ms.
BLOCK = SAMPLE_RATE // 100
CLICK_BLOCKS = 3  # a sound that lasts no more than this many blocks is a click, and not speech

type Margins = tuple[int, int]  # numbers of samples before and after a sound


def loud_margins(samples: Samples) -> Margins:
    """The samples before and after the speech that stands well clear of any noise."""
    return _margins(samples)[1]


def fit_silence(samples: Samples, max_samples: int) -> Samples:
    """Give a clip the corpus's silence on a side where its own is far longer or shorter.

    In doubt the audio is left alone: only what is surely no speech is cut, and only a margin that
    is surely short is filled.
    """
    around_any_sound, around_loud_speech = _margins(samples)
    longest, shortest = CORPUS_SILENCE * TOLERATED_FACTOR, CORPUS_SILENCE / TOLERATED_FACTOR
    cut = [margin - CORPUS_SILENCE if margin > longest else 0 for margin in around_any_sound]
    kept = samples[cut[0] : len(samples) - cut[1]]
    room = (max_samples - len(kept)) // 2
    added = [min(CORPUS_SILENCE - n, room) if n < shortest else 0 for n in around_loud_speech]
    return np.pad(kept, added) if any(added) else kept


def _margins(samples: Samples) -> tuple[Margins, Margins]:
    """The margins around any sound above the background, and those around the loud speech."""
    blocks = np.pad(samples, (0, -len(samples) % BLOCK)).reshape(-1, BLOCK)
    power = np.pad(blocks.var(axis=1), CLICK_BLOCKS)
    # A running median takes out clicks.
    sustained = np.sort(sliding_window_view(power, 2 * CLICK_BLOCKS + 1))[:, CLICK_BLOCKS]
    levels_db = 10 * np.log10(np.maximum(sustained, 1e-20))
    floor, top = np.percentile(levels_db, 10), levels_db.max()

    def around(threshold_db: np.floating) -> Margins:
        is_on = levels_db >= threshold_db
        return int(is_on.argmax()) * BLOCK, int(is_on[::-1].argmax()) * BLOCK

    return around(max(floor + 6, top - 45)), around(max((floor + top) / 2, top - 25))
