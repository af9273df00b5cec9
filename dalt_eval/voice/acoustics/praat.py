"""Praat's own CPPS, HNR and AVQI, in which clinical cut-offs are stated. Parselmouth is GPL."""

import re

import numpy as np
from parselmouth import PraatError, Sound
from parselmouth.praat import call

from dalt_eval.base.audio import Samples

# Praat's arguments for jitter and shimmer: the whole sound, and its default limits on periods.
PERIOD_LIMITS = (0, 0, 0.0001, 0.02, 1.3)
AMPLITUDE_FACTOR = 1.6
# AVQI 03.01 (Barsties and Maryn, 2015), with the settings of Maryn and Corthals's script.
AVQI_SCALE, AVQI_INTERCEPT = 2.8902, 4.152
AVQI_WEIGHTS = {"cpps": -0.177, "hnr": -0.006, "shimmer_pct": -0.037, "shimmer_db": 0.941}
AVQI_WEIGHTS |= {"slope": 0.01, "tilt": 0.093}
VOWEL_SECONDS = 3
# The AVQI's Praat script prepends this much silence, and omitting it moves the index by 0.1.
LEAD_SECONDS = 0.001
WINDOW_SECONDS, WINDOW_EDGE_SECONDS = 0.03, 0.0025
# The AVQI counts a window of speech as voiced only above this share of the speech's mean power.
MIN_VOICED_POWER = 0.3
MAX_VOICED_CROSSINGS_HZ = 3_000


def cpps(samples: Samples, rate: float, step_s: float = 0.002, line: str = "Robust") -> float:
    """Praat's smoothed cepstral peak prominence, by default with the AVQI's settings."""
    cepstra = call(Sound(samples, rate), "To PowerCepstrogram", 60, step_s, 5_000, 50)
    peak, trend = (60, 330, 0.05, "Parabolic"), (0.001, 0, "Straight", line)
    return float(call(cepstra, "Get CPPS", "no", 0.01, 0.001, *peak, *trend))


def hnr(samples: Samples, rate: float) -> float:
    """Praat's harmonics-to-noise ratio by cross-correlation, with its default settings."""
    return float(call(Sound(samples, rate).to_harmonicity_cc(), "Get mean", 0, 0))


def avqi(vowel: Samples, speech: Samples, rate: float) -> float:
    """The AVQI of the voiced parts of the speech, followed by the middle of a sustained /a/."""
    excess = max(len(vowel) - round(VOWEL_SECONDS * rate), 0)
    middle = _without_rumble(vowel[excess // 2 :][: len(vowel) - excess], rate).values[0]
    try:
        voiced = _voiced_parts(_without_rumble(speech, rate))
    except PraatError:
        # Praat raises an error if the speech has no sounding interval, and then there is no AVQI.
        return np.nan
    joined = np.concatenate([np.zeros(round(LEAD_SECONDS * rate)), voiced, middle])
    sound, bands = Sound(joined, rate), (0, 1_000, 1_000, 10_000, "energy")
    spectrum = call(sound, "To Ltas", 1)
    pulses = [sound, call(sound, "To PointProcess (periodic, cc)", 50, 400)]
    values = {
        "cpps": cpps(joined, rate),
        "hnr": _reported_hnr(sound),
        "shimmer_pct": 100 * call(pulses, "Get shimmer (local)", *PERIOD_LIMITS, AMPLITUDE_FACTOR),
        "shimmer_db": call(pulses, "Get shimmer (local_dB)", *PERIOD_LIMITS, AMPLITUDE_FACTOR),
        "slope": call(spectrum, "Get slope", *bands),
        "tilt": call(call(spectrum, "Compute trend line", 1, 10_000), "Get slope", *bands),
    }
    return AVQI_SCALE * (AVQI_INTERCEPT + sum(AVQI_WEIGHTS[n] * v for n, v in values.items()))


def _without_rumble(samples: Samples, rate: float) -> Sound:
    return call(Sound(samples, rate), "Filter (stop Hann band)", 0, 34, 0.1)


def _voiced_parts(speech: Sound) -> Samples:
    """Keep the voiced parts of speech as the AVQI does: loud windows with few zero crossings."""
    marks = call(speech, "To TextGrid (silences)", 50, 0.003, -25, 0.1, 0.1, "pause", "sound")
    parts = call([speech, marks], "Extract intervals where", 1, "no", "is equal to", "sound")
    loud, rate = call(parts, "Concatenate").values[0], speech.sampling_frequency
    size, edge = round(WINDOW_SECONDS * rate), round(WINDOW_EDGE_SECONDS * rate)
    starts = np.round(np.arange(0, len(loud) - 2 * size, WINDOW_SECONDS * rate)).astype(int)
    windows = loud[starts[:, None] + np.arange(size)]
    is_crossing = np.diff(np.signbit(windows))
    is_kept = np.mean(windows**2, axis=1) > MIN_VOICED_POWER * np.mean(loud**2)
    is_kept &= rate * is_crossing[:, edge:-edge].mean(axis=1) < MAX_VOICED_CROSSINGS_HZ
    # The AVQI script drops a window that has no zero crossing near its end.
    is_kept &= is_crossing[:, -edge:].any(axis=1)
    return windows[is_kept].ravel()


def _reported_hnr(sound: Sound) -> float:
    """The harmonics-to-noise ratio, parsed from the text of Praat's voice report."""
    pitch = sound.to_pitch_cc(pitch_floor=75, pitch_ceiling=600)
    objects = [sound, pitch, call([sound, pitch], "To PointProcess (cc)")]
    report = call(objects, "Voice report", 0, 0, 75, 600, 1.3, AMPLITUDE_FACTOR, 0.03, 0.45)
    match = re.search(r"harmonics-to-noise ratio: (-?[\d.]+)", report)
    return float(match[1]) if match else np.nan
