"""Rooms, noises and codecs for measuring the voice model. It is trained on none of these.

Training has statistical echoes, shaped Gaussian noise, MP3 and Opus. Here the rooms are traced by
the image method, the noises are real talk and a fan with tones, and the codecs are AAC and GSM.
"""

import io
from itertools import product

import av
import numpy as np
import soundfile
import soxr
from scipy import signal

from dalt_eval.base.audio import active_level_dbfs

RATE = 16_000
SOUND_M_PER_S = 343
BOX_OVER_EYRING = 1.14  # an empty box rings this much longer than Eyring's formula says


def room(samples, ringing_s, distance_m, random):
    """A box of about 4 x 3.5 x 2.7 m, whose echo falls by 60 dB in `ringing_s`."""
    size = np.array([4, 3.5, 2.7]) * random.uniform(0.85, 1.25, 3)
    mouth, angle = size * random.uniform(0.4, 0.6, 3), random.uniform(0, 2 * np.pi)
    microphone = mouth + distance_m * np.array([np.cos(angle), np.sin(angle), 0])
    surface = 2 * (size @ np.roll(size, 1))
    reflected = np.exp(-0.161 * size.prod() / surface / (ringing_s / BOX_OVER_EYRING) / 2)
    reach = int(ringing_s * SOUND_M_PER_S / size.min() / 2) + 1
    cells = np.stack(np.meshgrid(*[np.arange(-reach, reach + 1)] * 3), -1).reshape(-1, 3)
    response = np.zeros(int(ringing_s * RATE))
    for mirrored in map(np.array, product((0, 1), repeat=3)):
        metres = np.linalg.norm((1 - 2 * mirrored) * mouth + 2 * cells * size - microphone, axis=1)
        bounces = (np.abs(cells - mirrored) + np.abs(cells)).sum(axis=1)
        delays = np.round(metres / SOUND_M_PER_S * RATE).astype(int)
        # With a negative factor, the late reflections do not pile up into a false rumble.
        response += np.bincount(delays, (-reflected) ** bounces / metres)[: len(response)]
    return signal.oaconvolve(samples, response)[: len(samples)]


def fan(length, random):
    """Rushing air with a resonance, the blades' tones and the mains' hum."""
    air = signal.lfilter([1], [1, -0.9], random.normal(size=length))
    air += 2 * signal.lfilter(*signal.iirpeak(random.uniform(300, 900), 4, RATE), air)
    phase = 2 * np.pi * np.arange(length) / RATE
    tones = sum(
        np.sin(k * hz * phase) / k for hz in (random.uniform(70, 140), 60) for k in (1, 2, 3)
    )
    return air / air.std() + 0.5 * tones / tones.std()


def babble(length, talk, random):
    """All the recordings in `talk` at once."""
    return sum(np.resize(np.roll(one, random.integers(len(one))), length) for one in talk)


def with_noise(samples, noise, below_db):
    return samples + noise / noise.std() * 10 ** ((active_level_dbfs(samples) - below_db) / 20)


def aac(samples, bits_per_s=32_000):
    file = io.BytesIO()
    with av.open(file, "w", format="adts") as container:
        stream = container.add_stream("aac", RATE, layout="mono", bit_rate=bits_per_s)
        frame = av.AudioFrame.from_ndarray(within_range(samples)[None], "fltp", "mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(io.BytesIO(file.getvalue())) as container:
        return np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])


def gsm(samples):
    """A mobile call, at 8 kHz and 13 kbit/s."""
    file = io.BytesIO()
    narrow = soxr.resample(within_range(samples), RATE, 8_000)
    soundfile.write(file, narrow, 8_000, "GSM610", format="WAV")
    return soxr.resample(soundfile.read(io.BytesIO(file.getvalue()))[0], 8_000, RATE)


def within_range(samples):
    return (samples / np.abs(samples).max() / 2).astype(np.float32)


def conditions(samples, talk):
    """The name of each condition, and the recording under it."""
    random = np.random.default_rng(len(samples))
    crowd = babble(len(samples), talk, random)
    found = {
        "room of 0.3 s, at 30 cm": room(samples, 0.3, 0.3, random),
        "room of 0.6 s, at 30 cm": (ringing := room(samples, 0.6, 0.3, random)),
        "room of 0.6 s, at 1 m": room(samples, 0.6, 1, random),
        "fan 20 dB down": (noisy := with_noise(samples, fan(len(samples), random), 20)),
        "talk 20 dB down": with_noise(samples, crowd, 20),
        "AAC at 32 kbit/s": aac(samples),
        "GSM call": gsm(samples),
        "room of 0.6 s, fan and AAC": aac(with_noise(ringing, noisy - samples, 20)),
    }
    return {name: within_range(changed) for name, changed in found.items()}
