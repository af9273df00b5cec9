"""A plan as stores hold it. Every key is spelt out, so that no rename in the code can change it.

Format 1 lacks `method`, `libraries`, `null_sound`, `notes`, `command` and the trials' NUMBERS.
A word with one spelling has it as a string, and a word with several as a list.
"""

import json
from dataclasses import asdict

import pandas as pd

from dalt_eval.answers.decision import NullSound
from dalt_eval.answers.plan import Condition, ModelUse, Plan
from dalt_eval.base.choices import Missing, Scoring
from dalt_eval.base.settings import Settings
from dalt_eval.trials.columns import HEARD

NUMBERS = {"start_s": float, "end_s": float, "snr_db": float}  # null where there is none


def settings_to_json(settings: Settings) -> dict[str, object]:
    return {
        "scoring": settings.scoring,
        "language": settings.language,
        "carrier": settings.carrier,
        "level_dbfs": settings.level_dbfs,
        "fast": settings.fast,
        "missing": settings.missing,
    }


def to_json(plan: Plan) -> str:
    models = [
        {
            "name": model.name,
            "family": model.family,
            "revision": model.revision,
            "dtype": model.dtype,
            "is_approximate": model.is_approximate,
            "spellings": {k: v[0] if len(v) == 1 else v for k, v in model.spellings.items()},
            "method": model.method,
            "libraries": model.libraries,
            "null_sound": (null := model.null_sound)
            and {"seconds": null.seconds, "level_dbfs": null.level_dbfs},
        }
        for model in plan.models
    ]
    document = {
        "name": plan.name,
        "source": plan.source,
        "design": plan.design,
        "n_whole": plan.n_whole,
        "settings": settings_to_json(plan.settings),
        "trials": plan.trials.astype(object).where(plan.trials.notna(), None).to_dict("list"),
        "models": models,
        "notes": plan.notes,
        "command": plan.command,
        "condition": asdict(plan.condition),
    }
    return json.dumps(document)


def from_json(text: str) -> Plan:
    document = json.loads(text)
    chosen = document["settings"]
    settings = Settings(
        scoring=Scoring(chosen["scoring"]),
        language=chosen["language"],
        carrier=chosen["carrier"],
        level_dbfs=chosen["level_dbfs"],
        fast=chosen["fast"],
        missing=Missing(chosen["missing"]),
    )
    models = tuple(
        ModelUse(
            name=model["name"],
            family=model["family"],
            revision=model["revision"],
            dtype=model["dtype"],
            is_approximate=model["is_approximate"],
            spellings={
                k: (v,) if isinstance(v, str) else tuple(v) for k, v in model["spellings"].items()
            },
            method=model.get("method", 1),
            libraries=model.get("libraries", {"dalt-eval": "0.1.0"}),
            null_sound=(null := model.get("null_sound"))
            and NullSound(null["seconds"], null["level_dbfs"]),
        )
        for model in document["models"]
    )
    return Plan(
        name=document["name"],
        source=document["source"],
        design=document["design"],
        n_whole=document["n_whole"],
        settings=settings,
        trials=pd.DataFrame(HEARD | document["trials"]).astype(NUMBERS),
        models=models,
        notes=tuple(document.get("notes", ())),
        command=document.get("command", ""),
        condition=Condition(**document.get("condition", {})),
    )
