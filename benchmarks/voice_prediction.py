"""How long the voice commands take, how they scale, and how well the ratings hold.

    python -m benchmarks.voice_prediction time PVQD      evaluate and predict, as a user runs them
    python -m benchmarks.voice_prediction predict PVQD   predict on 30 visits, with nothing cached
    python -m benchmarks.voice_prediction scale          300 against 3,000 simulated voices
    python -m benchmarks.voice_prediction robust PVQD    rooms, noise and codecs never trained on
    python -m benchmarks.voice_prediction sites PVQD     a site left out, and adapted to
    python -m benchmarks.voice_prediction rated PVQD     how many takes need no table of segments
    python -m benchmarks.voice_prediction speakers PVQD  a clinician, spliced in

PVQD is a folder with the audio and the ratings.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from benchmarks import voice_ratings, voice_speakers
from benchmarks.commands import run_dalt
from dalt_eval.base import places
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.cli.printing import show
from dalt_eval.voice.agreement import agreement_table
from dalt_eval.voice.evaluation.evaluate import Validation, evaluate
from dalt_eval.voice.model.measuring import EMBEDDING_SIZE
from dalt_eval.voice.recordings.files import read_voice
from dalt_eval.voice.reference import reference_scores
from dalt_eval.voice.training import train_model
from scripts.train_voice_model import pvqd_audio
from simulators.voices import simulated_data, with_simulated_copies

SIZES = (300, 3_000)
N_VISITS = 30


def run(*arguments: object, statuses: Collection[int] = (0,)) -> dict[str, float]:
    cost = run_dalt("voice", *arguments, statuses=statuses)
    return {"wall_s": cost.wall_seconds, "cpu_s": cost.cpu_seconds, "peak_mb": cost.peak_megabytes}


def time_predict(pvqd: Path, scratch: Path) -> pd.DataFrame:
    """Rate visits from all of PVQD's sites. A refused one makes the exit code 1."""
    files, csv = pvqd_audio(pvqd), scratch / "predicted.csv"
    files = files[:: max(1, len(files) // N_VISITS)][:N_VISITS]
    cost = run("predict", *files, "--csv", csv, statuses=(0, 1))
    audio_s = sum(soundfile.info(file).duration for file in files)
    n_rated = pd.read_csv(csv)["severity"].count()
    return pd.DataFrame([{"visits": len(files), "rated": n_rated, "audio_s": audio_s} | cost])


def time_commands(pvqd: Path, cache: Path, n_files: int, scratch: Path) -> pd.DataFrame:
    voice_ratings.load(pvqd, cache)
    files = pvqd_audio(pvqd)
    soundfile.write(
        long := scratch / "long.flac",
        np.resize(read_voice(files[0]).samples / 4, 600 * SAMPLE_RATE),
        SAMPLE_RATE,
    )
    inputs = {"one file": files[:1], f"{n_files} files": files[:n_files], "ten minutes": [long]}
    rows, parts = {}, scratch / "parts.csv"
    for name, audio in inputs.items():
        rows[f"segment {name}"] = run("segment", *audio, "--csv", parts, "--overwrite")
        # The long file repeats its sentences, so only its last ones would be rated.
        parts.write_text(parts.read_text().replace(",other,", ",sentence,"))
        for options in ([], ["--acoustic-only"]):
            command = f"predict {name} --segments {' '.join(options)}"
            rows[command] = run("predict", *audio, "--segments", parts, *options)
    rows["predict one file"] = run("predict", files[0])
    data = ["--audio", *files, "--ratings", pvqd, "--cache", cache]
    rows["train, cached"] = run("train", *data, "--output", scratch / "model")
    rows["evaluate, cached"] = run("evaluate", *data, "--output-folder", scratch / "results")
    return pd.DataFrame(rows).T.reset_index(names="command")


def scale(only: str | None) -> pd.DataFrame:
    """On one core, from simulated measurements. Measuring audio is one step a file."""
    jobs: dict[str, Callable] = {
        "agreement": lambda data: agreement_table(data.ratings),
        "reference": lambda data: reference_scores(data.ratings),
        "train": train_model,
        "evaluate": lambda data: evaluate(data, Validation(1, 2), jobs=1),
    }
    rows = {name: dict[str, float]() for name in jobs if only in (None, name)}
    for n in SIZES:
        data = with_simulated_copies(simulated_data(n, width=EMBEDDING_SIZE))
        one_site = replace(data.ratings, recordings=data.ratings.recordings.assign(site=""))
        for name, row in rows.items():
            if name == "train":  # tracing slows the small steps of the others
                tracemalloc.start()
            start = time.process_time()
            jobs[name](replace(data, ratings=one_site))
            row[f"cpu_s at {n}"] = time.process_time() - start
            row[f"peak_mb at {n}"] = tracemalloc.get_traced_memory()[1] / 2**20 or np.nan
            tracemalloc.stop()
    table = pd.DataFrame(rows).T
    table["time ratio"] = table[f"cpu_s at {SIZES[1]}"] / table[f"cpu_s at {SIZES[0]}"]
    return table.reset_index(names="job")


def main() -> None:
    parts = {
        "time": time_commands,
        "robust": voice_ratings.robustness,
        "sites": voice_ratings.sites,
        "rated": voice_speakers.rated,
        "speakers": voice_speakers.speakers,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=[*parts, "predict", "scale"])
    parser.add_argument("pvqd", nargs="?", type=Path, default=places.PVQD)
    parser.add_argument("--cache", type=Path, default=places.CACHE / "voice")
    parser.add_argument("--files", type=int, default=40)
    parser.add_argument("--only", help="One job of `scale`, such as train.")
    options = parser.parse_args()
    if options.part == "scale":
        show(scale(options.only), title="Simulated voices", digits=2)
        return
    with tempfile.TemporaryDirectory() as scratch:
        if options.part == "predict":
            table = time_predict(options.pvqd, Path(scratch))
        else:
            table = parts[options.part](options.pvqd, options.cache, options.files, Path(scratch))
    show(table, digits=2)


if __name__ == "__main__":
    main()
