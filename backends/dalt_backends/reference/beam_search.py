"""The published method for decoders: `generate()` with two beams, limited to the two texts."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from dalt_backends.contract import Samples
from dalt_backends.reference import Choice


class BeamSearch(ABC):
    model: Any

    def __init__(self, tokenizer: Any, end: int | None = None) -> None:
        self.tokenizer, self.end = tokenizer, tokenizer.eos_token_id if end is None else end

    @abstractmethod
    def inputs(self, samples: Samples) -> dict[str, Any]:
        """The arguments with which the model's `generate()` transcribes an audio clip."""

    @torch.inference_mode()
    def choose(self, samples: Samples, first: str, second: str) -> Choice:
        end = self.end
        texts = [
            [*self.tokenizer.encode(t, add_special_tokens=False), end] for t in (first, second)
        ]
        constraint = _Constraint(texts, end)
        sequence = self.model.generate(
            **self.inputs(samples),
            num_beams=2,
            do_sample=False,
            max_new_tokens=max(map(len, texts)),
            eos_token_id=end,
            logits_processor=LogitsProcessorList([constraint]),
        )[0].tolist()
        while sequence[-1] in (end, self.tokenizer.pad_token_id):
            sequence.pop()
        # Some models return the prompt too, so the winner is the text that the sequence ends with.
        # If it ends with both, one text is a suffix of the other, and the longer one was written.
        fits = [text for text in texts if sequence[1 - len(text) :] == text[:-1]]
        return Choice(max(fits, key=len) == texts[0], constraint.probability)


class _Constraint:
    """A logits processor that allows only the tokens that continue one of the two texts.

    It also records the probability of the likelier token at the first place where they differ.
    """

    def __init__(self, texts: list[list[int]], end: int) -> None:
        self.texts, self.end = texts, end
        self.n_prompt: int | None = None
        self.probability = 0.5

    def __call__(self, sequences: Tensor, scores: Tensor) -> Tensor:
        if self.n_prompt is None:
            self.n_prompt = sequences.shape[1]
        allowed = torch.full_like(scores, -torch.inf)
        for beam, written in enumerate(sequences[:, self.n_prompt :].tolist()):
            step = len(written)
            following = [t[step] for t in self.texts if t[:step] == written and step < len(t)]
            if len(set(following)) == 2 and beam == 0:
                self.probability = scores[beam, following].diff().abs().sigmoid().item()
            allowed[beam, following or self.end] = 0
        return scores + allowed
