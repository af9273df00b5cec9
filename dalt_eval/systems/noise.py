"""Adding background noise to a system's inputs.

The noise of a recording depends only on the kind of noise and on that recording's name in the
design. So every system gets the same noise samples, and two SNRs differ only in the noise's level.
"""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from dalt_eval.base.audio import SAMPLE_RATE, Samples, active_level_dbfs, mix, read_mono, resample
from dalt_eval.base.errors import DaltError
from dalt_eval.resources import RHYME_AUDIO
from dalt_eval.trials.clips import read_waveforms
from dalt_eval.trials.matching import Recording
from dalt_eval.trials.material import Material
from dalt_eval.trials.silence import CORPUS_SILENCE

KINDS = ("white", "speech", "babble")
MIN_FILE_SECONDS, MAX_FILE_SECONDS = 1, 3_600
BABBLE_SECONDS = 20
# The babble has one voice at each of these playback speeds.
BABBLE_SPEEDS = (0.85, 0.91, 0.97, 1.03, 1.09, 1.15)
BABBLE_WORDS = 96
# Full scale in 16-bit audio.
FULL_SCALE = 2**15


class Noise:
    """White noise, speech-shaped noise, babble, or the sound in a file."""

    def __init__(self, kind: Path | str) -> None:
        # Noise other than white is a recording that is looped: its samples, and their rate.
        self._sound: tuple[Samples, int] | None = None
        self._sound_by_rate: dict[int, Samples] = {}
        if isinstance(kind, str) and kind.lower() in KINDS:
            self.label = kind.lower()
            if self.label != "white":
                self._sound = (
                    _babble() if self.label == "babble" else _speech_shaped(),
                    SAMPLE_RATE,
                )
            return
        path = Path(kind)
        if not path.is_file():
            raise DaltError(f"--noise takes {', '.join(KINDS)} or a file, and {path} is no file.")
        samples, rate = self._sound = read_mono(path, MAX_FILE_SECONDS)
        if len(samples) < MIN_FILE_SECONDS * rate:
            raise DaltError(f"{path} is too short for a noise. Give at least {MIN_FILE_SECONDS} s.")
        self.label = f"{path.name}#{hashlib.sha256(samples.tobytes()).hexdigest()[:8]}"

    def add_to(self, material: Material, snr_db: float) -> Material:
        """Return the material with noisy recordings, in memory, mono and in 16 bits."""
        noisy = {}
        for key, (frames, rate) in read_waveforms(material.recordings).items():
            samples = self._mixed(mix(frames), rate, snr_db, key)
            noisy[key] = Recording(material.recordings[key].name, (samples, rate))
        return replace(material, recordings=noisy, source="", check_lengths=False)

    def _mixed(self, speech: Samples, rate: int, snr_db: float, recording: str) -> np.ndarray:
        if not len(speech):
            return speech
        noise = self._excerpt(len(speech), rate, recording)
        # Both levels are measured below 8 kHz, which is the band that the models hear.
        speech_dbfs = active_level_dbfs(resample(speech - speech.mean(), rate))
        noise_rms = float(np.std(resample(noise, rate)))
        if not noise_rms > 0:
            raise DaltError(f"The noise {self.label} has a silent stretch. Cut that out.")
        mixture = speech + (noise - noise.mean()) * (
            10 ** ((speech_dbfs - snr_db) / 20) / noise_rms
        )
        # Turn the mixture down if it would clip.
        peak = max(float(np.abs(mixture).max()) * FULL_SCALE / (FULL_SCALE - 1), 1)
        return np.round(mixture / peak * FULL_SCALE).astype(np.int16)

    def _excerpt(self, n_samples: int, rate: int, recording: str) -> Samples:
        seed = int.from_bytes(hashlib.sha256(recording.encode()).digest()[:4])
        # RandomState gives the same random numbers in every release of numpy.
        generator = np.random.RandomState(seed)
        if self._sound is None:
            return generator.standard_normal(n_samples).astype(np.float32)
        if rate not in self._sound_by_rate:
            self._sound_by_rate[rate] = resample(*self._sound, to_rate=rate)
        sound = self._sound_by_rate[rate]
        start = int(generator.random_sample() * len(sound))
        return sound.take(np.arange(start, start + n_samples), mode="wrap")


@cache
def _babble() -> Samples:
    """Six voices at once, made of the bundled words at six speeds.

    The words are played backwards, so that no word of a test can be heard in the babble.
    """
    generator = np.random.RandomState(0)
    files = sorted(RHYME_AUDIO.glob("*.flac"))
    words = []
    for index in generator.permutation(len(files))[:BABBLE_WORDS]:
        samples, _ = read_mono(files[index], max_seconds=30)
        words.append(samples[CORPUS_SILENCE:-CORPUS_SILENCE][::-1])
    babble = np.zeros(BABBLE_SECONDS * SAMPLE_RATE, np.float32)
    for speed in BABBLE_SPEEDS:
        voice = np.concatenate([words[index] for index in generator.permutation(len(words))])
        babble += resample(voice, round(SAMPLE_RATE * speed))[: len(babble)]
    return babble


@cache
def _speech_shaped() -> Samples:
    """Steady noise with the long-term spectrum of the babble."""
    size = np.abs(np.fft.rfft(_babble()))
    phase = np.random.RandomState(0).uniform(0, 2 * np.pi, len(size))
    return np.fft.irfft(size * np.exp(1j * phase)).astype(np.float32)
