"""A `Kit` describes a checkpoint fully, except for the values of its weights."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import initialization


@dataclass(frozen=True)
class Size:
    layers: int
    width: int
    heads: int
    inner: int  # the width inside the feed-forward layers


TINY = Size(2, 32, 2, 48)


@dataclass(frozen=True)
class Kit:
    # Builds the model: any object with `state_dict`, `parameters` and `save_pretrained`.
    build: Callable[[torch.dtype], Any]
    parts: list[Any]  # the tokenizer, processor or whatever else is saved beside the model
    files: dict[str, dict[str, Any]] = field(default_factory=dict)  # more JSON files, by name
    # Factors for the tensors whose names end so. They make a random model respond to the audio.
    gains: dict[str, float] = field(default_factory=dict)


def stock(model_class: Any, config: Any) -> Callable[[torch.dtype], Any]:
    """A function that builds one of transformers' own models, with uninitialised weights."""

    def build(dtype: torch.dtype) -> Any:
        with initialization.no_init_weights():
            model = model_class._from_config(config, dtype=dtype)
        model.tie_weights()
        return model

    return build


def decoder_settings(size: Size, key_heads: int) -> dict[str, int]:
    """A language model's size, as its config takes it."""
    return {
        "num_hidden_layers": size.layers,
        "hidden_size": size.width,
        "num_attention_heads": size.heads,
        "intermediate_size": size.inner,
        "num_key_value_heads": key_heads,
    }


@torch.no_grad()
def randomise(tensors: dict[str, Tensor], seed: int, gains: dict[str, float]) -> None:
    """Fill a model's tensors with random values that keep its activations near 1.

    Biases are not zero, so that padding which leaks into a clip changes the scores.
    """
    devices = {tensor.device for tensor in tensors.values()}  # wav2vec2 keeps a tensor on the CPU
    generators = {device: torch.Generator(device).manual_seed(seed) for device in devices}
    for name, tensor in sorted(tensors.items()):
        generator = generators[tensor.device]
        is_scale = name.endswith("weight") and tensor.ndim == 1
        if not tensor.is_floating_point():
            tensor.zero_()
        elif is_scale or name.endswith(("running_var", "original0")):
            tensor.uniform_(0.7, 1.3, generator=generator)
        elif tensor.ndim == 1:
            tensor.normal_(0, 0.2, generator=generator)
        else:
            gain = next((gain for end, gain in gains.items() if name.endswith(end)), 1)
            tensor.normal_(0, gain * tensor[0].numel() ** -0.5, generator=generator)
