"""The published method, done the plain slow way: one trial at a time, on transformers' classes.

`dalt doctor`, the tests and the benchmarks compare the backends with it. Scoring never uses it.
"""

import importlib
from dataclasses import dataclass
from typing import Protocol

from dalt_backends.contract import Checkpoint, Options, Samples


@dataclass(frozen=True)
class Choice:
    """Which of two texts the published method picks, and the probability that it reports."""

    is_first: bool
    probability: float


class PlainMethod(Protocol):
    def choose(self, samples: Samples, first: str, second: str) -> Choice:
        """Pick between two texts. They are plain words, which the model's own tokenizer spells."""
        ...


def load_reference(checkpoint: Checkpoint, options: Options) -> PlainMethod:
    """Load a model for the published method. Its family must have `uses_transformers`."""
    family = checkpoint.family
    if family.is_tuned:
        module = family.name
    elif family.is_ctc:
        module = "ctc"
    else:
        module = "general"
    return importlib.import_module(f"dalt_backends.reference.{module}").load(checkpoint, options)
