"""How far a second voice moves severity: the part `speakers` of voice_prediction.

Voiceprints are fitted on two thirds of PVQD. The others' takes are rated as a user's are, alone and
with a healthy speaker of the same site spliced in; every other pair shares a noisy room.
"""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import soundfile
from scipy import signal

from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.voice.acoustics import read_voice
from dalt_eval.voice.model import measuring, second_voice
from dalt_eval.voice.prediction import predict
from scripts.train_voice_model import pvqd_severity
from scripts.voiceprints import fit_voiceprints
from simulators import conditions
from simulators.takes import ALONE, takes

HEALTHY, DISORDERED = 25, 35  # severity
HARM = 5  # points of severity


def speakers(pvqd: Path, cache: Path, n_files: int, scratch: Path) -> pd.DataFrame:
    severity = pvqd_severity(pvqd)
    test = severity[::3].dropna()
    maps = fit_voiceprints(severity.drop(severity.index[::3]))
    cases = pd.DataFrame(_write_takes(test, scratch), columns=["file", "patient", "take"])
    with patch.object(second_voice, "voiceprints", lambda: maps):
        found = [_outcomes(cases, kind) for kind in maps]
    table = pd.concat(found)
    table["voice"] = np.where(test[table["patient"]] > DISORDERED, "disordered", "near normal")
    return table.groupby(["model", "take", "voice"]).apply(_summary).reset_index()


def _write_takes(severity: pd.Series, scratch: Path) -> list[tuple[Path, Path, str]]:
    rows, healthy = [], severity.index[severity < HEALTHY]
    for number, patient in enumerate(severity.index):
        random, others = np.random.default_rng(number), healthy.drop(patient, errors="ignore")
        near = [file for file in others if file.name[:2].upper() == patient.name[:2].upper()]
        clinician = read_voice(random.choice(near or others)).samples
        gain = 10 ** (random.uniform(-9, 3) / 20)
        echo = conditions.room(signal.unit_impulse(SAMPLE_RATE), 0.4, 0.4, random)
        for name, samples in takes(read_voice(patient).samples, gain * clinician).items():
            if number % 2:
                samples = signal.oaconvolve(samples, echo)[: len(samples)]
                samples = conditions.with_noise(samples, conditions.fan(len(samples), random), 25)
            rows.append((scratch / f"{len(rows)}.flac", patient, name))
            soundfile.write(rows[-1][0], conditions.within_range(samples), SAMPLE_RATE)
    return rows


def _outcomes(cases: pd.DataFrame, kind: str) -> pd.DataFrame:
    """`moved` is against the same sounds of the patient, with nothing left out."""
    settings = measuring.Measuring(kind == "acoustic", jobs=1)
    rated = predict(list(cases["file"]), settings=settings).table
    is_refused = rated["warning"].str.contains("two people|more like a noise")
    is_cut, usual = rated["left_out"].fillna("") != "", rated["severity"].copy()
    if (again := (is_refused | is_cut) & ~cases["take"].isin(ALONE)).any():
        with patch.object(measuring, "second_voice", lambda *heard: np.zeros(1, bool)):
            uncut = predict(list(cases["file"][again]), settings=settings).table
        usual[again] = uncut["severity"].to_numpy()
    usual.index = pd.MultiIndex.from_frame(cases[["patient", "take"]])
    alone = usual.reindex([*zip(cases["patient"], cases["take"].replace(ALONE), strict=True)])
    moved = (rated["severity"] - alone.to_numpy()).abs()
    return cases.assign(model=kind, refused=is_refused, cut=is_cut, moved=moved)


def _summary(own: pd.DataFrame) -> pd.Series:
    is_harmed = own["moved"] > HARM
    counts = {
        "takes": len(own),
        "refused": own["refused"].sum(),
        "cut": own["cut"].sum(),
        f"cut, moved over {HARM}": (is_harmed & own["cut"]).sum(),
        f"kept whole, moved over {HARM}": (is_harmed & ~own["cut"]).sum(),
        f"moved over {3 * HARM}": (own["moved"] > 3 * HARM).sum(),
    }
    return pd.Series(counts)
