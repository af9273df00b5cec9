"""Whisper's forward pass on transformers' weights, arranged for short clips and short texts.

The result is the stock model's. The residual stream stays in float32 whatever the weights' type.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from backends.contract import Samples
from backends.layers.features import floored_log_mel, prefix_mask, whisper_bank
from backends.layers.forced_choice import TokenRows
from backends.layers.kernels import Linear, attend

MARGIN_FRAMES = 6  # past a clip's end by this much, the convolutions see nothing but silence


class Stem:
    """From samples to the encoder's input. The constant silence after a clip is computed once."""

    def __init__(self, encoder: Any, extractor: Any) -> None:
        self.conv1, self.conv2 = encoder.conv1, encoder.conv2
        self.positions = encoder.embed_positions.weight.float()
        self.device, self.n_frames = self.positions.device, len(self.positions)
        self.bank = whisper_bank(extractor, self.device)
        self.samples_per_frame = 2 * self.bank.hop

    def frames_heard(self, n_samples: int) -> int:
        """How many frames the clip touches, and a few of pure silence."""
        return min(math.ceil(n_samples / self.samples_per_frame) + MARGIN_FRAMES, self.n_frames)

    def __call__(self, clips: Sequence[Samples]) -> Tensor:
        """(clips, n_frames, width)"""
        heard = self.frames_heard(max(map(len, clips)))
        filled = [np.pad(clip, (0, heard * self.samples_per_frame - len(clip))) for clip in clips]
        is_frame = prefix_mask([2 * heard] * len(clips), self.device)
        features = floored_log_mel(self.bank, filled, is_frame).to(self.conv1.weight.dtype)
        frames = functional.gelu(self.conv2(functional.gelu(self.conv1(features)))).mT
        # The last frame differs from the other silent ones: it sees the convolutions' edge.
        silence = frames[:, -2:-1].expand(-1, self.n_frames - heard, -1)
        return torch.cat([frames[:, :-1], silence, frames[:, -1:]], dim=1) + self.positions


class Block:
    """The self-attention and feed-forward parts of a layer, of the encoder or the decoder."""

    def __init__(self, layer: Any) -> None:
        attention = layer.self_attn
        query, key, value = attention.q_proj, attention.k_proj, attention.v_proj
        self.n_heads = attention.num_heads
        self.attention_norm = layer.self_attn_layer_norm.float()
        self.qkv = Linear(
            torch.cat([query.weight * attention.scaling, key.weight, value.weight]),
            torch.cat([query.bias * attention.scaling, torch.zeros_like(query.bias), value.bias]),
        )
        self.out = Linear(attention.out_proj.weight, attention.out_proj.bias)
        self.feed_forward = nn.Sequential(
            layer.final_layer_norm.float(),
            Linear(layer.fc1.weight, layer.fc1.bias, gelu=True),
            Linear(layer.fc2.weight, layer.fc2.bias),
        )

    def project(self, hidden: Tensor) -> tuple[Tensor, ...]:
        """Scaled queries, keys and values, each (clips, heads, frames, width of a head)."""
        joined = self.qkv(self.attention_norm(hidden)).unflatten(-1, (3, self.n_heads, -1))
        return joined.permute(2, 0, 3, 1, 4).unbind()

    def merge(self, heads: Tensor) -> Tensor:
        return self.out(heads.transpose(1, 2).flatten(2))

    def encode(self, hidden: Tensor, bias: Tensor | None = None) -> tuple[Tensor, ...]:
        """Run an encoder layer in place. Gives back what `project` gave."""
        queries, keys, values = self.project(hidden)
        hidden += self.merge(attend(queries, keys, values, bias))
        hidden += self.feed_forward(hidden)
        return queries, keys, values


class Encoder:
    def __init__(self, encoder: Any) -> None:
        self.blocks = [Block(layer) for layer in _consumed(encoder.layers)]
        self.norm = encoder.layer_norm.float()

    def __call__(self, hidden: Tensor, bias: Tensor | None = None) -> Tensor:
        """Overwrites its input. `bias`, of (clips, frames), is added to the attention logits."""
        for block in self.blocks:
            block.encode(hidden, bias)
        return self.norm(hidden)


class CrossAttention:
    """Moves the key and value projections from the 1,500 frames to the few tokens."""

    def __init__(self, layer: Any) -> None:
        attention = layer.encoder_attn
        query, out, by_head = attention.q_proj, attention.out_proj, (attention.num_heads, -1)
        self.norm = layer.encoder_attn_layer_norm.float()
        self.query = Linear(query.weight * attention.scaling, query.bias * attention.scaling)
        self.key_weight = attention.k_proj.weight.unflatten(0, by_head)
        self.value_weight = attention.v_proj.weight.unflatten(0, by_head)
        self.value_bias = attention.v_proj.bias
        self.out = Linear(out.weight, out.bias)

    def __call__(self, hidden: Tensor, frames: Tensor, bias: Tensor | None) -> Tensor:
        queries = self.query(self.norm(hidden)).unflatten(-1, self.key_weight.shape[:2])
        probes = torch.einsum("bthd,hdw->bthw", queries, self.key_weight)
        logits = probes.flatten(1, 2) @ frames.mT
        weights = (logits if bias is None else logits + bias[:, None]).softmax(-1).to(frames.dtype)
        heard = (weights @ frames).view(probes.shape)
        values = torch.einsum("bthw,hdw->bthd", heard, self.value_weight)
        return self.out(values.flatten(2) + self.value_bias)


class Decoder:
    def __init__(self, decoder: Any) -> None:
        self.tokens, self.positions = decoder.embed_tokens, decoder.embed_positions.weight.float()
        self.layers = [(Block(layer), CrossAttention(layer)) for layer in _consumed(decoder.layers)]
        self.norm = decoder.layer_norm.float()

    def __call__(self, rows: TokenRows, frames: Tensor, bias: Tensor | None) -> Tensor:
        hidden = self.tokens(rows.tokens) + self.positions[rows.positions]
        frames = frames.to(rows.mask.dtype)
        for block, cross_attention in self.layers:
            queries, keys, values = block.project(hidden)
            hidden += block.merge(
                functional.scaled_dot_product_attention(queries, keys, values, rows.mask, scale=1.0)
            )
            hidden += cross_attention(hidden, frames, bias)
            hidden += block.feed_forward(hidden)
        return self.norm(hidden)


def _consumed(layers: nn.ModuleList) -> Any:
    """Hand over the stock layers one by one, so that no weight is held twice for long."""
    while len(layers):
        yield layers.pop(0)
