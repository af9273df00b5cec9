"""A plan as stores hold it: JSON under the names of its fields."""

import json
from typing import Any

from pydantic import TypeAdapter

from dalt_eval.answers.plan import Plan
from dalt_eval.base.settings import Settings

_PLAN = TypeAdapter(Plan)


def settings_to_json(settings: Settings) -> dict[str, object]:
    return dict(vars(settings))


def to_json(plan: Plan) -> str:
    return _PLAN.dump_json(plan).decode()


def from_json(text: str) -> Plan:
    document = json.loads(text)
    for model in document["models"]:
        _upgrade_model(model)
    return _PLAN.validate_python(document)


def _upgrade_model(model: dict[str, Any]) -> None:
    """Format 1 had no `method` or `libraries`. Formats 1 and 2 wrote a lone spelling as text."""
    model.setdefault("method", 1)
    model.setdefault("libraries", {"dalt-eval": "0.1.0"})
    for phrase, spelt in model["spellings"].items():
        if isinstance(spelt, str):
            model["spellings"][phrase] = [spelt]
