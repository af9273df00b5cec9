"""Whisper and its distilled and fine-tuned versions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration

from backends.contract import SAMPLE_RATE, Checkpoint, Options, Samples
from backends.families import whisper as family
from backends.layers.forced_choice import ForcedChoice, TokenRows
from backends.loading import check_settings, load_model, load_part, token_ids
from backends.models.whisper_network import Decoder, Encoder, Stem
from backends.models.whisper_padding import PaddingSample


def load(checkpoint: Checkpoint, options: Options) -> "Whisper":
    model = load_model(WhisperForConditionalGeneration, checkpoint, options)
    extractor = load_part(WhisperFeatureExtractor, checkpoint)
    tokenizer = load_part(AutoTokenizer, checkpoint)
    check_settings(checkpoint, vars(model.config), {"activation_function": "gelu"})
    check_settings(checkpoint, vars(extractor), {"dither": 0, "sampling_rate": SAMPLE_RATE})
    prompt = family.prompt(checkpoint, options.language)
    return Whisper(
        model, extractor, tokenizer, token_ids(checkpoint, tokenizer, prompt), fast=options.fast
    )


class Whisper(ForcedChoice):
    def __init__(
        self, model: Any, extractor: Any, tokenizer: Any, prompt: list[int], *, fast: bool
    ) -> None:
        super().__init__(tokenizer, model.proj_out)
        self._prompt = prompt
        self.stem = Stem(model.model.encoder, extractor)
        self.encoder = Encoder(model.model.encoder)
        self.decoder = Decoder(model.model.decoder)
        self.padding = PaddingSample(self.stem, self.encoder) if fast else None

    def prompt(self, n_samples: int) -> list[int]:
        return self._prompt

    def hidden_states(self, clips: Sequence[Samples], rows: TokenRows) -> Tensor:
        hidden, bias = self.stem(clips), None
        if self.padding:
            positions, bias = self.padding(clips)
            hidden = hidden.take_along_dim(positions[..., None], dim=1)
        # 1,500 frames already fill a processor, and more would spill its cache.
        step = self.stem.n_frames // hidden.shape[1] if self.device.type == "cpu" else len(clips)
        groups = hidden.split(step)
        biases = [None] * len(groups) if bias is None else bias.split(step)
        return self.decoder(rows, torch.cat(list(map(self.encoder, groups, biases))), bias)
