"""NeMo's FastConformer encoder with its mel features, which Cohere and Canary-Qwen share."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from dalt_backends.contract import Samples
from dalt_backends.layers.features import MelBank, normalised_log_mel, prefix_mask
from dalt_backends.layers.kernels import pack_linears


class Conformer:
    def __init__(self, encoder: Any, bank: MelBank) -> None:
        """Wrap a `ParakeetEncoder`, transformers' class for the FastConformer speech encoder."""
        self.encoder, self.bank = encoder, bank
        self.device, self.dtype = encoder.device, encoder.dtype
        self.stride = encoder.config.subsampling_factor
        # A clip must be at least two frames long, or its mel features cannot be standardised.
        self.min_samples = 2 * bank.hop
        pack_linears(encoder)

    def n_outputs(self, n_samples: int) -> int:
        return math.ceil(n_samples // self.bank.hop / self.stride)

    def __call__(self, clips: Sequence[Samples]) -> tuple[Tensor, Tensor]:
        """The encoder's output as (clips, frames, width), and a mask of each clip's own frames."""
        is_frame = prefix_mask([len(clip) // self.bank.hop for clip in clips], self.device)
        is_output = is_frame[:, :: self.stride]
        features = normalised_log_mel(self.bank, clips, is_frame).mT.to(self.dtype)
        hidden = self.encoder.subsampling(features, is_frame) * self.encoder.input_scale
        positions = self.encoder.encode_positions(hidden)
        # Padding is masked only as attention keys. transformers also masks it as queries, which
        # some kernels turn into NaN.
        mask = is_output[:, None, None].contiguous()
        for layer in self.encoder.layers:
            hidden = layer(hidden, attention_mask=mask, position_embeddings=positions)
        return hidden, is_output
