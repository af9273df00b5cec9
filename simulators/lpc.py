"""Vowels with planted formants, and the McAdams anonymizer written the plain way."""

import numpy as np
from scipy import linalg, signal

RATE = 16_000


def vowel(*formants_hz, seconds=0.3, peak=0.2, seed=0):
    poles = 0.985 * np.exp(2j * np.pi * np.array(formants_hz or (500, 1500, 2600)) / RATE)
    noise = np.random.default_rng(seed).standard_normal(int(seconds * RATE))
    samples = signal.lfilter([1], np.poly([*poles, *poles.conj()]), noise)
    return (samples * peak / np.abs(samples).max()).astype(np.float32)


def frame_by_frame(samples, alpha):
    window = np.sqrt(signal.get_window("hann", 320))
    padded = np.pad(samples.astype(float), (160, 480))
    output = np.zeros_like(padded)
    for start in range(0, len(padded) - 320, 160):
        frame = padded[start : start + 320] * window
        if not frame.any():
            continue
        lags = np.correlate(frame, frame, "full")[319:340]
        lags[0] *= 1 + 1e-9
        old = np.r_[1, -linalg.solve_toeplitz(lags[:-1], lags[1:])]
        poles = [
            abs(p) * np.exp(1j * np.sign(p.imag) * abs(np.angle(p)) ** alpha) if p.imag else p
            for p in np.roots(old)
        ]
        residual = signal.lfilter(old, [1], frame)
        output[start : start + 320] += window * signal.lfilter([1], np.poly(poles).real, residual)
    return output[160 : 160 + len(samples)]
