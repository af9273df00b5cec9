"""The optimised backend for Granite Speech: a conformer, a Q-Former and a language model."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForSpeechSeq2Seq, GraniteSpeechProcessor

from dalt_backends.contract import Checkpoint, Options, Samples
from dalt_backends.errors import BackendError
from dalt_backends.layers.audio_prompt import AudioPrompt, SplitPrompt, split_prompt
from dalt_backends.layers.features import MelBank, floored_log_mel, prefix_mask
from dalt_backends.layers.kernels import pack_linears, padding_mask
from dalt_backends.loading import load_model, load_part


def load(checkpoint: Checkpoint, options: Options) -> "Granite":
    if checkpoint.read_json("config.json").get("has_lora_adapter", True):
        raise BackendError(
            f"{checkpoint.name} needs a LoRA adapter to hear speech, which is not supported. "
            "Choose Granite Speech 4.0 or later."
        )
    processor = load_part(GraniteSpeechProcessor, checkpoint)
    model = load_model(AutoModelForSpeechSeq2Seq, checkpoint, options)
    prompt = split_prompt(checkpoint, processor, model.config.audio_token_id, options.language)
    # Granite's logits are meant to be divided by `logits_scaling`. transformers left that out
    # before version 5.26, and so did the study.
    divisor = 1.0 if options.as_published else model.config.text_config.logits_scaling
    return Granite(model, processor, prompt, divisor)


class Granite(AudioPrompt):
    def __init__(
        self, model: Any, processor: Any, prompt: SplitPrompt, logit_divisor: float
    ) -> None:
        # Granite's language model applies the embedding multiplier itself.
        decoder = model.model.language_model
        super().__init__(processor.tokenizer, decoder, model.lm_head, prompt, logit_divisor)
        self.encoder, self.projector = model.model.encoder, model.model.projector
        mel = processor.audio_processor.mel_filters
        self.bank = MelBank(
            mel.mel_scale.fb.T.to(self.device),
            mel.spectrogram.window.to(self.device),
            mel.hop_length,
        )
        # The STFT mirrors half a window at each end of a clip, so a clip must be longer than that.
        self.min_samples = self.bank.n_fft // 2 + 1
        pack_linears(self.encoder)
        pack_linears(self.projector)

    def n_embeddings(self, n_samples: int) -> int:
        n_windows = math.ceil(self._n_frames(n_samples) // 2 / self.projector.window_size)
        return n_windows * self.projector.num_queries

    def embed(self, clips: Sequence[Samples]) -> Tensor:
        # Granite's encoder takes mel frames in pairs. An odd last frame is dropped, but only after
        # it has counted towards the floor of the log-mel features.
        is_frame = prefix_mask([self._n_frames(len(clip)) for clip in clips], self.device, 2)
        mel = floored_log_mel(self.bank, clips, is_frame).to(self.dtype)
        pairs = mel.mT.unflatten(1, (-1, 2)).flatten(2)
        return self.projector(_encode(self.encoder, pairs, is_frame[:, 1::2]))

    def _n_frames(self, n_samples: int) -> int:
        return n_samples // self.bank.hop + 1


def _encode(encoder: Any, features: Tensor, is_frame: Tensor) -> Tensor:
    """Granite Speech's encoder with a padding mask, which transformers' version does not take.

    Gives (clips, frames, width), with zeros after each clip's end. Without the mask, padding would
    leak in through attention, the depthwise convolutions and the projector's last window.
    """
    # The encoder attends within blocks of frames. A short batch need not fill a whole block.
    block = min(encoder.config.context_size, features.shape[1])
    is_key = _blocks(is_frame[..., None], block).mT
    bias = padding_mask(is_key.expand(-1, block, -1), features.dtype)
    distances = encoder.attention_dists[:block, :block]
    # Granite Speech Plus concatenates the outputs of some earlier encoder layers with the last
    # layer's output.
    joined = getattr(encoder.config, "cat_hidden_layers", None) or []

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
    """Cut each clip's frames into blocks of equal length, padding the last block with zeros.

    The shape goes from (clips, frames, width) to (blocks, length, width).
    """
    filled = functional.pad(frames, (0, 0, 0, -frames.shape[1] % length))
    return filled.reshape(-1, length, frames.shape[2])
