"""A language model that reads a clip as embeddings inside its prompt."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import DynamicCache

from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Samples
from dalt_backends.errors import BackendError
from dalt_backends.layers.attention import additive, varying_lengths
from dalt_backends.layers.features import prefix_mask
from dalt_backends.layers.forced_choice import ForcedChoice, TokenRows
from dalt_backends.layers.kernels import pack_linears
from dalt_backends.loading import reading


@dataclass(frozen=True)
class Frame:
    """A prompt's tokens before and after the audio."""

    before: list[int]
    after: list[int]

    @classmethod
    def around(
        cls, audio_token: int, checkpoint: Checkpoint, processor: Any, language: str
    ) -> "Frame":
        """From the prompt that the checkpoint's own processor gives for any one clip."""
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
        return cls(prompt[: places[0]], prompt[places[-1] + 1 :])


class AudioPrompt(ForcedChoice):
    """A family gives the audio embeddings and their number."""

    def __init__(
        self, tokenizer: Any, decoder: Any, head: Any, frame: Frame, logit_divisor: float = 1.0
    ) -> None:
        super().__init__(tokenizer, head, logit_divisor)
        self.decoder, self.frame = decoder, frame
        pack_linears(decoder)
        self.start = self._read_start()

    @abstractmethod
    def n_embeddings(self, n_samples: int) -> int: ...

    @abstractmethod
    def embed(self, clips: Sequence[Samples]) -> Tensor:
        """(clips, embeddings, width). What follows a clip's own embeddings is not read."""

    def prompt(self, n_samples: int) -> list[int]:
        """What follows the start, which is the same for every clip and so is read only once."""
        return [*[0] * self.n_embeddings(n_samples), *self.frame.after]

    @varying_lengths()
    def hidden_states(self, clips: Sequence[Samples], rows: TokenRows) -> Tensor:
        is_audio = prefix_mask([self.n_embeddings(len(clip)) for clip in clips], self.device)
        longest = is_audio.shape[1]
        embeddings = self.decoder.embed_tokens(rows.tokens)
        span = embeddings[:, :longest]
        span.copy_(torch.where(is_audio[..., None], self.embed(clips)[:, :longest], span))
        cache, n_before = DynamicCache(), len(self.frame.before)
        for depth, parts in enumerate(self.start):
            keys, values = (part.expand(len(clips), -1, -1, -1) for part in parts)
            cache.update(keys, values, depth)
        mask = functional.pad(rows.mask, (n_before, 0))
        return self._decode(embeddings, mask, rows.positions + n_before, cache)

    @torch.inference_mode()
    def _read_start(self) -> list[tuple[Tensor, Tensor]]:
        """Each layer's keys and values for the tokens before the audio."""
        if not self.frame.before:
            return []
        tokens, cache = torch.tensor([self.frame.before], device=self.device), DynamicCache()
        positions = torch.arange(len(self.frame.before), device=self.device)
        mask = additive(positions <= positions[:, None], self.dtype)[None, None]
        self._decode(self.decoder.embed_tokens(tokens), mask, positions[None], cache)
        return [(keys, values) for keys, values, *_ in cache]

    def _decode(self, embeddings: Tensor, mask: Tensor, positions: Tensor, cache: Any) -> Tensor:
        # The cache by its place: versions of transformers give that argument different names.
        return self.decoder(None, mask, positions, cache, embeddings).last_hidden_state
