"""Periodicity and F0 from the normalised autocorrelation, after Boersma (1993)."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.voice.acoustics.spectra import FFT_SIZE, FRAME, Floats, power_spectra, vertex

F0_MIN_HZ, F0_MAX_HZ = 60, 800
# Above this pitch, a ringing formant is easily mistaken for the voice's pitch.
USUAL_MAX_HZ = 500
VOICING_THRESHOLD = 0.45
CANDIDATES = 8  # autocorrelation peaks kept for each frame: 500 Hz has 8 periods in one of 60 Hz
MIN_SHORTFALL = 0.003  # interpolation alone underestimates a sharp autocorrelation peak this much
# A peak above USUAL_MAX_HZ is a pitch only if the peaks at its multiples are at most this much
# lower, since a voice repeats where a ringing formant dies away.
MAX_DECAY = 0.08

# The autocorrelation is oversampled, since interpolating whole lags misses sharp peaks.
OVERSAMPLING = 2
LAG_RATE = OVERSAMPLING * SAMPLE_RATE
# The lags searched reach an octave above the pitch range, to notice a voice that is too high.
LAGS = slice(LAG_RATE // (2 * F0_MAX_HZ) - 1, LAG_RATE // F0_MIN_HZ + 2)
HIGH_LAGS = slice(LAG_RATE // USUAL_MAX_HZ - LAGS.start - 1)

# The pitch tracker's costs, in units of periodicity. A periodic sound also repeats at twice its
# period, so the first cost favours the higher pitch.
OCTAVE_COST = 0.02
OCTAVE_JUMP_COST = 0.2
VOICING_CHANGE_COST = 0.1


def pitch_candidates(power: Floats) -> tuple[Floats, Floats]:
    """F0 and height of each frame's best autocorrelation peaks. An absent peak has height 0.

    The last column is for a pitch above USUAL_MAX_HZ.
    """
    curve = _autocorrelation(power) / _WINDOW_AUTOCORRELATION
    before, middle, after = curve[:, :-2], curve[:, 1:-1], curve[:, 2:]
    rows, lags = np.nonzero((middle > before) & (middle >= after) & (middle > 0))
    offset, height = vertex(before[rows, lags], middle[rows, lags], after[rows, lags])
    f0_hz, heights = np.full(middle.shape, float(F0_MIN_HZ)), np.zeros(middle.shape)
    f0_hz[rows, lags] = LAG_RATE / (LAGS.start + 1 + lags + offset)
    # A normalised autocorrelation can exceed 1 where the level changes, so such peaks are inverted.
    heights[rows, lags] = np.minimum(height, 1 / height)
    multiples = heights[:, HIGH_LAGS.stop :].max(axis=1, keepdims=True)
    lead = heights[:, HIGH_LAGS] - multiples
    heights[:, HIGH_LAGS] *= (-(1 - multiples) / 2 - MIN_SHORTFALL < lead) & (lead < MAX_DECAY)
    high = (heights + OCTAVE_COST * np.log2(f0_hz) * (heights > 0))[:, HIGH_LAGS].argmax(axis=1)
    usual = np.argpartition(-heights[:, HIGH_LAGS.stop :], CANDIDATES, axis=1)[:, :CANDIDATES]
    best = np.column_stack([HIGH_LAGS.stop + usual, high])
    return np.take_along_axis(f0_hz, best, 1), np.take_along_axis(heights, best, 1)


def track_pitch(f0_hz: Floats, heights: Floats, is_active: NDArray[np.bool_]) -> Floats:
    """Choose each frame's pitch among its candidates, or NaN if it is unvoiced."""
    track = np.full(len(f0_hz), np.nan)
    for start, stop in runs(is_active & (heights[:, :-1].max(axis=1) > VOICING_THRESHOLD)):
        track[start:stop] = _best_path(f0_hz[start:stop], heights[start:stop])
    return track


def runs(mask: NDArray[np.bool_]) -> list[list[int]]:
    """The start and stop index of each run of True values in a boolean array."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _best_path(f0_hz: Floats, heights: Floats) -> Floats:
    """Find the smoothest pitch track by Viterbi search, with an extra state for unvoiced frames."""
    one_more = ((0, 0), (0, 1))
    f0_hz = np.pad(f0_hz, one_more, constant_values=np.nan)
    octaves = np.log2(f0_hz / USUAL_MAX_HZ)
    gain = np.pad(heights, one_more) + OCTAVE_COST * octaves
    gain[:, -1] = VOICING_THRESHOLD
    costs = OCTAVE_JUMP_COST * np.abs(octaves[1:, :, None] - octaves[:-1, None, :])
    costs = np.nan_to_num(costs, nan=VOICING_CHANGE_COST)
    costs[:, -1, -1] = 0
    edge_cost = np.append(np.full(CANDIDATES + 1, VOICING_CHANGE_COST), 0)

    score, origins = gain[0] - edge_cost, []
    for cost, frame_gain in zip(costs, gain[1:], strict=True):
        options = score - cost
        origins.append(options.argmax(axis=1))
        score = options.max(axis=1) + frame_gain
    path = [(score - edge_cost).argmax()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return f0_hz[np.arange(len(path)), path[::-1]]


def _autocorrelation(power: Floats) -> Floats:
    curve = fft.irfft(power, OVERSAMPLING * FFT_SIZE)
    return curve[:, LAGS] / curve[:, :1]


_WINDOW_AUTOCORRELATION = _autocorrelation(power_spectra(np.ones((1, FRAME), np.float32)))
