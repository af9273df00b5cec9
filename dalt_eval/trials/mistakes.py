"""Faults of a pipeline that would pass for a bad system. Each is said beside the score."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from dalt_eval.base.audio import SAMPLE_RATE, Audio, Samples
from dalt_eval.base.errors import counted
from dalt_eval.trials.columns import Status
from dalt_eval.trials.silence import CORPUS_SILENCE, loud_margins

WORD_SECONDS = 0.4  # the loud part of a usual test word
PHRASE_SECONDS = 0.9  # between the longest words and the shortest sentences
SATURATED_SHARE = 0.1  # of the samples with sound; a pure tone has 0.03
FAR_PAST_FULL_SCALE = 100
EMPTY_BAND_DB = -60  # speech has -45 dB or more above 4.4 kHz
N_SAMPLED = 100


def likely_mistakes(trials: pd.DataFrame, clips: Sequence[Audio]) -> Iterator[str]:
    """`clips` are the recordings with sound, before their silence is fitted."""
    if n := sum(clip.clipped_share > SATURATED_SHARE for clip in clips):
        yield (
            f"Check the audio: it is saturated in {counted(n, 'recording')}. Were samples in the "
            "16-bit range, or too loud, written as if they ran from -1 to 1?"
        )
    if n := sum(clip.peak > FAR_PAST_FULL_SCALE for clip in clips):
        yield (
            f"Check the audio: floats lie far past full scale in {counted(n, 'recording')}, as if "
            "in the 16-bit range. Divide them by 32,768."
        )
    heard = trials[trials["status"] == Status.OK]
    words = heard.groupby("audio_digest")["target"].transform("nunique")
    if n := heard["recording"][words > 1].nunique():
        yield (
            f"Check the audio: {n:,} recordings repeat the clip of another word. Did the system "
            "write the same output each time?"
        )
    if clips:
        sample = clips[:: max(len(clips) // N_SAMPLED, 1)]
        yield from _of_usual_clip(sample, has_carrier=(trials["carrier"] != "").any())


def _of_usual_clip(clips: Sequence[Audio], has_carrier: bool) -> Iterator[str]:
    margins = np.array([loud_margins(clip.samples) for clip in clips])
    lengths = [len(clip.samples) for clip in clips]
    seconds = np.median(lengths - margins.sum(axis=1)) / SAMPLE_RATE
    # A wrong rate stretches the word and the corpus's silence before it alike.
    stretch, of_word = np.median(margins[:, 0]) / CORPUS_SILENCE, seconds / WORD_SECONDS
    is_off = min(stretch, of_word) > 1.25 or max(stretch, of_word) < 0.8
    if is_off and 0.75 * stretch < of_word < 1.33 * stretch and not has_carrier:
        yield (
            f"Check the audio: the words and their silence last {stretch:.1f} times as long as "
            f"the corpus's. Is the sample rate in the header ({clips[0].source_rate:,} Hz) wrong?"
        )
        return
    if not has_carrier and seconds > PHRASE_SECONDS:
        yield (
            f"Check the audio: the speech lasts {seconds:.1f} s, like a sentence. If words are "
            "spoken around the target, give them with --carrier."
        )
    if has_carrier and seconds < 1.5 * WORD_SECONDS:
        yield f"Check --carrier: the speech lasts {seconds:.1f} s, like one word alone."
    wide = [clip.samples for clip in clips if clip.source_rate >= SAMPLE_RATE]
    if wide and np.median([_high_band_db(samples) for samples in wide]) < EMPTY_BAND_DB:
        yield (
            "Check the audio: it holds nothing above 4 kHz, which by itself blurs consonants. "
            "Unless the system is narrow-band, was it upsampled from 8 kHz?"
        )


def _high_band_db(samples: Samples) -> float:
    power = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 2**16)) ** 2 + 1e-20
    return float(10 * np.log10(power[len(power) * 4_400 // 8_000 :].sum() / power.sum()))
