"""The types that every model family and every backend share."""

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
UNSPACED_LANGUAGES = ("zh", "ja")  # written without spaces between words, and without capitals

type Samples = NDArray[np.float32]  # mono audio at SAMPLE_RATE
type Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Options:
    """How a model is to be loaded."""

    device: str = "cpu"
    dtype: str = "float32"
    language: str = "en"
    as_published: bool = True  # keep the study's quirks, such as Granite's undivided logits
    fast: bool = False  # approximate the scores, if the model's family has a fast path


@dataclass(frozen=True, eq=False)
class Request:
    """One clip, and every text to score against it, spelt by `spelling.spell`."""

    samples: Samples
    texts: tuple[str, ...]
    exact: bool = False  # asks for exact scores even from a backend that was loaded with `fast`


@dataclass(frozen=True)
class TextScore:
    """How likely a model finds one text, given one clip.

    A decoder gives a log-probability for each token, and its last token is end-of-text. A CTC
    model, or any other that scores a text as a whole, gives one log-probability and sets `is_ctc`.
    """

    tokens: Tokens
    log_probs: tuple[float, ...]
    is_ctc: bool = False
    # For an approximate score, how far its lead over another text may be from the exact lead.
    error: float = 0.0


class Backend(Protocol):
    """A loaded model."""

    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        """A score for each text of each request, or None where the clip is too short for the text.

        A request's scores must not depend on the other requests in the batch, beyond rounding.
        """
        ...


@dataclass(frozen=True)
class Checkpoint:
    """A model that has been found and not yet loaded."""

    name: str  # a Hub id, or a local folder's absolute path
    revision: str  # a commit on the Hub, or a hash of a local model's content
    folder: Path
    family: "Family"
    text_folder: Path  # the folder with the model's tokenizer; usually the same as `folder`
    weight_files: tuple[Path, ...]
    # The size in bytes of each file of weights that is still to be downloaded.
    pending: dict[str, int] = field(default_factory=dict)
    # A model that the user passed in Python has no files. `user_object` is then their pair
    # (model, processor), or their own object with a `score` method.
    user_object: Any = None

    @property
    def is_optimised(self) -> bool:
        """Whether this model runs on its family's optimised backend.

        Those backends rebuild a model in place, so the user's own object never does.
        """
        return self.family.is_optimised and self.user_object is None

    def read_json(self, filename: str) -> dict[str, Any]:
        """One of the model's settings files, or an empty dict if it has none of that name."""
        return read_json(self.folder / filename)

    def feature_settings(self) -> dict[str, Any]:
        """The settings of the model's feature extractor, from either file that may hold them."""
        nested = self.read_json("processor_config.json").get("feature_extractor")
        return nested or self.read_json("preprocessor_config.json")


@dataclass(frozen=True)
class Family:
    """A kind of model: how it is recognised, how words are written for it, and how it is loaded.

    Each module in `families/` defines one. docs/models.md shows how to add another.
    """

    name: str  # stored with every answer, so a family's name must never change
    model_types: tuple[str, ...] = ()  # the values of `model_type` in config.json that it covers
    # Whether the family has an optimised backend, `models/<name>.py`, and `reference/<name>.py`
    # to check it against. Without them, its models run through `models/general.py`.
    is_optimised: bool = False
    is_ctc: bool = False  # scores a text as a whole, and has no decoder that prefers common words
    text_prefix: str = ""  # what the model writes before its first word, such as Whisper's space
    capitalises: bool = True  # whether the model begins a transcript with a capital letter
    known_languages: str = ""  # codes separated by spaces; if empty, the model card decides
    needs_float32: bool = False  # the family's models run in float32 whatever `--dtype` says
    has_fast_path: bool = False  # whether `--fast` changes anything for this family
    # False for a family whose `load` builds its own network. Its models need no tokenizer or
    # processor files, and there is no published method to check them against.
    uses_transformers: bool = True
    # The Hub repository and commit to take the tokenizer from, for models that ship without one.
    text_model: str | None = None
    text_revision: str | None = None

    def recognises(self, config: dict[str, Any]) -> bool:
        """Whether a model with this config.json belongs to the family."""
        return config.get("model_type") in self.model_types

    def languages(self, checkpoint: Checkpoint) -> Sequence[str]:
        """The codes of the languages that a model knows. Empty if that is unknown."""
        return self.known_languages.split() or _languages_on_card(checkpoint.folder / MODEL_CARD)

    def spell(
        self, checkpoint: Checkpoint, texts: Sequence[str], language: str, as_published: bool
    ) -> list[str]:
        """Write lower-case texts as the backend is to get them.

        The published method leaves them as they are. The other scoring rules begin each text as
        the model itself would begin a transcript.
        """
        if as_published or language in UNSPACED_LANGUAGES:
            return list(texts)
        if self.capitalises:
            texts = [capitalised(text) for text in texts]
        return [self.text_prefix + text for text in texts]

    def inputs(self, checkpoint: Checkpoint, processor: Any, clip: Samples, language: str) -> Any:
        """The features and prompt with which transformers' own model would transcribe a clip."""
        make_request = getattr(processor, "apply_transcription_request", None)
        if make_request is None:
            return processor(audio=clip, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        # Processors differ in what they call the language argument, and some take none.
        names = {"language", "source_language"} & inspect.signature(make_request).parameters.keys()
        return make_request(audio=clip, **dict.fromkeys(names, language))

    def load(self, checkpoint: Checkpoint, options: Options) -> Backend:
        """Load a model of this family. This is the first step that imports torch."""
        module = self.name if self.is_optimised and checkpoint.user_object is None else "general"
        return importlib.import_module(f"dalt_backends.models.{module}").load(checkpoint, options)


def _languages_on_card(card: Path) -> list[str]:
    """The languages that a model card declares, if it gives each of them as a two-letter code."""
    if not card.exists():
        return []
    from huggingface_hub.repocard import metadata_load
    from yaml import YAMLError

    try:
        metadata = metadata_load(card) or {}
        declared = np.ravel(metadata.get("language") or [])  # a card gives one language or a list
    except (ValueError, YAMLError):  # a local folder's README need not be a model card
        return []
    codes = [str(code).partition("-")[0] for code in declared]
    return codes if all(len(code) == 2 for code in codes) else []


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def read_json(path: Path) -> dict[str, Any]:
    """A model's JSON file as a dict, which is empty if the file does not exist."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise BackendError(f"{path} is damaged ({error}). Download or save it again.") from error
