"""One trial by itself: which of two words do the models hear in a clip?"""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from numpy.typing import ArrayLike

from dalt_backends.families.ear import EAR
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.asr.panel import Models, Panel, as_panel
from dalt_eval.asr.running import run_on_audio
from dalt_eval.base.arguments import user_facing
from dalt_eval.base.choices import Scoring
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.progress import no_progress
from dalt_eval.base.settings import Settings
from dalt_eval.stats.voting import to_probability
from dalt_eval.trials.design import read_design
from dalt_eval.trials.matching import Recording
from dalt_eval.trials.material import Material


class ChosenWord(NamedTuple):
    # The word is None if the clip is silent, or if the two words tie.
    word: str | None
    # The probability of the chosen word lies between 0.5 and 1.
    probability: float


@user_facing
def choose(
    audio: Path | ArrayLike,
    first: str,
    second: str,
    models: Panel | Models = EAR,
    *,
    sample_rate: int | None = None,
    carrier: str = "",
    language: str = "en",
    scoring: Scoring | str = Scoring.PUBLISHED,
) -> ChosenWord:
    """Choose between two words for one clip, which is a file or an array at `sample_rate`.

    The clip is prepared and scored as in a test. Several models' probabilities are averaged.
    """
    if isinstance(audio, Path | str):
        recording = Recording(str(audio), Path(audio))
    elif sample_rate:
        recording = Recording("the clip", (audio, sample_rate))
    else:
        raise DaltError("Give the array's `sample_rate`.")
    if not (first.strip() and second.strip()) or first.lower().split() == second.lower().split():
        raise DaltError(f"Give two different words, not {first!r} and {second!r}.")
    settings = Settings.parse(scoring=scoring, language=language, carrier=carrier)
    trial = {"filename": "clip", "target": first, "alternative": second}
    design = read_design(pd.DataFrame([trial]))
    design.trials["carrier"] = settings.carrier
    material = Material(design, {"clip": recording}, source="", language=settings.language)
    with open_workspace(None) as workspace:
        run = run_on_audio(
            "clip",
            material,
            workspace,
            as_panel(models),
            settings,
            overwrite=False,
            problems=Problems(),
            progress=no_progress,
        )
    of_first = float(to_probability(run.answers["vote"] * run.answers["log_odds"]).mean())
    if of_first == 0.5:
        return ChosenWord(None, 0.5)
    return ChosenWord(first, of_first) if of_first > 0.5 else ChosenWord(second, 1 - of_first)
