"""Teacher forcing of all of a clip's texts in one decoder pass, for every generative family.

A clip has one row: its prompt, then its texts as a tree, so that what they share is computed
once. Each token stands at its position in its own text and sees only its own ancestors.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dalt_backends.contract import Request, Samples, TextScore
from dalt_backends.hardware import send
from dalt_backends.layers.attention import additive
from dalt_backends.layers.kernels import Linear

type Tokens = tuple[int, ...]


@dataclass(frozen=True)
class TokenRows:
    """A batch of token trees, padded on the right."""

    tokens: Tensor  # (clips, length)
    positions: Tensor  # (clips, length)
    mask: Tensor  # (clips, 1, length, length); additive, since eager attention misreads a boolean


class ForcedChoice(ABC):
    """A family gives its prompt and its hidden states; this turns them into scores."""

    min_samples = 1  # a shorter clip gives the model nothing to hear

    def __init__(self, tokenizer: Any, head: Any, logit_divisor: float = 1.0) -> None:
        self.tokenizer = tokenizer
        self.device, self.dtype = head.weight.device, head.weight.dtype
        # In float32: bfloat16 spaces logits by 0.125, which would make ties of close calls.
        weight = head.weight.float() if logit_divisor == 1 else head.weight.float() / logit_divisor
        self.head = Linear(weight, None if head.bias is None else head.bias.float() / logit_divisor)
        self._tokenized: dict[str, Tokens] = {}

    @abstractmethod
    def prompt(self, n_samples: int) -> Sequence[int]:
        """The tokens before the text, with any placeholders for a clip of this length."""

    @abstractmethod
    def hidden_states(self, clips: Sequence[Samples], rows: TokenRows) -> Tensor:
        """Encode the clips and decode the rows, to (clips, length, width), ready for the head."""

    @torch.inference_mode()
    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        heard = [request for request in requests if len(request.samples) >= self.min_samples]
        log_probs = iter(self._log_probs(heard) if heard else ())
        return [
            [
                TextScore(tokens, tuple(islice(log_probs, len(tokens))))
                if len(request.samples) >= self.min_samples
                else None
                for tokens in map(self._tokenize, request.texts)
            ]
            for request in requests
        ]

    def _log_probs(self, requests: Sequence[Request]) -> list[float]:
        """Of every token of every text of every request, in that order."""
        trees = [
            _Tree(self.prompt(len(request.samples)), [self._tokenize(t) for t in request.texts])
            for request in requests
        ]
        rows = self._rows(trees)
        length = rows.tokens.shape[1]
        slots = [row * length + slot for row, tree in enumerate(trees) for slot in tree.predictors]
        scored, which = (self._send(array) for array in np.unique(slots, return_inverse=True))
        targets = self._send(np.concatenate([tree.targets for tree in trees]))

        hidden = self.hidden_states([request.samples for request in requests], rows)
        logits = self.head(hidden.flatten(0, 1)[scored])
        return logits.log_softmax(-1)[which, targets].tolist()  # the one wait for the device

    def _tokenize(self, text: str) -> Tokens:
        if text not in self._tokenized:
            # split_special_tokens: a user's "<|endoftext|>" is text like any other.
            ids = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
            self._tokenized[text] = (*ids, self.tokenizer.eos_token_id)
        return self._tokenized[text]

    def _rows(self, trees: Sequence["_Tree"]) -> TokenRows:
        length = max(len(tree.tokens) for tree in trees)
        tokens = np.full((len(trees), length), self.tokenizer.eos_token_id)
        sees = np.tile(np.eye(length, dtype=bool), (len(trees), 1, 1))
        for row, tree in enumerate(trees):
            tokens[row, : len(tree.tokens)] = tree.tokens
            sees[row, : tree.n_prompt, : tree.n_prompt] = np.tri(tree.n_prompt, dtype=bool)
            for slot, parent in enumerate(tree.parents, start=tree.n_prompt):
                sees[row, slot] |= sees[row, parent]
        mask = additive(self._send(sees), self.dtype)
        return TokenRows(self._send(tokens), self._send(sees.sum(-1) - 1), mask[:, None])

    def _send(self, array: np.ndarray) -> Tensor:
        return send(array, self.device)


class _Tree:
    """One row. A text's last token is only ever predicted, so it takes no slot."""

    def __init__(self, prompt: Sequence[int], texts: Sequence[Tokens]) -> None:
        self.tokens, self.n_prompt = list(prompt), len(prompt)
        self.parents: list[int] = []  # of the slots after the prompt
        self.targets = [token for text in texts for token in text]
        self.predictors: list[int] = []  # the slot that predicts each target
        children: dict[tuple[int, int], int] = {}
        for text in texts:
            slot = self.n_prompt - 1
            for token in text[:-1]:
                self.predictors.append(slot)
                if (slot, token) not in children:
                    children[slot, token] = len(self.tokens)
                    self.tokens.append(token)
                    self.parents.append(slot)
                slot = children[slot, token]
            self.predictors.append(slot)


def pad_clips(clips: Sequence[Samples], n_samples: int, device: torch.device) -> Tensor:
    """The clips as one (clips, n_samples) tensor on the device, filled with zeros."""
    padded = [np.pad(clip, (0, n_samples - len(clip))) for clip in clips]
    return send(np.stack(padded, dtype=np.float32), device)
