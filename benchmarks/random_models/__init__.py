"""Checkpoints of the real classes with random weights, made without any download."""

import json
from functools import partial
from pathlib import Path

import torch
import transformers

from benchmarks.random_models import weights
from benchmarks.random_models.kit import Kit
from benchmarks.random_models.whisper import wav2vec2, whisper

TINY_KITS = {
    "whisper": whisper,
    "ctc": partial(wav2vec2, phones=False),
    "ctc-phones": partial(wav2vec2, phones=True),
}


def save_tiny(kind: str, folder: Path, seed: int = 0) -> Path:
    return save(TINY_KITS[kind](), folder, seed)


def save(
    kit: Kit, folder: Path, seed: int = 0, device: str = "cpu", dtype: torch.dtype = torch.float32
) -> Path:
    transformers.logging.disable_progress_bar()
    model = weights.build(kit.model_class, kit.config, device, dtype)
    weights.randomise(model.state_dict(), seed)
    for part in (model, *kit.parts):
        part.save_pretrained(folder)
    for name, content in kit.files.items():
        (folder / name).write_text(json.dumps(content), "utf-8")
    return folder
