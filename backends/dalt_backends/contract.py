"""What every backend takes and gives."""

import importlib
import inspect
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dalt_backends.errors import BackendError

SAMPLE_RATE = 16_000
MODEL_CARD = "README.md"
UNSPACED_LANGUAGES = ("zh", "ja")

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
    exact: bool = False  # even from a backend that was loaded to be fast


@dataclass(frozen=True)
class TextScore:
    tokens: tuple[int, ...]  # a decoder's end with its end-of-text token
    log_probs: tuple[float, ...]  # one a token; CTC, which has no such split, gives their sum
    is_ctc: bool = False
    error: float = 0.0  # if approximate, how far off its lead over another text may well be


class Backend(Protocol):
    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        """A score for each text of each request, or None where the clip is too short for it.

        No result depends on the other requests, beyond rounding.
        """
        ...


@dataclass(frozen=True)
class Checkpoint:
    name: str  # a Hub id, or a local folder's absolute path
    revision: str  # a commit, or a digest of the content
    folder: Path
    family: "Family"
    text_folder: Path  # the tokenizer's
    weight_files: tuple[Path, ...]
    pending: dict[str, int] = field(default_factory=dict)  # weights to download, with their bytes
    held: Any = None  # in place of files: the caller's (model, processor), or their own object

    @property
    def is_tuned(self) -> bool:
        """The tuned backends rebuild a model in place, so they never get the caller's."""
        return self.family.is_tuned and self.held is None

    def read_json(self, filename: str) -> dict[str, Any]:
        """One of its settings files; empty if it has none of that name."""
        return read_json(self.folder / filename)

    def feature_settings(self) -> dict[str, Any]:
        nested = self.read_json("processor_config.json").get("feature_extractor")
        return nested or self.read_json("preprocessor_config.json")


@dataclass(frozen=True)
class Family:
    """A kind of model: how it is recognised, which languages it knows, and how it is asked."""

    name: str  # also its module in `families`
    model_types: tuple[str, ...] = ()  # as config.json has them
    is_tuned: bool = False  # has modules of its name in `models` and `reference`
    is_ctc: bool = False
    own_start: str = ""  # what the model writes before its first word
    capitalises: bool = True
    known_languages: str = ""  # codes, separated by spaces
    needs_float32: bool = False
    has_fast_path: bool = False
    text_model: str | None = None  # the Hub repository of its tokenizer and decoder config
    text_revision: str | None = None
    uses_transformers: bool = True

    def recognises(self, config: dict[str, Any]) -> bool:
        return config.get("model_type") in self.model_types

    def languages(self, checkpoint: Checkpoint) -> Sequence[str]:
        """Empty where neither the family nor the model's card says."""
        card = checkpoint.folder / MODEL_CARD
        if self.known_languages or not card.exists():
            return self.known_languages.split()
        from huggingface_hub.repocard import metadata_load
        from yaml import YAMLError

        try:
            declared = np.ravel((metadata_load(card) or {}).get("language") or [])
        except (ValueError, YAMLError):  # a local folder's README need not be a model card
            return []
        codes = [str(code).partition("-")[0] for code in declared]
        return codes if all(len(code) == 2 for code in codes) else []  # not "multilingual"

    def spell(
        self, checkpoint: Checkpoint, texts: Sequence[str], language: str, as_published: bool
    ) -> list[str]:
        """The study gives bare lower-case text. Otherwise it starts as the model would start it."""
        if as_published or language in UNSPACED_LANGUAGES:
            return list(texts)
        return [self.own_start + (capitalised(t) if self.capitalises else t) for t in texts]

    def inputs(self, checkpoint: Checkpoint, processor: Any, clip: Samples, language: str) -> Any:
        """What a decoder's stock forward pass takes to transcribe a clip, with its prompt."""
        if request := getattr(processor, "apply_transcription_request", None):
            offered = {"language": language, "source_language": language}
            taken = offered.keys() & inspect.signature(request).parameters
            return request(audio=clip, **{name: offered[name] for name in taken})
        return processor(audio=clip, sampling_rate=SAMPLE_RATE, return_tensors="pt")

    def have_one_encoder(self, first: Checkpoint, second: Checkpoint, dtype: str) -> bool:
        """If so, their backends have `share_encoder(other)`. The weights must be downloaded."""
        return False

    def load(self, checkpoint: Checkpoint, options: Options) -> Backend:
        module = self.name if self.is_tuned and checkpoint.held is None else "general"
        return importlib.import_module(f"dalt_backends.models.{module}").load(checkpoint, options)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise BackendError(f"{path} is damaged ({error}). Download or save it again.") from error
