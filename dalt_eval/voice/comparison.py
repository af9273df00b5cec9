"""How a voice has changed between two visits: of one patient, or of each in a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from dalt_eval.base.choices import Visits
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.base.names import plain_name
from dalt_eval.base.progress import Progress
from dalt_eval.voice.acoustics.tasks import SENTENCES, VOWELS
from dalt_eval.voice.model.measuring import Measuring, Voices
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.rating import Prediction, predict_visits
from dalt_eval.voice.recordings.files import find_recordings
from dalt_eval.voice.recordings.visits import NamedFiles, Visit
from dalt_eval.voice.scales import SCALES

# A cohort's table lists smoothed cepstral peak prominence (higher is better) as a further scale.
CPPS = "cpps_db"
SAME_AUDIO = "both visits hold the same audio"
COLUMNS = [
    *("scale", "before", "after", "difference", "low", "high"),
    *("smallest_change", "exceeds_noise", "basis", "warning"),
]
Z_95 = 1.96


class NotComparable(DaltError):
    """A patient's two visits cannot be compared, as when one is missing or has no rating."""


def compare_cohort(
    before: Sequence[Visit],
    after: Sequence[Visit],
    model: VoiceModel,
    settings: Measuring,
    progress: Progress,
) -> pd.DataFrame:
    """Pair each patient's visits before and after by name, and give the change on every scale."""
    earlier, later = _by_patient(before), _by_patient(after)
    paired = [patient for patient in earlier if patient in later]
    if not paired:
        raise DaltError(
            f"The two folders share no name: one has {before[0].name}, and the other "
            f"{after[0].name}. Give a patient's recording, or subfolder, the same name in both."
        )
    visits = [own[patient] for patient in paired for own in (earlier, later)]
    prediction = predict_visits(visits, model, replace(settings, takes_descriptors=True), progress)
    tables = []
    for patient, visit in sorted((later | earlier).items()):
        try:
            if patient not in paired:
                other = after[0] if patient in earlier else before[0]
                raise NotComparable(f"no recording of the same name in {other.name.parent}")
            first = 2 * paired.index(patient)
            table = compare_visits(prediction, first, first + 1, in_cohort=True)
        except NotComparable as error:
            table = pd.DataFrame({"warning": [f"not compared: {error}"]})
        name = visit.name.name if visit.name.is_dir() else visit.name.stem
        tables.append(table.assign(patient=name.strip()))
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
        # With few patients, a t interval can reach beyond any change that the scale allows.
        largest = SCALES[scale].highest if scale in SCALES else np.inf
        noise = patients["smallest_change"]
        rows.append(
            {
                "scale": scale,
                "n": n,
                "before": patients["before"].mean(),
                "after": patients["after"].mean(),
                "difference": mean,
                "low": np.maximum(mean - margin, -largest),
                "high": np.minimum(mean + margin, largest),
                "effect_size": mean / sd if sd > 0 else np.nan,
                "improved": np.nan if scale == CPPS else (differences < -noise).mean(),
                "worsened": np.nan if scale == CPPS else (differences > noise).mean(),
            }
        )
    return pd.DataFrame(rows)


def one_visit(path: Path, visits: Visits) -> NamedFiles:
    """The files of one visit: a recording, or a folder that the user declares to be one visit."""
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


def patients_in(folder: Path) -> list[NamedFiles]:
    """A visit for each recording directly in the folder, and for each subfolder."""
    if folder.is_file():
        raise DaltError(f"{folder} is a file. --cohort takes two folders of patients.")
    entries: dict[Path, list[Path]] = {}
    for file in find_recordings([folder]):
        entries.setdefault(folder / file.relative_to(folder).parts[0], []).append(file)
    for patient, files in entries.items():
        if len(folders := sorted({file.parent for file in files})) > 1:
            raise DaltError(
                f"{patient} should be one patient's visit, but has recordings in both {folders[0]} "
                f"and {folders[1]}. Give each patient one file, or one folder, in {folder}."
            )
    return list(entries.items())


def _by_patient(visits: Sequence[Visit]) -> dict[str, Visit]:
    """Key a cohort's visits by patient, which is the file's or folder's name in lower case."""
    patients: dict[str, Visit] = {}
    for visit in visits:
        first = patients.setdefault(plain_name(visit.name.name).strip(), visit)
        if first is not visit:
            raise DaltError(f"{first.name} and {visit.name} name one patient. Keep only one.")
    return patients


def compare_visits(
    prediction: Prediction, first: int, second: int, *, in_cohort: bool = False
) -> pd.DataFrame:
    """The change in ratings between two visits, both rated from the tasks that they share."""
    pair = [prediction.visits[first], prediction.visits[second]]
    refusals = [prediction.refusals[row] for row in (first, second) if row in prediction.refusals]
    if refusals:
        sentences = [f"{refusal.file} has no rating: {refusal.reason}." for refusal in refusals]
        sentences += dict.fromkeys(refusal.advice for refusal in refusals if refusal.advice)
        raise NotComparable(" ".join(sentences))
    measured = list(prediction.voices.visits)
    voices = prediction.voices.take(np.array([measured.index(visit) for visit in pair]))
    is_same_audio = len(set(voices.digests)) == 1
    if is_same_audio and in_cohort:  # its change of 0 would pull the cohort's mean towards 0
        raise NotComparable(SAME_AUDIO)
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
    if in_cohort:
        table = pd.concat([table, _cpps(voices)], ignore_index=True)
    table["difference"] = table["after"] - table["before"]
    table["low"] = table["difference"] - table["smallest_change"]
    table["high"] = table["difference"] + table["smallest_change"]

    notes = [SAME_AUDIO] if is_same_audio else []
    for row in prediction.table.loc[[first, second]].itertuples():
        if row.left_out:
            notes.append(f"{row.file}: other sound was left out at {row.left_out}")
        if row.warning:
            notes.append(f"{row.file}: {row.warning}")
    return table.assign(warning="; ".join(notes))[COLUMNS]


def _cpps(voices: Voices) -> pd.DataFrame:
    """Two visits' cepstral peak prominence, from their sentences or else from their only vowel."""
    task = SENTENCES if voices.has_sentences.all() else VOWELS
    before, after = voices.descriptors(["cpps_db_mean"], task)[:, 0]
    for visit in voices.visits:
        n_vowels = sum(part.is_vowel for take in visit.takes for part in take.parts)
        if task == VOWELS and n_vowels > 1:
            before = after = np.nan
    return pd.DataFrame({"scale": [CPPS], "before": before, "after": after, "basis": task})
