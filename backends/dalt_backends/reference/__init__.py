"""The published method, done the plain slow way on the stock classes: one trial at a time.

The self-check, the tests and the benchmarks hold the backends to it. Scoring never uses it.
"""

import importlib
from dataclasses import dataclass
from typing import Protocol

from dalt_backends.contract import Checkpoint, Options, Samples


@dataclass(frozen=True)
class Choice:
    is_first: bool
    probability: float


class PlainMethod(Protocol):
    def choose(self, samples: Samples, first: str, second: str) -> Choice:
        """Pick between two texts, in plain words, which the stock tokenizer spells."""
        ...


def load_reference(checkpoint: Checkpoint, options: Options) -> PlainMethod:
    family = checkpoint.family
    name = family.name if family.is_tuned else "ctc" if family.is_ctc else "general"
    return importlib.import_module(f"dalt_backends.reference.{name}").load(checkpoint, options)
