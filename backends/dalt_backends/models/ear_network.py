"""The network of `ear`: whisper-tiny's encoder with local attention, and a CTC head over phones."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchaudio.functional import melscale_fbanks

from dalt_backends.contract import SAMPLE_RATE
from dalt_backends.english import CONSONANTS, VOWELS

UNITS = ("<blank>", *CONSONANTS, *VOWELS)
BLANK = 0
# The spectrogram has a 25 ms window every 10 ms. The network gives a frame every 20 ms.
WINDOW = 400
HOP = 160
N_MELS = 80
WIDTH = 384
N_HEADS = 6
N_LAYERS = 4
# Attention looks this many output frames back and ahead, which is about half a second.
REACH = 24
# The spectrogram's floor lies this far below the power of the clip's loudest frame.
FLOOR_DB = 70


class Spectrogram(nn.Module):
    """Whisper's log-mel spectrogram, but relative to the clip's loudest frame."""

    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        filters = melscale_fbanks(
            WINDOW // 2 + 1, 0, SAMPLE_RATE / 2, N_MELS, SAMPLE_RATE, "slaney", "slaney"
        )
        self.register_buffer("filters", filters, persistent=False)
        self.register_buffer("window", torch.hann_window(WINDOW), persistent=False)

    def forward(self, samples: Tensor, hop: int = HOP) -> Tensor:
        """Turn clips into (clips, frames, mels). Training varies the hop, to vary the tempo."""
        padded = functional.pad(samples, (WINDOW // 2, WINDOW // 2))
        spectra = torch.fft.rfft(padded.unfold(-1, WINDOW, hop) * self.window)
        power = (spectra.real.square() + spectra.imag.square()) @ self.filters
        loudest = power.sum(-1, keepdim=True).amax(-2, keepdim=True).clamp_min(1e-20)
        relative = power / loudest + 10 ** (-FLOOR_DB / 10)
        # The scale and offset give about the range of Whisper's own features.
        return relative.log10() / 4 + 1.25


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.query_key_value = nn.Linear(WIDTH, 3 * WIDTH)
        self.attention_out = nn.Linear(WIDTH, WIDTH)
        self.feed_forward_norm = nn.LayerNorm(WIDTH)
        self.widen = nn.Linear(WIDTH, 4 * WIDTH)
        self.narrow = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, frames: Tensor, barrier: Tensor) -> Tensor:
        """The `barrier` is 0 where a frame may attend to another, and minus infinity elsewhere."""
        projected = self.query_key_value(self.attention_norm(frames))
        query, key, value = projected.unflatten(-1, (3, N_HEADS, -1)).permute(2, 0, 3, 1, 4)
        # Attention is written out, since torch's fused kernel is slower to train on a CPU.
        affinities = (query / math.sqrt(WIDTH / N_HEADS)) @ key.transpose(-1, -2)
        attended = (affinities + barrier.to(affinities.dtype)).softmax(-1) @ value
        frames = frames + self.attention_out(attended.transpose(1, 2).flatten(2))
        return frames + self.narrow(functional.gelu(self.widen(self.feed_forward_norm(frames))))


class EarNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # Whisper's two convolutions are written as linear layers, which a CPU runs faster.
        self.first = nn.Linear(3 * N_MELS, WIDTH)
        self.second = nn.Linear(3 * WIDTH, WIDTH)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(N_LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, len(UNITS))

    def forward(self, mels: Tensor, lengths: Tensor, first_position: Tensor | int = 0) -> Tensor:
        """The log-probability of each phone and the blank, as (clips, frames, units)."""
        return self.head(self.encode(mels, lengths, first_position)).float().log_softmax(-1)

    def encode(self, mels: Tensor, lengths: Tensor, first_position: Tensor | int) -> Tensor:
        """The last layer's frames, for spectrograms that are padded with zeros to one length."""
        is_heard = torch.arange(mels.shape[1], device=mels.device) < lengths[:, None]
        frames = functional.gelu(self.first(with_neighbours(mels, stride=1))) * is_heard[..., None]
        frames = functional.gelu(self.second(with_neighbours(frames, stride=2)))

        steps = torch.arange(frames.shape[1], device=mels.device)
        # Adding the positions turns the frames to float32, whatever type the linear layers have.
        frames = frames + _sinusoids(steps + first_position)
        distance = (steps[:, None] - steps).abs()
        # A frame of padding attends to itself, since attention to nothing is undefined.
        may_attend = (distance <= REACH) & is_heard[:, None, None, ::2] | (distance == 0)
        barrier = torch.where(may_attend, 0.0, -math.inf)
        for layer in self.layers:
            frames = layer(frames, barrier)
        return self.norm(frames)


def output_lengths(lengths: Tensor) -> Tensor:
    return (lengths + 1) // 2


def with_neighbours(frames: Tensor, stride: int) -> Tensor:
    """Every `stride`th frame, joined with the frame before it and the frame after it."""
    padded = functional.pad(frames, (0, 0, 1, 1))
    n_frames = frames.shape[1]
    return torch.cat([padded[:, start : start + n_frames : stride] for start in range(3)], dim=-1)


def _sinusoids(positions: Tensor) -> Tensor:
    """Whisper's encoding of positions."""
    steps = torch.arange(WIDTH // 2, device=positions.device)
    angles = positions[..., None] * torch.exp(-math.log(10_000) * steps / (WIDTH // 2 - 1))
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
