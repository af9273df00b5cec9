"""The models that the project knows by name, and the named sets of them."""

import csv
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from dalt_eval.resources import RESOURCES


@dataclass(frozen=True)
class KnownModel:
    name: str
    ensemble: str
    family: str
    parameters_millions: int
    gated: bool
    revision: str | None  # the commit on the Hub that the model is pinned to
    # The model's arithmetic for a word of 1.5 s, estimated from its dimensions.
    gflop_per_trial: float
    only_language: str  # the one language that the model knows, if its own files do not say so


def _read_models() -> dict[str, KnownModel]:
    rows = csv.DictReader((RESOURCES / "models.csv").read_text(encoding="utf-8").splitlines())
    return {
        row["model"]: KnownModel(
            name=row["model"],
            ensemble=row["ensemble"],
            family=row["family"],
            parameters_millions=int(row["parameters_millions"]),
            gated=row["gated"] == "yes",
            revision=row["revision"] or None,
            gflop_per_trial=float(row["gflop_per_trial"]),
            only_language=row["only_language"],
        )
        for row in rows
    }


KNOWN_MODELS = _read_models()
PUBLISHED = tuple(name for name, model in KNOWN_MODELS.items() if model.ensemble == "published")
ENSEMBLES = {
    "published": PUBLISHED,
    "open": tuple(name for name in PUBLISHED if not KNOWN_MODELS[name].gated),
    "lean": ("Qwen/Qwen3-ASR-0.6B-hf", "facebook/wav2vec2-lv-60-espeak-cv-ft"),
    "small": tuple(name for name, model in KNOWN_MODELS.items() if model.ensemble == "small"),
}


def expand(names: str | Path | Iterable[str | Path]) -> list[str]:
    """Replace each ensemble by its models. A model named twice, in any letter case, counts once."""
    known = {name.casefold(): (name,) for name in KNOWN_MODELS} | ENSEMBLES
    models: list[str] = []
    for name in [names] if isinstance(names, str | Path) else names:
        models += known.get(str(name).casefold(), (str(name),))
    return list(dict.fromkeys(models))


def contract(models: Collection[str]) -> list[str]:
    """The shortest way to name these models to `--models`."""
    return [name for name, own in ENSEMBLES.items() if set(own) == set(models)] or list(models)


def short_names(models: Iterable[str]) -> list[str]:
    """Models' names without their publishers or folders, unless two would then be the same."""
    short = {model: Path(model).name for model in models}
    return list(short.values() if len(set(short.values())) == len(short) else short)
