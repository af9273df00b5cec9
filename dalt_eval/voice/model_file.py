"""A voice model on disk: arrays and a JSON header in a safetensors file, which holds no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from dalt_eval.base.arguments import user_facing
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import note_input, replacing
from dalt_eval.resources import RESOURCES
from dalt_eval.voice.acoustics import FEATURES
from dalt_eval.voice.model.measuring import EMBEDDING_SIZE, INPUTS_VERSION, WHOLE_EMBEDDING_SIZE
from dalt_eval.voice.model.predictor import ERROR_LEVELS, UNADAPTED, Predictor
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.scales import SCALES

FORMAT = "dalt-eval voice model"
VERSION = 2
MAX_MODEL_BYTES = 50 * 2**20
SHIPPED_MODEL = RESOURCES / "voice" / "pvqd.safetensors"
# The names under which a predictor's arrays are stored, in the order of `Predictor`'s fields.
ARRAYS = (
    "centre",
    "spread",
    "usual_distance",
    "weights",
    "curves",
    "errors",
    "disagreement",
    "noise",
    "clinic",
)
PART_SIZES = {
    "features": len(FEATURES),
    "embeddings": EMBEDDING_SIZE,
    "whole_embeddings": WHOLE_EMBEDDING_SIZE,
}
# A model file of version 1 was trained on these inputs, and stores no highest pitch.
OLD_INPUTS, OLD_HIGHEST_PITCH_HZ = "1.1 openai/whisper-small@973afd24:8", 500.0


def write_model(path: Path, model: VoiceModel) -> None:
    header = {
        "version": 1 if model.is_old else VERSION,
        "inputs": OLD_INPUTS if model.is_old else INPUTS_VERSION,
        "scales": list(model.scales),
        "bases": list(model.predictors),
        "highest_pitch_hz": model.highest_pitch_hz,
        "trained_on": model.trained_on,
    }
    arrays = {
        f"{basis}/{name}": np.ascontiguousarray(array)
        for basis, predictor in model.predictors.items()
        for name, array in zip(ARRAYS, vars(predictor).values(), strict=True)
    }
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, {FORMAT: json.dumps(header)}))


@user_facing
def read_model(path: Path = SHIPPED_MODEL) -> VoiceModel:
    note_input(path)
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise ValueError(f"over {MAX_MODEL_BYTES >> 20} MB")
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[FORMAT])
            _check_versions(path, header["version"], header.get("inputs"))
            is_old = header["version"] == 1
            predictors = {basis: _predictor(file, basis, is_old) for basis in header["bases"]}
        highest_hz = OLD_HIGHEST_PITCH_HZ if is_old else float(header["highest_pitch_hz"])
        model = VoiceModel(
            list(header["scales"]), predictors, highest_hz, str(header["trained_on"]), is_old
        )
        _check_arrays(model)
    except OSError as error:
        raise DaltError(f"Cannot read the model {path}: {error.strerror or error}.") from error
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise DaltError(
            f"{path} is damaged, or is no voice model ({error}). Write one with `dalt voice train`."
        ) from error
    return model


def _predictor(file: Any, basis: str, is_old: bool) -> Predictor:
    """Read one predictor. One of version 1 has an unknown noise, and is adapted to no clinic."""
    arrays = {}
    if is_old:
        n_scales = len(file.get_tensor(f"{basis}/curves"))
        arrays["noise"] = np.full((n_scales, 3), np.nan)
        arrays["clinic"] = np.tile(UNADAPTED, (n_scales, 1))
    for name in ARRAYS:
        if name not in arrays:
            arrays[name] = file.get_tensor(f"{basis}/{name}")
    return Predictor(**arrays)


def _check_versions(path: Path, version: int, inputs: str | None) -> None:
    if version > VERSION:
        raise DaltError(f"{path} is from a newer dalt-eval. Upgrade to read it.")
    if inputs != (OLD_INPUTS if version == 1 else INPUTS_VERSION):
        raise DaltError(
            f"{path} was trained on other measurements ({inputs}) than this version takes "
            f"({INPUTS_VERSION}). Train it again with `dalt voice train`."
        )


def _check_arrays(model: VoiceModel) -> None:
    n = len(model.scales)
    if not (n and model.predictors and set(model.scales) <= SCALES.keys()):
        raise ValueError("it has no predictor, or an unknown scale")
    for name, predictor in model.predictors.items():
        basis = model.bases[name]
        width = PART_SIZES[basis.source] * ((basis.parts.stop or 1) - (basis.parts.start or 0))
        by_scale = (width, 4, len(ERROR_LEVELS), 3, 3, 2)
        shapes = [(width,), (width,), (1,), *((n, size) for size in by_scale)]
        if [array.shape for array in vars(predictor).values()] != shapes:
            raise ValueError(f"the arrays of '{name}' have the wrong shapes")
        needed: list[Any] = [
            predictor.centre,
            predictor.weights,
            predictor.curves,
            predictor.errors,
            predictor.clinic,
        ]
        if not (all(np.isfinite(array).all() for array in needed) and (predictor.spread > 0).all()):
            raise ValueError(f"the arrays of '{name}' have gaps")
