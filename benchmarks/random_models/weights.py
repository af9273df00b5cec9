"""Random weights that hide no fault."""

from typing import Any

import torch
from torch import Tensor
from transformers import initialization

# These let a short clip count among Whisper's 1,500 frames.
GAINS = {"encoder_attn.q_proj.weight": 4, "encoder_attn.out_proj.weight": 3}


def build(model_class: Any, config: Any, device: str, dtype: torch.dtype) -> Any:
    """A model with its tied weights tied, and none of them set."""
    with torch.device(device), initialization.no_init_weights():
        model = model_class._from_config(config, dtype=dtype)
    model.tie_weights()
    return model


@torch.no_grad()
def randomise(tensors: dict[str, Tensor], seed: int) -> None:
    """Keep activations near 1. No bias is zero, since that would turn leaked padding into zeros."""
    generator = torch.Generator(next(iter(tensors.values())).device).manual_seed(seed)
    for name, tensor in sorted(tensors.items()):
        if not tensor.is_floating_point():
            continue
        if name.endswith(("running_var", "original0")) or (
            name.endswith("weight") and tensor.ndim == 1
        ):
            tensor.uniform_(0.7, 1.3, generator=generator)
        elif tensor.ndim == 1:
            tensor.normal_(0, 0.2, generator=generator)
        else:
            gain = next((gain for end, gain in GAINS.items() if name.endswith(end)), 1)
            tensor.normal_(0, gain * tensor[0].numel() ** -0.5, generator=generator)
