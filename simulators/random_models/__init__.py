"""Checkpoints of the real classes with random weights, made without any download."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers

from simulators.random_models.canary import canary
from simulators.random_models.cohere import cohere
from simulators.random_models.ctc import wav2vec2
from simulators.random_models.general import GENERAL_KITS
from simulators.random_models.granite import granite
from simulators.random_models.kit import Kit, Size, randomise
from simulators.random_models.qwen import qwen
from simulators.random_models.whisper import whisper

# For each kind of model, the function that describes its checkpoint. By default it is tiny.
TINY_KITS: dict[str, Callable[..., Kit]] = {
    "whisper": whisper,
    "ctc": partial(wav2vec2, phones=False),
    "ctc-phones": partial(wav2vec2, phones=True),
    "cohere": cohere,
    "qwen": qwen,
    "granite": partial(granite, plus=False),
    "granite-plus": partial(granite, plus=True),
    "canary": canary,
}

_WHISPER, _LARGE = Size(32, 1280, 20, 5120), Size(24, 1024, 16, 4096)
_QWEN = (Size(28, 2048, 16, 6144), 151_936)
_GRANITE = (Size(16, 1024, 8, 4096), Size(40, 2048, 16, 4096), 100_353)
# For each of the study's twelve models: its kind, and the arguments that give it its real size.
# The last argument is the size of its vocabulary.
REAL_SIZES: dict[str, tuple[str, tuple[Size | int, ...]]] = {
    "CohereLabs/cohere-transcribe-03-2026": (
        "cohere",
        (Size(48, 1280, 8, 5120), Size(8, 1024, 8, 4096), 16_384),
    ),
    "facebook/wav2vec2-lv-60-espeak-cv-ft": ("ctc-phones", (_LARGE, 392)),
    "facebook/wav2vec2-xlsr-53-espeak-cv-ft": ("ctc-phones", (_LARGE, 392)),
    "openai/whisper-large-v3": ("whisper", (_WHISPER, 32, 51_866)),
    "openai/whisper-large-v3-turbo": ("whisper", (_WHISPER, 4, 51_866)),
    "distil-whisper/distil-large-v3.5": ("whisper", (_WHISPER, 2, 51_866)),
    "nvidia/canary-qwen-2.5b": ("canary", (Size(32, 1024, 8, 4096), *_QWEN)),
    "Qwen/Qwen3-ASR-1.7B-hf": ("qwen", (_LARGE, *_QWEN)),
    "Qwen/Qwen3-ASR-0.6B-hf": (
        "qwen",
        (Size(18, 896, 14, 3584), Size(28, 1024, 16, 3072), 151_936),
    ),
    "ibm-granite/granite-4.0-1b-speech": ("granite", _GRANITE),
    "ibm-granite/granite-speech-4.1-2b": ("granite", _GRANITE),
    "ibm-granite/granite-speech-4.1-2b-plus": ("granite-plus", _GRANITE),
}


def kit_of(model: str, *, tiny: bool = False) -> Kit:
    """The description of one of the study's twelve models, at its real size or a tiny one."""
    kind, sizes = REAL_SIZES[model]
    return TINY_KITS[kind]() if tiny else TINY_KITS[kind](*sizes)


def save_tiny(kind: str, folder: Path, seed: int = 0) -> Path:
    return save((TINY_KITS | GENERAL_KITS)[kind](), folder, seed)


def save(
    kit: Kit, folder: Path, seed: int = 0, device: str = "cpu", dtype: torch.dtype = torch.float32
) -> Path:
    """Save a checkpoint with random weights, which are drawn on `device`, into a folder."""
    transformers.logging.disable_progress_bar()
    with torch.device(device):
        model = kit.build(dtype)
    randomise(model.state_dict(), seed, kit.gains)
    for part in (model, *kit.parts):
        part.save_pretrained(folder)
    for name, content in kit.files.items():
        (folder / name).write_text(json.dumps(content), "utf-8")
    return folder
