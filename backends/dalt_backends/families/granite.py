"""The family of Granite Speech and Granite Speech Plus."""

from typing import Any

from dalt_backends.contract import Checkpoint, Family, Samples

REQUEST = "<|audio|>can you transcribe the speech into a written format?"


class GraniteFamily(Family):
    def inputs(self, checkpoint: Checkpoint, processor: Any, clip: Samples, language: str) -> Any:
        chat = processor.tokenizer.apply_chat_template(
            [{"role": "user", "content": REQUEST}], tokenize=False, add_generation_prompt=True
        )
        return processor(chat, clip, return_tensors="pt")


FAMILY = GraniteFamily(
    "granite",
    ("granite_speech", "granite_speech_plus"),
    is_optimised=True,
    capitalises=False,
    known_languages="de en es fr pt",
)
