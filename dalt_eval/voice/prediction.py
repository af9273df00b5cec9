"""The two questions that users ask of recordings: how is this voice rated, and has it changed?"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.base.arguments import user_facing
from dalt_eval.base.choices import Visits
from dalt_eval.base.errors import DaltError
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.comparison import compare_cohort, compare_visits, one_visit, patients_in
from dalt_eval.voice.model.measuring import Measuring
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.model_file import read_model
from dalt_eval.voice.rating import Prediction, predict_visits
from dalt_eval.voice.recordings.visits import find_visits, visits_of


@user_facing
def predict(
    audio: Sequence[Path],
    model: VoiceModel | None = None,
    settings: Measuring | None = None,
    *,
    visits: Visits = Visits.FILE,
    segments: Path | None = None,
    channel: int | None = None,
    progress: Progress = no_progress,
) -> Prediction:
    """Rate files, and the recordings in folders. The default model is the shipped one."""
    found = find_visits(audio, visits, segments, channel)
    model, settings = (model or read_model()).set_up(settings or Measuring())
    return predict_visits(found, model, settings, progress)


@user_facing
def change(
    before: Path,
    after: Path,
    model: VoiceModel | None = None,
    settings: Measuring | None = None,
    *,
    cohort: bool = False,
    visits: Visits = Visits.FILE,
    segments: Path | None = None,
    channel: int | None = None,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """The change in a voice's ratings between two visits, with a 95% interval on each scale.

    With `cohort`, the folders' recordings or subfolders are paired by name, and each `patient` has
    those rows and one for CPPS. A patient who cannot be compared has one row, with a `warning`.
    """
    model, settings = (model or read_model()).set_up(settings or Measuring())
    if any(np.isnan(predictor.noise).any() for predictor in model.predictors.values()):
        raise DaltError(
            "This model was stored by 0.1.0, and does not know its own noise. Leave out --model, "
            "or train it again with `dalt voice train`."
        )
    if cohort:
        earlier, later = patients_in(before), patients_in(after)
        found = visits_of([*earlier, *later], segments, channel)
        return compare_cohort(
            found[: len(earlier)], found[len(earlier) :], model, settings, progress
        )
    groups = [one_visit(path, Visits(visits)) for path in (before, after)]
    prediction = predict_visits(visits_of(groups, segments, channel), model, settings, progress)
    return compare_visits(prediction, 0, 1)
