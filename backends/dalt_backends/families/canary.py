"""Canary-Qwen, in NeMo's layout."""

from typing import Any

from dalt_backends.contract import Family


class Canary(Family):
    def recognises(self, config: dict[str, Any]) -> bool:
        return "perception" in config and "pretrained_llm" in config  # NeMo names no model type


FAMILY = Canary(
    "canary",
    is_tuned=True,
    known_languages="en",
    text_model="Qwen/Qwen3-1.7B",
    text_revision="70d244cc86ccca08cf5af4e1e306ecf908b1ad5e",
)
