"""A Python function from audio to audio as the system."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

from dalt_eval.base.audio import Samples, mix, resample, to_array
from dalt_eval.base.choices import Missing
from dalt_eval.base.errors import DaltError
from dalt_eval.base.progress import Progress
from dalt_eval.trials.clips import load_waveforms
from dalt_eval.trials.matching import Recording
from dalt_eval.trials.material import Material, require_inputs

type AudioFunction = Callable[[Samples], Any]


def through_function(
    function: AudioFunction, rate: int, missing: Missing, progress: Progress, material: Material
) -> Material:
    """It takes mono float32 at `rate`, and gives audio at that rate, or `(audio, its rate)`."""
    require_inputs(material, missing)
    inputs = load_waveforms(material.recordings)
    advance, made = progress("Running the system", len(inputs)), {}
    filenames = material.design.filenames
    for key, (frames, given_rate) in inputs.items():
        output = function(resample(mix(frames), given_rate, rate).copy())
        samples, own_rate = output if isinstance(output, tuple) else (output, rate)
        if not isinstance(own_rate, Integral):
            raise DaltError("The system must return its audio, or (audio, sample rate in Hz).")
        name = filenames[key]
        if samples is not None:  # copied now: it may be a buffer, or hold a graph on the GPU
            made[key] = Recording(name, (to_array(name, samples), int(own_rate)))
        advance(1)
    return replace(material, recordings=made, source="")
