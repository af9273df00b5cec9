"""How severity holds on PVQD: the parts `robust`, `sites` and `speakers` of voice_prediction."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.voice.acoustics import read_voice
from dalt_eval.voice.acoustics.frames import HOP
from dalt_eval.voice.acoustics.tasks import excerpt, spans_of
from dalt_eval.voice.model import second_voice
from dalt_eval.voice.model.dataset import RatedVoices, load_rated_voices, with_copies
from dalt_eval.voice.model.hearing import Hearing, levelled
from dalt_eval.voice.model.measuring import Measuring, Order, load_embedder, measure_voices
from dalt_eval.voice.model.visits import find_visits
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.prediction import rate_or_refuse
from dalt_eval.voice.scales import SEVERITY
from dalt_eval.voice.training import adapt_model, fit_model
from scripts.train_voice_model import VOICEPRINT_SHAPES, fit_voiceprint, pvqd_audio, pvqd_ratings
from simulators import conditions

N_ADAPTED, N_DRAWS = 30, 20
DISORDERED = 35  # severity


def load(pvqd: Path, cache: Path, *, has_copies: bool = True) -> tuple[RatedVoices, pd.Series]:
    settings = Measuring(cache=cache)
    data = load_rated_voices(find_visits(pvqd_audio(pvqd)), pvqd_ratings(pvqd), settings)
    return with_copies(data, settings) if has_copies else data, data.consensus([SEVERITY])[SEVERITY]


def without(data: RatedVoices, rows: np.ndarray) -> dict[str, VoiceModel]:
    consensus = data.consensus([SEVERITY])
    consensus.iloc[rows] = np.nan
    model = fit_model(data, consensus, data.rater_sd([SEVERITY])).model
    return {"encoder": model, "acoustic": model.acoustic_only()}


def altered_files(data: RatedVoices, truth: pd.Series, n_files: int, scratch: Path) -> tuple:
    """Rows spread over severity, and their files by condition. The talk is of eight voices."""
    ranked = truth.dropna().sort_values(kind="stable").index.to_numpy()
    rows = ranked[((np.arange(n_files) + 0.5) * len(ranked) / n_files).astype(int)]
    samples = {
        row: read_voice(data.voices.visits[row].name).samples for row in [*rows, *ranked[2:120:15]]
    }
    talk = [_speech(samples[row]) for row in ranked[2:120:15]]
    files: dict[str, list[Path]] = {}
    for row in rows:
        found = conditions.conditions(samples[row], [levelled(np.concatenate(own)) for own in talk])
        for number, (name, changed) in enumerate(found.items()):
            soundfile.write(file := scratch / f"{row}_{number}.flac", changed, SAMPLE_RATE)
            files.setdefault(name, []).append(file)
    return rows, files


def robustness(pvqd: Path, cache: Path, n_files: int, scratch: Path) -> pd.DataFrame:
    """Rated by a model trained on all other recordings. Changes are of those not refused."""
    data, truth = load(pvqd, cache)
    rows, files = altered_files(data, truth, n_files, scratch)
    found = []
    for kind, model in without(data, rows).items():
        usual = model.rate(data.voices)[SEVERITY]
        settings = Measuring(kind == "acoustic", cache, jobs=1, describes=False)
        for name, paths in files.items():
            voices, refusals = measure_voices([*map(Order, find_visits(paths))], settings)
            rated = rate_or_refuse(model, voices)[0].reindex(columns=_COLUMNS)
            rated.index = np.delete(rows, list(refusals))[rated.index.to_numpy(int)]
            change = (rated[SEVERITY] - usual).dropna()
            found.append(
                {"model": kind, "condition": name, "rated": f"{len(rated)} of {len(rows)}"}
                | {"mean change": change.abs().mean(), "bias": change.mean()}
                | {"largest": change.abs().max()}
                | _scores(rated, truth)
            )
    return pd.DataFrame(found)


def sites(pvqd: Path, cache: Path, n_files: int, scratch: Path) -> pd.DataFrame:
    """Each site is left out. Those large enough then adapt the model, and test it on the rest."""
    data, truth = load(pvqd, cache)
    site_of, random, rated = (
        data.ratings.recordings["site"].to_numpy(),
        np.random.default_rng(0),
        {},
    )
    halves = (
        data.copies.voices.take(data.copies.is_half),
        data.copies.originals[data.copies.is_half],
    )
    for site in sorted(set(site_of)):
        rows = np.flatnonzero((site_of == site) & truth.notna())
        for kind, model in without(data, np.flatnonzero(site_of == site)).items():
            whole, half = model.rate(data.voices), model.rate(halves[0])
            half.index = halves[1][half.index]
            found = [("all sites", whole, rows), ("all sites, half of each take", half, rows)]
            for _ in range(N_DRAWS if len(rows) > N_ADAPTED + 10 else 0):
                given, rest = np.split(random.permutation(rows), [N_ADAPTED])
                adapted = adapt_model(model, _part(data, given)).model.rate(data.voices)
                found += [("large sites", whole, rest), ("large sites, adapted", adapted, rest)]
            for name, ratings, own in found:
                rated.setdefault((kind, name), []).append(ratings[ratings.index.isin(own)])
    scores = {key: _scores(pd.concat(parts), truth) for key, parts in rated.items()}
    return pd.DataFrame(scores).T.sort_index().reset_index(names=["model", "left out"])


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


_COLUMNS = [SEVERITY, f"{SEVERITY}_low", f"{SEVERITY}_high"]


def _scores(rated: pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    (ratings, low, high), own = rated[_COLUMNS].to_numpy(float).T, truth[rated.index].to_numpy()
    scores = {
        "MAE": np.abs(ratings - own),
        "covered": (low <= own) & (own <= high),
        "width": high - low,
    }
    return pd.DataFrame(scores).mean().to_dict()


def _part(data: RatedVoices, rows: np.ndarray) -> RatedVoices:
    ratings = data.ratings.of_recordings(data.ratings.recordings.index[rows])
    ratings = replace(
        ratings, scores=ratings.scores.query("scale == @SEVERITY"), means=ratings.means[:0]
    )
    return RatedVoices(data.voices.take(rows), ratings, data.speakers[rows])


def _speech(samples: np.ndarray) -> list[np.ndarray]:
    spans = spans_of(Hearing.of(samples, None).tasks[1])
    return [levelled(excerpt(samples, [span])) for span in spans if span[1] - span[0] > 1]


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
