"""A second voice, spliced into PVQD: the part `speakers` of voice_prediction."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.voice_ratings import _speech, load
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.voice.acoustics import read_voice
from dalt_eval.voice.acoustics.frames import HOP
from dalt_eval.voice.acoustics.tasks import spans_of
from dalt_eval.voice.model import second_voice
from dalt_eval.voice.model.hearing import Hearing
from dalt_eval.voice.model.measuring import Measuring, load_embedder
from scripts.train_voice_model import VOICEPRINT_SHAPES, fit_voiceprint
from simulators import conditions

DISORDERED = 35  # severity


def speakers(pvqd: Path, cache: Path, n_files: int, scratch: Path) -> pd.DataFrame:
    """Voiceprints are fitted on two thirds of PVQD, and tried on the rest, alone and spliced."""
    data, truth = load(pvqd, cache, has_copies=False)
    site_of, random = data.ratings.recordings["site"].to_numpy(), np.random.default_rng(0)
    heard = [Hearing.of(read_voice(visit.name).samples, None) for visit in data.voices.visits]
    test = list(truth.dropna().index[::3])
    healthy = {
        row: talk
        for row in test
        if truth[row] < 25 and len(talk := _speech(heard[row].samples)) > 2
    }
    cases = [(row, "alone", heard[row], np.zeros(len(heard[row].both), bool)) for row in test]
    for number, row in enumerate(test):
        others = [other for other in healthy if other != row]
        other = random.choice([o for o in others if site_of[o] == site_of[row]] or others)
        cases.append((row, "spliced", *_spliced(heard[row], healthy[other], number, random)))
    found = []
    embedders = {"encoder": load_embedder(Measuring(), second_voice.DEPTH), "acoustic": None}
    for kind, embedder in embedders.items():
        known = [
            second_voice.pieces_of(h, embedder) for row, h in enumerate(heard) if row not in test
        ]
        projection = fit_voiceprint(known, *VOICEPRINT_SHAPES[kind])
        for row, case, hearing, is_other in cases:
            pieces = second_voice.pieces_of(hearing, embedder)
            patient = "disordered" if truth[row] > DISORDERED else "near normal"
            found.append((kind, case, patient, _outcome(pieces, projection, kind, is_other)))
    table = pd.DataFrame(found, columns=["model", "recording", "patient", "outcome"])
    return table.value_counts().unstack(fill_value=0).reset_index()


def _spliced(patient: Hearing, talk: list, number: int, random: np.random.Generator) -> tuple:
    """Two or four sentences in front, or three in between; every other time in one noisy room."""
    starts = [int(SAMPLE_RATE * start) for start, _ in spans_of(patient.both)]
    cuts = ([0] * 2, [0] * 4, sorted(random.choice(starts, 3)))[number % 3]
    gain, parts = 10 ** (random.uniform(-9, 3) / 20), np.split(patient.samples, cuts)
    turns = [part for k, own in enumerate(parts) for part in (own, gain * talk[k % len(talk)])][:-1]
    is_other = np.repeat(np.arange(len(turns)) % 2 == 1, [len(turn) for turn in turns])
    samples = np.concatenate(turns)
    if number % 2:
        samples = conditions.room(samples, 0.4, 0.4, random)
        samples = conditions.with_noise(samples, conditions.fan(len(samples), random), 25)
    return Hearing.of(samples.astype(np.float32), None), is_other[HOP::HOP]


def _outcome(
    pieces: second_voice.Pieces, projection: np.ndarray, kind: str, is_other: np.ndarray
) -> str:
    try:
        found = second_voice.other_pieces(pieces, projection, second_voice.LIMITS[kind])
    except second_voice.TwoVoices:
        return "refused"
    is_right = found == np.array([is_other[piece].mean() > 0.5 for piece in pieces.frames])
    if not found.any():
        return "kept whole"
    return (
        "cut rightly"
        if is_other.any() and np.average(is_right, 0, pieces.seconds) > 0.85
        else "cut wrongly"
    )
