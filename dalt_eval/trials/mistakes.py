"""Faults of a pipeline that would pass for a bad system. Each gets a line beside the score."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from dalt_eval.base.audio import SAMPLE_RATE, Samples
from dalt_eval.base.errors import counted
from dalt_eval.trials.columns import Status
from dalt_eval.trials.silence import CORPUS_SILENCE, loud_margins

WORD_SECONDS = 0.4  # the length of the loud part of a usual test word
# Speech that lasts longer than this is taken for a sentence, and not for one word.
PHRASE_SECONDS = 0.9
# A clip is saturated if more than this share of its samples lie at its peak. A tone has 0.03.
SATURATED_SHARE = 0.1
FAR_PAST_FULL_SCALE = 100
EMPTY_BAND_DB = -60  # wide-band speech has -45 dB or more of its power above 4.4 kHz
# A mistake that would affect every clip is looked for in about this many of them.
N_SAMPLED = 50


def likely_mistakes(
    trials: pd.DataFrame, read: Callable[[str], Samples], check_lengths: bool
) -> Iterator[str]:
    """Yield a line on each likely mistake. `read` gives a clip with its own silence."""
    heard = trials[trials["status"] == Status.OK]
    clips = heard.drop_duplicates("audio_digest")
    if clips.empty:
        return
    if n := int((clips["clipped_share"] > SATURATED_SHARE).sum()):
        yield (
            f"Check the audio: it is saturated in {counted(n, 'recording')}, where many samples "
            "lie at the peak. Unless your system clips or quantizes on purpose, it may have "
            "written samples in the 16-bit range, or too loud, as if they ran from -1 to 1."
        )
    if n := int((clips["peak"] > FAR_PAST_FULL_SCALE).sum()):
        yield (
            f"Check the audio: floats lie far past full scale in {counted(n, 'recording')}, as if "
            "in the 16-bit range. Divide them by 32,768."
        )
    n_words_of_clip = heard.groupby("audio_digest")["target"].transform("nunique")
    if n := heard["recording"][n_words_of_clip > 1].nunique():
        yield (
            f"Check the audio: {n:,} recordings repeat the clip of another word. Did the system "
            "write the same output each time?"
        )
    sampled = clips[:: max(len(clips) // N_SAMPLED, 1)]
    samples = [read(digest) for digest in sampled["audio_digest"]]
    # Audio that is played too slowly also has an empty top band, so name only the first mistake.
    of_length = list(_mistakes_of_length(sampled, samples)) if check_lengths else []
    yield from of_length or _narrow_band(sampled, samples)


def _mistakes_of_length(trials: pd.DataFrame, clips: Sequence[Samples]) -> Iterator[str]:
    has_carrier = (trials["carrier"] != "").any()
    margins = np.array([loud_margins(clip) for clip in clips])
    lengths = np.array([len(clip) for clip in clips])
    speech_seconds = np.median(lengths - margins.sum(axis=1)) / SAMPLE_RATE

    # A wrong sample rate stretches a word and the silence before it by the same factor.
    silence_factor = np.median(margins[:, 0]) / CORPUS_SILENCE
    word_factor = speech_seconds / WORD_SECONDS
    both_are_off = min(silence_factor, word_factor) > 1.25 or max(silence_factor, word_factor) < 0.8
    both_agree = 0.75 * silence_factor < word_factor < 1.33 * silence_factor
    if both_are_off and both_agree and not has_carrier:
        yield (
            f"Check the audio: the words and their silence last {silence_factor:.1f} times as "
            "long as the corpus's. Is the sample rate in the header "
            f"({trials['source_rate'].iloc[0]:,} Hz) wrong?"
        )
    elif not has_carrier and speech_seconds > PHRASE_SECONDS:
        yield (
            f"Check the audio: the speech lasts {speech_seconds:.1f} s, like a sentence. If words "
            "are spoken around the target, give them with --carrier."
        )
    elif has_carrier and speech_seconds < 1.5 * WORD_SECONDS:
        yield f"Check --carrier: the speech lasts {speech_seconds:.1f} s, like one word alone."


def _narrow_band(trials: pd.DataFrame, clips: Sequence[Samples]) -> Iterator[str]:
    rates = trials["source_rate"]
    wide_band = [clip for clip, rate in zip(clips, rates, strict=True) if rate >= SAMPLE_RATE]
    if wide_band and np.median([_high_band_db(clip) for clip in wide_band]) < EMPTY_BAND_DB:
        yield (
            "Check the audio: it holds nothing above 4 kHz, which by itself blurs consonants. "
            "Unless the system is narrow-band, was it upsampled from 8 kHz?"
        )


def _high_band_db(samples: Samples) -> float:
    """The share of a clip's power that lies above 4.4 kHz."""
    power = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 2**16)) ** 2 + 1e-20
    return float(10 * np.log10(power[len(power) * 4_400 // 8_000 :].sum() / power.sum()))
