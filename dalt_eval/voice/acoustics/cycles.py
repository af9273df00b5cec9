"""Glottal cycles, found by matching each one's waveform to the next, and their perturbation."""

from dataclasses import dataclass
from math import nan

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from dalt_eval.base.audio import SAMPLE_RATE, Samples
from dalt_eval.voice.acoustics.frames import HOP, Frames
from dalt_eval.voice.acoustics.pitch import runs
from dalt_eval.voice.acoustics.spectra import FRAME, TINY, Floats, vertex

# The next glottal cycle may be longer or shorter than the tracked pitch period by this factor.
SEARCH_RATIO = 1.25
# A gap in the pitch track is bridged if it is this short, and the pitch changes less than this.
MAX_GAP_FRAMES, MAX_GAP_RATIO = 3, 1.1
# Two waveforms that correlate less than this do not count as consecutive glottal cycles.
MIN_MATCH = 0.3
# A glottal cycle's amplitude is measured within this share of a period on each side of its pulse.
AMPLITUDE_REACH = 0.2
AMPLITUDE_POINTS = np.linspace(-1, 1, 65)[1:-1]
# Amplitudes are computed for this many glottal cycles at a time, to limit memory.
AMPLITUDE_BLOCK = 1_000
# Consecutive cycles that differ by more than these ratios
# are a break in the voice, not a perturbation of it.
MAX_PERIOD_RATIO, MAX_AMPLITUDE_RATIO = 1.3, 1.6
MIN_COMPARISONS = 20

_ONES = np.ones(FRAME, np.float32)


@dataclass(frozen=True, eq=False)
class Cycles:
    """Glottal periods and amplitudes in order of time, with NaN wherever the voice breaks."""

    periods_s: Floats
    amplitudes: Floats


def find_cycles(frames: Frames) -> Cycles:
    f0_hz = _bridge_gaps(frames)
    periods = (SAMPLE_RATE / f0_hz).tolist()
    marks = [nan, nan]
    for start, stop in runs(~np.isnan(f0_hz)):
        middle = (start + stop) // 2
        centre, reach = middle * HOP + FRAME // 2, int(periods[middle] / 2) + 1
        around = frames.waveform[centre - reach : centre + reach]
        pulse = centre - reach + int(np.abs(around).argmax())
        earlier, later = (
            _follow(frames.waveform, periods, range(start, stop), pulse, step) for step in (-1, 1)
        )
        marks += [*reversed(earlier), pulse, *later, nan]
    pulses = np.array(marks)
    return Cycles(np.diff(pulses) / SAMPLE_RATE, _amplitudes(frames.waveform, pulses))


def perturbations(cycles: Cycles) -> dict[str, float]:
    """Jitter and shimmer. NaN where too few consecutive cycles were found."""
    periods, amplitudes = cycles.periods_s, cycles.amplitudes
    pairs = _steady_groups(amplitudes, 2, MAX_AMPLITUDE_RATIO)
    return {
        "jitter_local_pct": _quotient(periods, 2, MAX_PERIOD_RATIO),
        "jitter_rap_pct": _quotient(periods, 3, MAX_PERIOD_RATIO),
        "jitter_ppq5_pct": _quotient(periods, 5, MAX_PERIOD_RATIO),
        "shimmer_local_pct": _quotient(amplitudes, 2, MAX_AMPLITUDE_RATIO),
        "shimmer_db": float(np.abs(np.diff(20 * np.log10(pairs))).mean()) if len(pairs) else nan,
        "shimmer_apq3_pct": _quotient(amplitudes, 3, MAX_AMPLITUDE_RATIO),
        "shimmer_apq5_pct": _quotient(amplitudes, 5, MAX_AMPLITUDE_RATIO),
        "shimmer_apq11_pct": _quotient(amplitudes, 11, MAX_AMPLITUDE_RATIO),
    }


def _bridge_gaps(frames: Frames) -> Floats:
    """Fill short gaps in the pitch track, whose irregular cycles must count in jitter."""
    f0_hz = frames.f0_hz.copy()
    for start, stop in runs(frames.is_active & ~frames.is_voiced):
        if start > 0 and stop < len(f0_hz) and stop - start <= MAX_GAP_FRAMES:
            before, after = f0_hz[start - 1], f0_hz[stop]
            if 1 / MAX_GAP_RATIO < before / after < MAX_GAP_RATIO:
                f0_hz[start:stop] = (before + after) / 2
    return f0_hz


def _follow(
    waveform: Samples, periods: list[float], voiced: range, pulse: float, step: int
) -> list[float]:
    """Find the glottal pulses after (step 1) or before (step -1) one pulse, as sample positions."""
    marks: list[float] = []
    while (frame := round((pulse - FRAME / 2) / HOP)) in voiced:
        period = periods[frame]
        width = int(period)
        shortest, longest = int(period / SEARCH_RATIO), int(period * SEARCH_RATIO) + 1
        here = round(pulse) - width // 2
        first = here + (shortest if step > 0 else -longest)
        last = first + longest - shortest + width
        if first < 0 or last > len(waveform):
            break
        shift = _best_match(waveform[here : here + width], waveform[first:last])
        if shift is None:
            pulse += step * period
            marks.append(nan)
        else:
            pulse += first + shift - here
            marks.append(pulse)
    return marks


def _best_match(cycle: Samples, stretch: Samples) -> float | None:
    """Find where a glottal cycle's waveform recurs in a stretch of audio, between samples."""
    energy = np.correlate(stretch * stretch, _ONES[: len(cycle)])
    match = np.correlate(stretch, cycle) / np.sqrt(energy + TINY)
    best = int(match.argmax())
    if not 0 < best < len(match) - 1:
        return None
    offset, height = vertex(*match[best - 1 : best + 2].tolist())
    return best + offset if height > MIN_MATCH * float(cycle @ cycle) ** 0.5 else None


def _amplitudes(waveform: Samples, pulses: Floats) -> Floats:
    """The amplitude of each glottal cycle, as the Hann-weighted RMS around its pulse."""
    reach = AMPLITUDE_REACH * (pulses[2:] - pulses[:-2]) / 2
    found = np.flatnonzero(~np.isnan(reach + pulses[1:-1]))
    spline = ndimage.spline_filter1d(waveform, output=np.float32)
    weights = np.cos(np.pi / 2 * AMPLITUDE_POINTS) ** 2
    amplitudes = np.full(len(reach), nan)
    for block in np.array_split(found, len(found) // AMPLITUDE_BLOCK + 1):
        points = pulses[block + 1, None] + reach[block, None] * AMPLITUDE_POINTS
        values = ndimage.map_coordinates(spline, points[None], mode="mirror", prefilter=False)
        amplitudes[block] = np.sqrt(values**2 @ weights / weights.sum())
    return amplitudes


def _steady_groups(values: Floats, size: int, max_ratio: float) -> Floats:
    """Group consecutive periods or amplitudes into rows of `size`, skipping voice breaks."""
    groups = sliding_window_view(np.append(values, [nan] * size), size)
    before, after = groups[:, :-1], groups[:, 1:]
    groups = groups[((after < before * max_ratio) & (before < after * max_ratio)).all(axis=1)]
    return groups if len(groups) >= MIN_COMPARISONS else groups[:0]


def _quotient(values: Floats, size: int, max_ratio: float) -> float:
    """Jitter or shimmer in percent: how far a cycle differs from the last, or from a local mean."""
    groups = _steady_groups(values, size, max_ratio)
    if not len(groups):
        return nan
    expected = groups[:, 0] if size == 2 else groups.mean(axis=1)
    return float(100 * np.abs(groups[:, size // 2] - expected).mean() / groups.mean())
