"""The optimised backend for Whisper, with its distilled and fine-tuned versions."""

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

# An encoding function turns clips into the encoder's frames. It may also return a bias for the
# decoder's attention to each frame.
type Encode = Callable[[Sequence[Samples]], tuple[Tensor, Tensor | None]]


def load(checkpoint: Checkpoint, options: Options) -> Backend:
    model = load_model(WhisperForConditionalGeneration, checkpoint, options)
    extractor = load_part(WhisperFeatureExtractor, checkpoint)
    tokenizer = load_part(AutoTokenizer, checkpoint)
    check_settings(checkpoint, vars(model.config), {"activation_function": "gelu"})
    check_settings(checkpoint, vars(extractor), {"dither": 0, "sampling_rate": SAMPLE_RATE})
    prompt = token_ids(checkpoint, tokenizer, family.prompt(checkpoint, options.language))
    stem, encoder = Stem(model.model.encoder, extractor), Encoder(model.model.encoder)
    exact = Whisper(model, tokenizer, prompt, partial(_encode_exactly, stem, encoder))
    return FastWhisper(exact, FastEncoder(stem, encoder)) if options.fast else exact


class Whisper(ForcedChoice):
    def __init__(self, model: Any, tokenizer: Any, prompt: list[int], encode: Encode) -> None:
        super().__init__(tokenizer, model.proj_out)
        self._prompt, self.encode = prompt, encode
        self.decoder = Decoder(model.model.decoder)

    def prompt(self, n_samples: int) -> list[int]:
        return self._prompt

    def hidden_states(self, clips: Sequence[Samples], rows: TokenRows) -> Tensor:
        frames, bias = self.encode(clips)
        return self.decoder(rows, frames, bias)


class FastWhisper:
    """Whisper under `--fast`. Its scores are approximate, unless a request asks for exact ones."""

    def __init__(self, exact: Whisper, fast_encoder: FastEncoder) -> None:
        self.exact = exact
        # The approximate backend is a shallow copy of the exact one, so that both use the same
        # weights.
        self.rough = copy(exact)
        self.rough.encode = fast_encoder
        self.error = fast_encoder.error

    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        exact = iter(self.exact.score([request for request in requests if request.exact]))
        rough = iter(self.rough.score([request for request in requests if not request.exact]))
        results = []
        for request in requests:
            if request.exact:
                results.append(next(exact))
            else:
                results.append([replace(s, error=self.error) if s else None for s in next(rough)])
        return results


def _encode_exactly(stem: Stem, encoder: Encoder, clips: Sequence[Samples]) -> tuple[Tensor, None]:
    # On a CPU the encoder takes one clip at a time, since a batch would overflow the CPU's cache.
    group_size = 1 if stem.device.type == "cpu" else len(clips)
    return torch.cat([encoder(group) for group in stem(clips).split(group_size)]), None
