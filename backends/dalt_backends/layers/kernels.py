"""Linear layers, attention and attention masks, on the fastest kernel that the device has.

On processors with AVX-512, torch sends float32 products and all attention to MKL, which on AMD's
processors is less than half as fast as oneDNN. There we call oneDNN directly. On any other device,
torch chooses the kernel.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from dalt_backends.hardware import has_avx512, pick_dtype

# Attention logits are shifted far below zero. There sigmoid(x) almost equals exp(x), so the softmax
# can use the fused sigmoid of the CPU library oneDNN.
LOGIT_SHIFT = -70.0
# The sigmoid may replace the exponential in attention's softmax while a row's sigmoids sum to less
# than 2^-9. The two then agree within bfloat16's rounding.
MAX_SHIFTED_SUM = 2.0**-9
# With fewer than 128 frames, computing attention one head at a time costs more than it saves.
MIN_FRAMES_FOR_LOOP = 128


def uses_onednn(tensor: Tensor) -> bool:
    """Whether a tensor's matrix products are sent straight to the CPU library oneDNN."""
    is_native = tensor.dtype == torch.float32 or pick_dtype("cpu") == "bfloat16"
    return tensor.is_cpu and has_avx512() and is_native and _onednn_works(tensor.dtype)


@cache
def _onednn_works(dtype: torch.dtype) -> bool:
    """Try torch's private oneDNN operators on a known product, since a new torch may alter them."""
    eye = torch.eye(2, dtype=dtype)
    try:
        found = _product(eye, torch.ops.mkldnn._reorder_linear_weight(eye), eye[0], "sigmoid")
        return torch.allclose(found, (eye + eye[0]).sigmoid(), atol=0.01)
    except (AttributeError, RuntimeError, TypeError):
        return False


class Linear(nn.Module):
    """A faster linear layer for inference, optionally followed by a GELU activation.

    The layer casts its input to the dtype of its weights.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, *, gelu: bool = False) -> None:
        super().__init__()
        self.dtype, self.bias, self.gelu = weight.dtype, bias, gelu
        self.is_packed = uses_onednn(weight)
        self.matrix = torch.ops.mkldnn._reorder_linear_weight(weight) if self.is_packed else weight

    @classmethod
    def of(cls, layer: Any, *, gelu: bool = False) -> "Linear":
        return cls(layer.weight, layer.bias, gelu=gelu)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self.dtype)
        if self.is_packed:
            return _product(inputs, self.matrix, self.bias, "gelu" if self.gelu else "none")
        outputs = functional.linear(inputs, self.matrix, self.bias)
        return functional.gelu(outputs) if self.gelu else outputs


def pack_linears(module: nn.Module) -> None:
    """Replace every `nn.Linear` within a module by our faster `Linear`, in place.

    `Linear` has no `.weight`, so the module's own code must not read that.
    """
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, Linear.of(child))
        else:
            pack_linears(child)


def additive_mask(is_visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Turn a boolean attention mask into one that is added to the logits."""
    zeros = is_visible.new_zeros(is_visible.shape, dtype=dtype)
    return zeros.masked_fill_(~is_visible, torch.finfo(dtype).min)


def padding_mask(is_visible: Tensor, dtype: torch.dtype) -> Tensor:
    """An additive mask for all heads, from a boolean one of shape (clips, queries, keys).

    Every query may also see itself, because some kernels turn a row that sees nothing into NaN.
    """
    itself = torch.eye(is_visible.shape[1], dtype=torch.bool, device=is_visible.device)
    return additive_mask(is_visible | itself, dtype)[:, None]


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """Avoid cuDNN's attention, which builds a plan for each new shape, and so for every batch."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        yield


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Compute attention on tensors of shape (clips, heads, frames, width).

    The queries must already be scaled.
    """
    if not uses_onednn(queries) or keys.shape[2] < MIN_FRAMES_FOR_LOOP:
        return functional.scaled_dot_product_attention(queries, keys, values, scale=1.0)
    attend_one_clip = _attend_float32 if queries.dtype == torch.float32 else _attend_bfloat16
    clips = zip(queries, keys, values, strict=True)
    return torch.stack([attend_one_clip(q, k, v) for q, k, v in clips])


def attend_roughly(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Attention over a few hundred frames, with a bias of shape (clips, keys) on the logits.

    Unlike `attend`, it may round the logits to bfloat16, so only the fast path uses it.
    """
    mask = bias[:, None, None].to(queries.dtype)
    if uses_onednn(queries):
        return (queries @ keys.mT).add_(mask).softmax(-1) @ values
    return functional.scaled_dot_product_attention(queries, keys, values, mask, scale=1.0)


def _attend_float32(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """One clip's attention, a head at a time, so that the logits stay in the processor's cache."""
    heads = zip(queries.contiguous(), keys.contiguous(), values.mT.contiguous(), strict=True)
    return torch.stack([_product(_product(q, k).softmax(-1), v) for q, k, v in heads])


def _attend_bfloat16(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """One clip's attention in bfloat16, without rounding the logits before their exponential.

    oneDNN keeps a product in float32 until a fused activation has been applied. It offers no
    exponential there, so we shift the logits far below zero and take their sigmoid.
    """
    # With centred keys, each row's largest logit is at least 0, so no row underflows to zeros.
    keys = keys - keys.mean(dim=1, keepdim=True)
    shift = torch.full(keys.shape[1:2], LOGIT_SHIFT)
    outputs, sums = [], []
    for q, k, v in zip(queries.contiguous(), keys.contiguous(), values.contiguous(), strict=True):
        weights = _product(q, k, shift, "sigmoid")
        outputs.append(weights @ v)
        sums.append(weights.sum(-1, keepdim=True))
    totals = torch.stack(sums)
    result = torch.stack(outputs).div_(totals)
    # Where attention logits are too large for a sigmoid to approximate their exponential, compute
    # the row again with an ordinary float32 softmax.
    too_large = totals[..., 0] > MAX_SHIFTED_SUM
    for head in too_large.any(dim=1).nonzero()[:, 0]:
        rows = too_large[head]
        logits = _product(queries[head, rows].float(), keys[head].float().contiguous())
        result[head, rows] = logits.softmax(-1).to(values.dtype) @ values[head]
    return result


def _product(
    inputs: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none"
) -> Tensor:
    """Compute a linear layer and its activation in one call to the CPU library oneDNN."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, activation, [], "none")
