"""How far speech stands above whatever masks it, as a small trained network judges.

A formula cannot tell background voices from the talker, or see noise that a suppressor has removed
together with the weak consonants. `scripts/ear/masking.py` trains the network on both.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from dalt_eval.resources import RESOURCES

WEIGHTS = RESOURCES / "masking.safetensors"
# A frame of the spectrogram lasts 32 ms at 16 kHz.
FRAME = 512
HOP = FRAME // 2
WINDOW = np.hanning(FRAME).astype(np.float32)
# The spectrogram's bands run from 190 to 7,600 Hz, and start at these frequency bins.
BAND_EDGES = np.unique(np.geomspace(6, 244, 76).round().astype(int))
# The spectrogram's floor lies this far below the power of the clip's loudest frame.
FLOOR_DB = 65
MIN_SAMPLES = 2_000
# The masking network was trained on clips of up to 2.5 s, which is this many frames.
MAX_FRAMES = 160
# Each of the masking network's convolutions looks at three frames, with one of these strides.
STRIDES = (1, 2, 2)
# The measure of masking reads this many dB for speech that nothing masks.
CLEAN_DB = 35.0

type Floats = NDArray[np.float32]


def snr_db(samples: Floats) -> float:
    """The signal-to-noise ratio of 16 kHz speech, up to CLEAN_DB; NaN if silent or under 1/8 s.

    Only 250 to 7,250 Hz counts, since hum and rumble mask no consonant. For speech that has been
    through a noise suppressor, it is the ratio before the suppressor.
    """
    if len(samples) < MIN_SAMPLES or not samples.any():
        return math.nan
    return round(min(_judge(spectrogram(samples)), CLEAN_DB), 1)


def spectrogram(samples: Floats) -> Floats:
    """A clip's spectrogram, as (frames, bands), in the 2.5 s around its loudest frame."""
    # scipy's transform is three times as fast as numpy's. It is imported late, since a rerun
    # measures nothing.
    from scipy import fft

    scaled = samples / np.abs(samples).max()
    frames = np.lib.stride_tricks.sliding_window_view(scaled, FRAME)[::HOP]
    spectra = fft.rfft(frames * WINDOW)
    power = np.square(spectra.real) + np.square(spectra.imag)
    bands = np.add.reduceat(power, BAND_EDGES, axis=1)[:, :-1]
    loudness = bands.sum(axis=1)
    start = max(min(loudness.argmax() - MAX_FRAMES // 2, len(bands) - MAX_FRAMES), 0)
    relative = bands[start : start + MAX_FRAMES] / (loudness.max() + 1e-20)
    # The scale and offset put most levels between -1 and 1.
    return np.log10(relative + 10 ** (-FLOOR_DB / 10)) / 2 + 2


def _judge(frames: Floats) -> float:
    """Run the masking network: three convolutions, pooling over time, and two dense layers."""
    for number, stride in enumerate(STRIDES):
        padded = np.pad(frames, ((1, 1), (0, 0)))
        neighbours = [padded[start : start + len(frames) : stride] for start in range(3)]
        frames = _dense(f"convolutions.{number}", np.hstack(neighbours)).clip(0)
    logits = _dense("attention", frames)
    attention = np.exp(logits - logits.max(axis=0))
    attended = (frames * attention).sum(axis=0) / attention.sum(axis=0)
    hidden = _dense("hidden", np.concatenate([attended, frames.max(axis=0)])).clip(0)
    return 10 * float(_dense("bels", hidden)[0])


def _dense(layer: str, inputs: Floats) -> Floats:
    return inputs @ _weights()[f"{layer}.weight"].T + _weights()[f"{layer}.bias"]


@cache
def _weights() -> dict[str, Floats]:
    return {name: one.astype(np.float32) for name, one in load_file(WEIGHTS).items()}
