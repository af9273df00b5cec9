"""The optimised backend for Qwen3-ASR: an audio encoder in front of a Qwen3 language model.

The encoder convolves each chunk of mel frames on its own, and attends within windows of chunks.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import Qwen3ASRForConditionalGeneration, Qwen3ASRProcessor

from dalt_backends.contract import Checkpoint, Options, Samples
from dalt_backends.layers.audio_prompt import AudioPrompt, SplitPrompt, split_prompt
from dalt_backends.layers.features import floored_log_mel, prefix_mask, whisper_bank
from dalt_backends.layers.kernels import pack_linears, padding_mask
from dalt_backends.loading import load_model, load_part

# Qwen's audio encoder makes one embedding from every eight mel frames, within each chunk of audio.
STRIDE = 8


def load(checkpoint: Checkpoint, options: Options) -> "Qwen":
    processor = load_part(Qwen3ASRProcessor, checkpoint)
    model = load_model(Qwen3ASRForConditionalGeneration, checkpoint, options)
    prompt = split_prompt(checkpoint, processor, model.config.audio_token_id, options.language)
    return Qwen(model, processor, prompt)


class Qwen(AudioPrompt):
    def __init__(self, model: Any, processor: Any, prompt: SplitPrompt) -> None:
        super().__init__(processor.tokenizer, model.model.language_model, model.lm_head, prompt)
        self.encoder, self.projector = model.model.audio_tower, model.model.multi_modal_projector
        extractor = processor.feature_extractor
        self.bank = whisper_bank(extractor, self.device)
        # Qwen's feature extractor pads short clips to a minimum length, and treats the padding as
        # audio.
        self.padded_length = extractor.min_length
        self.chunk_frames = 2 * self.encoder.n_window
        self.per_chunk = math.ceil(self.chunk_frames / STRIDE)
        self.per_window = self.per_chunk * (self.encoder.n_window_infer // self.chunk_frames)
        pack_linears(self.encoder.to(memory_format=torch.channels_last))

    def n_embeddings(self, n_samples: int) -> int:
        n_frames = max(n_samples, self.padded_length) // self.bank.hop
        chunks, rest = divmod(n_frames, self.chunk_frames)
        return chunks * self.per_chunk + math.ceil(rest / STRIDE)

    def embed(self, clips: Sequence[Samples]) -> Tensor:
        """Compute Qwen's audio embeddings for a whole batch at once, with an attention mask.

        transformers computes the same embeddings in a loop over the clips.
        """
        is_key = prefix_mask([self.n_embeddings(len(clip)) for clip in clips], self.device)
        hidden = self._convolve(clips)[:, : is_key.shape[1]]
        window = torch.arange(is_key.shape[1], device=self.device) // self.per_window
        bias = padding_mask(is_key[:, None] & (window[:, None] == window), self.dtype)
        for layer in self.encoder.layers:
            hidden = hidden + _attend(layer.self_attn, layer.self_attn_layer_norm(hidden), bias)
            inner = layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden)))
            hidden = hidden + layer.fc2(inner)
        return self.projector(self.encoder.ln_post(hidden))

    def _convolve(self, clips: Sequence[Samples]) -> Tensor:
        """The input of the encoder's attention layers, as (clips, embeddings, width)."""
        clips = [np.pad(clip, (0, max(self.padded_length - len(clip), 0))) for clip in clips]
        n_frames = [len(clip) // self.bank.hop for clip in clips]
        # transformers pads Qwen's last chunk of mel frames to full length. Padding only to a
        # multiple of the encoder's stride gives the same embeddings, because none of them sees
        # further.
        n_whole, rest = divmod(max(n_frames), self.chunk_frames)
        in_whole_chunks = n_whole * self.chunk_frames
        in_last_chunk = min(math.ceil(rest / STRIDE) * STRIDE, self.chunk_frames)
        is_frame = prefix_mask(n_frames, self.device, multiple=in_whole_chunks + in_last_chunk)
        mel = floored_log_mel(self.bank, clips, is_frame).to(self.dtype)
        parts = mel.split([in_whole_chunks, in_last_chunk], dim=2)
        return torch.cat([self._convolve_chunks(part) for part in parts if part.numel()], dim=1)

    def _convolve_chunks(self, mel: Tensor) -> Tensor:
        """Run Qwen's convolutions on equal chunks of mel frames, and add positional embeddings.

        The positions start anew in each chunk.
        """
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
