"""Ratings for new recordings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.acoustics import find_recordings
from dalt_eval.voice.acoustics.tasks import read_segments
from dalt_eval.voice.model.measuring import Measuring, Refusal, Voices, measure_voices
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.scales import BANDS, SEVERITY, band_index

FAR_DISTANCE = 1.1  # beyond that of nearly all training recordings, with a margin for chance
NOISY_DB = -28.0  # against the loud frames; about 23 dB below the mean level of speech
MAX_UNMEASURED = 0.5  # of the descriptors; a voice without any pitch lacks a fifth


@dataclass(frozen=True, eq=False)
class Prediction:
    table: pd.DataFrame  # a row for each file, in order; a refused one has only its `warning`
    refusals: list[Refusal]


def predict(
    audio: Sequence[Path],
    model: VoiceModel,
    settings: Measuring | None = None,
    *,
    segments: Path | None = None,
    progress: Progress = no_progress,
) -> Prediction:
    """Rate files, and the recordings in folders."""
    settings = settings or Measuring()
    model = model.acoustic_only() if settings.acoustic_only else model
    files = find_recordings(audio)
    marked = read_segments(segments, files) if segments else {}
    settings = replace(settings, acoustic_only=not model.uses_encoder, describes_all=False)
    voices, refusals = measure_voices(files, settings, marked, progress)
    rated = model.rate(voices)
    reasons = [why_not_rated(voices, rated, row) for row in range(len(voices.files))]
    refusals += [Refusal(file, why) for file, why in zip(voices.files, reasons, strict=True) if why]
    if len(rated):
        rated = rated.loc[[not reasons[row] for row in rated.index]].drop(columns="unmeasured")
        rated["warning"] = [warning(voices, rated, row) for row in rated.index]
        if SEVERITY in rated:
            bands = np.take(BANDS, band_index(rated[SEVERITY]))
            rated.insert(rated.columns.get_loc(f"p_{BANDS[0]}"), "severity_band", bands)
    table = rated.set_axis(voices.files[rated.index]).reindex(files)
    table = table.reindex(columns=list(dict.fromkeys([*model.scales, *table.columns, "warning"])))
    refused = {refusal.file: f"not rated: {refusal.reason}" for refusal in refusals}
    table["warning"] = [refused.get(file, text) for file, text in table["warning"].items()]
    table.insert(0, "file", [str(file) for file in files])
    return Prediction(table.reset_index(drop=True), refusals)


def why_not_rated(voices: Voices, rated: pd.DataFrame, row: int) -> str:
    """Empty if the row's ratings can be given out."""
    has_sentences = voices.has_sentences[row]
    if row not in rated.index:
        lacks = "a sustained vowel" if has_sentences else "sentences"
        return f"the model needs {lacks}, and none was found"
    if rated.loc[row, "unmeasured"] > MAX_UNMEASURED:
        return f"sampled at only {voices.source_rates[row]} Hz, so most descriptors are lost"
    if voices.background_db[row] > NOISY_DB and not has_sentences:
        # Such noise joins all sounds into one, which then passes for a very hoarse vowel.
        return (
            f"too noisy, with a steady background only {-voices.background_db[row]:.0f} dB below "
            "the loudest sound; record it in a quieter room"
        )
    return ""


def warning(voices: Voices, rated: pd.DataFrame, row: int) -> str:
    warnings = {
        "far from the training data, so the intervals may not hold": (
            rated.loc[row, "distance"] > FAR_DISTANCE
        ),
        "background noise, which raises the ratings": voices.background_db[row] > NOISY_DB,
        f"sampled at only {voices.source_rates[row]} Hz": voices.source_rates[row] < SAMPLE_RATE,
    }
    return "; ".join(text for text, applies in warnings.items() if applies)
