"""NeMo's mel features of one clip, in NumPy and double precision."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from dalt_backends.contract import Samples


def features(
    samples: Samples, filters: np.ndarray, window: np.ndarray, hop: int
) -> dict[str, Tensor]:
    """One clip's log-mel features as NVIDIA's NeMo computes them, as (1, frames, bands).

    As in NeMo, the attention mask hides the last frame.
    """
    n_fft = 2 * (filters.shape[1] - 1)
    emphasised = np.convolve(samples, [1, -0.97])[:-1]
    frames = sliding_window_view(np.pad(emphasised, n_fft // 2), n_fft)[::hop]
    power = np.abs(np.fft.rfft(frames * np.pad(window, (n_fft - len(window)) // 2))) ** 2
    mel = np.log(power @ filters.T + 2.0**-24)
    is_frame = np.arange(len(mel)) < len(samples) // hop
    mel = (mel - mel[is_frame].mean(axis=0)) / (mel[is_frame].std(axis=0, ddof=1) + 1e-5)
    return {
        "input_features": torch.tensor(mel * is_frame[:, None], dtype=torch.float32)[None],
        "attention_mask": torch.tensor(is_frame)[None],
    }
