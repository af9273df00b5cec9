"""Whisper's forward pass on transformers' weights, arranged for short clips and short texts.

It computes the same as transformers' model. The residual stream is always float32.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dalt_backends.contract import Samples
from dalt_backends.layers.features import floored_log_mel, prefix_mask, whisper_bank
from dalt_backends.layers.forced_choice import TokenRows
from dalt_backends.layers.kernels import Linear, attend

# Six frames after a clip's end, Whisper's convolutions see nothing but silence.
MARGIN_FRAMES = 6

# An attention function takes queries, keys and values.
type Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


class Stem:
    """Whisper's features, convolutions and positions: everything before the encoder's layers.

    Whisper pads each clip to 30 s. The convolutions give the same frame all through that silence,
    so it is computed once and repeated.
    """

    def __init__(self, encoder: Any, extractor: Any) -> None:
        self.conv1, self.conv2 = encoder.conv1, encoder.conv2
        self.positions = encoder.embed_positions.weight.float()
        self.device, self.n_frames = self.positions.device, len(self.positions)
        self.bank = whisper_bank(extractor, self.device)
        self.samples_per_frame = 2 * self.bank.hop

    def frames_heard(self, n_samples: int) -> int:
        """The number of frames that a clip affects, plus a few frames of pure silence."""
        return min(math.ceil(n_samples / self.samples_per_frame) + MARGIN_FRAMES, self.n_frames)

    def __call__(self, clips: Sequence[Samples]) -> Tensor:
        """The input of Whisper's encoder layers for the whole 30 s, as (clips, frames, width)."""
        return self.place(self.convolve(clips), torch.arange(self.n_frames, device=self.device))

    def convolve(self, clips: Sequence[Samples]) -> Tensor:
        """The convolutions' output for the clips and a little silence, as (clips, frames, width).

        The second-last frame stands for all further silence. The last stands for the final frame
        of the 30 s, which differs because the convolutions reach the edge there.
        """
        heard = self.frames_heard(max(map(len, clips)))
        filled = [np.pad(clip, (0, heard * self.samples_per_frame - len(clip))) for clip in clips]
        is_frame = prefix_mask([2 * heard] * len(clips), self.device)
        features = floored_log_mel(self.bank, filled, is_frame).to(self.conv1.weight.dtype)
        return functional.gelu(self.conv2(functional.gelu(self.conv1(features)))).mT

    def place(self, frames: Tensor, positions: Tensor) -> Tensor:
        """Pick the convolved frames at given positions of Whisper's 30 s window.

        Each frame gets its positional embedding, which makes it ready for the encoder's layers.
        """
        silence, edge = frames.shape[1] - 2, frames.shape[1] - 1
        source = torch.where(positions == self.n_frames - 1, edge, positions.clamp(max=silence))
        return frames.contiguous()[:, source] + self.positions[positions]


class Block:
    """The self-attention and feed-forward parts of one layer of Whisper's encoder or decoder."""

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
        """The scaled queries, the keys and the values, each as (clips, heads, frames, width)."""
        joined = self.qkv(self.attention_norm(hidden)).unflatten(-1, (3, self.n_heads, -1))
        return joined.permute(2, 0, 3, 1, 4).unbind()

    def merge(self, heads: Tensor) -> Tensor:
        return self.out(heads.transpose(1, 2).flatten(2))

    def encode(self, hidden: Tensor, attention: Attention = attend) -> None:
        """Run one layer of Whisper's encoder, overwriting the hidden states with its output."""
        hidden += self.merge(attention(*self.project(hidden)))
        hidden += self.feed_forward(hidden)


class Encoder:
    def __init__(self, encoder: Any) -> None:
        self.blocks = [Block(layer) for layer in _pop_each(encoder.layers)]
        self.norm = encoder.layer_norm.float()

    def __call__(self, hidden: Tensor, attentions: Sequence[Attention] = ()) -> Tensor:
        """Run the encoder's layers, overwriting `hidden`.

        The fast path gives `attentions`, a function for each layer, in place of plain attention.
        """
        attentions = attentions or [attend] * len(self.blocks)
        for block, attention in zip(self.blocks, attentions, strict=True):
            block.encode(hidden, attention)
        return self.norm(hidden)


class CrossAttention:
    """The decoder's attention to the encoder's frames, reordered to cost less for short texts.

    The usual order projects all 1,500 frames to keys and values. Here the key projection is applied
    to the few queries instead, and the value projection to the few weighted sums of frames.
    """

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
        projected_queries = torch.einsum("bthd,hdw->bthw", queries, self.key_weight)
        logits = projected_queries.flatten(1, 2) @ frames.mT
        if bias is not None:
            logits = logits + bias[:, None]
        weights = logits.softmax(-1).to(frames.dtype)
        weighted_frames = (weights @ frames).view(projected_queries.shape)
        values = torch.einsum("bthw,hdw->bthd", weighted_frames, self.value_weight)
        return self.out(values.flatten(2) + self.value_bias)


class Decoder:
    def __init__(self, decoder: Any) -> None:
        self.tokens, self.positions = decoder.embed_tokens, decoder.embed_positions.weight.float()
        self.layers = [(Block(layer), CrossAttention(layer)) for layer in _pop_each(decoder.layers)]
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


def _pop_each(layers: nn.ModuleList) -> Iterator[Any]:
    """Remove and yield a model's layers one by one, so that each is freed once it is rebuilt."""
    while len(layers):
        yield layers.pop(0)
