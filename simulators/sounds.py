"""Random sounds that are no voice, from which the templates of machine noise are fitted."""

import numpy as np

from dalt_eval.voice.model.copies import KNOTS_HZ, shaped

RATE, LENGTH = 16_000, 48_000


def machine_sound(seed):
    """Harmonics and noise in any mix, whose pitch and level are steady, or step, glide or swing."""
    random, places = np.random.default_rng(seed), np.arange(LENGTH)

    def contour(sd):
        knots = random.normal(0, sd * (random.random() < 0.5), int(2 ** random.uniform(1, 5)))
        at = np.linspace(0, len(knots) - 1, LENGTH)
        return np.interp(at if random.random() < 0.5 else at.round(), range(len(knots)), knots)

    depth = random.uniform(-0.05, 0.05) * (random.random() < 0.5)
    swing = depth * np.sin(2 * np.pi * random.uniform(2, 9) * places / RATE)
    hz = 2 ** (random.uniform(5.6, 9) + contour(0.3) + swing)
    phase, tilt = 2 * np.pi * np.cumsum(hz) / RATE, random.uniform(0, 2)
    n_harmonics = min(int(2 ** random.uniform(1, 7)), int(7_900 / hz.max()))
    tone = sum(
        np.sin(k * phase + random.uniform(0, 6.3)) * k**-tilt * 10 ** random.normal(0, 0.15)
        for k in range(1, n_harmonics + 1)
    )
    shape_db = np.linspace(0, random.uniform(-50, 5), len(KNOTS_HZ))
    noise = shaped(random.normal(size=LENGTH), random.normal(shape_db, 4))
    mix = tone / tone.std() + noise / noise.std() * 10 ** (random.uniform(-45, 20) / 20)
    return (0.02 * mix * 10 ** (contour(6) / 20)).astype(np.float32)
