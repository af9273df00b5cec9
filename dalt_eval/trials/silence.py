"""The silence around a word. A listener does not care how long it is, and the models do."""

import numpy as np

from dalt_eval.base.audio import LEVEL_FRAME, SAMPLE_RATE, Samples, frame_power

CORPUS_SILENCE = SAMPLE_RATE // 2  # samples, on each side
FAR = 2  # times more or less than that


def loud_margins(samples: Samples) -> tuple[int, int]:
    """Samples before and after the speech that stands well clear of any noise."""
    power, floor, top = _levels(samples)
    return _margins(power >= max((floor + top) / 2, top - 25))


def fit_silence(samples: Samples, max_samples: int) -> Samples:
    """Bring a lead or tail that is far from the corpus's to it.

    Either way, doubt leaves the audio alone: only what is surely no speech is cut, and only a
    margin that is surely short is filled.
    """
    power, floor, top = _levels(samples)
    quiet = _margins(power >= np.clip(floor + 10, top - 45, top - 25))
    start, end = (n - CORPUS_SILENCE if n > CORPUS_SILENCE * FAR else 0 for n in quiet)
    kept = samples[start : len(samples) - end]
    room = (max_samples - len(kept)) // 2
    lead, tail = (
        min(CORPUS_SILENCE - n, room) if n < CORPUS_SILENCE / FAR else 0
        for n in loud_margins(samples)
    )
    return np.pad(kept, (lead, tail))


def _levels(samples: Samples) -> tuple[np.ndarray, float, float]:
    """In dB: around each sample, of the background, and of the loudest moment."""
    power = 10 * np.log10(np.maximum(frame_power(samples), 1e-20))
    power = power[LEVEL_FRAME // 2 : LEVEL_FRAME // 2 + len(samples)]
    return power, float(np.percentile(power[::16], 10)), float(power.max())


def _margins(is_sound: np.ndarray) -> tuple[int, int]:
    return int(is_sound.argmax()), int(is_sound[::-1].argmax())
