"""Mel features of a whole batch on the device, each clip's as if it were alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dalt_backends.contract import Samples
from dalt_backends.hardware import send
from dalt_backends.layers.forced_choice import pad_clips

MEL_RANGE_DECADES = 8.0
PREEMPHASIS = 0.97
LOG_GUARD = 2.0**-24
DEVIATION_FLOOR = 1e-5


@dataclass(frozen=True)
class MelBank:
    filters: Tensor  # (bands, frequencies); float32 and on the device, as is the window
    window: Tensor
    hop: int

    @property
    def n_fft(self) -> int:
        return 2 * (self.filters.shape[1] - 1)

    def power(self, clips: Sequence[Samples], n_frames: int, edges: str) -> Tensor:
        """(clips, bands, n_frames), centred. `edges` is NumPy's word for what lies past an end."""
        # Each clip gets its own edges: in a padded batch, the STFT would see zeros there.
        extended = [np.pad(clip, self.n_fft // 2, edges) for clip in clips]  # type: ignore[call-overload]
        n_samples = max((n_frames - 1) * self.hop + self.n_fft, *map(len, extended))
        audio = pad_clips(extended, n_samples, self.window.device)
        framing = self.n_fft, self.hop, len(self.window), self.window
        stft = torch.stft(audio, *framing, center=False, return_complex=True)
        spectrum = stft[..., :n_frames]
        # On a GPU, the complex `abs()` is compiled at run time, which needs NVRTC to be installed.
        return self.filters @ (spectrum.real.square() + spectrum.imag.square())


def whisper_bank(extractor: Any, device: torch.device) -> MelBank:
    """From a stock extractor of Whisper's kind."""
    filters = torch.tensor(extractor.mel_filters.T, dtype=torch.float32, device=device)
    return MelBank(filters, torch.hann_window(extractor.n_fft, device=device), extractor.hop_length)


def floored_log_mel(bank: MelBank, clips: Sequence[Samples], is_frame: Tensor) -> Tensor:
    """Whisper's kind, as Qwen and Granite use it. (clips, bands, frames); 0 after a clip's end."""
    is_padding = ~is_frame[:, None]
    mel = bank.power(clips, is_frame.shape[1], "reflect").masked_fill(is_padding, 0)
    mel = mel.clamp(min=1e-10).log10()
    mel = torch.maximum(mel, mel.amax(dim=(1, 2), keepdim=True) - MEL_RANGE_DECADES)
    return (mel / 4 + 1).masked_fill(is_padding, 0)


def normalised_log_mel(bank: MelBank, clips: Sequence[Samples], is_frame: Tensor) -> Tensor:
    """NeMo's kind, as Cohere and Canary use it. (clips, bands, frames); 0 after a clip's end."""
    emphasised = [np.append(clip[:1], clip[1:] - PREEMPHASIS * clip[:-1]) for clip in clips]
    mel = (bank.power(emphasised, is_frame.shape[1], "constant") + LOG_GUARD).log()
    weights = is_frame[:, None].float()
    n_frames = weights.sum(-1, keepdim=True)
    # From the first frame on: in a silent band, the mean's rounding error would be magnified.
    mel = (mel - mel[..., :1]) * weights
    centred = (mel - mel.sum(-1, keepdim=True) / n_frames) * weights
    deviation = (centred.square().sum(-1, keepdim=True) / (n_frames - 1)).sqrt()
    return centred / (deviation + DEVIATION_FLOOR)


def prefix_mask(lengths: Sequence[int], device: torch.device, multiple: int = 1) -> Tensor:
    """(clips, the longest length rounded up): true up to each length."""
    width = -(-max(lengths) // multiple) * multiple
    return send(np.arange(width) < np.array(lengths)[:, None], device)
