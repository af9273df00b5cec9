"""How far speech stands above the background noise of its recording."""

import math

import numpy as np
from numpy.typing import NDArray

FRAME = 256  # 16 ms at 16 kHz
BINS = slice(4, 116)  # 250 to 7,250 Hz: hum and rumble mask no consonant
BINS_A_BAND = 4
MIN_FRAMES = 12
SILENCE_DB = 50  # frames this far below the loudest are padding, and say nothing of the noise
SPEECH_DB = 10  # frames this near the loudest give the level of the speech
QUIET_SHARE = 0.05
QUIET_TO_MEAN = 0.205  # that quantile of a band of Gaussian noise, as a share of its mean


def snr_db(samples: NDArray[np.float32]) -> float:
    """The signal-to-noise ratio of 16 kHz speech; NaN if it is silent or under 0.1 s.

    Each band's floor is taken from its own quietest moments, so a trimmed word needs no pause.
    Most clean words read over 25 dB. Noise with gaps, such as a few voices, reads too faint.
    """
    if len(samples) < FRAME:
        return math.nan
    frames = np.lib.stride_tricks.sliding_window_view(samples, FRAME)[:: FRAME // 2]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME))[:, BINS]) ** 2
    bands = power.reshape(len(power), -1, BINS_A_BAND).sum(axis=-1)
    total = bands.sum(axis=-1)
    is_sound, is_speech = (total > total.max() / 10 ** (db / 10) for db in (SILENCE_DB, SPEECH_DB))
    if is_sound.sum() < MIN_FRAMES:
        return math.nan
    noise = np.quantile(bands[is_sound], QUIET_SHARE, axis=0).sum() / QUIET_TO_MEAN
    return round(10 * math.log10(total[is_speech].mean() / noise), 1)
