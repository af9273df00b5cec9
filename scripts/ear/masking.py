"""Train the measure of masking in `dalt_eval.base.noise`, on the speech and noise of `ear`."""

import io
import subprocess
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from safetensors.torch import save_file
from scipy import fft, ndimage
from torch import Tensor, nn
from torch.nn import functional

from dalt_backends.contract import SAMPLE_RATE, Samples
from dalt_backends.models.ear_network import with_neighbours
from dalt_eval.base import noise
from scripts.ear.damage import Damage, active_power, overlap_add, short_time_spectra
from scripts.ear.speech import MS, SpeechSource

WIDTH = 128
STEPS = 11_000
CLIPS_A_STEP = 32
# Making a batch costs more than learning from it, so most steps reuse an earlier batch.
NEW_BATCH_SHARE = 0.4
LEARNING_RATE = 2e-3
CLIP_MS = (400, 640, 1000, 1280, 1600, 2560)
MASKING_HZ = (250, 7250)
# Formant synthesis has gaps in its spectrum, like those that a noise suppressor leaves.
N_SYNTHETIC = 1_000
ESPEAK_VOICES = ("en-us", "en-gb", "en-us+f3", "en-gb+f2", "en-us+m3", "en-us+klatt", "en+klatt3")


class MaskingNetwork(nn.Module):
    """The network that `noise._judge` runs in numpy."""

    def __init__(self) -> None:
        super().__init__()
        widths = (len(noise.BAND_EDGES) - 1, WIDTH, WIDTH)
        self.convolutions = nn.ModuleList(nn.Linear(3 * width, WIDTH) for width in widths)
        self.attention = nn.Linear(WIDTH, WIDTH)
        self.hidden = nn.Linear(2 * WIDTH, WIDTH)
        self.bels = nn.Linear(WIDTH, 1)

    def forward(self, frames: Tensor) -> Tensor:
        for convolution, stride in zip(self.convolutions, noise.STRIDES, strict=True):
            frames = convolution(with_neighbours(frames, stride)).relu()
        attended = (frames * self.attention(frames).softmax(dim=1)).sum(dim=1)
        hidden = self.hidden(torch.cat([attended, frames.amax(dim=1)], dim=-1)).relu()
        return 10 * self.bels(hidden)[:, 0]


def train(data: Path, work: Path, weights: Path) -> None:
    torch.manual_seed(0)
    generator = np.random.default_rng(0)
    source = SpeechSource(work, generator)
    examples = Examples(source, Damage(data / "noise", source, generator), generator)
    network = MaskingNetwork()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, STEPS, pct_start=0.1)
    batches, errors = [], []
    for step in range(1, STEPS + 1):
        if not batches or generator.random() < NEW_BATCH_SHARE:
            batches.append(examples.batch())
            frames, true_db = batches[-1]
        else:
            frames, true_db = batches[generator.integers(len(batches))]
        loss = functional.smooth_l1_loss(network(frames.float()), true_db, beta=3)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 20.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        errors.append(loss.item())
        if step % 500 == 0:
            print(
                time.strftime("%X"), f"step {step}, loss {np.mean(errors[-500:]):.2f}", flush=True
            )
    save_file({name: one.half() for name, one in network.state_dict().items()}, weights)


class Examples:
    """Clips with a known signal-to-noise ratio."""

    def __init__(
        self, source: SpeechSource, damage: Damage, generator: np.random.Generator
    ) -> None:
        self.source, self.damage, self.generator = source, damage, generator
        # Speech Commands was recorded in noisy rooms, so its true ratio is unknown.
        is_quiet = np.array([word.corpus != "commands" for word in source.words])
        self.cumulative = {
            length: np.cumsum(source.word_chances(0, length * MS) * is_quiet) for length in CLIP_MS
        }
        self.synthetic = [self._by_espeak() for _ in range(N_SYNTHETIC)]

    def batch(self) -> tuple[Tensor, Tensor]:
        """Spectrograms of one length, and the ratio in each."""
        clip_ms = self.generator.choice(CLIP_MS)
        clips, ratios = zip(*(self._example(clip_ms) for _ in range(CLIPS_A_STEP)), strict=True)
        frames = np.stack([noise.spectrogram(clip) for clip in clips])
        return torch.from_numpy(frames).half(), torch.tensor(ratios, dtype=torch.float32)

    def _example(self, clip_ms: int) -> tuple[Samples, float]:
        damage, length = self.damage, clip_ms * MS
        spoken = self._speech(clip_ms)
        start = self.generator.integers(length - len(spoken) + 1)
        end = start + len(spoken)
        speech = np.pad(spoken, (start, length - end))
        speech = damage.equalised(speech, spread_db=3, tilt_db=1.5)
        if damage.chance(0.12):
            speech = damage.reverberant(speech)
        if damage.chance(0.3):
            speech = self._distorted(speech)
        if damage.chance(0.1):
            speech = damage.band_limited(speech)

        kind = "voices" if damage.chance(0.15) else damage.noise_kind()
        lowest_db = 2 if kind == "voices" else -22
        added_db = self.generator.triangular(lowest_db, 12, 40)
        if damage.chance(0.3):
            added_db = self.generator.uniform(35, 80)
        masker = damage.noise(kind, length)
        # A single background voice is the hardest masker to notice, so it is drawn more often.
        if kind == "voices" and damage.chance(0.3):
            masker = self.source.voice(length)
            masker /= masker.std() + 1e-9
        masker = masker * (active_power(speech) / 10 ** (added_db / 10)) ** 0.5
        both = np.stack([speech, masker]).astype(np.float32)
        if damage.chance(0.2):
            both = np.stack(self._band_limited_alike(both))
        true_db = _ratio_db(*both)

        clip = damage.suppressed(*both) if damage.chance(0.35) else both.sum(axis=0)
        if damage.chance(0.1):
            clip = self._distorted(clip)
        # Some noisy words are cut out and padded with silence, as a noise gate would leave them.
        if damage.chance(0.2):
            clip[: max(start - self.generator.integers(60 * MS), 0)] = 0
            clip[end + self.generator.integers(60 * MS) :] = 0
        return clip.astype(np.float32), true_db

    def _speech(self, clip_ms: int) -> Samples:
        """A word or a phrase that fits in so many milliseconds."""
        length = clip_ms * MS
        if self.damage.chance(0.05):
            return self.synthetic[self.generator.integers(N_SYNTHETIC)][:length]
        if self.damage.chance(0.3 if clip_ms < 1500 else 0.5):
            room = self.generator.integers(max(length // 2, 400 * MS), length + 1)
            return self.source.phrase(room).samples
        cumulative = self.cumulative[clip_ms]
        index = np.searchsorted(cumulative, self.generator.random() * cumulative[-1])
        return self.source.word(index, length).samples

    def _by_espeak(self) -> Samples:
        """A few words of the corpora, in a random voice of the program espeak-ng."""
        first = self.generator.choice(self.source.in_sentences)
        words = self.source.words[first : first + self.generator.choice([1, 1, 2, 4, 6])]
        command = ["espeak-ng", "--stdout", "-v", self.generator.choice(ESPEAK_VOICES)]
        command += ["-s", str(self.generator.integers(130, 200))]
        command += ["-p", str(self.generator.integers(30, 70))]
        text = " ".join(word.word for word in words)
        wav = subprocess.run([*command, text], capture_output=True, check=True).stdout
        samples, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
        return soxr.resample(np.trim_zeros(samples), rate, SAMPLE_RATE) * 2**15

    def _band_limited_alike(self, clips: np.ndarray) -> list[Samples]:
        """Each clip through the same random filter."""
        state = self.generator.bit_generator.state
        filtered = []
        for clip in clips:
            self.generator.bit_generator.state = state
            filtered.append(self.damage.band_limited(clip))
        return filtered

    def _distorted(self, samples: Samples) -> Samples:
        """With a changed timbre, which may blur speech but is not masking."""
        generator = self.generator
        kind = generator.choice(["clipped", "rough", "resonant", "rippled", "phases", "smeared"])
        if kind == "clipped":
            limit = np.abs(samples).max() * generator.uniform(0.05, 0.5)
            return samples.clip(-limit, limit)
        if kind == "rough":
            depth = 10 ** (-generator.uniform(8, 25) / 20)
            return samples * (1 + depth * self.damage.noise("white", len(samples)))

        spectra = short_time_spectra(samples, generator.choice([256, 512]))
        if kind == "phases":
            angles = generator.uniform(0.5, 2) * generator.standard_normal(spectra.shape)
            spectra = spectra * np.exp(1j * angles)
        elif kind == "smeared":
            power = ndimage.uniform_filter(np.abs(spectra) ** 2, generator.integers(1, [4, 16]))
            spectra = power.clip(0) ** 0.5 * np.exp(1j * np.angle(spectra))
        else:
            shape = spectra.shape[1:] if kind == "resonant" else spectra.shape
            pattern = ndimage.gaussian_filter(
                generator.standard_normal(shape), generator.uniform(1, 5)
            )
            gains_db = generator.uniform(4, 11) * pattern / pattern.std()
            gains_db -= generator.uniform(0, 35) * np.linspace(0, 1, spectra.shape[1])
            spectra = spectra * 10 ** (gains_db / 20)
        return overlap_add(spectra, len(samples))


def _ratio_db(speech: Samples, masker: Samples) -> float:
    """The power of the active speech over that of the masker, between MASKING_HZ."""
    hertz = fft.rfftfreq(len(speech), 1 / SAMPLE_RATE)
    is_counted = (hertz >= MASKING_HZ[0]) & (hertz <= MASKING_HZ[1])
    speech, masker = fft.irfft(fft.rfft([speech, masker]) * is_counted)
    ratio = active_power(speech) / (np.square(masker).mean() + 1e-20)
    return float(np.clip(10 * np.log10(ratio), -20, noise.CLEAN_DB))
