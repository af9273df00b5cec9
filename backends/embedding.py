"""What a Whisper encoder's layers hold about a stretch of audio, pooled over time."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from backends.contract import Checkpoint, Options, Samples
from backends.loading import load_model, load_part
from backends.models.whisper_network import Encoder, Stem

LENGTH_STEP_FRAMES = 50  # the kernels keep memory for every length that they have met


class LayerEmbedder:
    def __init__(self, checkpoint: Checkpoint, options: Options, n_layers: int) -> None:
        encoder = load_model(WhisperForConditionalGeneration, checkpoint, options).model.encoder
        del encoder.layers[n_layers:]
        self.stem = Stem(encoder, load_part(WhisperFeatureExtractor, checkpoint))
        self.blocks = Encoder(encoder).blocks

    @torch.inference_mode()
    def embed(self, samples: Samples) -> NDArray[np.float32]:
        """(2, layers, width): the mean and the SD of each layer's output over the audio's frames.

        Audio of any length is heard in equal windows of up to 30 s. Silence fills a window to the
        next second, not to 30 s, so the cost follows the length.
        """
        per_frame = self.stem.samples_per_frame
        frames = samples[: len(samples) // per_frame * per_frame].reshape(-1, per_frame)
        windows = np.array_split(frames, math.ceil(len(frames) / self.stem.n_frames))
        mean, square = torch.stack([self._sums(window) for window in windows]).sum(0) / len(frames)
        return torch.stack([mean, (square - mean**2).clamp(min=0).sqrt()]).float().cpu().numpy()

    def _sums(self, window: Samples) -> torch.Tensor:
        filled = np.pad(window, ((0, -len(window) % LENGTH_STEP_FRAMES), (0, 0)))
        hidden, sums = self.stem([filled.ravel()])[:, : len(filled)], []
        for block in self.blocks:
            block.encode(hidden)
            heard = hidden[0, : len(window)]
            sums.append(torch.stack([heard.sum(dim=0), heard.square().sum(dim=0)]))
        return torch.stack(sums, dim=1).double()
