"""Whether a rating is the patient's: the parts `rated` and `speakers` of voice_prediction.

PVQD's speakers are split in two halves. Each half is tested with templates, and a model, that were
fitted on the other half.
"""

from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import soundfile
from scipy import signal

from benchmarks import voice_ratings
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.resources import RHYME_AUDIO
from dalt_eval.voice.model import recognition
from dalt_eval.voice.model.measuring import Measuring
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.rating import predict_visits
from dalt_eval.voice.recordings.files import find_recordings, read_voice
from dalt_eval.voice.recordings.visits import Take, Visit
from scripts.fit_voice_templates import fit_templates, load_material
from scripts.train_voice_model import pvqd_severity
from simulators import conditions
from simulators.takes import ORDERS, Speaker, spliced

HEALTHY, DISORDERED = 20, 35  # the highest severity of a clinician, and the lowest of a patient
MAX_ERROR = 8  # points of severity
N_TAKES = 100  # in each order
N_WORDS = 20  # in a clinician's talk


def rated(pvqd: Path, cache: Path, n_files: int, scratch: Path) -> pd.DataFrame:
    """How many of PVQD's takes get a rating with no table, and how many of their first vowels."""
    severity, rows = pvqd_severity(pvqd), []
    for speakers, model in _halves(pvqd, cache):
        takes = {("whole takes", file): file for file in speakers}
        for file, speaker in speakers.items():
            if speaker.vowels:
                takes["trimmed vowels", file] = _saved(scratch / file.name, speaker.vowels[0])
        ratings = _severity([Take(path) for path in takes.values()], model, cache)
        for (kind, file), rating in zip(takes, ratings, strict=True):
            rows.append((kind, "all", np.isfinite(rating)))
            if severity[file] >= 70:
                rows.append((kind, "severe", np.isfinite(rating)))
    table = pd.DataFrame(rows, columns=["takes", "voices", "is_rated"])
    counts = table.groupby(["takes", "voices"])["is_rated"].agg(n="size", rated="sum", share="mean")
    return counts.reset_index()


def speakers(pvqd: Path, cache: Path, n_files: int, scratch: Path) -> pd.DataFrame:
    """A healthy speaker is spliced into patients' takes, half of them in a simulated noisy room.

    The error is against the rating of the same take with the patient's true parts declared.
    """
    severity, random, tables = pvqd_severity(pvqd), np.random.default_rng(0), []
    words = find_recordings([RHYME_AUDIO])
    for half, model in _halves(pvqd, cache):
        usable = [file for file, own in half.items() if own.vowels and len(own.sentences) > 4]
        patients = [half[file] for file in usable if severity[file] >= DISORDERED]
        clinicians = [half[file] for file in usable if severity[file] <= HEALTHY]
        for order in ORDERS:
            unmarked, declared = [], []
            for number in range(N_TAKES // 2):
                clinician = random.choice(clinicians)
                # Half of the prompts are CAPE-V sentences, which are hardest to tell from the task.
                talk = list(clinician.sentences.values())
                if number % 4 >= 2:
                    talk = [read_voice(file).samples for file in random.choice(words, N_WORDS)]
                patient = patients[number % len(patients)]
                pieces = order(patient, clinician, np.concatenate(talk), random)
                samples, parts = spliced(pieces, random)
                if number % 2:
                    samples = _in_a_room(samples, random)
                path = _saved(scratch / f"{number}.flac", samples)
                unmarked.append(Take(path))
                declared.append(Take(path, parts=tuple(parts), is_declared=True))
            ratings = _severity(unmarked, model, cache)
            is_rated, truth = np.isfinite(ratings), np.full(len(ratings), np.nan)
            truth[is_rated] = _severity(np.array(declared)[is_rated], model, cache)
            name, errors = order.__name__.replace("_", " "), np.abs(ratings - truth)
            tables.append(pd.DataFrame({"order": name, "is_rated": is_rated, "error": errors}))
    by_order = pd.concat(tables).groupby("order", sort=False)
    return by_order.agg(
        takes=("is_rated", "size"),
        rated=("is_rated", "sum"),
        off_by_over_8=("error", lambda errors: (errors > MAX_ERROR).sum()),
        largest_error=("error", "max"),
    ).reset_index()


def _halves(pvqd: Path, cache: Path) -> Iterator[tuple[dict[Path, Speaker], VoiceModel]]:
    """Each half's speakers, with a model that lacks them. Meanwhile the templates lack them too."""
    material = load_material(pvqd, cache)
    data, _ = voice_ratings.load(pvqd, cache)
    files = list(material.speakers)
    for tested, fitted in ((files[::2], files[1::2]), (files[1::2], files[::2])):
        templates = fit_templates(material, fitted)
        rows = [row for row, visit in enumerate(data.voices.visits) if visit.name in tested]
        model = voice_ratings.without(data, np.array(rows))["encoder"]
        half = {}
        for file in tested:
            take = material.speakers[file][0]
            parts = recognition.parts_of(take.numbers, np.float32(take.values), templates)
            half[file] = Speaker.of(read_voice(file).samples, parts)
        with patch.object(recognition, "shipped_templates", return_value=templates):
            yield half, model


def _severity(takes: list[Take], model: VoiceModel, cache: Path) -> np.ndarray:
    if not len(takes):
        return np.zeros(0)
    model, settings = model.set_up(Measuring(cache=cache))
    visits = [Visit(take.path, (take,)) for take in takes]
    return predict_visits(visits, model, settings).table["severity"].to_numpy(float)


def _in_a_room(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    echo = conditions.room(signal.unit_impulse(SAMPLE_RATE), 0.4, 0.4, random)
    samples = signal.oaconvolve(samples, echo)[: len(samples)]
    return conditions.with_noise(samples, conditions.fan(len(samples), random), 25)


def _saved(path: Path, samples: np.ndarray) -> Path:
    soundfile.write(path, conditions.within_range(samples), SAMPLE_RATE)
    return path
