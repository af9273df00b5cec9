"""The time and memory of everything around a model's arithmetic, at 1,152 and 11,520 trials.

    uv run python -m benchmarks.waits

The audio is the bundled rhyme words, each under many names and made unique by faint noise. First
runs are of `ear`, with its real weights. The stored answers of the twelve models are simulated.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import chdir
from itertools import cycle
from pathlib import Path
from unittest import mock

import pandas as pd
import soundfile

from benchmarks import anonymize
from benchmarks.commands import Cost, run_dalt
from dalt_eval.asr.panel import Panel
from dalt_eval.base import places
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED
from dalt_eval.base.errors import Problems
from dalt_eval.base.settings import Settings
from dalt_eval.cli.printing import show
from dalt_eval.resources import RHYME_AUDIO
from dalt_eval.take import take_the_test
from dalt_eval.trials.clips import Clips
from dalt_eval.trials.english_dalt import RECORDINGS_PER_WORD
from dalt_eval.trials.material import gather
from simulators.random_models import save_tiny
from simulators.stand_ins import WORDS, FakeBackend, hex_id, noise, write_clip

# This program runs a command, and exits when the first batch reaches the model.
UNTIL_FIRST_BATCH = """
import os
from dalt_backends.families.ear import EarFamily
from dalt_eval.cli.main import dalt

def load(*arguments, load=EarFamily.load):
    backend = load(*arguments)
    backend.score = lambda requests: os._exit(0)
    return backend

EarFamily.load = load
dalt()
"""

type Row = dict[str, object]


def main() -> None:
    helps = [run_dalt("--help") for _ in range(5)]
    rows = [_row("--help", 0, min(helps, key=lambda cost: cost.wall_seconds))]
    # A corpus that was fetched into the working directory would be taken for the design.
    with tempfile.TemporaryDirectory() as name, chdir(name):
        scratch = Path(name)
        rows.append(_row("--demo", 72, run_dalt("take-the-test", "--demo", folder=scratch)))
        rows += [*_start_up(scratch), _training_loop()]
        model, cache = save_tiny("ctc", scratch / "model"), scratch / "cache"
        for published in PUBLISHED:
            put_in_cache(model, published, cache)
        for scale in (1, 10):
            rows += _at_scale(scratch / str(scale), cache, scale)
    show(pd.DataFrame(rows), digits=2)
    anonymize.measure(None)


def _start_up(folder: Path) -> Iterator[Row]:
    """A run on one recording is nearly all start-up."""
    subset = folder / "one.txt"
    subset.write_text(min(RHYME_AUDIO.glob("*.flac")).name)
    command = ["take-the-test", "--design", "rhyme", "--subset", str(subset), "--models", "ear"]
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", UNTIL_FIRST_BATCH, *command],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    yield {"job": "start to first batch, ear", "trials": 1, "s": time.perf_counter() - started}
    yield _row("one recording, ear", 1, run_dalt(*command, folder=folder))


def _training_loop() -> Row:
    """The second test of a function, by a panel that keeps its model."""
    panel = Panel("ear")
    for gain in (-1, -0.5):
        started = time.perf_counter()
        take_the_test(
            models=panel,
            design="rhyme",
            system=lambda samples, gain=gain: gain * samples,
            sample_rate=SAMPLE_RATE,
        )
    return {"job": "a function, ear kept", "trials": 834, "s": time.perf_counter() - started}


def _at_scale(folder: Path, cache: Path, scale: int) -> Iterator[Row]:
    audio, n_trials = folder / "system", 1_152 * scale
    write_words(audio, RECORDINGS_PER_WORD * scale)
    design = None if scale == 1 else "words"

    started, problems = time.perf_counter(), Problems()
    Clips(Settings.parse()).check(gather(audio, design=design, problems=problems), problems)
    problems.raise_any()
    yield {"job": "find, read and check", "trials": n_trials, "s": time.perf_counter() - started}

    command = ["take-the-test", "--audio-folder", audio]
    if design:
        command += ["--design", design]
    first_run = run_dalt(*command, "--name", "first", "--models", "ear", folder=folder)
    yield _row("first run, ear", n_trials, first_run)

    stand_in = FakeBackend()
    stand_in.batches = deque(maxlen=0)  # keeping every clip that it hears would take 10 GB
    with (
        mock.patch("dalt_backends.families.load", stand_in.load),
        mock.patch("huggingface_hub.constants.HF_HUB_CACHE", str(cache)),
    ):
        panel = Panel(batch_size=512)
        take_the_test(audio, panel, design=design, output_folder=folder / places.RESULTS)
    offline = {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}
    yield _row("rerun, 12 models", n_trials, run_dalt(*command, folder=folder, variables=offline))
    stored = run_dalt(*command, "--skip-asr", folder=folder, variables=offline)
    yield _row("--skip-asr, 12 models", n_trials, stored)


def write_words(folder: Path, per_word: int) -> None:
    """Real speech under the DALT's file names. The words that are said are not those named."""
    spoken = cycle([soundfile.read(path)[0] for path in sorted(RHYME_AUDIO.glob("*.flac"))])
    for number, word in enumerate(WORDS):
        for take in range(per_word):
            samples = next(spoken)
            faint_noise = noise([number, take], len(samples)) / 500
            write_clip(folder / f"{word}_{hex_id(word, take)}.wav", samples + faint_noise)


def put_in_cache(model: Path, name: str, cache: Path) -> None:
    """Lay a checkpoint out as if it had been downloaded under this name."""
    repository = cache / f"models--{name.replace('/', '--')}"
    shutil.copytree(model, repository / "snapshots" / str(KNOWN_MODELS[name].revision))


def _row(job: str, n_trials: int, cost: Cost) -> Row:
    return {"job": job, "trials": n_trials, "s": cost.wall_seconds, "peak, MB": cost.peak_megabytes}


if __name__ == "__main__":
    main()
