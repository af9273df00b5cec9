"""Scoring all the texts of a clip in one decoder pass, by teacher forcing.

Each clip is one row of the batch. The row holds the prompt and then the clip's texts as a prefix
tree, so that a beginning that several texts share is computed once. Each token gets the position
that it has in its own text, and the attention mask lets it see only the tokens before it there.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dalt_backends.contract import Request, Samples, TextScore, Tokens
from dalt_backends.hardware import send
from dalt_backends.layers.kernels import Linear, additive_mask, without_cudnn_attention


@dataclass(frozen=True)
class TokenRows:
    """A decoder's input for a batch: one prefix tree of tokens a row, padded on the right."""

    tokens: Tensor  # shape (clips, length)
    positions: Tensor  # each token's position in its own text; shape (clips, length)
    # Shape (clips, 1, length, length). It is additive, as eager attention misreads a boolean mask.
    mask: Tensor


class ForcedChoice(ABC):
    """The base of every optimised backend with a decoder.

    A subclass gives the prompt and the decoder's hidden states. This class turns them into scores.
    """

    min_samples = 1  # a clip with fewer samples is too short for the model, and gets no scores

    def __init__(self, tokenizer: Any, head: Any, logit_divisor: float = 1.0) -> None:
        self.tokenizer = tokenizer
        self.device, self.dtype = head.weight.device, head.weight.dtype
        # The output layer is float32: bfloat16 spaces logits by 0.125, which would make ties.
        weight = head.weight.float() if logit_divisor == 1 else head.weight.float() / logit_divisor
        bias = None if head.bias is None else head.bias.float() / logit_divisor
        self.head = Linear(weight, bias)
        self._tokenized: dict[str, Tokens] = {}

    @abstractmethod
    def prompt(self, n_samples: int) -> Sequence[int]:
        """The tokens that come before the text, with any placeholders for a clip of this length."""

    @abstractmethod
    def hidden_states(self, clips: Sequence[Samples], rows: TokenRows) -> Tensor:
        """Run the encoder and the decoder up to the output layer. Gives (clips, length, width)."""

    @torch.inference_mode()
    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        long_enough = [request for request in requests if len(request.samples) >= self.min_samples]
        log_probs = iter(self._log_probs(long_enough) if long_enough else ())
        results: list[list[TextScore | None]] = []
        for request in requests:
            if len(request.samples) < self.min_samples:
                results.append([None] * len(request.texts))
                continue
            texts = [self._tokenize(text) for text in request.texts]
            results.append([TextScore(text, tuple(islice(log_probs, len(text)))) for text in texts])
        return results

    def _log_probs(self, requests: Sequence[Request]) -> list[float]:
        """One flat list: the log-probability of each token of each text of each request."""
        trees = []
        for request in requests:
            texts = [self._tokenize(text) for text in request.texts]
            trees.append(_PrefixTree(self.prompt(len(request.samples)), texts))
        rows = self._rows(trees)
        length = rows.tokens.shape[1]
        slots = [row * length + slot for row, tree in enumerate(trees) for slot in tree.predictors]
        # The output layer is large, so it runs only once for each slot that predicts a token.
        unique_slots, unique_index = np.unique(slots, return_inverse=True)
        scored_slots, slot_of_target = self._send(unique_slots), self._send(unique_index)
        targets = self._send(np.concatenate([tree.targets for tree in trees]))

        with without_cudnn_attention():
            hidden = self.hidden_states([request.samples for request in requests], rows)
        log_probs = self.head(hidden.flatten(0, 1)[scored_slots]).log_softmax(-1)
        # Reading the results is the only point in a batch where the CPU waits for a GPU.
        return log_probs[slot_of_target, targets].tolist()

    def _tokenize(self, text: str) -> Tokens:
        if text not in self._tokenized:
            # With split_special_tokens, a word such as "<|endoftext|>" is treated as plain text.
            ids = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
            self._tokenized[text] = (*ids, self.tokenizer.eos_token_id)
        return self._tokenized[text]

    def _rows(self, trees: Sequence["_PrefixTree"]) -> TokenRows:
        length = max(len(tree.tokens) for tree in trees)
        tokens = np.full((len(trees), length), self.tokenizer.eos_token_id)
        sees = np.tile(np.eye(length, dtype=bool), (len(trees), 1, 1))
        for row, tree in enumerate(trees):
            tokens[row, : len(tree.tokens)] = tree.tokens
            sees[row, : tree.n_prompt, : tree.n_prompt] = np.tri(tree.n_prompt, dtype=bool)
            for slot, parent in enumerate(tree.parents, start=tree.n_prompt):
                sees[row, slot] |= sees[row, parent]
        positions = sees.sum(-1) - 1  # a token's position is the number of tokens before it
        mask = additive_mask(self._send(sees), self.dtype)
        return TokenRows(self._send(tokens), self._send(positions), mask[:, None])

    def _send(self, array: np.ndarray) -> Tensor:
        return send(array, self.device)


class _PrefixTree:
    """One clip's row of decoder input: its prompt, and its texts with shared beginnings merged.

    A slot is a place in the row. A text's last token is only predicted, so it takes no slot.
    """

    def __init__(self, prompt: Sequence[int], texts: Sequence[Tokens]) -> None:
        self.tokens, self.n_prompt = list(prompt), len(prompt)
        self.parents: list[int] = []  # for each slot after the prompt, the slot of the token before
        self.targets = [token for text in texts for token in text]
        self.predictors: list[int] = []  # for each target token, the slot whose output predicts it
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
