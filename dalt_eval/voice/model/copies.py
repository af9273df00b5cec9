"""Altered copies of a recording, from which a predictor learns what must not move a rating.

The conditions under which the ratings are measured (simulators/conditions.py) are made in other
ways than these, on purpose.
"""

import io
from collections.abc import Callable

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import fft, signal

from dalt_eval.base.audio import SAMPLE_RATE, Samples, active_level_dbfs
from dalt_eval.voice.acoustics.spectra import Floats

# A random filter gets a gain at each of these frequencies, which are an octave apart.
KNOTS_HZ = np.geomspace(62.5, 8_000, 8)
STRETCH = (0.88, 1.12)
# The range of reverberation times, in which a simulated room's echo falls by 60 dB.
RINGING_S = (0.15, 1.0)
DIRECT_OVER_ECHO_DB = (-10, 12)
SPEECH_OVER_NOISE_DB = (14, 38)
CLIPPED_SHARE = (0.005, 0.15)
TELEPHONE_RATE = 8_000
CODECS = (("MP3", "MPEG_LAYER_III", (0.6, 0.95)), ("OGG", "OPUS", (0.92, 0.98)))

type Step = Callable[[Samples, Generator], Floats]


def _pace(samples: Samples, random: Generator) -> Floats:
    """Resample a voice to be a little faster and higher, or slower and lower."""
    return soxr.resample(samples, SAMPLE_RATE, SAMPLE_RATE * random.uniform(*STRETCH))


def _room(samples: Samples, random: Generator) -> Floats:
    """Add a room's echo: sparse early reflections, then a tail whose high frequencies die first."""
    ringing_s = random.uniform(*RINGING_S)
    time_s = np.arange(int(ringing_s * SAMPLE_RATE)) / SAMPLE_RATE
    is_reflection = random.random(len(time_s)) < (time_s / random.uniform(0.005, 0.06)) ** 2
    reflections = random.normal(size=len(time_s)) * is_reflection
    low = signal.lfilter(*signal.butter(1, 2_000, fs=SAMPLE_RATE), reflections)
    decay = 10 ** (-3 * time_s / ringing_s)
    echo = low * decay + (reflections - low) * decay ** random.uniform(1, 2)
    echo *= 10 ** (-random.uniform(*DIRECT_OVER_ECHO_DB) / 20) / np.linalg.norm(echo)
    return signal.oaconvolve(samples, np.r_[1, echo])[: len(samples)]


def _noise(samples: Samples, random: Generator) -> Floats:
    """Add noise, which may be hiss or rumble, and steady or as uneven as distant talk."""
    shape_db = np.linspace(0, random.uniform(-45, 0), len(KNOTS_HZ))
    noise = shaped(random.normal(size=len(samples)), random.normal(shape_db, 5))
    swells_db = random.normal(0, max(0, random.uniform(-4, 4)), len(samples) // 2_000 + 2)
    noise *= 10 ** (np.interp(np.arange(len(noise)) / 2_000, range(len(swells_db)), swells_db) / 20)
    level_db = active_level_dbfs(samples) - random.uniform(*SPEECH_OVER_NOISE_DB)
    return samples + noise / noise.std() * 10 ** (level_db / 20)


def _microphone(samples: Samples, random: Generator) -> Floats:
    bass_cut_db = np.interp(KNOTS_HZ, (60, 300), (random.uniform(-15, 3), 0))
    return shaped(samples, random.normal(bass_cut_db, 3))


def _clipping(samples: Samples, random: Generator) -> Floats:
    limit = np.quantile(np.abs(samples[samples != 0]), 1 - random.uniform(*CLIPPED_SHARE))
    return samples.clip(-limit, limit)


def _telephone(samples: Samples, random: Generator) -> Floats:
    high_pass = signal.butter(2, random.uniform(30, 300), "high", fs=SAMPLE_RATE)
    narrow = soxr.resample(signal.lfilter(*high_pass, samples), SAMPLE_RATE, TELEPHONE_RATE)
    return soxr.resample(narrow, TELEPHONE_RATE, SAMPLE_RATE)


def _codec(samples: Samples, random: Generator) -> Floats:
    container, codec, compressions = CODECS[random.integers(len(CODECS))]
    settings = {"format": container, "compression_level": random.uniform(*compressions)}
    with io.BytesIO() as file:
        soundfile.write(file, samples / np.abs(samples).max() / 2, SAMPLE_RATE, codec, **settings)
        file.seek(0)
        return soundfile.read(file)[0]


def shaped(samples: Floats, gains_db: Floats) -> Floats:
    """Filter audio with a frequency response that is given as a gain in dB for each octave."""
    size = fft.next_fast_len(len(samples), real=True)
    octaves = np.log2(fft.rfftfreq(size, 1 / SAMPLE_RATE).clip(min=1))
    gains = 10 ** (np.interp(octaves, np.log2(KNOTS_HZ), gains_db) / 20)
    return fft.irfft(fft.rfft(samples, size) * gains, size)[: len(samples)]


CHANCES: dict[Step, float] = {
    _pace: 0.5,
    _room: 0.7,
    _noise: 0.6,
    _microphone: 0.7,
    _clipping: 0.1,
    _telephone: 0.12,
    _codec: 0.2,
}


def altered(samples: Samples, number: int) -> Samples:
    """A copy of a recording with random echo, noise, pace or codec. Each `number` gives another."""
    random = np.random.default_rng([len(samples), number])
    for step, chance in CHANCES.items():
        if random.random() < chance:
            samples = step(samples, random).astype(np.float32)
    return samples
