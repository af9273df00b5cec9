"""What a Whisper encoder's layers hold about a stretch of audio, frame by frame or pooled."""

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

# Audio windows are padded to a multiple of 50 frames (1 s), because the CPU library oneDNN keeps
# memory for every input length that it has seen.
LENGTH_STEP_FRAMES = 50
# Every Whisper model computes its mel features with an FFT of 400 samples and a hop of 160.
N_FFT, HOP = 400, 160
# One frame of Whisper's encoder covers two hops of the mel features.
FRAME = 2 * HOP


class LayerEmbedder:
    """The first layers of a Whisper encoder. Audio of any length is read in windows of 30 s."""

    def __init__(self, checkpoint: Checkpoint, options: Options, n_layers: int) -> None:
        encoder = _first_layers(checkpoint, options, n_layers)
        filters = melscale_fbanks(
            n_freqs=N_FFT // 2 + 1,
            f_min=0,
            f_max=SAMPLE_RATE / 2,
            n_mels=encoder.conv1.in_channels,
            sample_rate=SAMPLE_RATE,
            norm="slaney",
            mel_scale="slaney",
        )
        extractor = SimpleNamespace(mel_filters=filters.numpy(), n_fft=N_FFT, hop_length=HOP)
        self.stem = Stem(encoder, extractor)
        self.blocks = [Block(layer) for layer in encoder.layers]

    @torch.inference_mode()
    def frames(self, samples: Samples, depth: int) -> NDArray[np.float32]:
        """The output of encoder layer number `depth` for a clip, with shape (frames, width).

        There is a frame for each whole `FRAME` of samples.
        """
        outputs = []
        for frames, hidden in self._windows(samples):
            for block in self.blocks[:depth]:
                block.encode(hidden)
            outputs.append(hidden[0, : len(frames)].float().cpu().numpy())
        return np.concatenate(outputs)

    def embed(self, samples: Samples) -> NDArray[np.float32]:
        """The mean and standard deviation over time of each encoder layer's output for a clip.

        The shape is (2, layers, width).
        """

        def outputs(hidden: Tensor) -> Iterator[Tensor]:
            for block in self.blocks:
                block.encode(hidden)
                yield torch.cat([hidden, hidden.square()], dim=-1)

        mean, square = np.split(self._means(samples, outputs, None), 2, axis=1)
        return np.float32([mean, np.sqrt((square - mean**2).clip(min=0))])

    def activity(
        self, samples: Samples, is_counted: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float32]:
        """The mean activation of each unit in the encoder's feed-forward layers, for one clip.

        The shape is (layers, units). `is_counted` says which of the clip's frames enter the mean.
        """

        def units(hidden: Tensor) -> Iterator[Tensor]:
            for block in self.blocks:
                hidden += block.merge(attend(*block.project(hidden)))
                inner = block.feed_forward[:-1](hidden)
                yield inner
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
        """Average each encoder layer's values over a clip's counted frames, as (layers, values)."""
        counts = np.ones(len(samples) // FRAME, np.float32)
        if is_counted is not None:
            counts *= is_counted
        sums = []
        for frames, hidden in self._windows(samples):
            weights = torch.from_numpy(counts[frames]).to(hidden.device)
            layers = [weights @ values[0, : len(frames)].float() for values in by_layer(hidden)]
            sums.append(torch.stack(layers))
        return torch.stack(sums).double().sum(dim=0).cpu().numpy() / counts.sum()

    def _windows(self, samples: Samples) -> Iterator[tuple[NDArray[np.intp], Tensor]]:
        """Cut audio into equal windows, and give each one's frame numbers and encoder input.

        Silence fills a window to the next second, not to 30 s, so the cost follows the length.
        """
        audio = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
        n_windows = math.ceil(len(audio) / self.stem.n_frames)
        for frames in np.array_split(np.arange(len(audio)), n_windows):
            filled = np.pad(audio[frames], ((0, -len(frames) % LENGTH_STEP_FRAMES), (0, 0)))
            positions = torch.arange(len(filled), device=self.stem.device)
            yield frames, self.stem.place(self.stem.convolve([filled.ravel()]), positions)


def _first_layers(checkpoint: Checkpoint, options: Options, n_layers: int) -> Any:
    """Load the encoder's first layers without transformers, whose import alone takes seconds."""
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
    """An empty encoder layer, whose weights have the names that the checkpoint gives them."""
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
