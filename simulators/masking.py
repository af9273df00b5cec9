"""Background voices, a room, and two noise suppressors, none of which `ear` was trained with."""

from collections.abc import Sequence

import av
import numpy as np
from scipy import signal

from dalt_eval.base.audio import SAMPLE_RATE, Samples, active_level_dbfs


def among_voices(
    samples: Samples,
    speech: Sequence[Samples],
    n_voices: int,
    snr_db: float,
    generator: np.random.Generator,
) -> Samples:
    """With so many voices talking throughout, each a random stretch of the `speech` in a row."""
    talk = np.concatenate([np.trim_zeros(one) for one in speech])
    starts = generator.integers(len(talk) - len(samples), size=n_voices)
    voices = np.sum([talk[start : start + len(samples)] for start in starts], axis=0)
    gain = 10 ** ((active_level_dbfs(samples) - snr_db) / 20) / voices.std()
    return (samples + gain * voices).astype(np.float32)


def in_a_room(samples: Samples, decay_seconds: float, generator: np.random.Generator) -> Samples:
    """With reverberation as loud as the direct sound, which falls by 60 dB in `decay_seconds`."""
    times = np.arange(round(decay_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    response = generator.standard_normal(len(times)) * 10 ** (-3 * times / decay_seconds)
    response /= np.linalg.norm(response)
    response[0] = 1
    return signal.fftconvolve(samples, response)[: len(samples)].astype(np.float32)


def wiener(samples: Samples, noise_seconds: float = 0.3) -> Samples:
    """Ephraim and Malah's decision-directed Wiener filter. The clip must start with noise alone."""
    transform = signal.ShortTimeFFT(signal.windows.hann(512, sym=False), 128, SAMPLE_RATE)
    spectra = transform.stft(samples)
    power = np.abs(spectra) ** 2
    noise = power[:, 4 : round(noise_seconds / transform.delta_t)].mean(axis=1) + 1e-20
    kept = np.zeros(len(noise))
    for frame in range(power.shape[1]):
        heard = power[:, frame] / noise
        ratio = 0.98 * kept + 0.02 * (heard - 1).clip(0)
        gain = ratio / (1 + ratio)
        spectra[:, frame] *= gain
        kept = gain**2 * heard
    return transform.istft(spectra, k1=len(samples)).astype(np.float32)


def afftdn(samples: Samples, noise_seconds: float = 0.3) -> Samples:
    """FFmpeg's noise suppressor, set to 30 dB. The clip must start with noise alone."""
    floor_db = 20 * np.log10(samples[: round(noise_seconds * SAMPLE_RATE)].std())
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_abuffer(sample_rate=SAMPLE_RATE, format="fltp", layout="mono"),
        graph.add("afftdn", f"nr=30:nf={np.clip(floor_db + 6, -80, -20):.0f}"),
        graph.add("abuffersink"),
    ).configure()
    frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    graph.push(frame)
    graph.push(None)
    parts = []
    while True:
        try:
            parts.append(graph.pull().to_ndarray()[0])
        except av.EOFError:
            return np.concatenate(parts)
