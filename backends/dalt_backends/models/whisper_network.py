"""Whisper's forward pass on transformers' weights, arranged for short clips and short texts.

The result is the stock model's. The residual stream stays in float32 whatever the weights' type.
"""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dalt_backends.contract import Samples
from dalt_backends.layers.features import floored_log_mel, prefix_mask, whisper_bank
from dalt_backends.layers.forced_choice import TokenRows
from dalt_backends.layers.kernels import Linear, attend

MARGIN_FRAMES = 6  # past a clip's end by this much, the convolutions see nothing but silence

type Attention = Callable[[Tensor, Tensor, Tensor], Tensor]  # of queries, keys and values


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
        return self.place(self.convolve(clips), torch.arange(self.n_frames, device=self.device))

    def convolve(self, clips: Sequence[Samples]) -> Tensor:
        """The frames heard. The last but one is plain silence; the last sees the window's edge."""
        heard = self.frames_heard(max(map(len, clips)))
        filled = [np.pad(clip, (0, heard * self.samples_per_frame - len(clip))) for clip in clips]
        is_frame = prefix_mask([2 * heard] * len(clips), self.device)
        features = floored_log_mel(self.bank, filled, is_frame).to(self.conv1.weight.dtype)
        return functional.gelu(self.conv2(functional.gelu(self.conv1(features)))).mT

    def place(self, frames: Tensor, positions: Tensor) -> Tensor:
        """The encoder's input at these positions, if the silence that ends `frames` goes on."""
        source = positions.clamp(max=frames.shape[1] - 2) + (positions == self.n_frames - 1)
        return frames.contiguous()[:, source] + self.positions[positions]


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
        self.out = Linear.of(attention.out_proj)
        self.feed_forward = nn.Sequential(
            layer.final_layer_norm.float(),
            Linear.of(layer.fc1, gelu=True),
            Linear.of(layer.fc2),
        )

    def project(self, hidden: Tensor) -> tuple[Tensor, ...]:
        """Scaled queries, keys and values, each (clips, heads, frames, width of a head)."""
        joined = self.qkv(self.attention_norm(hidden)).unflatten(-1, (3, self.n_heads, -1))
        return joined.permute(2, 0, 3, 1, 4).unbind()

    def merge(self, heads: Tensor) -> Tensor:
        return self.out(heads.transpose(1, 2).flatten(2))

    def encode(self, hidden: Tensor, attention: Attention = attend) -> None:
        """Run an encoder layer in place."""
        hidden += self.merge(attention(*self.project(hidden)))
        hidden += self.feed_forward(hidden)


class Encoder:
    def __init__(self, encoder: Any) -> None:
        self.blocks = [Block(layer) for layer in _consumed(encoder.layers)]
        self.norm = encoder.layer_norm.float()

    def __call__(self, hidden: Tensor, attentions: Sequence[Attention] = ()) -> Tensor:
        """Overwrites its input. `attentions`, one for each layer, replace the plain one."""
        for block, attention in zip_longest(self.blocks, attentions):
            block.encode(hidden, attention or attend)
        return self.norm(hidden)


class CrossAttention:
    """Moves the key and value projections from the 1,500 frames to the few tokens."""

    def __init__(self, layer: Any) -> None:
        attention = layer.encoder_attn
        query, by_head = attention.q_proj, (attention.num_heads, -1)
        self.norm = layer.encoder_attn_layer_norm.float()
        self.query = Linear(query.weight * attention.scaling, query.bias * attention.scaling)
        self.key_weight = attention.k_proj.weight.unflatten(0, by_head)
        self.value_weight = attention.v_proj.weight.unflatten(0, by_head)
        self.value_bias = attention.v_proj.bias
        self.out = Linear.of(attention.out_proj)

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
