"""Attention over padded batches of short clips."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel


def padding_bias(sees: Tensor, dtype: torch.dtype) -> Tensor:
    """From (clips, queries, keys), true where a query sees a key, to an additive mask by head.

    Padding sees itself, since some kernels turn a row that sees nothing into NaN.
    """
    sees = sees | torch.eye(sees.shape[1], dtype=torch.bool, device=sees.device)
    return additive(sees, dtype)[:, None]


def additive(sees: Tensor, dtype: torch.dtype) -> Tensor:
    return sees.new_zeros(sees.shape, dtype=dtype).masked_fill_(~sees, torch.finfo(dtype).min)


@contextmanager
def varying_lengths() -> Iterator[None]:
    """Leave out cuDNN's attention, which builds a plan for each new shape, so for every batch."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        yield
