"""Time the twelve models at their real sizes, with RANDOM weights: the published method and ours.

It needs no download. One model is built, timed and deleted at a time, so the temporary folder
(TMPDIR) needs 6 GB. The clips are simulated, and loading is left out of both timings.
"""

import argparse
import math
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
import transformers

from dalt_backends import families, hardware
from dalt_backends.checkpoint import Checkpoint, locate
from dalt_backends.contract import SAMPLE_RATE, Options, Samples
from dalt_backends.reference import load_reference
from dalt_backends.spelling import spell
from dalt_eval.answers.plan import Question
from dalt_eval.asr.batches import ask, longest_first
from dalt_eval.asr.panel import Panel
from dalt_eval.base.choices import Scoring
from dalt_eval.base.files import write_csv
from simulators.random_models import REAL_SIZES, kit_of, save
from simulators.random_models.vocabulary import dalt_words

N_TRIALS, N_SAMPLED = 1_152, 8
CLIP_SECONDS = (1.0, 2.0)
FLOAT32_IN_THE_STUDY = ("ctc", "canary")  # on a GPU, the study ran the others in bfloat16


@dataclass(frozen=True)
class Timing:
    model: str
    dtype: str
    published_seconds: float  # measured on a sample of the trials, and scaled up to all
    our_seconds: float
    loading_seconds: float
    # The GPU's peak memory while our backend loads and scores. On a CPU, the process's peak so far.
    peak_gib: float
    # On how many sampled trials both methods agree. Rounding can turn random weights' close calls.
    same_answers: int


def main(arguments: Sequence[str] | None = None) -> None:
    settings = _parse(arguments)
    n_trials, n_sampled = settings.trials, min(settings.sample, settings.trials)
    panel = Panel(device=settings.device, batch_size=settings.batch_size)
    if panel.device.startswith("cuda"):
        torch.cuda.set_device(panel.device)
    print(
        f"{hardware.describe(panel.device)}; torch {torch.__version__}, "
        f"transformers {transformers.__version__}\n"
        f"RANDOM weights at {'TINY' if settings.tiny else 'real'} sizes; {n_trials:,} simulated "
        f"clips; the published method is timed on {n_sampled} and scaled up.\n\n"
        f"{'model':<40}{'published s':>12}{'ours s':>9}{'ratio':>8}{'loading s':>11}"
        f"{'peak GiB':>10}{'same':>8}"
    )
    clips, timings = _clips(n_trials), []
    for model in settings.models:
        with TemporaryDirectory() as folder:
            kit = kit_of(model, tiny=settings.tiny)
            save(kit, Path(folder), device=panel.device, dtype=torch.bfloat16)
            timings.append(_time(replace(locate(folder), name=model), panel, clips, n_sampled))
        _print(timings[-1], n_sampled)
    table = pd.DataFrame(map(asdict, timings))
    totals = {name: table[name].sum() for name in table.select_dtypes("number")}
    totals["peak_gib"] = table["peak_gib"].max()
    _print(Timing(model="all", dtype="", **totals), n_sampled * len(table))
    if settings.csv:
        write_csv(settings.csv, table.assign(weights="random", n_sampled=n_sampled))


def _time(checkpoint: Checkpoint, panel: Panel, clips: list[Samples], n_sampled: int) -> Timing:
    words = dalt_words()  # the two words of each pair are neighbours
    texts = spell(checkpoint, [("", word) for word in words], language="en", as_published=True)
    samples = {str(trial): clip for trial, clip in enumerate(clips)}

    def question(trial: int, spellings: list[str]) -> Question:
        target = trial % len(spellings)
        alternative = target + 1 if target % 2 == 0 else target - 1
        return Question(
            trial.to_bytes(4), str(trial), (spellings[target],), (spellings[alternative],)
        )

    # The published method gets the plain words, and spells them with the model's own tokenizer.
    drawn = np.random.default_rng(0).permutation(len(clips))[:n_sampled].tolist()
    sampled = [question(trial, words) for trial in drawn]
    lengths = {digest: len(clip) for digest, clip in samples.items()}
    questions = longest_first([question(trial, texts) for trial in range(len(clips))], lengths)
    on_gpu = panel.device.startswith("cuda")

    hardware.free_memory()
    seconds_each, chose_target = _published(checkpoint, panel.device, sampled, samples)
    hardware.free_memory()
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()

    # Unlike the published method, ours gets no warm-up.
    dtype, started = panel.best_dtype(checkpoint), time.perf_counter()
    backend = families.load(checkpoint, Options(panel.device, dtype))
    loaded = time.perf_counter()
    batches = ask(
        backend,
        checkpoint.name,
        questions,
        samples,
        scoring=Scoring.PUBLISHED,
        batch_size=panel.batch_size,
    )
    votes = {key: answer.vote for batch in batches for key, answer in batch.items()}
    scored = time.perf_counter()

    return Timing(
        checkpoint.name,
        dtype,
        published_seconds=seconds_each * len(clips),
        our_seconds=scored - loaded,
        loading_seconds=loaded - started,
        peak_gib=(torch.cuda.max_memory_reserved() if on_gpu else _peak_process_bytes()) / 2**30,
        same_answers=sum((votes[key] > 0) == chose for key, chose in chose_target.items()),
    )


def _peak_process_bytes() -> float:
    """The most memory that this process has held so far. NaN on Windows, which lacks `resource`."""
    if sys.platform == "win32":
        return math.nan
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _published(
    checkpoint: Checkpoint, device: str, questions: list[Question], samples: dict[str, Samples]
) -> tuple[float, dict[bytes, bool]]:
    """The published method's seconds a trial, and whether it chose each question's target."""
    is_float32 = device == "cpu" or checkpoint.family.name in FLOAT32_IN_THE_STUDY
    dtype = "float32" if is_float32 else hardware.pick_dtype(device)
    reference = load_reference(checkpoint, Options(device, dtype))

    def choose(question: Question) -> bool:
        clip = samples[question.audio_digest]
        return reference.choose(clip, *question.target, *question.alternative).is_first

    # The first round warms up the kernels, whose set-up would be negligible over a whole test.
    for question in questions:
        choose(question)
    started = time.perf_counter()
    choices = {question.key: choose(question) for question in questions}
    return (time.perf_counter() - started) / len(questions), choices


def _clips(n_clips: int) -> list[Samples]:
    """Clips of noise, 1 to 2 s long. A model's work does not depend on what a clip holds."""
    rng = np.random.default_rng(0)
    lengths = (rng.uniform(*CLIP_SECONDS, n_clips) * SAMPLE_RATE).astype(int)
    return [(rng.normal(0, 0.05, n) * np.hanning(n)).astype(np.float32) for n in lengths]


def _print(timing: Timing, n_sampled: int) -> None:
    ratio = timing.published_seconds / timing.our_seconds
    print(
        f"{timing.model:<40}{timing.published_seconds:>12.1f}{timing.our_seconds:>9.2f}"
        f"{ratio:>7.1f}x{timing.loading_seconds:>11.1f}{timing.peak_gib:>10.1f}"
        f"{f'{timing.same_answers}/{n_sampled}':>8}",
        flush=True,
    )


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="tiny models and 8 clips, for a CPU")
    parser.add_argument("--models", nargs="+", choices=REAL_SIZES, default=list(REAL_SIZES))
    parser.add_argument("--trials", type=int, help=f"default {N_TRIALS}")
    parser.add_argument("--sample", type=int, help=f"for the published method; default {N_SAMPLED}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--csv", type=Path)
    settings = parser.parse_args(arguments)
    if settings.device == "auto" and not (settings.tiny or torch.cuda.is_available()):
        parser.error("no GPU was found; pass --tiny, or --device cpu with few --trials")
    settings.trials = settings.trials or (8 if settings.tiny else N_TRIALS)
    settings.sample = settings.sample or (2 if settings.tiny else N_SAMPLED)
    return settings


if __name__ == "__main__":
    main()
