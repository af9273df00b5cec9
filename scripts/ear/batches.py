"""Batches of damaged speech for training `ear`."""

from dataclasses import dataclass

import numpy as np
import torch

from dalt_backends.contract import Samples
from dalt_backends.models.ear_network import HOP, Spectrogram
from scripts.ear.damage import Damage, active_power
from scripts.ear.speech import MS, Speech, SpeechSource

# A batch holds this many frames of spectrogram, in few long clips or many short ones.
FRAMES_A_BATCH = 3200
# Each batch's spectrogram takes a hop from this range, which varies the tempo of the speech.
HOPS = (130, 170)
CLEAN_SHARE = 0.12
# A background voice as loud as the talker could not be told from the talker.
LOWEST_SNR_DB = {"white": -11, "coloured": -10, "speech": -9, "recorded": -5, "voices": 1}


@dataclass(frozen=True)
class Shape:
    """A kind of batch. Its clips have one length, so that little time is spent on silence."""

    share: float
    clip_ms: int
    shortest_word_ms: int
    longest_word_ms: int
    phrase_share: float


SHAPES = (
    Shape(share=0.24, clip_ms=540, shortest_word_ms=0, longest_word_ms=400, phrase_share=0.1),
    Shape(share=0.34, clip_ms=700, shortest_word_ms=400, longest_word_ms=550, phrase_share=0.15),
    Shape(share=0.26, clip_ms=900, shortest_word_ms=550, longest_word_ms=800, phrase_share=0.25),
    Shape(share=0.16, clip_ms=1600, shortest_word_ms=0, longest_word_ms=1200, phrase_share=0.4),
)


@dataclass(frozen=True)
class Batch:
    mels: torch.Tensor
    clean_mels: torch.Tensor
    speech: list[Speech]


class Batches:
    def __init__(
        self, source: SpeechSource, damage: Damage, generator: np.random.Generator
    ) -> None:
        self.source, self.damage, self.generator = source, damage, generator
        self.spectrogram = Spectrogram()
        self.chances = {
            shape: source.word_chances(shape.shortest_word_ms * MS, shape.longest_word_ms * MS)
            for shape in SHAPES
        }

    def draw(self) -> Batch:
        shape = SHAPES[self.generator.choice(len(SHAPES), p=[shape.share for shape in SHAPES])]
        length = shape.clip_ms * MS
        hop = int(self.generator.choice(np.linspace(*HOPS, 3)))
        chances = self.chances[shape]
        n_clips = FRAMES_A_BATCH * hop // length
        speech = []
        for index in self.generator.choice(len(chances), n_clips, p=chances / chances.sum()):
            if self.damage.chance(shape.phrase_share):
                speech.append(self.source.phrase(length - 60 * MS))
            else:
                speech.append(self.source.word(index, length - 2 * HOP))
        clean = [self._in_silence(one.samples, length) for one in speech]
        damaged = [self._damaged(clip) for clip in clean]
        mels = self.spectrogram(torch.from_numpy(np.stack(damaged)), hop)
        clean_mels = self.spectrogram(torch.from_numpy(np.stack(clean)), hop)
        return Batch(mels, clean_mels, speech)

    def _in_silence(self, samples: Samples, length: int) -> Samples:
        spare = length - len(samples)
        before = self.generator.integers(spare + 1)
        clip = np.pad(samples, (before, spare - before))
        return self.damage.equalised(clip, spread_db=3, tilt_db=1.3)

    def _damaged(self, clip: Samples) -> Samples:
        damage = self.damage
        if damage.chance(0.12):
            clip = damage.reverberant(clip)
        clip = clip / active_power(clip) ** 0.5
        if damage.chance(0.1):
            clip = damage.band_limited(clip)
        if not damage.chance(CLEAN_SHARE):
            kind = damage.noise_kind()
            noise = damage.noise(kind, len(clip)) * 10 ** (-self._snr_db(kind) / 20)
            clip = damage.suppressed(clip, noise) if damage.chance(0.08) else clip + noise
        if damage.chance(0.25):
            clip = damage.band_limited(clip)
        return clip.astype(np.float32)

    def _snr_db(self, kind: str) -> float:
        """Mostly where consonants are hard to hear, but can still be learnt."""
        if self.damage.chance(0.2):
            return self.generator.uniform(12, 35)
        return LOWEST_SNR_DB[kind] + self.generator.triangular(0, 10, 25)
