"""Linear layers and attention on the best kernel that the device has.

On AVX-512 processors torch sends float32 products and all attention to MKL, which runs at under
half of oneDNN's rate on AMD's. Everywhere else torch's own choice stands.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dalt_backends.hardware import has_avx512, pick_dtype

# Far below zero, sigmoid(x) is exp(x) to within a factor of 1 + exp(x).
LOGIT_SHIFT = -70.0
MAX_SHIFTED_SUM = 2.0**-9  # keeps that factor inside bfloat16's rounding
MIN_FRAMES_FOR_LOOP = 128  # below this, the loop over heads costs more than it saves


def uses_onednn(tensor: Tensor) -> bool:
    is_native = tensor.dtype == torch.float32 or pick_dtype("cpu") == "bfloat16"
    return tensor.is_cpu and has_avx512() and is_native and _onednn_works(tensor.dtype)


@cache
def _onednn_works(dtype: torch.dtype) -> bool:
    """Its calls are private to torch, so a later version may drop or change them."""
    eye = torch.eye(2, dtype=dtype)
    try:
        found = _product(eye, torch.ops.mkldnn._reorder_linear_weight(eye), eye[0], "sigmoid")
        return torch.allclose(found, (eye + eye[0]).sigmoid(), atol=0.01)
    except (AttributeError, RuntimeError, TypeError):
        return False


class Linear(nn.Module):
    """`nn.Linear` for inference, with an optional GELU fused in. Casts its input to its type."""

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
    """Replace, in place, every `nn.Linear` below a module that reads no layer's `.weight`."""
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, Linear.of(child))
        else:
            pack_linears(child)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Unscaled attention on (clips, heads, frames, width)."""
    if not uses_onednn(queries) or keys.shape[2] < MIN_FRAMES_FOR_LOOP:
        return functional.scaled_dot_product_attention(queries, keys, values, scale=1.0)
    one_clip = _softmax_by_head if queries.dtype == torch.float32 else _exponential_by_head
    return torch.stack(list(map(one_clip, queries, keys, values)))


def attend_roughly(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """The same for a few hundred frames, with a bias of (clips, keys). May round the logits."""
    mask = bias[:, None, None].to(queries.dtype)
    if uses_onednn(queries):
        return (queries @ keys.mT).add_(mask).softmax(-1) @ values
    return functional.scaled_dot_product_attention(queries, keys, values, mask, scale=1.0)


def _softmax_by_head(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """A head at a time, so that its logits stay in the processor's cache."""
    heads = zip(queries.contiguous(), keys.contiguous(), values.mT.contiguous(), strict=True)
    return torch.stack([_product(_product(q, k).softmax(-1), v) for q, k, v in heads])


def _exponential_by_head(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Softmax with the exponential fused into the product, where the logits are still float32.

    oneDNN offers no exponential there but has the sigmoid. Centred keys give each row a largest
    logit of at least 0, so no row underflows. A row too large for the shift is done the plain way.
    """
    keys = keys - keys.mean(dim=1, keepdim=True)
    shift = torch.full(keys.shape[1:2], LOGIT_SHIFT)
    outputs, sums = [], []
    for q, k, v in zip(queries.contiguous(), keys.contiguous(), values.contiguous(), strict=True):
        weights = _product(q, k, shift, "sigmoid")
        outputs.append(weights @ v)
        sums.append(weights.sum(-1, keepdim=True))
    totals = torch.stack(sums)
    result = torch.stack(outputs).div_(totals)
    too_large = totals[..., 0] > MAX_SHIFTED_SUM
    for head in too_large.any(dim=1).nonzero()[:, 0]:
        rows = too_large[head]
        logits = _product(queries[head, rows].float(), keys[head].float().contiguous())
        result[head, rows] = logits.softmax(-1).to(values.dtype) @ values[head]
    return result


def _product(
    inputs: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none"
) -> Tensor:
    """`inputs @ weight.T + bias`, and then an activation, in one oneDNN call."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, then, [], "none")
