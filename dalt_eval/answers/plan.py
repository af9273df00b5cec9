"""What a run asks of which models, and the key under which each answer is kept."""

import hashlib
import json
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from dalt_eval.answers.decision import NullSound
from dalt_eval.base.settings import Settings
from dalt_eval.trials.columns import Status

# Raise it when a change to the code changes answers. Stored runs keep their own.
METHOD_VERSION = 2

type Texts = tuple[str, ...]  # a word as spelt for a model; several only under the acoustic rule


@dataclass(frozen=True)
class ModelUse:
    """A model as one run used it."""

    name: str
    family: str
    revision: str
    dtype: str
    is_approximate: bool
    spellings: dict[str, Texts]  # by `phrase`
    method: int = METHOD_VERSION
    libraries: dict[str, str] = field(default_factory=dict)  # the versions that gave its answers
    null_sound: NullSound | None = None  # if its prior is taken out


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
    source: str  # where the audio came from
    design: str
    n_whole: int  # the design's trials before any subset was taken
    settings: Settings
    trials: pd.DataFrame  # see `trials.columns`
    models: tuple[ModelUse, ...]
    notes: tuple[str, ...] = ()  # about the audio, to be said beside the score
    command: str = ""  # what made the audio, if we ran it

    @cached_property
    def questions(self) -> dict[str, list[Question | None]]:
        """By model."""
        return {model.name: questions(self.trials, self.settings, model) for model in self.models}

    @cached_property
    def keys(self) -> set[bytes]:
        return {q.key for asked in self.questions.values() for q in asked if q}

    def to_ask(self, model: str, answered: Container[bytes] = ()) -> list[Question]:
        """Each of a model's questions once, although trials may share one."""
        return [*{q.key: q for q in self.questions[model] if q and q.key not in answered}.values()]


def questions(trials: pd.DataFrame, settings: Settings, model: ModelUse) -> list[Question | None]:
    """One for each trial; None where there is nothing to hear. The keys are a stored format."""
    shared = [model.method, model.name, model.revision, model.dtype, model.is_approximate]
    shared += [settings.scoring, settings.language, settings.level_dbfs]
    if model.null_sound:
        shared += [model.null_sound.seconds, model.null_sound.level_dbfs]
    prefix = json.dumps(shared)
    columns = (trials[c].tolist() for c in ("status", "audio_digest", "carrier"))
    pairs = zip(trials["target"].tolist(), trials["alternative"].tolist(), strict=True)
    asked = []
    for status, digest, carrier, words in zip(*columns, pairs, strict=True):
        target, alternative = (model.spellings[phrase(carrier, word)] for word in words)
        key = hashlib.sha256("\0".join([prefix, digest, carrier, *target, *alternative]).encode())
        question = Question(key.digest()[:16], digest, target, alternative)
        asked.append(question if status == Status.OK else None)
    return asked


def phrase(carrier: str, word: str) -> str:
    return f"{carrier} {word}".strip()
