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
        """Choose which of two plain texts a clip says. The model's own tokenizer spells them."""
        ...


def load_reference(checkpoint: Checkpoint, options: Options) -> PlainMethod:
    """Load a transformers model so that it answers by the study's original, slow method.

    The model's family must have `uses_transformers` set.
    """
    family = checkpoint.family
    if family.is_optimised:
        module = family.name
    elif family.is_ctc:
        module = "ctc"
    else:
        module = "general"
    return importlib.import_module(f"dalt_backends.reference.{module}").load(checkpoint, options)
