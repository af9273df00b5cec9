"""Whisper and its distilled and fine-tuned versions."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration

from dalt_backends.contract import (
    SAMPLE_RATE,
    Backend,
    Checkpoint,
    Options,
    Request,
    Samples,
    TextScore,
)
from dalt_backends.families import whisper as family
from dalt_backends.layers.forced_choice import ForcedChoice, TokenRows
from dalt_backends.loading import check_settings, load_model, load_part, token_ids
from dalt_backends.models.whisper_network import Decoder, Encoder, Stem
from dalt_backends.models.whisper_padding import FastEncoder

# Few answers change with a margin above this; docs/performance.md has the figures.
FAST_ERROR = 0.3

# From clips to the encoder's frames, and any bias of the attention to them.
type Hear = Callable[[Sequence[Samples]], tuple[Tensor, Tensor | None]]


def load(checkpoint: Checkpoint, options: Options) -> Backend:
    model = load_model(WhisperForConditionalGeneration, checkpoint, options)
    extractor = load_part(WhisperFeatureExtractor, checkpoint)
    tokenizer = load_part(AutoTokenizer, checkpoint)
    check_settings(checkpoint, vars(model.config), {"activation_function": "gelu"})
    check_settings(checkpoint, vars(extractor), {"dither": 0, "sampling_rate": SAMPLE_RATE})
    prompt = token_ids(checkpoint, tokenizer, family.prompt(checkpoint, options.language))
    stem, encoder = Stem(model.model.encoder, extractor), Encoder(model.model.encoder)
    exact = Whisper(model, tokenizer, prompt, partial(_hear, stem, encoder))
    return FastWhisper(exact, FastEncoder(stem, encoder)) if options.fast else exact


class Whisper(ForcedChoice):
    def __init__(self, model: Any, tokenizer: Any, prompt: list[int], hear: Hear) -> None:
        super().__init__(tokenizer, model.proj_out)
        self._prompt, self.decoder = prompt, Decoder(model.model.decoder)
        self.hear = _KeepingTheLast(hear)

    def share_encoder(self, other: "Whisper") -> None:
        """Then whichever of the two is asked second about the same batch skips the encoder."""
        self.hear = other.hear

    def prompt(self, n_samples: int) -> list[int]:
        return self._prompt

    def hidden_states(self, clips: Sequence[Samples], rows: TokenRows) -> Tensor:
        return self.decoder(rows, *self.hear(clips))


class FastWhisper:
    """Approximate, but for the requests that ask to be exact."""

    def __init__(self, exact: Whisper, hear: Hear) -> None:
        self.exact: Any = exact
        self.rough = copy(exact)
        self.rough.hear = _KeepingTheLast(hear)

    def share_encoder(self, other: "FastWhisper") -> None:
        self.exact.share_encoder(other.exact)
        self.rough.share_encoder(other.rough)

    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        exact = iter(self.exact.score([request for request in requests if request.exact]))
        rough = iter(self.rough.score([request for request in requests if not request.exact]))
        return [
            next(exact)
            if request.exact
            else [score and replace(score, error=FAST_ERROR) for score in next(rough)]
            for request in requests
        ]


class _KeepingTheLast:
    def __init__(self, hear: Hear) -> None:
        self.hear = hear
        self.kept: dict[tuple[bytes, ...], tuple[Tensor, Tensor | None]] = {}

    def __call__(self, clips: Sequence[Samples]) -> tuple[Tensor, Tensor | None]:
        key = tuple(clip.tobytes() for clip in clips)
        if key not in self.kept:
            self.kept.clear()  # first, to make room
            self.kept[key] = self.hear(clips)
        return self.kept[key]


def _hear(stem: Stem, encoder: Encoder, clips: Sequence[Samples]) -> tuple[Tensor, None]:
    # 1,500 frames already fill a processor, and more would spill its cache.
    groups = stem(clips).split(1 if stem.device.type == "cpu" else len(clips))
    return torch.cat(list(map(encoder, groups))), None
