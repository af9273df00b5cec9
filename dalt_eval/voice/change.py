"""How a voice has changed between two visits: of one patient, or of each in a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from dalt_eval.base.arguments import forgiving
from dalt_eval.base.choices import Visits
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.base.names import plain_name
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.acoustics.tasks import SENTENCES, VOWELS
from dalt_eval.voice.model.measuring import Measuring, Voices
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.model_file import read_model
from dalt_eval.voice.prediction import Prediction, predict_visits
from dalt_eval.voice.recordings.files import find_recordings
from dalt_eval.voice.recordings.visits import visits_of

CPPS = "cpps_db"  # a row beside the scales, on which higher is better
COLUMNS = [
    *("scale", "before", "after", "difference", "low", "high"),
    *("smallest_change", "exceeds_noise", "basis", "warning"),
]
Z_95 = 1.96

type NamedFiles = tuple[Path, Sequence[Path]]  # a visit's name, and its files


class NotComparable(DaltError):
    """A patient's two visits give no change."""


@forgiving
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
    """A row for each scale, with the 95% interval of the difference.

    With `cohort`, the folders' recordings or subfolders are paired by name, and each `patient` has
    those rows and one for CPPS. A patient who cannot be compared has one row, with a `warning`.
    """
    model, settings = (model or read_model()).set_up(settings or Measuring())
    if any(np.isnan(predictor.noise).any() for predictor in model.predictors.values()):
        raise DaltError(
            "This model was stored by 0.1.0, and does not know its own noise. Leave out --model, "
            "or train it again with `dalt voice train`."
        )
    if not cohort:
        groups = [_one_visit(path, Visits(visits)) for path in (before, after)]
        prediction = predict_visits(visits_of(groups, segments, channel), model, settings, progress)
        return _compare(prediction, 0, 1)

    earlier, later = _patients_in(before), _patients_in(after)
    if not earlier.keys() & later.keys():
        raise DaltError(
            f"No name is in both {before} and {after}: one has {min(earlier)}, and the other "
            f"{min(later)}. Give a patient's recording, or subfolder, the same name in both."
        )
    paired = [patient for patient in earlier if patient in later]
    groups = [folder[patient] for patient in paired for folder in (earlier, later)]
    unpaired = [group for p, group in [*earlier.items(), *later.items()] if p not in paired]
    found = visits_of(groups + unpaired, segments, channel)[: len(groups)]
    prediction = predict_visits(found, model, replace(settings, takes_descriptors=True), progress)
    tables = []
    for patient, (name, _) in sorted((later | earlier).items()):
        try:
            if patient not in paired:
                raise NotComparable(f"no recording in {after if patient in earlier else before}")
            first = 2 * paired.index(patient)
            table = _compare(prediction, first, first + 1, with_cpps=True)
        except NotComparable as error:
            table = pd.DataFrame({"warning": [f"not compared: {error}"]})
        tables.append(table.assign(patient=name.name if name.is_dir() else name.stem))
    return pd.concat(tables, ignore_index=True).reindex(columns=["patient", *COLUMNS])


def cohort_summary(changes: pd.DataFrame) -> pd.DataFrame:
    """For each scale of a cohort's changes: the mean change, with its 95% t interval.

    `effect_size` is the mean change over the SD of the changes (Cohen's d_z). `improved` and
    `worsened` are the shares of the patients whose change exceeds the noise of a rating.
    """
    rows = []
    for scale, patients in changes.dropna(subset="difference").groupby("scale", sort=False):
        differences = patients["difference"]
        n, mean, sd = len(differences), differences.mean(), differences.std()
        margin = stats.t.ppf(0.975, n - 1) * sd / np.sqrt(n)
        noise = patients["smallest_change"]
        rows.append(
            {
                "scale": scale,
                "n": n,
                "before": patients["before"].mean(),
                "after": patients["after"].mean(),
                "difference": mean,
                "low": mean - margin,
                "high": mean + margin,
                "effect_size": mean / sd if sd > 0 else np.nan,
                "improved": np.nan if scale == CPPS else (differences < -noise).mean(),
                "worsened": np.nan if scale == CPPS else (differences > noise).mean(),
            }
        )
    return pd.DataFrame(rows)


def _one_visit(path: Path, visits: Visits) -> NamedFiles:
    files = find_recordings([path])
    if len({file.parent for file in files}) > 1:
        raise DaltError(
            f"{path} holds recordings in several subfolders. If each subfolder is a patient's, "
            "pass --cohort."
        )
    if len(files) > 1 and visits is not Visits.FOLDER:
        raise DaltError(
            f"{path} holds {counted(len(files), 'recording')}. If each is another patient's, pass "
            "--cohort. If they are one patient's visit, pass --visits folder."
        )
    return path, files


def _patients_in(folder: Path) -> dict[str, NamedFiles]:
    """Each recording directly in the folder, and each subfolder, by its name in lower case."""
    if folder.is_file():
        raise DaltError(f"{folder} is a file. --cohort takes two folders of patients.")
    entries: dict[Path, list[Path]] = {}
    for file in find_recordings([folder]):
        entries.setdefault(folder / file.relative_to(folder).parts[0], []).append(file)
    patients: dict[str, NamedFiles] = {}
    for entry, files in entries.items():
        patient = plain_name(entry.name)
        if patient in patients:
            raise DaltError(f"{patients[patient][0]} and {entry} name one patient. Keep only one.")
        patients[patient] = (entry, files)
    return patients


def _compare(
    prediction: Prediction, first: int, second: int, *, with_cpps: bool = False
) -> pd.DataFrame:
    """Both visits are rated from the tasks that they share, so that only the voice differs."""
    pair = [prediction.visits[first], prediction.visits[second]]
    refusals = [prediction.refusals[row] for row in (first, second) if row in prediction.refusals]
    if refusals:
        sentences = [f"{refusal.file} has no rating: {refusal.reason}." for refusal in refusals]
        sentences += dict.fromkeys(refusal.advice for refusal in refusals if refusal.advice)
        raise NotComparable(" ".join(sentences))
    measured = list(prediction.voices.visits)
    voices = prediction.voices.take(np.array([measured.index(visit) for visit in pair]))
    model, both = prediction.model, np.ones(2, bool)
    shared = [name for name, basis in model.bases.items() if basis.suits(voices).all()]
    if not shared:
        raise NotComparable(
            f"{pair[0].name} and {pair[1].name} share no task. Record sentences at both visits."
        )
    basis, predictor = model.bases[shared[0]], model.predictors[shared[0]]
    shares = predictor.ratings(basis.inputs(voices, both))
    noise_before, noise_after = predictor.noise_sd(shares, basis.seconds(voices, both))
    before, after = model.highest * shares
    smallest = model.highest * Z_95 * np.hypot(noise_before, noise_after)
    table = pd.DataFrame({"scale": model.scales, "before": before, "after": after})
    table["smallest_change"] = smallest
    table["exceeds_noise"] = np.abs(after - before) > smallest
    table["basis"] = shared[0]
    if with_cpps:
        table = pd.concat([table, _cpps(voices)], ignore_index=True)
    table["difference"] = table["after"] - table["before"]
    table["low"] = table["difference"] - table["smallest_change"]
    table["high"] = table["difference"] + table["smallest_change"]

    notes = []
    for row in prediction.table.loc[[first, second]].itertuples():
        if row.left_out:
            notes.append(f"{row.file}: other sound was left out at {row.left_out}")
        if row.warning:
            notes.append(f"{row.file}: {row.warning}")
    return table.assign(warning="; ".join(notes))[COLUMNS]


def _cpps(voices: Voices) -> pd.DataFrame:
    """Of the sentences, or else of the vowel if each visit has only one."""
    task = SENTENCES if voices.has_sentences.all() else VOWELS
    before, after = voices.descriptors(["cpps_db_mean"], task)[:, 0]
    for visit in voices.visits:
        n_vowels = sum(part.is_vowel for take in visit.takes for part in take.parts)
        if task == VOWELS and n_vowels > 1:
            before = after = np.nan
    return pd.DataFrame({"scale": [CPPS], "before": before, "after": after, "basis": task})
