"""The descriptors of a recording: which they are, and when they cannot be taken."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isnan, nan
from typing import Any

import numpy as np
from scipy import signal

from dalt_eval.base.audio import SAMPLE_RATE, Samples
from dalt_eval.voice.acoustics.cycles import find_cycles, perturbations
from dalt_eval.voice.acoustics.frames import HOP_SECONDS, MIN_FRAMES, Frames, analyse_frames
from dalt_eval.voice.acoustics.pitch import F0_MAX_HZ, F0_MIN_HZ
from dalt_eval.voice.acoustics.spectra import CEPSTRUM_HIGH_HZ, HIGH_HZ, MFCCS, Floats, decibels

# Raise this version if the acoustic descriptors change, since stored models rely on their values.
FEATURES_VERSION = 1
USABLE_BAND = 0.456  # resampling leaves frequencies up to this share of the sample rate untouched
NARROW_RATES = (8_000, 11_025)
# Audio counts as upsampled if its top band lies this far below the next band, and below the whole
# spectrum. PVQD's recordings, which are not upsampled, reach 26 and 36 dB.
CLIFF_DB, EMPTY_DB = 30, 50

STATISTICS: dict[str, Callable[[Floats], Any]] = {
    "mean": np.mean,
    "sd": lambda values: np.std(values, ddof=1),
    "p10": lambda values: np.percentile(values, 10),
    "p90": lambda values: np.percentile(values, 90),
    "min": np.min,
    "max": np.max,
    "range": np.ptp,
}


def _summaries(prefix: str, contours: str, statistics: str) -> dict[str, tuple[str, str]]:
    return {
        f"{prefix}{contour}_{statistic}": (contour, statistic)
        for contour in contours.split()
        for statistic in statistics.split()
    }


_MFCCS = " ".join(f"mfcc{order}" for order in range(1, MFCCS + 1))
_SHAPE = (
    "centroid_hz spread_hz skewness rolloff_hz slope_db_per_khz flatness_db flux entropy zcr_hz"
)
_QUALITY = "cpp_db cpps_db hnr_db api lh1500_db lh4000_db energy_db"
_OVER_ACTIVE = (
    _summaries("", _MFCCS, "mean sd")
    | _summaries("", _SHAPE, "mean sd")
    | _summaries("", _QUALITY, "mean sd p10 p90")
)
_OVER_VOICED = (
    _summaries("voiced_", "api hnr_db", "mean")
    | _summaries("voiced_", "cpp_db lh4000_db", "mean sd min max")
    | _summaries("voiced_", "energy_db", "mean sd range")
)
_DELTAS = {f"{contour}_delta_sd": contour for contour in _MFCCS.split()}
_PITCH = ("f0_median_hz", "f0_sd_semitones", "f0_iqr_semitones")
_JITTER = ("jitter_local_pct", "jitter_rap_pct", "jitter_ppq5_pct")
_SHIMMER = ("shimmer_local_pct", "shimmer_apq3_pct", "shimmer_apq5_pct")
_PERTURBATION = (*_JITTER, *_SHIMMER, "shimmer_apq11_pct", "shimmer_db")

CAPEV_FEATURES = (*_PITCH, "voiced_fraction", *_PERTURBATION, *_OVER_ACTIVE, *_DELTAS)
GRBAS_FEATURES = (*_OVER_VOICED, *_JITTER, *_SHIMMER, "csid_analogue")
FEATURES = tuple(dict.fromkeys(CAPEV_FEATURES + GRBAS_FEATURES))

_CEPSTRAL = [name for name in FEATURES if "cpp" in name]
_SPECTRAL = [
    name
    for name in FEATURES
    if name.startswith(("mfcc", "lh", "voiced_lh", "csid", *_SHAPE.split()))
]


@dataclass(frozen=True)
class Measures:
    # The value of every acoustic descriptor by name, or NaN if it cannot be measured.
    values: dict[str, float]
    # Why each descriptor that is NaN could not be measured.
    reasons: dict[str, str]


def measure(samples: Samples, *, source_rate: int = SAMPLE_RATE) -> Measures:
    """Compute all acoustic descriptors of 16 kHz mono audio that was recorded at `source_rate`."""
    return describe(analyse_frames(samples), source_rate)


def true_rate(frames: Frames, source_rate: int) -> int:
    """The sample rate that audio was recorded at, which its spectrum shows if it was upsampled."""
    hz, power = signal.welch(frames.waveform, SAMPLE_RATE, nperseg=512, noverlap=0)
    for rate in NARROW_RATES:
        below, above = (hz > 0.33 * rate) & (hz < 0.44 * rate), (hz > 0.57 * rate) & (hz < HIGH_HZ)
        rest_db = decibels(power[above].mean())
        is_cliff = decibels(power[below].mean()) - rest_db > CLIFF_DB
        if is_cliff and decibels(power.mean()) - rest_db > EMPTY_DB:
            return min(rate, source_rate)
    return source_rate


def describe(frames: Frames, source_rate: int) -> Measures:
    least = f"under {MIN_FRAMES * HOP_SECONDS:g} s of"
    if not frames.is_active.any():
        return not_measured("silent")
    if np.count_nonzero(frames.is_active[1:] & frames.is_active[:-1]) < MIN_FRAMES:
        return not_measured(f"{least} sound")

    values = _describe_sound(frames)
    if not frames.has_voicing:
        values["voiced_fraction"] = 0
        reason = f"aphonic, with {least} voicing at {F0_MIN_HZ} to {F0_MAX_HZ} Hz"
    elif np.nanmedian(frames.f0_hz) > F0_MAX_HZ:
        reason = f"pitch above {F0_MAX_HZ} Hz"
        values |= dict.fromkeys(_CEPSTRAL, nan)
    else:
        reason = "too few consecutive glottal cycles"
        values |= _describe_voicing(frames) | perturbations(find_cycles(frames))
    reasons = {name: reason for name in FEATURES if isnan(values.get(name, nan))}
    rate = true_rate(frames, source_rate)
    for names, highest_hz in ((_SPECTRAL, HIGH_HZ), (_CEPSTRAL, CEPSTRUM_HIGH_HZ)):
        if rate * USABLE_BAND < highest_hz:
            reasons |= dict.fromkeys(names, f"sampled at only {rate} Hz")
    return Measures({n: nan if n in reasons else float(values[n]) for n in FEATURES}, reasons)


def not_measured(reason: str) -> Measures:
    return Measures(dict.fromkeys(FEATURES, nan), dict.fromkeys(FEATURES, reason))


def _describe_sound(frames: Frames) -> dict[str, float]:
    active = frames.is_active
    values = {
        name: STATISTICS[statistic](frames.contours[contour][active])
        for name, (contour, statistic) in _OVER_ACTIVE.items()
    }
    for name, contour in _DELTAS.items():
        values[name] = STATISTICS["sd"](np.diff(frames.contours[contour])[active[1:] & active[:-1]])
    return values | {"voiced_fraction": frames.is_voiced[active].mean()}


def _describe_voicing(frames: Frames) -> dict[str, float]:
    voiced = frames.is_voiced
    values = {
        name: STATISTICS[statistic](frames.contours[contour][voiced])
        for name, (contour, statistic) in _OVER_VOICED.items()
    }
    f0_hz = frames.f0_hz[frames.f0_hz <= F0_MAX_HZ]
    semitones = 12 * np.log2(f0_hz)
    return values | {
        "f0_median_hz": float(np.median(f0_hz)),
        "f0_sd_semitones": STATISTICS["sd"](semitones),
        "f0_iqr_semitones": np.ptp(np.percentile(semitones, (25, 75))),
        # The weights of Awan et al. (2016), for connected speech.
        "csid_analogue": 154.59
        - 10.39 * frames.contours["cpps_db"][voiced].mean()
        - 1.08 * values["voiced_lh4000_db_mean"]
        - 3.71 * values["voiced_lh4000_db_sd"],
    }
