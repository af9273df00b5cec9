"""Granite Speech's encoder with a padding mask, which the stock one does not take.

Padding would enter through attention, the depthwise convolutions and the projector's last window.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dalt_backends.layers.attention import padding_bias


def encode(encoder: Any, features: Tensor, is_frame: Tensor) -> Tensor:
    """(clips, frames, width): for each clip what the stock encoder gives it alone, then zeros."""
    # Attention stays inside blocks. Short clips need not be filled up to a whole one.
    block = min(encoder.config.context_size, features.shape[1])
    is_key = _blocks(is_frame[..., None], block).mT
    bias = padding_bias(is_key.expand(-1, block, -1), features.dtype)
    distances = encoder.attention_dists[:block, :block]
    joined = getattr(encoder.config, "cat_hidden_layers", None) or []  # only Plus has any

    hidden = encoder.input_linear(features)
    outputs = [hidden] if 0 in joined else []
    for depth, layer in enumerate(encoder.layers, start=1):
        hidden = hidden + 0.5 * layer.ff1(hidden)
        hidden = hidden + _attend(layer.attn, hidden, distances, bias)
        hidden = hidden + _convolve(layer.conv, hidden, is_frame)
        hidden = layer.post_norm(hidden + 0.5 * layer.ff2(hidden))
        if depth == len(encoder.layers) // 2:
            hidden = hidden + encoder.out_mid(encoder.out(hidden).softmax(-1))
        if depth in joined:
            outputs.append(hidden)
    return torch.cat([*outputs, hidden], dim=-1).masked_fill(~is_frame[..., None], 0)


def _attend(attention: Any, hidden: Tensor, distances: Tensor, bias: Tensor) -> Tensor:
    blocks = _blocks(attention.pre_norm(hidden), len(distances))
    queries, keys, values = (
        part.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
        for part in (attention.to_q(blocks), *attention.to_kv(blocks).chunk(2, dim=-1))
    )
    relative = torch.einsum("bhqd,qkd->bhqk", queries, attention.rel_pos_emb(distances))
    bias = (relative * attention.scale + bias).contiguous()
    heads = functional.scaled_dot_product_attention(queries, keys, values, bias)
    merged = heads.transpose(1, 2).reshape(len(hidden), -1, heads.shape[1] * heads.shape[3])
    return attention.to_out(merged[:, : hidden.shape[1]])


def _convolve(module: Any, hidden: Tensor, is_frame: Tensor) -> Tensor:
    gated = module.glu(module.up_conv(module.norm(hidden).mT))
    mixed = module.depth_conv(gated.masked_fill(~is_frame[:, None], 0))
    return module.down_conv(module.silu(module.batch_norm(mixed))).mT


def _blocks(frames: Tensor, length: int) -> Tensor:
    """From (clips, frames, width) to (blocks, length, width), filled with zeros."""
    filled = functional.pad(frames, (0, 0, 0, -frames.shape[1] % length))
    return filled.reshape(-1, length, frames.shape[2])
