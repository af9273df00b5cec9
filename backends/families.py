"""The model families: how to recognise one, what it can do, and where its code is."""

import importlib
from typing import Any

from backends.contract import Backend, Checkpoint, Family, Options
from backends.errors import BackendError

_COHERE_LANGUAGES = "ar de el en es fr it ja ko nl pl pt vi zh"
_QWEN_LANGUAGES = (
    "ar cs da de el en es fa fi fr hi hu id it ja ko mk ms nl pl pt ro ru sv th tr vi zh"
)

FAMILIES = {
    family.name: family
    for family in (
        Family("whisper", ("whisper",), own_start=" ", has_fast_path=True),
        Family("ctc", ("wav2vec2",), needs_float32=True),
        Family("cohere", ("cohere_asr",), languages=tuple(_COHERE_LANGUAGES.split())),
        Family("qwen", ("qwen3_asr",), languages=tuple(_QWEN_LANGUAGES.split())),
        Family(
            "granite",
            ("granite_speech", "granite_speech_plus"),
            capitalises=False,
            languages=("de", "en", "es", "fr", "pt"),
        ),
        Family("canary", ("salm",), languages=("en",), text_model="Qwen/Qwen3-1.7B"),
    )
}


def family_of(name: str, config: dict[str, Any]) -> Family:
    # NeMo's config has no model type.
    is_salm = "perception" in config and "pretrained_llm" in config
    model_type = "salm" if is_salm else config.get("model_type")
    for family in FAMILIES.values():
        if model_type in family.model_types:
            return family
    raise BackendError(
        f"{name} is a model of type {model_type!r}, which is not supported. Choose a Whisper, "
        "wav2vec2 CTC, Cohere Transcribe, Qwen3-ASR, Granite Speech or Canary-Qwen model."
    )


def load(checkpoint: Checkpoint, options: Options) -> Backend:
    module = importlib.import_module(f"backends.models.{checkpoint.family.name}")
    return module.load(checkpoint, options)
