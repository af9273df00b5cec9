"""What a run asks of which models, and the key under which each answer is kept."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from dalt_eval.base.settings import Settings
from dalt_eval.trials.clips import Status

METHOD_VERSION = 1  # raise it when a change to the code changes answers


@dataclass(frozen=True)
class ModelUse:
    name: str
    family: str
    revision: str
    dtype: str
    is_approximate: bool
    spellings: dict[str, str]  # by `phrase`


class Question(NamedTuple):
    key: bytes
    audio_digest: str
    target: str  # as spelt for the model
    alternative: str


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    source: str  # where the audio came from
    design: str
    n_whole: int  # the design's trials before any subset was taken
    settings: Settings
    trials: pd.DataFrame  # `Clips.trials`, each with its `carrier`
    models: tuple[ModelUse, ...] = ()
    _questions: dict[str, list[Question | None]] = field(default_factory=dict, init=False)

    def questions(self, model: ModelUse) -> list[Question | None]:
        """One for each trial; None where there is nothing to hear."""
        settings = self.settings
        shared = [METHOD_VERSION, model.name, model.revision, model.dtype, model.is_approximate]
        shared += [settings.scoring, settings.language, settings.level_dbfs]
        prefix = json.dumps(shared)
        if prefix in self._questions:
            return self._questions[prefix]
        questions = self._questions[prefix] = []
        for status, digest, carrier, *words in self._asked:
            target, alternative = (model.spellings[phrase(carrier, word)] for word in words)
            key = hashlib.sha256("\0".join([prefix, digest, carrier, target, alternative]).encode())
            question = Question(key.digest()[:16], digest, target, alternative)
            questions.append(question if status == Status.OK else None)
        return questions

    @cached_property
    def _asked(self) -> list[list[str]]:
        columns = ["status", "audio_digest", "carrier", "target", "alternative"]
        return self.trials[columns].to_numpy().tolist()

    def to_json(self) -> str:
        plain = {name: getattr(self, name) for name in ("name", "source", "design", "n_whole")}
        return json.dumps(
            plain
            | {"settings": asdict(self.settings), "trials": self.trials.to_dict("list")}
            | {"models": [vars(model) for model in self.models]}
        )

    @classmethod
    def from_json(cls, text: str) -> "Plan":
        fields = json.loads(text)
        fields["settings"] = Settings.parse(**fields["settings"])
        fields["trials"] = pd.DataFrame(fields["trials"])
        fields["models"] = tuple(ModelUse(**model) for model in fields["models"])
        return cls(**fields)


def phrase(carrier: str, word: str) -> str:
    return f"{carrier} {word}".strip()
