"""The family of Whisper, with its distilled and fine-tuned versions."""

from collections.abc import Sequence
from typing import Any

from safetensors import SafetensorError, safe_open

from dalt_backends.contract import Checkpoint, Family, Samples

ENGLISH_ONLY_VOCABULARY = 51_864  # the number of tokens in Whisper's `.en` models


class WhisperFamily(Family):
    def languages(self, checkpoint: Checkpoint) -> Sequence[str]:
        tokens = checkpoint.read_json("generation_config.json").get("lang_to_id") or {}
        return [token.strip("<|>") for token in tokens] if is_multilingual(checkpoint) else ["en"]

    def inputs(self, checkpoint: Checkpoint, processor: Any, clip: Samples, language: str) -> Any:
        start = processor.tokenizer.convert_tokens_to_ids(prompt(checkpoint, language))
        features = super().inputs(checkpoint, processor, clip, language)
        return {**features, "decoder_input_ids": [start]}

    def have_one_encoder(self, first: Checkpoint, second: Checkpoint, dtype: str) -> bool:
        """A model that is distilled with its encoder frozen has its teacher's."""
        pair = first, second
        if any(c.family != self or not c.is_tuned for c in pair) or len({*map(_front, pair)}) > 1:
            return False
        import torch

        try:
            ours, theirs = map(_encoder_files, pair)
        except SafetensorError:  # an older format, or damage that loading will name
            return False

        def is_equal(name: str) -> bool:
            a, b = (own[name].get_tensor(name).to(getattr(torch, dtype)) for own in (ours, theirs))
            return torch.equal(a, b)

        return bool(ours) and ours.keys() == theirs.keys() and all(map(is_equal, ours))


def _front(checkpoint: Checkpoint) -> tuple[object, ...]:
    """What decides the encoder's output, besides its tensors."""
    extractor = checkpoint.feature_settings()
    n_heads = checkpoint.read_json("config.json").get("encoder_attention_heads")
    return n_heads, extractor.get("n_fft"), extractor.get("hop_length")


def _encoder_files(checkpoint: Checkpoint) -> dict[str, Any]:
    """The open file that holds each of the encoder's tensors."""
    files = [safe_open(path, "pt") for path in checkpoint.weight_files]
    return {name: file for file in files for name in file.keys() if "encoder." in name}  # noqa: SIM118


def prompt(checkpoint: Checkpoint, language: str) -> list[str]:
    """The special tokens that ask Whisper for a transcript without timestamps."""
    task = [f"<|{language}|>", "<|transcribe|>"] if is_multilingual(checkpoint) else []
    return ["<|startoftranscript|>", *task, "<|notimestamps|>"]


def is_multilingual(checkpoint: Checkpoint) -> bool:
    by_size = checkpoint.read_json("config.json").get("vocab_size") != ENGLISH_ONLY_VOCABULARY
    return bool(checkpoint.read_json("generation_config.json").get("is_multilingual", by_size))


FAMILY = WhisperFamily("whisper", ("whisper",), is_tuned=True, text_prefix=" ", has_fast_path=True)
