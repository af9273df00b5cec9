"""The descriptors of a recording: which they are, and when they cannot be taken."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isnan, nan

import numpy as np

from dalt_eval.audio import SAMPLE_RATE, Samples
from dalt_eval.voice.acoustics.cycles import find_cycles, perturbations
from dalt_eval.voice.acoustics.frames import HOP_SECONDS, Frames, analyse_frames
from dalt_eval.voice.acoustics.spectra import CEPSTRUM_HIGH_HZ, HIGH_HZ, MFCCS, Floats

FEATURES_VERSION = 0  # goes up whenever a value changes, since caches and models hold values
MIN_FRAMES = 8
USABLE_BAND = 0.456  # of a sample rate: what resampling leaves untouched

STATISTICS: dict[str, Callable[[Floats], float]] = {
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

# The highest frequency that a descriptor reads, by the start of its name.
_BANDS_HZ = {("mfcc", "lh", "csid", *_SHAPE.split()): HIGH_HZ, ("cpp",): CEPSTRUM_HIGH_HZ}


@dataclass(frozen=True)
class Measures:
    values: dict[str, float]  # all of FEATURES, NaN where not measurable
    reasons: dict[str, str]  # for each NaN, why


def measure(samples: Samples, *, source_rate: int = SAMPLE_RATE) -> Measures:
    """Describe mono samples at SAMPLE_RATE. `source_rate` is the rate they were recorded at."""
    frames = analyse_frames(samples)
    least = f"under {MIN_FRAMES * HOP_SECONDS:g} s of"
    if not frames.is_active.any():
        return not_measured("silent")
    if np.count_nonzero(frames.is_active[1:] & frames.is_active[:-1]) < MIN_FRAMES:
        return not_measured(f"{least} sound")

    values = _describe_sound(frames)
    reason = f"{least} voicing"
    if np.count_nonzero(frames.is_voiced) >= MIN_FRAMES:
        values |= _describe_voicing(frames) | perturbations(find_cycles(frames))
        reason = "too few consecutive glottal cycles"
    reasons = {name: reason for name in FEATURES if isnan(values.get(name, nan))}
    for starts, band_hz in _BANDS_HZ.items():
        if source_rate * USABLE_BAND < band_hz:
            lost = [name for name in FEATURES if name.removeprefix("voiced_").startswith(starts)]
            reasons |= dict.fromkeys(lost, f"sampled at only {source_rate} Hz")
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
    semitones = 12 * np.log2(frames.f0_hz[voiced])
    return values | {
        "f0_median_hz": np.median(frames.f0_hz[voiced]),
        "f0_sd_semitones": STATISTICS["sd"](semitones),
        "f0_iqr_semitones": np.ptp(np.percentile(semitones, (25, 75))),
        # The weights of Awan et al. (2016), for connected speech.
        "csid_analogue": 154.59
        - 10.39 * frames.contours["cpps_db"][voiced].mean()
        - 1.08 * values["voiced_lh4000_db_mean"]
        - 3.71 * values["voiced_lh4000_db_sd"],
    }
