"""The family of Whisper, with its distilled and fine-tuned versions."""

from collections.abc import Sequence
from typing import Any

from dalt_backends.contract import Checkpoint, Family, Samples

# Whisper's English-only (`.en`) models have a vocabulary of 51,864 tokens.
ENGLISH_ONLY_VOCABULARY = 51_864


class WhisperFamily(Family):
    def languages(self, checkpoint: Checkpoint) -> Sequence[str]:
        tokens = checkpoint.read_json("generation_config.json").get("lang_to_id") or {}
        return [token.strip("<|>") for token in tokens] if is_multilingual(checkpoint) else ["en"]

    def inputs(self, checkpoint: Checkpoint, processor: Any, clip: Samples, language: str) -> Any:
        start = processor.tokenizer.convert_tokens_to_ids(prompt(checkpoint, language))
        features = super().inputs(checkpoint, processor, clip, language)
        return {**features, "decoder_input_ids": [start]}


def prompt(checkpoint: Checkpoint, language: str) -> list[str]:
    """The special tokens that ask Whisper for a transcript without timestamps."""
    task = [f"<|{language}|>", "<|transcribe|>"] if is_multilingual(checkpoint) else []
    return ["<|startoftranscript|>", *task, "<|notimestamps|>"]


def is_multilingual(checkpoint: Checkpoint) -> bool:
    by_size = checkpoint.read_json("config.json").get("vocab_size") != ENGLISH_ONLY_VOCABULARY
    return bool(checkpoint.read_json("generation_config.json").get("is_multilingual", by_size))


FAMILY = WhisperFamily(
    "whisper", ("whisper",), is_optimised=True, text_prefix=" ", has_fast_path=True
)
