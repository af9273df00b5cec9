"""Qwen3-ASR: a windowed audio encoder in front of a Qwen3 language model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import Qwen3ASRForConditionalGeneration, Qwen3ASRProcessor

from dalt_backends.contract import Checkpoint, Options, Samples
from dalt_backends.layers.attention import padding_bias
from dalt_backends.layers.audio_prompt import AudioPrompt, Frame
from dalt_backends.layers.features import floored_log_mel, prefix_mask, whisper_bank
from dalt_backends.layers.kernels import pack_linears
from dalt_backends.loading import load_model, load_part

STRIDE = 8  # mel frames an embedding, counted anew in each chunk


def load(checkpoint: Checkpoint, options: Options) -> "Qwen":
    processor = load_part(Qwen3ASRProcessor, checkpoint)
    model = load_model(Qwen3ASRForConditionalGeneration, checkpoint, options)
    frame = Frame.around(model.config.audio_token_id, checkpoint, processor, options.language)
    return Qwen(model, processor, frame)


class Qwen(AudioPrompt):
    def __init__(self, model: Any, processor: Any, frame: Frame) -> None:
        super().__init__(processor.tokenizer, model.model.language_model, model.lm_head, frame)
        self.encoder, self.projector = model.model.audio_tower, model.model.multi_modal_projector
        extractor = processor.feature_extractor
        self.bank = whisper_bank(extractor, self.device)
        self.filled_samples = extractor.min_length  # the fill of a shorter clip counts as audio
        self.chunk_frames = 2 * self.encoder.n_window
        self.per_chunk = math.ceil(self.chunk_frames / STRIDE)
        self.per_window = self.per_chunk * (self.encoder.n_window_infer // self.chunk_frames)
        pack_linears(self.encoder.to(memory_format=torch.channels_last))

    def n_embeddings(self, n_samples: int) -> int:
        n_frames = max(n_samples, self.filled_samples) // self.bank.hop
        chunks, rest = divmod(n_frames, self.chunk_frames)
        return chunks * self.per_chunk + math.ceil(rest / STRIDE)

    def embed(self, clips: Sequence[Samples]) -> Tensor:
        """The stock encoder's result, with one masked attention where it loops over clips."""
        is_key = prefix_mask([self.n_embeddings(len(clip)) for clip in clips], self.device)
        hidden = self._convolve(clips)[:, : is_key.shape[1]]
        window = torch.arange(is_key.shape[1], device=self.device) // self.per_window
        bias = padding_bias(is_key[:, None] & (window[:, None] == window), self.dtype)
        for layer in self.encoder.layers:
            hidden = hidden + _attend(layer.self_attn, layer.self_attn_layer_norm(hidden), bias)
            inner = layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden)))
            hidden = hidden + layer.fc2(inner)
        return self.projector(self.encoder.ln_post(hidden))

    def _convolve(self, clips: Sequence[Samples]) -> Tensor:
        """(clips, embeddings, width), each chunk convolved and given positions on its own."""
        clips = [np.pad(clip, (0, max(self.filled_samples - len(clip), 0))) for clip in clips]
        n_frames = [len(clip) // self.bank.hop for clip in clips]
        # The stock encoder fills the last chunk. No embedding sees past its own stride of that.
        n_whole, rest = divmod(max(n_frames), self.chunk_frames)
        lengths = n_whole * self.chunk_frames, min(rest + -rest % STRIDE, self.chunk_frames)
        is_frame = prefix_mask(n_frames, self.device, multiple=sum(lengths))
        mel = floored_log_mel(self.bank, clips, is_frame).to(self.dtype)
        return torch.cat([self._chunks(part) for part in mel.split(lengths, 2) if part.numel()], 1)

    def _chunks(self, mel: Tensor) -> Tensor:
        encoder, length = self.encoder, min(mel.shape[2], self.chunk_frames)
        chunks = mel.unflatten(2, (-1, length)).transpose(1, 2).flatten(0, 1)[:, None]
        for convolution in (encoder.conv2d1, encoder.conv2d2, encoder.conv2d3):
            chunks = functional.gelu(convolution(chunks))
        hidden = encoder.conv_out(chunks.permute(0, 3, 1, 2).flatten(2))
        hidden = hidden + encoder.positional_embedding(hidden.shape[1]).to(self.dtype)
        return hidden.unflatten(0, (len(mel), -1)).flatten(1, 2)


def _attend(attention: Any, hidden: Tensor, bias: Tensor) -> Tensor:
    queries, keys, values = (
        project(hidden).unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
        for project in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    heads = functional.scaled_dot_product_attention(queries, keys, values, bias)
    return attention.out_proj(heads.transpose(1, 2).flatten(2))
