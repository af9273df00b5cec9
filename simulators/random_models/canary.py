"""A random Canary-Qwen in NeMo's format. Its tensors are listed by name, as NeMo is not used."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from torchaudio.functional import melscale_fbanks

from simulators.random_models.kit import TINY, Kit, Size
from simulators.random_models.qwen import qwen3

TEXT_FOLDER = "qwen3"  # holds the tokenizer, in place of the real model's Hub repository
BANDS, KERNEL = 128, 9
TINY_ENCODER = Size(2, 32, 2, 128)

type Shapes = dict[str, tuple[int, ...]]


@dataclass
class NemoModel:
    tensors: dict[str, Tensor]
    text_parts: list[Any]

    def state_dict(self) -> dict[str, Tensor]:
        return self.tensors

    def parameters(self) -> list[Tensor]:
        """The tensors that remain once the LoRA adapters are merged, for counting parameters."""
        return [tensor for name, tensor in self.tensors.items() if "lora_" not in name]

    def save_pretrained(self, folder: Path) -> None:
        for part in self.text_parts:
            part.save_pretrained(folder / TEXT_FOLDER)
        filters = melscale_fbanks(257, 0, 8000, BANDS, 16_000, "slaney", "slaney").T[None]
        front_end = {"fb": filters, "window": torch.hann_window(400, periodic=False)}
        for name, values in front_end.items():
            self.tensors[f"perception.preprocessor.featurizer.{name}"].copy_(values.bfloat16())
        save_file(self.tensors, folder / "model.safetensors")


def canary(encoder: Size = TINY_ENCODER, decoder: Size = TINY, n_tokens: int = 0) -> Kit:
    channels, rank = (4, 4) if decoder == TINY else (256, 128)
    text_config, tokenizer = qwen3(decoder, n_tokens, [])
    shapes = {
        "perception.preprocessor.featurizer.fb": (1, BANDS, 257),
        "perception.preprocessor.featurizer.window": (400,),
        **_under("perception.encoder.", _encoder(encoder, channels)),
        **_layer("perception.proj", decoder.width, encoder.width),
        "embed_tokens.weight": (text_config.vocab_size, decoder.width),
        **_under("llm.base_model.model.model.", _decoder(decoder, text_config.head_dim, rank)),
    }

    def build(dtype: torch.dtype) -> NemoModel:
        tensors = {n: torch.empty(s, dtype=dtype if s else torch.long) for n, s in shapes.items()}
        return NemoModel(tensors, [text_config, tokenizer])

    perception = {
        "preprocessor": {"sample_rate": 16_000, "normalize": "per_feature", "window_stride": 0.01},
        "encoder": {
            "n_layers": encoder.layers,
            "d_model": encoder.width,
            "n_heads": encoder.heads,
            "ff_expansion_factor": encoder.inner // encoder.width,
            "conv_kernel_size": KERNEL,
            "feat_in": BANDS,
            "subsampling": "dw_striding",
            "subsampling_factor": 8,
            "subsampling_conv_channels": channels,
            "self_attention_model": "rel_pos",
            "att_context_size": [-1, -1],
            "xscaling": False,
        },
    }
    config = {
        "pretrained_llm": TEXT_FOLDER,
        "prompt_format": "qwen",
        "lora": {"r": rank, "lora_alpha": 2 * rank, "target_modules": ["q_proj", "v_proj"]},
        "perception": perception,
    }
    return Kit(build, [], {"config.json": config})


def _encoder(size: Size, channels: int) -> Shapes:
    width = size.width
    layer = _layer("conv.pointwise_conv1", 2 * width, width, 1)
    layer |= _layer("conv.depthwise_conv", width, 1, KERNEL)
    layer |= _layer("conv.pointwise_conv2", width, width, 1) | _layer("conv.batch_norm", width)
    layer |= {f"conv.batch_norm.running_{name}": (width,) for name in ("mean", "var")}
    layer |= {"conv.batch_norm.num_batches_tracked": ()}
    layer |= {"self_attn.linear_pos.weight": (width, width)}
    layer |= {f"self_attn.pos_bias_{name}": (size.heads, width // size.heads) for name in "uv"}
    for name in ("q", "k", "v", "out"):
        layer |= _layer(f"self_attn.linear_{name}", width, width)
    for name in ("feed_forward1", "feed_forward2"):
        layer |= _layer(f"{name}.linear1", size.inner, width)
        layer |= _layer(f"{name}.linear2", width, size.inner)
    for name in ("feed_forward1", "self_att", "conv", "feed_forward2", "out"):
        layer |= _layer(f"norm_{name}", width)

    shapes = _layer("pre_encode.out", width, channels * BANDS // 8)
    for index in (0, 2, 3, 5, 6):
        kernel = (channels, 1, 1) if index in (3, 6) else (1, 3, 3)
        shapes |= _layer(f"pre_encode.conv.{index}", channels, *kernel)
    return shapes | _layers(size, layer)


def _decoder(size: Size, head_width: int, rank: int) -> Shapes:
    width, queries = size.width, size.heads * head_width
    layer: Shapes = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (size.inner, width),
        "mlp.up_proj": (size.inner, width),
        "mlp.down_proj": (width, size.inner),
        "self_attn.q_norm": (head_width,),
        "self_attn.k_norm": (head_width,),
        "self_attn.k_proj": (queries // 2, width),
        "self_attn.o_proj": (width, queries),
    }
    for name, outputs in (("self_attn.q_proj", queries), ("self_attn.v_proj", queries // 2)):
        layer[f"{name}.base_layer"] = (outputs, width)
        layer[f"{name}.lora_A.default"] = (rank, width)
        layer[f"{name}.lora_B.default"] = (outputs, rank)
    shapes = _layers(size, layer) | {"norm": (width,)}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _layer(name: str, outputs: int, *inputs: int) -> Shapes:
    return {f"{name}.weight": (outputs, *inputs), f"{name}.bias": (outputs,)}


def _layers(size: Size, layer: Shapes) -> Shapes:
    return {f"layers.{i}.{name}": layer[name] for i in range(size.layers) for name in layer}


def _under(prefix: str, shapes: Shapes) -> Shapes:
    return {prefix + name: shape for name, shape in shapes.items()}
