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
    """A text decoder's input for a batch, with one row of tokens a clip, padded on the right.

    A row holds the prompt and the clip's candidate texts, with shared beginnings merged.
    """

    # The token ids have the shape (clips, length).
    tokens: Tensor
    # Each token's position is counted within its own text. The shape is (clips, length).
    positions: Tensor
    # The attention mask has the shape (clips, 1, length, length). It is added to the logits,
    # because transformers' eager attention misreads a boolean mask.
    mask: Tensor


class ForcedChoice(ABC):
    """The base class of the optimised ASR backends that have a text decoder.

    A subclass gives the prompt and the decoder's hidden states, from which the base class computes
    each candidate text's log-probabilities.
    """

    # A clip with fewer samples than `min_samples` is too short for the model, and gets no scores.
    min_samples = 1

    def __init__(self, tokenizer: Any, head: Any, logit_divisor: float = 1.0) -> None:
        self.tokenizer = tokenizer
        self.device, self.dtype = head.weight.device, head.weight.dtype
        # The output layer runs in float32. In bfloat16, logits are 0.125 apart, so two words would
        # often tie.
        weight = head.weight.float() if logit_divisor == 1 else head.weight.float() / logit_divisor
        bias = None if head.bias is None else head.bias.float() / logit_divisor
        self.head = Linear(weight, bias)
        self._tokenized: dict[str, Tokens] = {}

    @abstractmethod
    def prompt(self, n_samples: int) -> Sequence[int]:
        """The decoder's tokens before the candidate text, with any placeholders for the audio."""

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
        """The log-probability of every token of every candidate text in a batch, as a flat list."""
        trees = []
        for request in requests:
            texts = [self._tokenize(text) for text in request.texts]
            trees.append(_PrefixTree(self.prompt(len(request.samples)), texts))
        rows = self._rows(trees)
        length = rows.tokens.shape[1]
        slots = [row * length + slot for row, tree in enumerate(trees) for slot in tree.predictors]
        # The output layer is large, so run it only once at each position that predicts a token.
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
        # A token's position is the number of earlier tokens that it may attend to.
        positions = sees.sum(-1) - 1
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
        # `parents` gives, for each token after the prompt, the position of the token before it in
        # its own text.
        self.parents: list[int] = []
        self.targets = [token for text in texts for token in text]
        # `predictors` gives, for each token to be scored, the position in the decoder's output that
        # predicts it.
        self.predictors: list[int] = []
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
