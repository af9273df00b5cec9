"""Running a Python function from audio to audio as the system."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from dalt_eval.base.audio import mix, resample, to_array
from dalt_eval.base.choices import Missing
from dalt_eval.base.errors import DaltError
from dalt_eval.base.progress import Progress
from dalt_eval.systems.outputs import (
    HOPELESS_AFTER,
    compare_with_inputs,
    judge_failures,
    talkers_of,
)
from dalt_eval.trials.clips import read_waveforms
from dalt_eval.trials.matching import Recording
from dalt_eval.trials.material import Material

type AudioFunction = Callable[..., Any]


def run_function(
    function: AudioFunction, rate: int, material: Material, missing: Missing, progress: Progress
) -> Material:
    """Return the material with the function's outputs as its recordings.

    The function takes mono float32 at `rate`, and `talker=` if it has that parameter. It gives
    audio at that rate, or `(audio, its rate)`.
    """
    talkers = talkers_of(material) if _takes_talker(function, material) else None
    filenames = material.design.filenames
    inputs: dict[str, Recording] = {}
    outputs: dict[str, Recording] = {}
    failures: dict[str, str] = {}
    last_error = None
    advance = progress("Running the system", len(material.recordings))
    for key, (frames, own_rate) in read_waveforms(material.recordings).items():
        name, samples = Path(filenames[key]).name, resample(mix(frames), own_rate, rate)
        inputs[key] = Recording(name, (samples, rate))
        keywords = {"talker": talkers[key]} if talkers else {}
        try:
            output = function(samples.copy(), **keywords)
        except Exception as error:
            failures[filenames[key]] = f"{type(error).__name__}: {error}"
            last_error = error
            if len(failures) == HOPELESS_AFTER and not outputs:
                raise DaltError(
                    f"The system failed on each of the first {HOPELESS_AFTER} recordings. "
                    f"The last was {name}: {failures[filenames[key]]}"
                ) from error
        else:
            if recording := _to_recording(name, output, rate):
                outputs[key] = recording
        advance(1)
    try:
        notes = judge_failures("system", failures, len(inputs), missing, '`missing="chance"`')
    except DaltError as error:
        # Chain the function's last exception, so that users see the traceback in their own code.
        raise error from last_error
    made = replace(material, recordings=outputs, source="", notes=(*material.notes, *notes))
    return compare_with_inputs(made, inputs, outputs)


def _to_recording(name: str, output: Any, usual_rate: int) -> Recording | None:
    parts = output if isinstance(output, tuple) else (output, usual_rate)
    if len(parts) != 2 or not isinstance(parts[1], Integral):
        raise DaltError("The system must return its audio, or (audio, sample rate in Hz).")
    samples, rate = parts
    if samples is None:
        return None
    # Copy the output now: the function may reuse its buffer, and a tensor may hold a whole graph.
    return Recording(name, (to_array(name, samples), int(rate)))


def _takes_talker(function: AudioFunction, material: Material) -> bool:
    """Whether there is a parameter `talker` to fill. One with a default may go unfilled."""
    if isinstance(function, partial) and "talker" in function.keywords:
        return False
    inner = function.func if isinstance(function, partial) else function
    try:
        parameters = inspect.signature(getattr(inner, "forward", inner)).parameters
    except (TypeError, ValueError):
        # Python cannot give the signature of some built-in functions.
        return False
    if "talker" not in parameters:
        return False
    has_talkers = (material.design.trials["talker"] != "").any()
    return has_talkers or parameters["talker"].default is inspect.Parameter.empty
