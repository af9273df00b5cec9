"""Any other speech-to-text model of transformers."""

from typing import Any

from dalt_backends.contract import Family

CLASS_ENDINGS = ("ForConditionalGeneration", "ForSpeechToText", "SpeechEncoderDecoderModel")


class AnyDecoder(Family):
    def recognises(self, config: dict[str, Any]) -> bool:
        return any(name.endswith(CLASS_ENDINGS) for name in config.get("architectures") or ())


FAMILY = AnyDecoder("any_decoder", capitalises=False)
