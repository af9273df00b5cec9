"""What a family needs for a checkpoint, but for the weights."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Size:
    layers: int
    width: int
    heads: int
    inner: int  # of the feed-forward layers


TINY = Size(2, 32, 2, 48)


@dataclass(frozen=True)
class Kit:
    model_class: Any
    config: Any
    parts: list[Any]  # whatever has `save_pretrained`
    files: dict[str, dict[str, Any]] = field(default_factory=dict)  # JSON, by file name
