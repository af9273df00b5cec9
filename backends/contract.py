"""What every backend takes and gives."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from backends.errors import BackendError

SAMPLE_RATE = 16_000
MODEL_CARD = "README.md"

type Samples = NDArray[np.float32]  # mono, at SAMPLE_RATE


@dataclass(frozen=True)
class Family:
    name: str  # also its module, which has `load(checkpoint, options)`
    model_types: tuple[str, ...]  # as config.json has them
    own_start: str = ""  # what the model writes before its first word
    capitalises: bool = True
    languages: tuple[str, ...] | None = None  # None: the checkpoint says
    needs_float32: bool = False
    has_fast_path: bool = False
    text_model: str | None = None  # the Hub repository of its tokenizer and decoder config


@dataclass(frozen=True)
class Checkpoint:
    name: str  # a Hub id, or a local folder's absolute path
    revision: str  # a commit, or a digest of a local folder's content
    folder: Path
    family: Family
    text_folder: Path  # the tokenizer's
    weight_files: tuple[Path, ...]
    pending: dict[str, int] = field(default_factory=dict)  # weights to download, with their bytes

    def read_json(self, filename: str) -> dict[str, Any]:
        """One of its settings files; empty if it has none of that name."""
        return read_json(self.folder / filename)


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


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise BackendError(f"{path} is damaged ({error}). Download or save it again.") from error
