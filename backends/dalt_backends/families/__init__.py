"""The kinds of model: each module here names one `FAMILY`, and loads no torch until it is asked."""

import importlib
import pkgutil
from typing import Any

from dalt_backends.contract import Backend, Checkpoint, Family, Options
from dalt_backends.errors import BackendError


def find_families() -> dict[str, Family]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return {name: importlib.import_module(f"{__name__}.{name}").FAMILY for name in names}


FAMILIES = find_families()


def family_of(name: str, config: dict[str, Any]) -> Family:
    """A family that names the model's type goes before one that takes any model of a kind."""
    for family in sorted(FAMILIES.values(), key=lambda family: not family.model_types):
        if family.recognises(config):
            return family
    classes = "".join(f" ({kind})" for kind in config.get("architectures") or ())
    raise BackendError(
        f"{name} is a model of type {config.get('model_type')!r}{classes}, which is not supported. "
        "Choose one that transformers loads for CTC or for speech-to-text."
    )


def load(checkpoint: Checkpoint, options: Options) -> Backend:
    return checkpoint.family.load(checkpoint, options)
