"""Models without files: a loaded pair (model, processor), or the user's own scoring object."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dalt_backends.contract import Checkpoint
from dalt_backends.errors import BackendError
from dalt_backends.families import FAMILIES, family_of
from dalt_backends.families.own import Scorer

NO_FOLDER = Path(os.devnull)


@dataclass(frozen=True)
class _InMemoryCheckpoint(Checkpoint):
    """A checkpoint for a model that is already in memory.

    The model's settings are kept under the names of the files that would hold them on disk.
    """

    settings: dict[str, dict[str, Any]] = field(default_factory=dict)

    def read_json(self, filename: str) -> dict[str, Any]:
        return self.settings.get(filename, {})


def is_loaded(given: Any) -> bool:
    """Whether the user gave a pair of a loaded transformers model and its processor."""
    return isinstance(given, tuple) and len(given) == 2 and _unwrapped(given[0]) is not None


def name_of(given: Any) -> str:
    if is_loaded(given):
        model = _unwrapped(given[0])
        # The suffix "(loaded)" sets a model in memory apart from the Hugging Face model of the same
        # name, since training may have changed its weights.
        return f"{Path(model.name_or_path).name or type(model).__name__} (loaded)"
    if isinstance(given, Scorer) and isinstance(given.name, str) and given.name.strip():
        return given.name
    raise BackendError(
        f"A {type(given).__name__} cannot take the test. Give a model's name or folder, a pair "
        "(model, processor), or an object with a `name` and a method `score(samples, texts)`."
    )


def describe(given: Any) -> Checkpoint:
    """Describe an in-memory model as a checkpoint. A loaded model's revision hashes its weights."""
    name = name_of(given)
    if is_loaded(given):
        settings = _settings(name, _unwrapped(given[0]), given[1])
        family = family_of(name, settings["config.json"])
        revision = _digest(given[0])
    else:
        settings, family = {}, FAMILIES["own"]
        revision = str(getattr(given, "revision", "own"))
    return _InMemoryCheckpoint(
        name=name,
        revision=revision,
        folder=NO_FOLDER,
        family=family,
        text_folder=NO_FOLDER,
        weight_files=(),
        user_object=given,
        settings=settings,
    )


def _unwrapped(model: Any) -> Any:
    """The transformers model inside any wrapper of PEFT or torch.compile. None if there is none."""
    modules = model.modules() if hasattr(model, "modules") else ()
    return next((module for module in modules if hasattr(type(module), "config_class")), None)


def _settings(name: str, model: Any, processor: Any) -> dict[str, dict[str, Any]]:
    """What `save_pretrained` would write into each of a model's settings files."""
    if not hasattr(processor, "tokenizer"):
        raise BackendError(f"{name} needs its processor, not a {type(processor).__name__}.")
    tokenizer, generation = processor.tokenizer, getattr(model, "generation_config", None)
    classes = [kind.__name__ for kind in type(model).__mro__]
    # A tokenizer over letters or phones keeps its vocabulary in the attribute `encoder`.
    symbols = getattr(tokenizer, "encoder", {})
    # The tokenizer of Meta's multilingual MMS model records the language that it is set to.
    adapter = getattr(tokenizer, "target_lang", None)
    return {
        "config.json": model.config.to_dict() | {"architectures": classes},
        "generation_config.json": generation.to_dict() if generation else {},
        "tokenizer_config.json": vars(tokenizer)
        | tokenizer.init_kwargs
        | {"tokenizer_class": type(tokenizer).__name__},
        "vocab.json": {adapter: symbols} if adapter else symbols,
    }


def _digest(model: Any) -> str:
    import torch

    digest = hashlib.sha256()
    for tensor in filter(torch.is_tensor, model.state_dict().values()):
        plain = tensor.dequantize() if tensor.is_quantized else tensor
        digest.update(plain.cpu().contiguous().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()[:40]
