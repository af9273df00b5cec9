"""What a run asks of which models, and the key under which each answer is kept.

A store holds each plan as JSON, under the names of the fields here, so none may be renamed.
"""

import hashlib
import json
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Annotated, NamedTuple

import pandas as pd
from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from dalt_eval.answers.decision import NullSound
from dalt_eval.base.settings import Settings
from dalt_eval.trials.columns import Status, trials_from_columns

# Raise METHOD_VERSION when a change to the code changes answers. Stored runs keep their own.
METHOD_VERSION = 2

# The spellings of one word for one model. Only the acoustic scoring rule has more than one.
type Texts = tuple[str, ...]
type Trials = Annotated[
    pd.DataFrame,
    PlainValidator(trials_from_columns),
    PlainSerializer(lambda trials: {name: cells.tolist() for name, cells in trials.items()}),
]


@dataclass(frozen=True)
class ModelUse:
    """A model as one run used it."""

    name: str
    family: str
    revision: str
    dtype: str
    is_approximate: bool
    # The texts that the model scores, for each word in its carrier phrase.
    spellings: dict[str, Texts]
    method: int = METHOD_VERSION
    # The versions of the libraries that computed the model's answers.
    libraries: dict[str, str] = field(default_factory=dict)
    # Under the acoustic scoring rule, the faint noise on which the model's word preferences are
    # measured.
    null_sound: NullSound | None = None


@dataclass(frozen=True)
class Condition:
    """Where a system stands in a sweep, and the noise that was added to its input."""

    series: str = ""  # the name that stands for all the systems of one command
    # The name of the setting that a sweep varies, such as "rate", and this system's value of it.
    setting: str = ""
    value: str = ""
    # The added noise is white, speech, babble, or a file's name with a hash of its samples.
    noise: str = ""
    snr_db: float | None = None
    template: str = ""  # a sweep's command line, before the value was filled in


class Question(NamedTuple):
    """A trial as one model gets it."""

    key: bytes
    audio_digest: str
    target: Texts
    alternative: Texts


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a run asks. It holds no audio, and is stored with the answers."""

    name: str
    source: str  # the folder that the audio came from; "" for audio in memory
    design: str
    # The number of trials in the whole design, before any subset was taken.
    n_whole: int
    settings: Settings
    trials: Trials
    models: tuple[ModelUse, ...]
    notes: tuple[str, ...] = ()  # remarks on the audio and the models, printed beside the score
    command: str = ""  # the user's command line, if it made the audio
    condition: Condition = Condition()

    @cached_property
    def questions(self) -> dict[str, list[Question | None]]:
        """Each model's question for each trial."""
        return {model.name: questions(self.trials, self.settings, model) for model in self.models}

    @cached_property
    def keys(self) -> set[bytes]:
        """The keys of all the answers that the run needs."""
        return {q.key for asked in self.questions.values() for q in asked if q}

    def to_ask(self, model: str, answered: Container[bytes] = ()) -> list[Question]:
        """A model's unanswered questions. One that several trials share is listed once."""
        unanswered = {q.key: q for q in self.questions[model] if q and q.key not in answered}
        return list(unanswered.values())

    def to_json(self) -> str:
        return _PLAN.dump_json(self).decode()

    @staticmethod
    def from_json(text: str) -> "Plan":
        """Read a plan from a store of any format."""
        document = json.loads(text)
        for model in document["models"]:
            # Format 1 had no `method` or `libraries`.
            model.setdefault("method", 1)
            model.setdefault("libraries", {"dalt-eval": "0.1.0"})
            for words, spelt in model["spellings"].items():
                # Formats 1 and 2 wrote a lone spelling as text, and not as a list.
                if isinstance(spelt, str):
                    model["spellings"][words] = [spelt]
        return _PLAN.validate_python(document)


_PLAN = TypeAdapter(Plan)


def questions(trials: pd.DataFrame, settings: Settings, model: ModelUse) -> list[Question | None]:
    """A question for each trial, or None where the trial has no sound.

    Its key is a hash of all that can change the answer. Stores rely on how that hash is made.
    """
    shared = [model.method, model.name, model.revision, model.dtype, model.is_approximate]
    shared += [settings.scoring, settings.language, settings.level_dbfs]
    if model.null_sound:
        shared += [model.null_sound.seconds, model.null_sound.level_dbfs]
    prefix = json.dumps(shared)

    @cache
    def spelt(carrier: str, target: str, alternative: str) -> tuple[Texts, Texts, str]:
        first, second = (model.spellings[phrase(carrier, word)] for word in (target, alternative))
        return first, second, "\0".join([carrier, *first, *second])

    rows = trials[["status", "audio_digest", "carrier", "target", "alternative"]].to_numpy()
    asked: list[Question | None] = []
    for status, digest, carrier, target, alternative in rows.tolist():
        if status != Status.OK:
            asked.append(None)
            continue
        target_texts, alternative_texts, all_texts = spelt(carrier, target, alternative)
        key = hashlib.sha256(f"{prefix}\0{digest}\0{all_texts}".encode()).digest()[:16]
        asked.append(Question(key, digest, target_texts, alternative_texts))
    return asked


def phrase(carrier: str, word: str) -> str:
    return f"{carrier} {word}".strip()
