"""Mel features of a whole batch of clips, where each clip gets the values it would get alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dalt_backends.contract import Samples
from dalt_backends.hardware import send

# Whisper's log-mel features are floored eight powers of ten below a clip's largest value.
MEL_RANGE_DECADES = 8.0
# Cohere and Canary-Qwen compute mel features with the constants of NVIDIA's NeMo toolkit.
PREEMPHASIS = 0.97
LOG_GUARD = 2.0**-24
DEVIATION_FLOOR = 1e-5


@dataclass(frozen=True)
class MelBank:
    """A mel filter bank with its STFT settings. Its tensors are float32, on the model's device."""

    # The mel filters have the shape (bands, frequencies).
    filters: Tensor
    window: Tensor
    hop: int

    @property
    def n_fft(self) -> int:
        return 2 * (self.filters.shape[1] - 1)

    def power(self, clips: Sequence[Samples], n_frames: int, pad_mode: str) -> Tensor:
        """The clips' mel power spectrograms, with centred frames, as (clips, bands, n_frames).

        `pad_mode` tells `numpy.pad` how to extend a clip at its ends.
        """
        # Extend each clip at its own ends before batching. Otherwise the Fourier transform would
        # see the batch's zero padding there.
        extended = [np.pad(clip, self.n_fft // 2, pad_mode) for clip in clips]  # type: ignore[call-overload]
        longest = max(len(clip) for clip in extended)
        n_samples = max(longest, (n_frames - 1) * self.hop + self.n_fft)
        spectrum = torch.stft(
            pad_clips(extended, n_samples, self.window.device),
            n_fft=self.n_fft,
            hop_length=self.hop,
            win_length=len(self.window),
            window=self.window,
            center=False,
            return_complex=True,
        )[..., :n_frames]
        # Square the spectrum's real and imaginary parts by hand. On a GPU, the complex `abs()` is
        # compiled at run time, which needs NVIDIA's compiler NVRTC to be installed.
        return self.filters @ (spectrum.real.square() + spectrum.imag.square())


def whisper_bank(extractor: Any, device: torch.device) -> MelBank:
    """The filter bank of one of transformers' feature extractors for Whisper or Qwen3-ASR."""
    filters = torch.tensor(extractor.mel_filters.T, dtype=torch.float32, device=device)
    return MelBank(filters, torch.hann_window(extractor.n_fft, device=device), extractor.hop_length)


def floored_log_mel(bank: MelBank, clips: Sequence[Samples], is_frame: Tensor) -> Tensor:
    """The log-mel features of Whisper, Qwen3-ASR and Granite, as (clips, bands, frames).

    `is_frame` marks each clip's own frames. The others are set to 0.
    """
    is_padding = ~is_frame[:, None]
    mel = bank.power(clips, is_frame.shape[1], "reflect").masked_fill(is_padding, 0)
    mel = mel.clamp(min=1e-10).log10()
    mel = torch.maximum(mel, mel.amax(dim=(1, 2), keepdim=True) - MEL_RANGE_DECADES)
    return (mel / 4 + 1).masked_fill(is_padding, 0)


def normalised_log_mel(bank: MelBank, clips: Sequence[Samples], is_frame: Tensor) -> Tensor:
    """NeMo's log-mel features, which Cohere and Canary-Qwen use, as (clips, bands, frames).

    Each band is standardised over the frames that `is_frame` marks. The others are set to 0.
    """
    emphasised = [np.append(clip[:1], clip[1:] - PREEMPHASIS * clip[:-1]) for clip in clips]
    mel = (bank.power(emphasised, is_frame.shape[1], "constant") + LOG_GUARD).log()
    weights = is_frame[:, None].float()
    n_frames = weights.sum(-1, keepdim=True)
    # Subtracting the first frame makes a silent band exactly 0. Otherwise the rounding error of
    # its mean would be divided by a deviation of almost 0.
    mel = (mel - mel[..., :1]) * weights
    centred = (mel - mel.sum(-1, keepdim=True) / n_frames) * weights
    deviation = (centred.square().sum(-1, keepdim=True) / (n_frames - 1)).sqrt()
    return centred / (deviation + DEVIATION_FLOOR)


def pad_clips(clips: Sequence[Samples], n_samples: int, device: torch.device) -> Tensor:
    """The clips as one tensor of shape (clips, n_samples) on the device, padded with zeros."""
    padded = [np.pad(clip, (0, n_samples - len(clip))) for clip in clips]
    return send(np.stack(padded, dtype=np.float32), device)


def prefix_mask(lengths: Sequence[int], device: torch.device, multiple: int = 1) -> Tensor:
    """A mask that tells each sequence of a batch from its padding, given the lengths.

    Each row is true in its first `length` places. The rows are as wide as the greatest length,
    rounded up to a multiple of `multiple`.
    """
    width = math.ceil(max(lengths) / multiple) * multiple
    return send(np.arange(width) < np.array(lengths)[:, None], device)
