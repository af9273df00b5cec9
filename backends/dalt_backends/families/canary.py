"""The family of Canary-Qwen, whose checkpoint is in NeMo's format."""

from typing import Any

from dalt_backends.contract import Family


class CanaryFamily(Family):
    def recognises(self, config: dict[str, Any]) -> bool:
        # A NeMo config has no `model_type`, so Canary-Qwen is known by its keys.
        return "perception" in config and "pretrained_llm" in config


FAMILY = CanaryFamily(
    "canary",
    is_optimised=True,
    known_languages="en",
    text_model="Qwen/Qwen3-1.7B",
    text_revision="70d244cc86ccca08cf5af4e1e306ecf908b1ad5e",
)
