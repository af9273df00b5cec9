"""How long the voice commands take, how they scale, and what a recording's conditions change.

    python -m benchmarks.voice_prediction time PVQD     evaluate and predict, as a user runs them
    python -m benchmarks.voice_prediction scale         300 against 3,000 simulated voices
    python -m benchmarks.voice_prediction robust PVQD   noise, rooms, MP3, float32, single tasks

PVQD is a folder with `audio/` and `ratings/`.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr
from scipy import signal

from benchmarks.commands import run_dalt
from dalt_eval.base import places
from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, SAMPLE_RATE, Samples, find_audio
from dalt_eval.base.choices import Dtype
from dalt_eval.cli.printing import show
from dalt_eval.voice.acoustics import analyse_frames, read_voice
from dalt_eval.voice.acoustics.tasks import excerpt, spans_of, task_frames
from dalt_eval.voice.agreement import agreement_table
from dalt_eval.voice.evaluation.evaluate import Validation, evaluate
from dalt_eval.voice.model.dataset import load_rated_voices, train_model
from dalt_eval.voice.model.measuring import EMBEDDING_SIZE, Measuring, Voices, measure_voices
from dalt_eval.voice.model.voice_model import VoiceModel, fit_model
from dalt_eval.voice.prediction import warning, why_not_rated
from dalt_eval.voice.ratings import read_ratings
from dalt_eval.voice.reference import reference_scores
from dalt_eval.voice.scales import SEVERITY
from simulators.voices import simulated_data

SIZES = (300, 3_000)
REVERBERATION_S = 0.4


def run(*arguments: object) -> dict[str, float]:
    cost = run_dalt("voice", *arguments)
    return {"wall_s": cost.wall_seconds, "cpu_s": cost.cpu_seconds, "peak_mb": cost.peak_megabytes}


def time_commands(pvqd: Path, cache: Path, n_files: int, scratch: Path) -> pd.DataFrame:
    files = find_audio(pvqd / "audio")
    measure_voices(files, Measuring(cache=cache))
    joined = np.concatenate([read_voice(file).samples for file in files[:40]]) / 4
    soundfile.write(long := scratch / "long.flac", joined[: 600 * SAMPLE_RATE], SAMPLE_RATE)
    inputs = {"one file": files[:1], f"{n_files} files": files[:n_files], "ten minutes": [long]}
    rows = {
        f"predict {name} {' '.join(options)}": run("predict", *audio, *options)
        for name, audio in inputs.items()
        for options in ([], ["--acoustic-only"])
    }
    data = ["--audio", pvqd / "audio", "--ratings", pvqd / "ratings", "--cache", cache]
    rows["train, cached"] = run("train", *data, "--output", scratch / "model")
    rows["evaluate, cached"] = run("evaluate", *data, "--output-folder", scratch / "results")
    return pd.DataFrame(rows).T.reset_index(names="command")


def scale() -> pd.DataFrame:
    """On one core, from simulated measurements. Measuring audio is one step a file."""
    jobs: dict[str, Callable] = {
        "agreement": lambda data: agreement_table(data.ratings),
        "reference": lambda data: reference_scores(data.ratings),
        "train": train_model,
        "evaluate": lambda data: evaluate(data, Validation(1, 2), jobs=1),
    }
    rows = {name: dict[str, float]() for name in jobs}
    for n in SIZES:
        data = simulated_data(n, width=EMBEDDING_SIZE)
        one_site = replace(data.ratings, recordings=data.ratings.recordings.assign(site=""))
        for name, job in jobs.items():
            start = time.process_time()
            job(replace(data, ratings=one_site))
            rows[name][f"cpu_s at {n}"] = time.process_time() - start
        for name in ("agreement", "train"):  # apart, since tracing slows small steps
            tracemalloc.start()
            jobs[name](data)
            rows[name][f"peak_mb at {n}"] = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
    table = pd.DataFrame(rows).T
    table["time ratio"] = table[f"cpu_s at {SIZES[1]}"] / table[f"cpu_s at {SIZES[0]}"]
    return table.reset_index(names="job")


def conditions(samples: Samples) -> Iterator[tuple[str, Samples, int, str]]:
    """Each with its sample rate and file type."""
    random, level = np.random.default_rng(0), 10 ** (DEFAULT_LEVEL_DBFS / 20)
    yield "float32", samples, SAMPLE_RATE, "wav"
    yield "5 s of silence around", np.pad(samples, 5 * SAMPLE_RATE + 123), SAMPLE_RATE, "wav"
    yield "MP3", soxr.resample(samples, SAMPLE_RATE, 44_100), 44_100, "mp3"
    yield "8 kHz", soxr.resample(samples, SAMPLE_RATE, 8_000), 8_000, "wav"
    _, vowels, sentences = task_frames(analyse_frames(samples), None)
    for name, mask in (("sentences only", sentences), ("vowels only", vowels)):
        yield name, excerpt(samples, spans_of(mask)), SAMPLE_RATE, "wav"
    noise = signal.lfilter([1], [1, -0.9], random.normal(size=len(samples)))
    for snr_db in (30, 20, 15):
        noisy = samples + noise / noise.std() * level * 10 ** (-snr_db / 20)
        yield f"noise at {snr_db} dB SNR", noisy, SAMPLE_RATE, "wav"
    time_s = np.arange(int(REVERBERATION_S * SAMPLE_RATE)) / SAMPLE_RATE
    tail = random.normal(size=len(time_s)) * 10 ** (-3 * time_s / REVERBERATION_S)
    room = np.r_[1, 0.5 * tail / np.linalg.norm(tail)]  # 6 dB below the direct sound
    yield "a room", signal.oaconvolve(samples, room), SAMPLE_RATE, "wav"


def robustness(pvqd: Path, cache: Path, n_files: int, scratch: Path) -> pd.DataFrame:
    """Recordings spread over severity, rated by a model trained on all the others."""
    settings = Measuring(cache=cache)
    data = load_rated_voices([pvqd / "audio"], read_ratings([pvqd / "ratings"]), settings)
    truth, rater_sd = (
        t.reset_index(drop=True) for t in (data.consensus([SEVERITY]), data.rater_sd([SEVERITY]))
    )
    ranked = truth[data.voices.has_vowels].dropna().sort_values(SEVERITY).index.to_numpy()
    test = ranked[np.linspace(0, len(ranked) - 1, n_files).astype(int)]
    train = np.setdiff1d(truth.index, test)
    full = fit_model(
        data.voices.take(train), truth.loc[train], rater_sd.loc[train], data.speakers[train]
    )
    files: dict[str, list[Path]] = {}
    for row in test:
        for name, samples, rate, kind in conditions(read_voice(data.voices.files[row]).samples):
            soundfile.write(file := scratch / f"{name} {row}.{kind}", samples / 2, rate)
            files.setdefault(name, []).append(file)
    measured = {"as recorded": data.voices.take(test)}
    for name, paths in files.items():
        dtype = Dtype.FLOAT32 if name == "float32" else Dtype.AUTO
        measured[name], refusals = measure_voices(paths, replace(settings, dtype=dtype))
        assert not refusals, refusals
    return _changes(full, measured, truth[SEVERITY].to_numpy()[test])


def _changes(full: VoiceModel, measured: dict[str, Voices], panel: np.ndarray) -> pd.DataFrame:
    """The errors are those of the recordings that were not refused."""
    rows = []
    for kind, model in (("encoder", full), ("acoustic", full.acoustic_only())):
        usual = model.rate(measured["as recorded"])[SEVERITY]
        for name, voices in measured.items():
            rated = model.rate(voices)
            given = [row for row in rated.index if not why_not_rated(voices, rated, row)]
            change = (rated[SEVERITY] - usual)[given]
            rows.append(
                {"model": kind, "condition": name, "refused": len(panel) - len(given)}
                | {"flagged": sum(bool(warning(voices, rated, row)) for row in given)}
                | {"MAE": (rated[SEVERITY] - panel)[given].abs().mean()}
                | {"mean change": change.mean(), "largest change": change.abs().max()}
            )
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["time", "scale", "robust"])
    parser.add_argument("pvqd", nargs="?", type=Path, default=places.PVQD)
    parser.add_argument("--cache", type=Path, default=places.CACHE / "voice")
    parser.add_argument("--files", type=int, default=16)
    options = parser.parse_args()
    if options.part == "scale":
        show(scale(), title="Simulated voices", digits=2)
        return
    measure = time_commands if options.part == "time" else robustness
    with tempfile.TemporaryDirectory() as scratch:
        show(measure(options.pvqd, options.cache, options.files, Path(scratch)), digits=2)


if __name__ == "__main__":
    main()
