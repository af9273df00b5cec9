"""The McAdams anonymizer (Patino et al., 2021), which moves formants by warping LPC poles."""

import hashlib
import os
import unicodedata
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dalt_eval.base.audio import (
    SAMPLE_RATE,
    Samples,
    active_level_dbfs,
    find_audio,
    read_audio,
    write_audio,
)
from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.progress import Progress, no_progress

ORDER = 20
# The anonymizer's frames start every 10 ms.
HOP = SAMPLE_RATE // 100
FRAME = 2 * HOP
# The analysis and synthesis window is the square root of a periodic Hann window.
WINDOW = np.sin(np.pi * np.arange(FRAME) / FRAME)
# A long recording is processed this many frames at a time, to limit memory.
FRAMES_AT_ONCE = 1_000
# This share is added to a frame's energy, to keep a pure tone's poles inside the unit circle.
NOISE_FLOOR = 1e-9
ALPHA_RANGE = (0.5, 0.9)
STEP = 2**-15  # one step of 16-bit audio
MAX_SECONDS = 3_600
MAX_THREADS = 8

# A matrix with one row for each frame of audio.
type FrameMatrix = NDArray[np.float64]


@dataclass(frozen=True)
class Anonymized:
    # The files that were written, with the columns input, output, alpha and seconds.
    written: pd.DataFrame
    # An error message for each file that could not be anonymized.
    failures: list[str]


def anonymize(samples: Samples, alpha: float) -> Samples:
    """Raise each complex pole's angle to the power alpha, in mono audio at 16 kHz.

    The result has the input's length and level, or a lower level where that would clip.
    """
    _check_alpha(alpha)
    padded = np.pad(samples.astype(np.float64), (HOP, HOP + -len(samples) % HOP))
    frames = sliding_window_view(padded, FRAME)[::HOP]
    hops = np.zeros((len(frames) + 1, HOP))
    # Skip silent frames. A frame's first sample does not count, since the window mutes it.
    sounding = np.flatnonzero(frames[:, 1:].any(axis=1))
    if not len(sounding):
        return np.zeros(len(samples), np.float32)
    for start in range(0, len(sounding), FRAMES_AT_ONCE):
        rows = sounding[start : start + FRAMES_AT_ONCE]
        windowed = frames[rows] * WINDOW
        analysis = _lpc(windowed)
        moved = _filter(analysis, _warp_poles(analysis, alpha), windowed) * WINDOW
        hops[rows] += moved[:, :HOP]
        hops[rows + 1] += moved[:, HOP:]
    result = hops.ravel()[HOP : HOP + len(samples)].astype(np.float32)
    gain = 10 ** ((active_level_dbfs(samples) - active_level_dbfs(result)) / 20)
    return result * np.float32(min(gain, (1 - STEP) / np.abs(result).max()))


def draw_alpha(name: str, seed: int) -> float:
    """A file's alpha, which depends only on the seed and on its name without folder and suffix."""
    key = os.fsencode(f"{seed} {unicodedata.normalize('NFC', Path(name).stem)}")
    low, high = ALPHA_RANGE
    return low + (high - low) * int.from_bytes(hashlib.sha256(key).digest()[:8]) / 2**64


def anonymize_files(
    source: Path,
    destination: Path,
    *,
    alpha: float | None = None,
    seed: int,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Anonymized:
    """Anonymize a file, or a folder at any depth.

    Without `alpha`, each file draws its own. Whoever knows the seed can work those out.
    """
    if alpha is not None:
        _check_alpha(alpha)
    outputs = _output_paths(source, destination)
    advance = progress("Anonymizing", len(outputs))

    def work(path: Path) -> tuple[str, str, float, float] | str:
        own_alpha = draw_alpha(path.name, seed) if alpha is None else alpha
        try:
            audio = read_audio(path, level_dbfs=None, max_seconds=MAX_SECONDS)
            _save(outputs[path], anonymize(audio.samples, own_alpha), overwrite)
        except DaltError as error:
            return str(error)
        return str(path), str(outputs[path]), own_alpha, audio.seconds

    rows, failures = [], []
    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
        for outcome in pool.map(work, outputs):
            if isinstance(outcome, str):
                failures.append(outcome)
            else:
                rows.append(outcome)
            advance(1)
    return Anonymized(pd.DataFrame(rows, columns=["input", "output", "alpha", "seconds"]), failures)


def _check_alpha(alpha: float) -> None:
    if not 0 < alpha <= 1:
        raise DaltError(
            f"Alpha is {alpha:g}. It must be above 0 and at most 1, which is no change."
        )


def _lpc(frames: FrameMatrix) -> FrameMatrix:
    """Each frame's LPC coefficients (1, a1, ..., a20), by the autocorrelation method."""
    lags = np.vecdot(_with_past(frames), frames[:, :, None], axis=1)[:, ::-1]
    distance = np.abs(np.subtract.outer(np.arange(ORDER), np.arange(ORDER)))
    normal = lags[:, distance] * (1 + NOISE_FLOOR * np.eye(ORDER))
    return np.insert(np.linalg.solve(normal, -lags[:, 1:, None])[..., 0], 0, 1, axis=1)


def _warp_poles(polynomials: FrameMatrix, alpha: float) -> FrameMatrix:
    companion = np.tile(np.eye(ORDER, k=-1), (len(polynomials), 1, 1))
    companion[:, 0] = -polynomials[:, 1:]
    poles = np.linalg.eigvals(companion)
    angle = np.angle(poles)
    moved = np.abs(poles) * np.exp(1j * np.sign(angle) * np.abs(angle) ** alpha)
    warped = np.zeros(polynomials.shape, complex)
    warped[:, 0] = 1
    for pole in np.where(poles.imag == 0, poles, moved).T:
        warped[:, 1:] -= pole[:, None] * warped[:, :-1]
    return warped.real


def _filter(numerators: FrameMatrix, denominators: FrameMatrix, frames: FrameMatrix) -> FrameMatrix:
    """Filter each frame with its own filter. For speed, one loop over time serves all frames."""
    residual = np.einsum("ftk,fk->tf", _with_past(frames), numerators[:, ::-1])
    output = np.concatenate([np.zeros((ORDER, len(frames))), residual])
    feedback = np.ascontiguousarray(denominators[:, :0:-1].T)
    for time in range(FRAME):
        output[time + ORDER] -= np.einsum("kf,kf->f", feedback, output[time : time + ORDER])
    return output[ORDER:].T


def _with_past(frames: FrameMatrix) -> NDArray[np.float64]:
    """For each sample, a view of it and the 20 samples before it, oldest first."""
    return sliding_window_view(np.pad(frames, ((0, 0), (ORDER, 0))), ORDER + 1, axis=1)


def _output_paths(source: Path, destination: Path) -> dict[Path, Path]:
    """The output path of each input. No output may be an input, now or on the next run."""
    if source.is_dir():
        if destination.resolve().is_relative_to(source.resolve()):
            raise DaltError(f"{destination} is within the input {source}. Choose a folder outside.")
        if destination.is_file():
            raise DaltError(f"{destination} is a file. The output of a folder is a folder.")
        outputs = {p: _lossless(destination / p.relative_to(source)) for p in find_audio(source)}
        if not outputs:
            raise DaltError(f"{source} holds no audio files.")
    elif not source.exists():
        raise DaltError(f"{source}: no such file or folder.")
    elif destination.is_dir() or not destination.suffix:
        outputs = {source: _lossless(destination / source.name)}
    elif destination == _lossless(destination):
        outputs = {source: destination}
    else:
        raise DaltError(f"Cannot write {destination}: the name must end in .wav or .flac.")

    uses = Counter(path.resolve() for path in [*{p.resolve() for p in outputs}, *outputs.values()])
    if clashes := [f"{path} -> {to}" for path, to in outputs.items() if uses[to.resolve()] > 1]:
        headline = "These outputs would replace an input or each other"
        raise DaltError(listing(headline, clashes, "Choose another output, or rename the files."))
    return outputs


def _lossless(path: Path) -> Path:
    return path if path.suffix.lower() in (".wav", ".flac") else path.with_suffix(".wav")


def _save(path: Path, samples: Samples, overwrite: bool) -> None:
    """Write an output, unless a file with other audio is there.

    So a rerun accepts its own earlier output, and swapped arguments do not destroy the originals.
    """
    if overwrite or not path.exists():
        write_audio(path, samples)
        return
    try:
        present = read_audio(path, level_dbfs=None, max_seconds=MAX_SECONDS).samples
        if present.shape == samples.shape and np.allclose(present, samples, atol=2 * STEP):
            return
    except DaltError:
        pass
    raise DaltError(f"{path}: exists with other audio. Give its --seed, or --overwrite")
