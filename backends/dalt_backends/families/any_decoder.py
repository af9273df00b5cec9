"""The catch-all family for transformers' speech-to-text models that have no family of their own."""

from typing import Any

from dalt_backends.contract import Family

CLASS_ENDINGS = ("ForConditionalGeneration", "ForSpeechToText", "SpeechEncoderDecoderModel")


class AnyDecoderFamily(Family):
    def recognises(self, config: dict[str, Any]) -> bool:
        return any(name.endswith(CLASS_ENDINGS) for name in config.get("architectures") or ())


FAMILY = AnyDecoderFamily("any_decoder", capitalises=False)
