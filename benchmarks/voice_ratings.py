"""How severity holds on PVQD: the parts `robust` and `sites` of voice_prediction."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.voice.model.dataset import RatedVoices, load_rated_voices, with_copies
from dalt_eval.voice.model.measuring import Measuring, measure_voices
from dalt_eval.voice.model.task_audio import levelled
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.rating import rate_or_refuse
from dalt_eval.voice.recordings.files import read_voice
from dalt_eval.voice.recordings.visits import Visit, find_visits
from dalt_eval.voice.scales import SEVERITY
from dalt_eval.voice.training import adapt_model, fit_model
from scripts.train_voice_model import pvqd_audio, pvqd_ratings
from simulators import conditions
from simulators.takes import Speaker

N_ADAPTED, N_DRAWS = 30, 20


def load(pvqd: Path, cache: Path) -> tuple[RatedVoices, pd.Series]:
    settings = Measuring(cache=cache)
    data = load_rated_voices(find_visits(pvqd_audio(pvqd)), pvqd_ratings(pvqd), settings)
    return with_copies(data, settings), data.consensus([SEVERITY])[SEVERITY]


def without(data: RatedVoices, rows: np.ndarray) -> dict[str, VoiceModel]:
    """The default and the acoustic model of severity, trained without these rows."""
    consensus = data.consensus([SEVERITY])
    consensus.iloc[rows] = np.nan
    model = fit_model(data, consensus, data.rater_sd([SEVERITY])).model
    return {"encoder": model, "acoustic": model.acoustic_only()}


def altered_files(data: RatedVoices, truth: pd.Series, n_files: int, scratch: Path) -> tuple:
    """Choose rows from all along the scale, and write each one's audio under every condition."""
    ranked = truth.dropna().sort_values(kind="stable").index.to_numpy()
    rows = ranked[((np.arange(n_files) + 0.5) * len(ranked) / n_files).astype(int)]
    samples = {
        row: read_voice(data.voices.visits[row].name).samples for row in [*rows, *ranked[2:120:15]]
    }
    talk = []
    for row in ranked[2:120:15]:
        sentences = Speaker.of(samples[row], data.voices.visits[row].takes[0].parts).sentences
        talk.append(levelled(np.concatenate([levelled(own) for own in sentences.values()])))
    files: dict[str, list[Path]] = {}
    for row in rows:
        found = conditions.conditions(samples[row], talk)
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
        settings = model.set_up(Measuring(kind == "acoustic", cache, jobs=1))[1]
        for name, paths in files.items():
            visits = find_visits(paths)
            if kind == "acoustic":
                visits = [
                    _with_parts_of(data.voices.visits[r], v)
                    for r, v in zip(rows, visits, strict=True)
                ]
            voices, refusals = measure_voices(visits, settings)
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


def _with_parts_of(original: Visit, altered: Visit) -> Visit:
    """Declare an altered recording's parts, which are where the original's were."""
    take = replace(altered.takes[0], parts=original.takes[0].parts, is_declared=True)
    return replace(altered, takes=(take,))
