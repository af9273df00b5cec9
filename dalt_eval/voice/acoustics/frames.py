"""One pass over a recording: every frame-level measure, and the pitch track."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import signal

from dalt_eval.base.audio import ACTIVE_RANGE_DB, SAMPLE_RATE, Samples
from dalt_eval.voice.acoustics import pitch, spectra
from dalt_eval.voice.acoustics.spectra import FRAME, Floats, decibels

# A new analysis frame starts every 400 samples, which is 25 ms.
HOP = 400
FRAME_SECONDS, HOP_SECONDS = FRAME / SAMPLE_RATE, HOP / SAMPLE_RATE
# Spectra are computed for this many frames at a time, to limit memory.
BLOCK = 128
RUMBLE_HZ = 35
# Frames more than this far below the loudest do not count towards a recording's reference level.
PAUSE_DB = 30
REFERENCE_PERCENTILE = 95
# The cepstral peak is sought up to 330 Hz, so that the spectral envelope cannot pass for a pitch.
# For a frame pitched near or above that, the search goes up to the next ceiling.
CPP_CEILINGS_HZ, CPP_LIFTED_FROM_HZ = (330, pitch.USUAL_MAX_HZ, pitch.F0_MAX_HZ), (320, 485)
MIN_FRAMES = 8  # the fewest frames that a statistic is taken of
CLEAR_PERIODICITY, STRAY_SHARE = 0.8, 0.15
# Periodicity is clipped so that the harmonics-to-noise ratio lies between -20 and 50 dB.
PERIODICITY_RANGE = (0.01, 0.99999)

_BAND_PASS = signal.firwin(
    1_601, (RUMBLE_HZ, spectra.HIGH_HZ + 50), pass_zero=False, fs=SAMPLE_RATE
).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Frames:
    """A recording's level, pitch and spectral measures, with one value for each 25 ms frame."""

    # The audio that was analysed, with low-frequency rumble filtered out.
    waveform: Samples
    # Each frame's level, where 0 dB is that of the recording's loud frames.
    level_db: Floats
    # Whether each frame is loud enough not to be a pause.
    is_active: NDArray[np.bool_]
    # Each frame's pitch, or NaN if the frame is unvoiced.
    f0_hz: Floats
    contours: dict[str, Floats]
    # The frames' measures before pitch tracking, kept so that a part can be tracked again alone.
    untracked: dict[str, Floats]

    @property
    def is_voiced(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.f0_hz)

    @property
    def has_voicing(self) -> bool:
        """Whether a recording is truly voiced, and not a whisper whose formants briefly ring."""
        n_voiced, periodicity = self.is_voiced.sum(), 1 - self.contours["api"][self.is_voiced]
        is_clear = np.sum(periodicity > CLEAR_PERIODICITY) >= MIN_FRAMES / 2
        is_lasting = n_voiced > STRAY_SHARE * self.is_active.sum()
        return bool(n_voiced >= MIN_FRAMES and (is_clear or is_lasting))

    @property
    def centres_s(self) -> Floats:
        return np.arange(len(self.f0_hz)) * HOP_SECONDS + FRAME_SECONDS / 2

    def within(self, mask: NDArray[np.bool_]) -> "Frames":
        """The analysis as if only the masked frames had been recorded, and the rest were pause."""
        return _tracked(self.waveform, self.untracked, mask)


def analyse_frames(samples: Samples, *, is_brief: bool = False) -> Frames:
    """Analyse mono samples at SAMPLE_RATE, at any gain. `is_brief` omits most spectral measures."""
    waveform = _prepare(samples)
    windows = sliding_window_view(waveform, FRAME)[::HOP]
    blocks = [_analyse_block(windows, start, is_brief) for start in range(0, len(windows), BLOCK)]
    contours = {name: np.concatenate([b[name] for b in blocks], dtype=float) for name in blocks[0]}
    return _tracked(waveform, contours, np.ones(len(windows), bool))


def _tracked(waveform: Samples, untracked: dict[str, Floats], mask: NDArray[np.bool_]) -> Frames:
    contours = dict(untracked)
    candidates_hz, heights = contours.pop("candidates_hz"), contours.pop("heights")
    level_db = decibels(contours.pop("power"))
    own_db = level_db[mask] if mask.any() else level_db
    level_db -= np.percentile(own_db[own_db > own_db.max() - PAUSE_DB], REFERENCE_PERCENTILE)
    is_active = mask & (level_db > -ACTIVE_RANGE_DB) & waveform.any()
    periodicity = heights[:, :-1].max(axis=1).clip(*PERIODICITY_RANGE)
    contours |= {
        "hnr_db": decibels(periodicity / (1 - periodicity)),
        "api": 1 - periodicity,
        "energy_db": level_db,
    }
    f0_hz = pitch.track_pitch(candidates_hz, heights, is_active)
    ceiling = np.searchsorted(CPP_LIFTED_FROM_HZ, np.nan_to_num(f0_hz))
    for name in contours.keys() & {"cpp_db", "cpps_db"}:
        contours[name] = np.choose(ceiling, contours[name].T)
    return Frames(waveform, level_db, is_active, f0_hz, contours, untracked)


def _prepare(samples: Samples) -> Samples:
    """Band-pass the audio, scale its peak to about 1, and pad it to at least two frames."""
    waveform = np.zeros(max(len(samples), FRAME + HOP), np.float32)
    if len(samples) and (span := np.ptp(samples)):
        padded = np.zeros(len(waveform) + len(_BAND_PASS) - 1, np.float32)
        padded[len(_BAND_PASS) // 2 :][: len(samples)] = (samples - samples.mean()) / span
        for start in range(0, len(waveform), BLOCK * HOP):
            piece = padded[start : start + BLOCK * HOP + len(_BAND_PASS) - 1]
            waveform[start : start + BLOCK * HOP] = signal.fftconvolve(piece, _BAND_PASS, "valid")
    return waveform


def _analyse_block(windows: Floats, start: int, is_brief: bool) -> dict[str, Floats]:
    # Each block gets an extra frame on both sides, which spectral flux and smoothing need.
    lead = min(start, 1)
    block = windows[start - lead : start + BLOCK + 1]
    power = spectra.power_spectra(block)
    candidates_hz, heights = pitch.pitch_candidates(power)
    contours = {
        "power": power.sum(axis=1),
        "candidates_hz": candidates_hz,
        "heights": heights,
        **spectra.mfcc_contours(power),
    }
    if not is_brief:
        crossings = np.count_nonzero(np.diff(np.signbit(block), axis=1), axis=1)
        contours |= {"zcr_hz": crossings / FRAME_SECONDS} | spectra.spectral_contours(power)
        contours |= spectra.cepstral_contours(power, CPP_CEILINGS_HZ)
    return {name: values[lead : lead + BLOCK] for name, values in contours.items()}
