"""Scoring with a language model that gets the audio as embeddings inside its prompt."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import DynamicCache

from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Samples
from dalt_backends.errors import BackendError
from dalt_backends.layers.features import prefix_mask
from dalt_backends.layers.forced_choice import ForcedChoice, TokenRows
from dalt_backends.layers.kernels import additive_mask, pack_linears
from dalt_backends.loading import reading

# A split prompt holds the prompt's tokens before the audio, and its tokens after the audio.
type SplitPrompt = tuple[list[int], list[int]]


def split_prompt(
    checkpoint: Checkpoint, processor: Any, audio_token: int, language: str
) -> SplitPrompt:
    """Take the prompt that a model's own processor makes, and split it at the audio's tokens."""
    with reading(checkpoint):
        silence = np.zeros(SAMPLE_RATE, np.float32)
        inputs = checkpoint.family.inputs(checkpoint, processor, silence, language)
    prompt = inputs["input_ids"][0].tolist()
    places = [place for place, token in enumerate(prompt) if token == audio_token]
    if not places or places[-1] - places[0] >= len(places):
        raise BackendError(
            f"{checkpoint.name} has a chat template without one place for the audio. "
            "Download or save its processor again."
        )
    return prompt[: places[0]], prompt[places[-1] + 1 :]


class AudioPrompt(ForcedChoice):
    """The base class for ASR models that put audio embeddings into a language model's prompt.

    Qwen3-ASR, Granite and Canary-Qwen each have a subclass, which turns audio into embeddings. The
    prompt's tokens before the audio are the same for every clip, so they are computed once.
    """

    def __init__(
        self,
        tokenizer: Any,
        decoder: Any,
        head: Any,
        prompt: SplitPrompt,
        logit_divisor: float = 1.0,
    ) -> None:
        super().__init__(tokenizer, head, logit_divisor)
        self.decoder = decoder
        self.before_audio, self.after_audio = prompt
        pack_linears(decoder)
        self.cached_start = self._decode_start()

    @abstractmethod
    def n_embeddings(self, n_samples: int) -> int:
        """The number of audio embeddings that the encoder makes of a clip of `n_samples`."""

    @abstractmethod
    def embed(self, clips: Sequence[Samples]) -> Tensor:
        """Encode clips as audio embeddings, with shape (clips, embeddings, width).

        The padding after a clip's end may hold any values.
        """

    def prompt(self, n_samples: int) -> list[int]:
        """The prompt from the audio on: a placeholder for each embedding, and then the rest."""
        placeholders = [0] * self.n_embeddings(n_samples)
        return placeholders + self.after_audio

    def hidden_states(self, clips: Sequence[Samples], rows: TokenRows) -> Tensor:
        is_audio = prefix_mask([self.n_embeddings(len(clip)) for clip in clips], self.device)
        longest = is_audio.shape[1]
        embeddings = self.decoder.embed_tokens(rows.tokens)
        audio = self.embed(clips)[:, :longest]
        embeddings[:, :longest] = torch.where(is_audio[..., None], audio, embeddings[:, :longest])

        cache, batch_shape = DynamicCache(), (len(clips), -1, -1, -1)
        for layer, (keys, values) in enumerate(self.cached_start):
            cache.update(keys.expand(batch_shape), values.expand(batch_shape), layer)
        n_before = len(self.before_audio)
        mask = functional.pad(rows.mask, (n_before, 0))
        return self._decode(embeddings, mask, rows.positions + n_before, cache)

    @torch.inference_mode()
    def _decode_start(self) -> list[tuple[Tensor, Tensor]]:
        """Each decoder layer's keys and values for the prompt's tokens before the audio."""
        if not self.before_audio:
            return []
        tokens, cache = torch.tensor([self.before_audio], device=self.device), DynamicCache()
        positions = torch.arange(len(self.before_audio), device=self.device)
        causal = additive_mask(positions <= positions[:, None], self.dtype)[None, None]
        self._decode(self.decoder.embed_tokens(tokens), causal, positions[None], cache)
        return [(keys, values) for keys, values, *_ in cache]

    def _decode(self, embeddings: Tensor, mask: Tensor, positions: Tensor, cache: Any) -> Tensor:
        # The decoder's arguments are passed by position, because versions of transformers give the
        # cache argument different names.
        return self.decoder(None, mask, positions, cache, embeddings).last_hidden_state
