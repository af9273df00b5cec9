"""From measured visits to the ratings that are given out, and the reasons for giving none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.model.measuring import (
    ASK_FOR_SEGMENTS,
    Measuring,
    Refusal,
    Voices,
    measure_voices,
)
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.recordings.visits import Visit

# A pitch that moves less than this between frames is a machine's, since no voice is so steady.
MIN_WOBBLE_CENTS = 0.3
# Distances from the training recordings: nearly all of those lie within the first, and every
# altered copy of PVQD within the second.
FAR_DISTANCE, MAX_DISTANCE = 1.1, 1.7
OLD_NOISY_DB = -28.0  # background noise above this level raises the ratings of a 0.1.0 model
# A recording is too noisy to rate if its background is within 17 dB of its loud frames.
MAX_BACKGROUND_DB = -17.0
# A recording is not rated if more than this share of its acoustic descriptors is missing.
MAX_UNMEASURED = 0.5
# The vowels of about one speaker in 300 of PVQD are rated this share of a scale above the speech.
MAX_VOWEL_EXCESS = 1 / 3


@dataclass(frozen=True, eq=False)
class Prediction:
    table: pd.DataFrame  # a row for each visit, in order; a refused one has only its `warning`
    # The visits in the order of the table's rows, each with its declared or proposed parts.
    visits: list[Visit]
    # Why each visit without a rating has none, by its row in the table.
    refusals: dict[int, Refusal]
    voices: Voices  # the visits that could be measured, even if they were then refused
    model: VoiceModel


def predict_visits(
    visits: Sequence[Visit],
    model: VoiceModel,
    settings: Measuring,
    progress: Progress = no_progress,
) -> Prediction:
    """Measure and rate visits, given a model and settings that `VoiceModel.set_up` has matched."""
    voices, refusals = measure_voices(visits, settings, progress)
    measured = [index for index in range(len(visits)) if index not in refusals]
    with_parts = {index: refusal.visit for index, refusal in refusals.items()}
    with_parts |= dict(zip(measured, voices.visits, strict=True))
    rated, declined = rate_or_refuse(model, voices)
    refusals |= {measured[row]: refusal for row, refusal in declined.items()}

    rated["left_out"] = [voices.visits[row].left_out for row in rated.index]
    rated["warning"] = [_warning(model, voices, rated, row) for row in rated.index]
    table = rated.set_axis([measured[row] for row in rated.index]).reindex(range(len(visits)))
    table = table.reindex(columns=list(dict.fromkeys([*model.scales, *table.columns])))
    table["warning"] = [
        f"not rated: {refusals[index].reason}" if index in refusals else warning
        for index, warning in enumerate(table["warning"])
    ]
    table.insert(0, "file", [str(visit.name) for visit in visits])
    in_order = [with_parts[index] for index in range(len(visits))]
    return Prediction(table, in_order, dict(sorted(refusals.items())), voices, model)


def rate_or_refuse(model: VoiceModel, voices: Voices) -> tuple[pd.DataFrame, dict[int, Refusal]]:
    """The ratings that can be given out, and a refusal for each other row of `voices`."""
    rated, refusals = model.rate(voices), {}
    for row, visit in enumerate(voices.visits):
        if reason := _why_unratable(model, voices, rated, row):
            refusals[row] = Refusal(visit, reason)
        elif not visit.is_declared and (reason := _why_doubtful(model, voices, rated, row)):
            refusals[row] = Refusal(visit, reason, advice=ASK_FOR_SEGMENTS)
    checks = ["unmeasured", "vowel_excess"]
    return rated.drop(index=list(refusals), columns=checks, errors="ignore"), refusals


def _why_unratable(model: VoiceModel, voices: Voices, rated: pd.DataFrame, row: int) -> str:
    pitch_hz, background_db = voices.pitch_hz[row], voices.background_db[row]
    if voices.wobble_cents[row] < MIN_WOBBLE_CENTS:
        return "not a voice, since its pitch is as steady as a machine's"
    if pitch_hz > model.highest_pitch_hz:
        return (
            f"its pitch is {pitch_hz:.0f} Hz, and the model has learnt to rate only up to "
            f"{model.highest_pitch_hz:.0f} Hz"
        )
    if background_db > MAX_BACKGROUND_DB:
        return (
            f"too noisy, with a steady background only {-background_db:.0f} dB below the loudest "
            "sound; record it in a quieter room"
        )
    if row not in rated.index:
        lacks = "a sustained vowel" if voices.has_sentences[row] else "sentences"
        return f"the model needs {lacks}, and none was found"
    if rated.loc[row, "unmeasured"] > MAX_UNMEASURED:
        return f"sampled at only {voices.source_rates[row]} Hz, so most descriptors are lost"
    return ""


def _why_doubtful(model: VoiceModel, voices: Voices, rated: pd.DataFrame, row: int) -> str:
    """Why the measurements suggest that the proposed parts are not one patient's voice, or ""."""
    ratings = rated.loc[row]
    if np.isnan(voices.pitch_hz[row]):
        return "it has no voicing, so it may be an aphonic voice, a whisper or no voice"
    if ratings["distance"] > MAX_DISTANCE and not model.is_old:
        return "unlike any voice that the model has learnt from"
    if ratings["vowel_excess"] > MAX_VOWEL_EXCESS:
        return "the vowel sounds far worse than the speech, so two people may speak"
    return ""


def _warning(model: VoiceModel, voices: Voices, rated: pd.DataFrame, row: int) -> str:
    warnings = []
    if voices.has_vowels[row] and not voices.is_voiced[row, 0]:
        warnings.append("the sustained vowel is aphonic, or too irregular to have a pitch")
    if voices.has_sentences[row] and not voices.is_voiced[row, 1]:
        warnings.append("the sentences are aphonic, or too irregular to have a pitch")
    if rated.loc[row, "distance"] > FAR_DISTANCE:
        warnings.append("far from the training data, so the intervals may not hold")
    if model.is_old and voices.background_db[row] > OLD_NOISY_DB:
        warnings.append("background noise, which raises the ratings of a model from 0.1.0")
    return "; ".join(warnings)
