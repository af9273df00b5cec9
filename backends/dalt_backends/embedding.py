"""What a Whisper encoder's layers hold about a stretch of audio, pooled over time."""

import math
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks

from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Options, Samples
from dalt_backends.errors import BackendError
from dalt_backends.models.whisper_network import Block, Stem, attend

LENGTH_STEP_FRAMES = 50  # the kernels keep memory for every length that they have met
N_FFT, HOP = 400, 160  # of every Whisper's mel features
FRAME = 2 * HOP  # samples to a frame of the encoder


class LayerEmbedder:
    def __init__(self, checkpoint: Checkpoint, options: Options, n_layers: int) -> None:
        encoder = _first_layers(checkpoint, options, n_layers)
        shape = (N_FFT // 2 + 1, 0, SAMPLE_RATE / 2, encoder.conv1.in_channels, SAMPLE_RATE)
        filters = melscale_fbanks(*shape, norm="slaney", mel_scale="slaney").numpy()
        self.stem = Stem(encoder, SimpleNamespace(mel_filters=filters, n_fft=N_FFT, hop_length=HOP))
        self.blocks = [Block(layer) for layer in encoder.layers]

    def embed(self, samples: Samples, depth: int | None = None) -> NDArray[np.float32]:
        """(2, layers, width): the mean and the SD of the output of each layer, down to `depth`."""

        def outputs(hidden: Tensor) -> Iterator[Tensor]:
            for block in self.blocks[:depth]:
                block.encode(hidden)
                yield torch.cat([hidden, hidden.square()], dim=-1)

        mean, square = np.split(self._means(samples, outputs, None), 2, axis=1)
        return np.float32([mean, np.sqrt((square - mean**2).clip(min=0))])

    def activity(
        self, samples: Samples, is_counted: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float32]:
        """(layers, units): the mean of each unit inside the layers' feed-forward parts.

        `is_counted` says, for each whole FRAME of the samples, whether it enters the mean.
        """

        def units(hidden: Tensor) -> Iterator[Tensor]:
            for block in self.blocks:
                hidden += block.merge(attend(*block.project(hidden)))
                yield (inner := block.feed_forward[:-1](hidden))
                if block is not self.blocks[-1]:
                    hidden += block.feed_forward[-1](inner)

        return self._means(samples, units, is_counted).astype(np.float32)

    @torch.inference_mode()
    def _means(
        self,
        samples: Samples,
        by_layer: Callable[[Tensor], Iterator[Tensor]],
        is_counted: NDArray[np.bool_] | None,
    ) -> NDArray[np.float64]:
        """Audio of any length is heard in equal windows of up to 30 s.

        Silence fills a window to the next second, not to 30 s, so the cost follows the length.
        """
        frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
        counts = np.ones(len(frames), np.float32) * (1 if is_counted is None else is_counted)
        sums = []
        for at in np.array_split(range(len(frames)), math.ceil(len(frames) / self.stem.n_frames)):
            filled = np.pad(frames[at], ((0, -len(at) % LENGTH_STEP_FRAMES), (0, 0)))
            positions = torch.arange(len(filled), device=self.stem.device)
            hidden = self.stem.place(self.stem.convolve([filled.ravel()]), positions)
            weights = torch.from_numpy(counts[at]).to(hidden.device)
            sums += [torch.stack([weights @ own[0, : len(at)].float() for own in by_layer(hidden)])]
        return torch.stack(sums).double().sum(dim=0).cpu().numpy() / counts.sum()


def _first_layers(checkpoint: Checkpoint, options: Options, n_layers: int) -> Any:
    """Without transformers, whose import and whole model would take longer than a rating."""
    config = checkpoint.read_json("config.json")
    width = config["d_model"]
    with torch.device("meta"):
        encoder = nn.ModuleDict()
        encoder.conv1 = nn.Conv1d(config["num_mel_bins"], width, 3, padding=1)
        encoder.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        positions = torch.empty(config["max_source_positions"], width)
        encoder.embed_positions = nn.ParameterDict({"weight": positions})
        encoder.layers = nn.ModuleList(_layer(config) for _ in range(n_layers))
    try:
        with safe_open(checkpoint.weight_files[0], "pt") as file:
            tensors = {key: file.get_tensor(f"model.encoder.{key}") for key in encoder.state_dict()}
    except (OSError, SafetensorError) as error:
        raise BackendError(
            f"{checkpoint.name} could not be loaded from {checkpoint.folder} ({error}). "
            "Delete that folder, and it will be downloaded again."
        ) from error
    encoder.load_state_dict(tensors, assign=True)
    return encoder.requires_grad_(False).to(options.device, getattr(torch, options.dtype))


def _layer(config: dict[str, int]) -> nn.Module:
    """The parts that `Block` takes, under their names in the checkpoint."""
    width, inner = config["d_model"], config["encoder_ffn_dim"]
    attention = nn.ModuleDict(
        {f"{part}_proj": nn.Linear(width, width) for part in ("q", "v", "out")}
    )
    attention.k_proj = nn.Linear(width, width, bias=False)
    n_heads = config["encoder_attention_heads"]
    vars(attention).update(num_heads=n_heads, scaling=(width // n_heads) ** -0.5)
    norms = {f"{part}_layer_norm": nn.LayerNorm(width) for part in ("self_attn", "final")}
    feed_forward = {"fc1": nn.Linear(width, inner), "fc2": nn.Linear(inner, width)}
    return nn.ModuleDict({"self_attn": attention, **norms, **feed_forward})
