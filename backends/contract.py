"""What every backend takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000

type Samples = NDArray[np.float32]  # mono, at SAMPLE_RATE


@dataclass(frozen=True)
class Options:
    device: str = "cpu"
    dtype: str = "float32"
    language: str = "en"
    as_published: bool = True  # keep the study's quirks, such as Granite's undivided logits
    fast: bool = False  # approximate, in the families that can


@dataclass(frozen=True, eq=False)
class Request:
    """One clip, and every text to score against it, as `spelling.spell` gives them."""

    samples: Samples
    texts: tuple[str, ...]


@dataclass(frozen=True)
class TextScore:
    tokens: tuple[int, ...]  # a decoder's end with its end-of-text token
    log_probs: tuple[float, ...]  # one a token; CTC, which has no such split, gives their sum
    is_ctc: bool = False


class Backend(Protocol):
    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        """A score for each text of each request, or None where the clip is too short for it.

        No result depends on the other requests, beyond rounding.
        """
        ...
