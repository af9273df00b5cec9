"""What a codec and a noisy room do to real speech."""

import io

import av
import numpy as np
import soxr

from dalt_eval.base.audio import SAMPLE_RATE, Samples, active_level_dbfs

OPUS_RATE = 48_000  # the sample rate that the Opus decoder gives


def through_opus(samples: Samples, kilobits_a_second: float) -> Samples:
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(file := io.BytesIO(), "w", format="ogg") as coded:
        stream = coded.add_stream("libopus", SAMPLE_RATE, layout="mono")
        stream.codec_context.bit_rate = round(1_000 * kilobits_a_second)
        coded.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(io.BytesIO(file.getvalue()), "r") as coded:
        decoded = np.concatenate([part.to_ndarray()[0] for part in coded.decode(audio=0)])
    return soxr.resample(decoded, OPUS_RATE, SAMPLE_RATE)[: len(samples)]


def in_white_noise(samples: Samples, snr_db: float, generator: np.random.Generator) -> Samples:
    """Add white noise to the whole clip, at `snr_db` below the level of the active speech."""
    deviation = 10 ** ((active_level_dbfs(samples) - snr_db) / 20)
    return (samples + generator.normal(0, deviation, len(samples))).astype(np.float32)
