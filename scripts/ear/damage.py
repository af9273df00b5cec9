"""Random noise, rooms, filters and noise suppressors for training. No codec and no anonymizer."""

from pathlib import Path

import numpy as np
import soundfile
from scipy import fft, ndimage

from dalt_backends.contract import SAMPLE_RATE, Samples
from scripts.ear.speech import SpeechSource

NOISE_SHARES = {"white": 0.34, "coloured": 0.18, "speech": 0.16, "recorded": 0.14, "voices": 0.18}
RECORDED_NOISES = ("babble", "modulated", "city", "train", "restaurant")
OCTAVES_HZ = 62.5 * 2.0 ** np.arange(0, 7.5, 0.5)
# The level of speech is measured in frames of 20 ms.
LEVEL_FRAME = 320


def active_power(samples: Samples) -> float:
    """The mean power of the frames that are within 25 dB of the loudest."""
    frames = samples[: len(samples) // LEVEL_FRAME * LEVEL_FRAME].reshape(-1, LEVEL_FRAME)
    power = np.square(frames).mean(axis=1)
    return float(power[power >= power.max() / 10**2.5].mean()) + 1e-12


class Damage:
    def __init__(self, noises: Path, speech: SpeechSource, generator: np.random.Generator) -> None:
        self.speech, self.generator = speech, generator
        self.recordings = {
            name: soundfile.read(noises / f"{name}.flac", dtype="float32")[0]
            for name in (*RECORDED_NOISES, "speech_shaped")
        }
        self.white = generator.standard_normal(600 * SAMPLE_RATE, dtype=np.float32)

    def chance(self, probability: float) -> bool:
        return self.generator.random() < probability

    def equalised(self, samples: Samples, spread_db: float, tilt_db: float) -> Samples:
        """Through a smooth random equaliser, with a random slope of about `tilt_db` an octave."""
        gains_db = ndimage.gaussian_filter1d(self.generator.normal(0, 2, len(OCTAVES_HZ)), 1)
        gains_db = spread_db * gains_db + self.generator.normal(0, tilt_db) * np.log2(
            OCTAVES_HZ / 700
        )
        gains = np.interp(_frequencies(samples), OCTAVES_HZ, 10 ** (gains_db / 20))
        return _filtered(samples, gains)

    def band_limited(self, samples: Samples) -> Samples:
        """Through a random low-pass filter, a high-pass filter, or both."""
        hertz = _frequencies(samples) + 1
        order = self.generator.choice([4, 8, 16])
        low_hz = self._log_uniform(100, 400 if self.chance(0.85) else 2500)
        high_hz = self._log_uniform(3000 if self.chance(0.75) else 500, 7500)
        gains = np.ones_like(hertz)
        if self.chance(0.6):
            gains /= 1 + (low_hz / hertz) ** order
        if high_hz > 2 * low_hz:
            gains /= 1 + (hertz / high_hz) ** order
        return _filtered(samples, gains)

    def reverberant(self, samples: Samples) -> Samples:
        """In a room whose response is a direct sound and a tail of decaying noise."""
        decay_seconds = self._log_uniform(0.15, 1.0)
        times = np.arange(len(samples), dtype=np.float32) / SAMPLE_RATE
        response = self._excerpt(self.white, len(samples)) * 10 ** (-3 * times / decay_seconds)
        response[: self.generator.integers(30, 300)] = 0
        response *= 10 ** (self.generator.uniform(-12, 6) / 20) / np.linalg.norm(response)
        response[0] = 1
        size = 2 * len(samples)
        return fft.irfft(fft.rfft(samples, size) * fft.rfft(response, size))[: len(samples)]

    def noise_kind(self) -> str:
        return str(self.generator.choice(list(NOISE_SHARES), p=list(NOISE_SHARES.values())))

    def noise(self, kind: str, length: int) -> Samples:
        """One of NOISE_SHARES, with a power of 1."""
        if kind == "white":
            noise = self._excerpt(self.white, length)
        elif kind == "coloured":
            noise = self.equalised(self._excerpt(self.white, length), spread_db=4, tilt_db=3)
        elif kind == "speech":
            noise = self._excerpt(self.recordings["speech_shaped"], length)
            noise = self.equalised(noise, spread_db=2, tilt_db=1)
        elif kind == "recorded":
            noise = self._excerpt(self.recordings[self.generator.choice(RECORDED_NOISES)], length)
            noise = self.equalised(noise, spread_db=3, tilt_db=1.5)
        else:
            n_voices = self.generator.choice([1, 2, 3, 4, 6, 10])
            noise = np.sum([_unit(self.speech.voice(length)) for _ in range(n_voices)], axis=0)
        return _unit(noise)

    def suppressed(self, speech: Samples, noise: Samples) -> Samples:
        """Speech and noise added, then passed through a random noise suppressor.

        Half are spectral subtraction, which leaves musical noise. The others know roughly where
        the speech is, as a neural suppressor does, and remove the weak speech with the noise.
        """
        size = self.generator.choice([256, 512])
        speech_spectra, noise_spectra = (
            short_time_spectra(speech, size),
            short_time_spectra(noise, size),
        )
        mixture = speech_spectra + noise_spectra
        noise_power = np.abs(noise_spectra) ** 2
        if self.chance(0.5):
            power = ndimage.uniform_filter(np.abs(mixture) ** 2, self.generator.integers(1, 4, 2))
            floor = ndimage.uniform_filter1d(noise_power.mean(axis=0), 5)
            gains = 1 - self.generator.uniform(1, 5) * floor / (power.clip(0) + 1e-12)
        else:
            blur = self.generator.integers(1, [5, 12])
            power = ndimage.uniform_filter(np.abs(speech_spectra) ** 2, blur).clip(0)
            floor = ndimage.uniform_filter(noise_power, blur + 2).clip(0)
            gains = power / (power + self._log_uniform(0.5, 4) * floor + 1e-12)
        gains = gains.clip(0, 1) ** self.generator.uniform(0.5, 1.5)
        least = 10 ** (-self.generator.uniform(10, 60) / 20)
        return overlap_add(mixture * gains.clip(least), len(speech))

    def _excerpt(self, recording: Samples, length: int) -> Samples:
        start = self.generator.integers(len(recording) - length)
        return recording[start : start + length]

    def _log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.generator.uniform(np.log(low), np.log(high))))


def short_time_spectra(samples: Samples, size: int) -> np.ndarray:
    """As (frames, bins), from half-overlapping sine windows."""
    padded = np.pad(samples, (size // 2, size))
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[:: size // 2]
    return fft.rfft(frames * _sine_window(size))


def overlap_add(spectra: np.ndarray, length: int) -> Samples:
    """The inverse of `short_time_spectra`."""
    frames = fft.irfft(spectra)
    frames *= _sine_window(frames.shape[1])
    first_halves, second_halves = np.hsplit(frames, 2)
    return (first_halves[1:] + second_halves[:-1]).ravel()[:length].astype(np.float32)


def _sine_window(size: int) -> Samples:
    return np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size).astype(np.float32)


def _frequencies(samples: Samples) -> np.ndarray:
    return fft.rfftfreq(fft.next_fast_len(len(samples), real=True), 1 / SAMPLE_RATE)


def _filtered(samples: Samples, gains: np.ndarray) -> Samples:
    """`gains` are at the `_frequencies` of the samples."""
    size = fft.next_fast_len(len(samples), real=True)
    return fft.irfft(fft.rfft(samples, size) * gains.astype(np.float32), size)[: len(samples)]


def _unit(samples: Samples) -> Samples:
    return samples / (np.sqrt(np.square(samples).mean()) + 1e-9)
