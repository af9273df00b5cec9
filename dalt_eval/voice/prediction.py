"""Ratings for new recordings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.audio import SAMPLE_RATE
from dalt_eval.progress import Progress, no_progress
from dalt_eval.voice.acoustics import find_recordings
from dalt_eval.voice.measuring import Measuring, Refusal, Voices, measure_voices
from dalt_eval.voice.model import VoiceModel
from dalt_eval.voice.scales import BANDS, SEVERITY, band_index
from dalt_eval.voice.tasks import read_segments

FAR_DISTANCE = 1.1  # beyond that of nearly all training recordings, with a margin for chance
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
    settings = replace(settings, acoustic_only=not model.uses_encoder)
    voices, refusals = measure_voices(files, settings, marked, progress)
    rated = model.rate(voices)
    refusals += _unrated(voices, rated)
    if len(rated):
        rated = rated[rated["unmeasured"] <= MAX_UNMEASURED].drop(columns="unmeasured")
        rated["warning"] = [
            _warning(distance, voices.source_rates[row])
            for row, distance in rated["distance"].items()
        ]
        if SEVERITY in rated:
            bands = np.take(BANDS, band_index(rated[SEVERITY]))
            rated.insert(rated.columns.get_loc(f"p_{BANDS[0]}"), "severity_band", bands)
    table = rated.set_axis([voices.files[row] for row in rated.index]).reindex(files)
    table = table.reindex(columns=list(dict.fromkeys([*model.scales, *table.columns, "warning"])))
    refused = {refusal.file: f"not rated: {refusal.reason}" for refusal in refusals}
    table["warning"] = [refused.get(file, text) for file, text in table["warning"].items()]
    table.insert(0, "file", [str(file) for file in files])
    return Prediction(table.reset_index(drop=True), refusals)


def _unrated(voices: Voices, rated: pd.DataFrame) -> list[Refusal]:
    refusals = []
    for row, file in enumerate(voices.files):
        if row not in rated.index:
            has, lacks = ("sentences", "sustained vowel")[:: 1 if voices.has_sentences[row] else -1]
            refusals.append(Refusal(file, f"the model needs {lacks}, and this has only {has}"))
        elif rated.loc[row, "unmeasured"] > MAX_UNMEASURED:
            rate = f"sampled at only {voices.source_rates[row]} Hz"
            refusals.append(Refusal(file, f"{rate}, so most descriptors cannot be measured"))
    return refusals


def _warning(distance: float, source_rate: int) -> str:
    warnings = {
        "far from the training data, so the intervals may not hold": distance > FAR_DISTANCE,
        f"sampled at only {source_rate} Hz": source_rate < SAMPLE_RATE,
    }
    return "; ".join(text for text, applies in warnings.items() if applies)
