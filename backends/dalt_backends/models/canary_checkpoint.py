"""Canary-Qwen's NeMo checkpoint, sorted into parts that transformers' classes can load."""

import re
from dataclasses import dataclass
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoConfig, ParakeetEncoderConfig

from dalt_backends.contract import SAMPLE_RATE, Checkpoint
from dalt_backends.layers.features import PREEMPHASIS
from dalt_backends.loading import check_settings, check_tensors, load_part, reading

FILTERS = "perception.preprocessor.featurizer.fb"
WINDOW = "perception.preprocessor.featurizer.window"
PROJECTION = ("perception.proj.weight", "perception.proj.bias")
# Canary-Qwen's output layer shares its weights with the token embeddings.
EMBEDDING = "embed_tokens.weight"
ENCODER, DECODER = "perception.encoder.", "llm.base_model.model."
ADAPTED = ("base_layer.weight", "lora_A.default.weight", "lora_B.default.weight")
# Canary-Qwen's encoder tensors are renamed from NeMo's names to the names in transformers'
# `ParakeetEncoder`.
ENCODER_NAMES = {
    r"^pre_encode\.conv": "subsampling.layers",
    r"^pre_encode\.out": "subsampling.linear",
    r"linear_([qkv])\.": r"\1_proj.",
    r"linear_out\.": "o_proj.",
    r"linear_pos\.": "relative_k_proj.",
    r"pos_bias_": "bias_",
    r"batch_norm\.": "norm.",
}
# Our Canary-Qwen backend implements only one value for several of NeMo's settings. With other
# values, a model would load and then answer wrongly.
SUPPORTED = {
    "preprocessor": {
        "sample_rate": SAMPLE_RATE,
        "normalize": "per_feature",
        "preemph": PREEMPHASIS,
        "log": True,
    },
    "encoder": {
        "self_attention_model": "rel_pos",
        "subsampling": "dw_striding",
        "causal_downsampling": False,
        "att_context_size": [-1, -1],
        "conv_context_size": None,
    },
}


@dataclass(frozen=True)
class CanaryParts:
    # Canary-Qwen's checkpoint has its own mel filters, rounded to bfloat16. NeMo uses the rounded
    # filters, so we do too.
    filters: Tensor
    window: Tensor
    hop: int
    encoder_config: Any
    # The encoder's tensors are named as transformers' `ParakeetEncoder` expects.
    encoder: dict[str, Tensor]
    # The projection is the weight and bias of the linear layer between encoder and decoder.
    projection: tuple[Tensor, Tensor]
    decoder_config: Any
    # The decoder's tensors, without the LoRA adapters, are named as transformers'
    # `Qwen3ForCausalLM` expects.
    decoder: dict[str, Tensor]
    # Each layer that was fine-tuned with LoRA has two low-rank matrices, A and B.
    adapters: dict[str, tuple[Tensor, Tensor]]
    adapter_scale: float


def read_parts(checkpoint: Checkpoint) -> CanaryParts:
    with reading(checkpoint):
        tensors = {
            name: tensor
            for path in checkpoint.weight_files
            for name, tensor in load_file(path).items()
        }
        parts = _sort_tensors(checkpoint, tensors)
        _check_shapes(parts)
    return parts


def _sort_tensors(checkpoint: Checkpoint, tensors: dict[str, Tensor]) -> CanaryParts:
    """Sort Canary-Qwen's tensors into features, encoder, projection, decoder and adapters.

    The encoder's and the decoder's tensors are checked later, when they are loaded.
    """
    config = checkpoint.read_json("config.json")
    perception, lora = config["perception"], config["lora"]
    check_settings(checkpoint, config, {"prompt_format": "qwen"})
    check_settings(checkpoint, lora, {"use_rslora": False})
    for part, supported in SUPPORTED.items():
        check_settings(checkpoint, perception[part], supported)

    adapted = {name.removesuffix(end) for name in tensors for end in ADAPTED if name.endswith(end)}
    named = {FILTERS, WINDOW, EMBEDDING, *PROJECTION}
    named |= {layer + end for layer in adapted for end in ADAPTED}
    others = {name: tensor for name, tensor in tensors.items() if name not in named}
    # A checkpoint with an output layer of its own is refused, since we tie the output layer to the
    # token embeddings.
    unexpected = [name for name in others if not name.startswith((ENCODER, f"{DECODER}model."))]
    check_tensors(checkpoint, named - tensors.keys(), unexpected)

    decoder = _with_prefix(DECODER, others) | {f"model.{EMBEDDING}": tensors[EMBEDDING]}
    adapters = {}
    for layer in adapted:
        name = layer.removeprefix(DECODER).removesuffix(".")
        decoder[f"{name}.weight"], down, up = (tensors[layer + end] for end in ADAPTED)
        adapters[name] = (down, up)
    return CanaryParts(
        filters=tensors[FILTERS][0].to(torch.float32),
        window=tensors[WINDOW].to(torch.float32),
        hop=round(perception["preprocessor"]["window_stride"] * SAMPLE_RATE),
        encoder_config=_encoder_config(perception["encoder"]),
        encoder={encoder_name(name): t for name, t in _with_prefix(ENCODER, others).items()},
        projection=(tensors[PROJECTION[0]], tensors[PROJECTION[1]]),
        decoder_config=load_part(AutoConfig, checkpoint),
        decoder=decoder,
        adapters=adapters,
        adapter_scale=lora["lora_alpha"] / lora["r"],
    )


def _check_shapes(parts: CanaryParts) -> None:
    """Check the shapes of Canary-Qwen's mel filters, projection and LoRA adapters.

    transformers checks only the encoder and the decoder.
    """
    width = parts.decoder_config.hidden_size
    weight, bias = parts.projection
    if (
        len(parts.filters) != parts.encoder_config.num_mel_bins
        or weight.shape != (width, parts.encoder_config.hidden_size)
        or bias.shape != (width,)
    ):
        raise ValueError("its filters or its projection do not fit its config")
    for layer, (down, up) in parts.adapters.items():
        if (len(up), down.shape[1]) != parts.decoder[f"{layer}.weight"].shape:
            raise ValueError(f"the adapter of {layer} does not fit")


def encoder_name(name: str) -> str:
    for pattern, replacement in ENCODER_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _with_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names begin with a prefix, with that prefix removed."""
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def _encoder_config(nemo: dict[str, Any]) -> Any:
    return ParakeetEncoderConfig(
        num_hidden_layers=nemo["n_layers"],
        hidden_size=nemo["d_model"],
        num_attention_heads=nemo["n_heads"],
        intermediate_size=nemo["d_model"] * nemo["ff_expansion_factor"],
        conv_kernel_size=nemo["conv_kernel_size"],
        num_mel_bins=nemo["feat_in"],
        subsampling_factor=nemo["subsampling_factor"],
        subsampling_conv_channels=nemo["subsampling_conv_channels"],
        scale_input=nemo["xscaling"],
    )
