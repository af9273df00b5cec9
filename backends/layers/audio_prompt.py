"""A language model that reads a clip as embeddings inside its prompt."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from backends.contract import Checkpoint, Samples
from backends.errors import BackendError
from backends.layers.attention import varying_lengths
from backends.layers.features import prefix_mask
from backends.layers.forced_choice import ForcedChoice, TokenRows
from backends.layers.kernels import pack_linears


@dataclass(frozen=True)
class Frame:
    """A prompt's tokens before and after the audio."""

    before: list[int]
    after: list[int]

    @classmethod
    def around(cls, audio_token: int, prompt: list[int], checkpoint: Checkpoint) -> "Frame":
        """From the prompt that the checkpoint's own processor gives for any one clip."""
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

    @abstractmethod
    def n_embeddings(self, n_samples: int) -> int: ...

    @abstractmethod
    def embed(self, clips: Sequence[Samples]) -> Tensor:
        """(clips, embeddings, width). What follows a clip's own embeddings is not read."""

    def prompt(self, n_samples: int) -> list[int]:
        return [*self.frame.before, *[0] * self.n_embeddings(n_samples), *self.frame.after]

    @varying_lengths()
    def hidden_states(self, clips: Sequence[Samples], rows: TokenRows) -> Tensor:
        is_audio = prefix_mask([self.n_embeddings(len(clip)) for clip in clips], self.device)
        longest = is_audio.shape[1]
        audio = self.embed(clips)[:, :longest]
        embeddings = self.decoder.embed_tokens(rows.tokens)
        span = embeddings.narrow(1, len(self.frame.before), longest)
        span.copy_(torch.where(is_audio[..., None], audio, span))
        return self.decoder(
            inputs_embeds=embeddings,
            attention_mask=rows.mask,
            position_ids=rows.positions,
            use_cache=False,
        ).last_hidden_state
