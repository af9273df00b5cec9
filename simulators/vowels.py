"""Synthetic vowels whose periods, amplitudes and noise are known."""

from dataclasses import dataclass

import numpy as np

FORMANTS = {  # Hz, bandwidth in Hz, weight
    "a": ((730, 160, 1.0), (1090, 180, 0.6), (2440, 240, 0.2)),
    "i": ((330, 160, 1.0), (2290, 200, 0.3), (3010, 260, 0.2)),
}
RINGING_S = 0.04


@dataclass(frozen=True)
class Vowel:
    samples: np.ndarray
    periods: np.ndarray
    amplitudes: np.ndarray


def vowel(
    f0_hz=120.0, *, jitter=0.0, shimmer=0.0, hnr_db=None, seconds=1.5, rate=16_000, kind="a", seed=0
):
    """Ringing formants, struck once a period. Jitter and shimmer are relative SDs.

    The strikes fall between samples, so the same seed gives the same voice at any rate.
    """
    random = np.random.default_rng(seed)
    count = int(seconds * f0_hz)
    periods = (1 + jitter * random.standard_normal(count)) / f0_hz
    amplitudes = 1 + shimmer * random.standard_normal(count)
    samples = np.zeros(int((periods.sum() + RINGING_S) * rate) + 2)
    for onset, amplitude in zip(periods.cumsum() - periods, amplitudes, strict=True):
        index = int(onset * rate) + 1 + np.arange(int(RINGING_S * rate))
        t = index / rate - onset
        ringing = sum(
            weight * np.exp(-np.pi * width * t) * np.sin(2 * np.pi * hz * t)
            for hz, width, weight in FORMANTS[kind]
        )
        samples[index] += amplitude * ringing * (1 - np.exp(-((t / 0.0003) ** 2)))
    samples = samples[: int(periods.sum() * rate)]
    samples -= samples.mean()
    if hnr_db is not None:
        samples += noise(len(samples), rate, seed) * samples.std() * 10 ** (-hnr_db / 20)
    return Vowel((0.1 * samples / samples.std()).astype(np.float32), periods, amplitudes)


def noise(length, rate=16_000, seed=0):
    """White from 50 Hz to 7 kHz, of unit power."""
    spectrum = np.fft.rfft(np.random.default_rng(seed + 1).standard_normal(length))
    hz = np.fft.rfftfreq(length, 1 / rate)
    samples = np.fft.irfft(spectrum * ((hz > 50) & (hz < 7_000)), length)
    return (samples / samples.std()).astype(np.float32)


def local_pct(values):
    """Local jitter or shimmer, by its definition."""
    return 100 * np.abs(np.diff(values)).mean() / np.mean(values)


def quotient_pct(values, size):
    """RAP, PPQ or APQ, by its definition."""
    half = size // 2
    distances = [
        abs(values[k] - np.mean(values[k - half : k + half + 1]))
        for k in range(half, len(values) - half)
    ]
    return 100 * np.mean(distances) / np.mean(values)
