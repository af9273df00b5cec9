"""The waits that no model causes, at the usual size and at ten times that.

    uv run python -m benchmarks.waits

But for the demo, the audio is simulated and the twelve models are one tiny random-weight
checkpoint under their names.
"""

import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import pandas as pd

from benchmarks import anonymize
from benchmarks.commands import Cost, run_dalt
from dalt_eval.asr.panel import Panel
from dalt_eval.base import places
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED
from dalt_eval.base.errors import Problems
from dalt_eval.base.settings import Settings
from dalt_eval.cli.printing import show
from dalt_eval.take import take_the_test
from dalt_eval.trials.clips import read_clips
from dalt_eval.trials.english_dalt import RECORDINGS_PER_WORD
from dalt_eval.trials.material import gather
from simulators.random_models import save_tiny
from simulators.stand_ins import FakeBackend, write_corpus

CLIP_SECONDS = 1.5


def main() -> None:
    rows = [_row("--help", 0, min((run_dalt("--help") for _ in range(5)), key=_wall))]
    with tempfile.TemporaryDirectory() as scratch:
        rows += [_demo(Path(scratch), *options) for options in ([], ["--fast"])]
        model, cache = save_tiny("ctc", Path(scratch, "model")), Path(scratch, "cache")
        for name in PUBLISHED:
            put_in_cache(model, name, cache)
        for scale in (1, 10):
            rows += _rows(Path(scratch, str(scale)), cache, scale)
    show(pd.DataFrame(rows), title="Simulated audio, random weights", digits=2)
    anonymize.measure(None)


def _demo(folder: Path, *options: str) -> dict[str, object]:
    cost = run_dalt("take-the-test", "--demo", "--overwrite", *options, folder=folder)
    return _row(" ".join(["--demo", *options, "(real models)"]), 72, cost)


def _rows(folder: Path, cache: Path, scale: int) -> Iterator[dict[str, object]]:
    audio, n_trials = folder / "system", 1_152 * scale
    write_corpus(
        audio, per_word=RECORDINGS_PER_WORD * scale, n_samples=int(CLIP_SECONDS * SAMPLE_RATE)
    )
    design = None if scale == 1 else "words"

    started, problems = time.perf_counter(), Problems()
    material = gather(audio, design=design, problems=problems)
    read_clips(material, Settings.parse(), problems)
    problems.raise_any()
    yield {"job": "find, read and check", "trials": n_trials, "s": time.perf_counter() - started}

    command = ["take-the-test", "--audio-folder", audio, *["--design", "words"] * (scale > 1)]
    options = {"folder": folder, "variables": {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}}
    yield _row(
        "first run, 1 model", n_trials, run_dalt(*command, "--models", PUBLISHED[0], **options)
    )
    with (
        mock.patch("dalt_backends.families.load", FakeBackend().load),
        mock.patch("huggingface_hub.constants.HF_HUB_CACHE", str(cache)),
    ):
        panel = Panel(batch_size=512)
        take_the_test(audio, panel, design=design, output_folder=folder / places.RESULTS)
    yield _row("rerun, 12 models", n_trials, run_dalt(*command, **options))
    yield _row("--skip-asr, 12 models", n_trials, run_dalt(*command, "--skip-asr", **options))


def put_in_cache(model: Path, name: str, cache: Path) -> None:
    """Lay a checkpoint out as if it had been downloaded under this name."""
    repository = cache / f"models--{name.replace('/', '--')}"
    commit = KNOWN_MODELS[name].revision or "0" * 40
    shutil.copytree(model, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)


def _wall(cost: Cost) -> float:
    return cost.wall_seconds


def _row(job: str, n_trials: int, cost: Cost) -> dict[str, object]:
    return {"job": job, "trials": n_trials, "s": cost.wall_seconds, "peak, MB": cost.peak_megabytes}


if __name__ == "__main__":
    main()
