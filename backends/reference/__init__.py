"""The published method, done the plain slow way on the stock classes: one trial at a time.

The self-check, the tests and the benchmarks hold the backends to it. Scoring never uses it.
"""

import importlib
from dataclasses import dataclass
from typing import Protocol

from backends.contract import Checkpoint, Options, Samples


@dataclass(frozen=True)
class Choice:
    is_first: bool
    probability: float


class PlainMethod(Protocol):
    def choose(self, samples: Samples, first: str, second: str) -> Choice:
        """Pick between two texts, as `spelling.spell` gives them."""
        ...


def load_reference(checkpoint: Checkpoint, options: Options) -> PlainMethod:
    module = importlib.import_module(f"backends.reference.{checkpoint.family.name}")
    return module.load(checkpoint, options)
