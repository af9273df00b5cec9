"""Ratings for new recordings, and the change between two visits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.base.arguments import forgiving
from dalt_eval.base.choices import Visits
from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.model.measuring import Measuring, Order, Refusal, Voices, measure_voices
from dalt_eval.voice.model.visits import Visit, find_visits, one_visit_each
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.model_file import read_model

MIN_WOBBLE_CENTS = 0.3  # no larynx holds a pitch more steadily
FAR_DISTANCE = 1.1  # beyond that of nearly all training recordings, with a margin for chance
MAX_DISTANCE = 1.7  # beyond that of every altered copy of PVQD too
OLD_NOISY_DB = -28.0
MAX_BACKGROUND_DB = -17.0  # against the loud frames; about 12 dB below the mean level of speech
MAX_UNMEASURED = 0.5  # of the descriptors; a voice without any pitch lacks a fifth
MAX_VOWEL_EXCESS = 1 / 3  # of the scale; about one in 300 of PVQD exceeds it
Z_95 = 1.96


@dataclass(frozen=True, eq=False)
class Prediction:
    table: pd.DataFrame  # a row for each visit, in order; a refused one has only its `warning`
    refusals: list[Refusal]
    voices: Voices  # those that could be measured
    model: VoiceModel


@forgiving
def predict(
    audio: Sequence[Path],
    model: VoiceModel | None = None,
    settings: Measuring | None = None,
    *,
    visits: Visits = Visits.FILE,
    segments: Path | None = None,
    progress: Progress = no_progress,
) -> Prediction:
    """Rate files, and the recordings in folders. The default model is the shipped one."""
    return _predict(find_visits(audio, visits, segments), model, settings, progress)


@forgiving
def change(
    before: Path,
    after: Path,
    model: VoiceModel | None = None,
    settings: Measuring | None = None,
    *,
    segments: Path | None = None,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """A row a scale, with the 95% interval of the difference. A folder counts as one visit.

    Both visits are rated from the tasks that they share, so that only the voice differs.
    """
    found = _predict(one_visit_each([before, after], segments), model, settings, progress)
    if found.refusals:
        lines = [f"{refusal.file}: {refusal.reason}" for refusal in found.refusals]
        raise DaltError(listing("A change needs a rating of both visits", lines))
    model, voices, both = found.model, found.voices, np.ones(2, bool)
    name = next((name for name, basis in model.bases.items() if basis.suits(voices).all()), None)
    if name is None:
        raise DaltError(f"{before} and {after} share no task. Record sentences at both visits.")
    basis, predictor = model.bases[name], model.predictors[name]
    if np.isnan(predictor.noise).any():
        raise DaltError(
            "This model does not know its own noise, as none of 0.1.0 does. Leave out --model, or "
            "train it again with `dalt voice train`."
        )
    ratings = predictor.ratings(basis.inputs(voices, both))
    smallest = Z_95 * np.hypot(*predictor.noise_sd(ratings, basis.seconds(voices, both)))
    difference = ratings[1] - ratings[0]
    shares = {
        "before": ratings[0],
        "after": ratings[1],
        "difference": difference,
        "low": difference - smallest,
        "high": difference + smallest,
        "smallest_change": smallest,
    }
    table = pd.DataFrame(
        {"scale": model.scales} | {n: model.highest * s for n, s in shares.items()}
    )
    notes = [
        f"{row.file}: {text}"
        for row in found.table.itertuples()
        for text in (row.left_out and f"another sound was left out at {row.left_out}", row.warning)
        if text
    ]
    return table.assign(
        exceeds_noise=np.abs(difference) > smallest, basis=name, warning="; ".join(notes)
    )


def rate_or_refuse(model: VoiceModel, voices: Voices) -> tuple[pd.DataFrame, dict[int, str]]:
    """The ratings that can be given out, and for each other row of `voices`, why not."""
    rated = model.rate(voices)
    reasons = {
        row: why for row in range(len(voices)) if (why := _why_not(model, voices, rated, row))
    }
    checks = ["unmeasured", "vowel_excess"]
    return rated.drop(index=list(reasons), columns=checks, errors="ignore"), reasons


def _predict(
    visits: Sequence[Visit],
    model: VoiceModel | None,
    settings: Measuring | None,
    progress: Progress,
) -> Prediction:
    model, settings = (model or read_model()).set_up(settings or Measuring())
    voices, refusals = measure_voices([Order(visit) for visit in visits], settings, progress)
    places = np.delete(np.arange(len(visits)), list(refusals))
    rated, reasons = rate_or_refuse(model, voices)
    refusals |= {
        int(places[row]): Refusal(voices.visits[row].name, why) for row, why in reasons.items()
    }
    rated["left_out"] = np.array(voices.left_out, object)[rated.index.to_numpy(int)]
    rated["warning"] = [_warning(model, voices, rated, row) for row in rated.index]
    table = rated.set_axis(places[rated.index.to_numpy(int)]).reindex(range(len(visits)))
    table = table.reindex(columns=list(dict.fromkeys([*model.scales, *table.columns])))
    refused = {place: f"not rated: {refusal.reason}" for place, refusal in refusals.items()}
    table["warning"] = [refused.get(place, text) for place, text in enumerate(table["warning"])]
    table.insert(0, "file", [str(visit.name) for visit in visits])
    return Prediction(table, [refusals[place] for place in sorted(refusals)], voices, model)


def _why_not(model: VoiceModel, voices: Voices, rated: pd.DataFrame, row: int) -> str:
    pitch_hz, background_db = voices.pitch_hz[row], voices.background_db[row]
    if np.isnan(pitch_hz):
        return "no voicing, so it is a whisper, a wholly aphonic voice, or no voice"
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
            "sound, or in part without voicing; record it in a quieter room, with sentences"
        )
    if row not in rated.index:
        lacks = "a sustained vowel" if voices.has_sentences[row] else "sentences"
        return f"the model needs {lacks}, and none was found"
    if rated.loc[row, "unmeasured"] > MAX_UNMEASURED:
        return f"sampled at only {voices.source_rates[row]} Hz, so most descriptors are lost"
    if rated.loc[row, "distance"] > MAX_DISTANCE and not model.is_old:
        return "unlike any voice that the model has learnt from"
    if rated.loc[row, "vowel_excess"] > MAX_VOWEL_EXCESS and not voices.visits[row].segments:
        return (
            "the vowel sounds far worse than the speech, so two people may speak; cut the "
            "recording, or mark the patient's parts with --segments"
        )
    return ""


def _warning(model: VoiceModel, voices: Voices, rated: pd.DataFrame, row: int) -> str:
    warnings = {
        "far from the training data, so the intervals may not hold": (
            rated.loc[row, "distance"] > FAR_DISTANCE
        ),
        "background noise, which raises the ratings of a model from 0.1.0": (
            model.is_old and voices.background_db[row] > OLD_NOISY_DB
        ),
    }
    return "; ".join(text for text, applies in warnings.items() if applies)
