"""The model families. Every module in this folder defines one, as `FAMILY`.

These modules are all imported at start-up, so they must not import torch at their top.
"""

import importlib
import pkgutil
from typing import Any

from dalt_backends.contract import Backend, Checkpoint, Family, Options
from dalt_backends.errors import BackendError


def find_families() -> dict[str, Family]:
    """Import every module that defines a model family, and return the families by name."""
    families = {}
    for module in pkgutil.iter_modules(__path__):
        family = importlib.import_module(f"{__name__}.{module.name}").FAMILY
        families[family.name] = family
    return families


FAMILIES = find_families()


def family_of(name: str, config: dict[str, Any]) -> Family:
    """Find the family, such as Whisper or wav2vec2, that a model's config.json describes."""
    # The families that name their model types are asked before catch-alls such as `any_ctc`.
    for family in sorted(FAMILIES.values(), key=lambda family: not family.model_types):
        if family.recognises(config):
            return family
    classes = "".join(f" ({kind})" for kind in config.get("architectures") or ())
    raise BackendError(
        f"{name} is a model of type {config.get('model_type')!r}{classes}, which is not supported. "
        "Choose one that transformers loads for CTC or for speech-to-text."
    )


def load(checkpoint: Checkpoint, options: Options) -> Backend:
    """Load a model whose weights are downloaded, ready to score texts."""
    return checkpoint.family.load(checkpoint, options)
