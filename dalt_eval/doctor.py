"""The self-check: is a bad score the system's, or the set-up's?"""

import math
import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version

import pandas as pd

from dalt_backends.checkpoint import Checkpoint, download
from dalt_backends.contract import Options
from dalt_backends.reference import Choice, load_reference
from dalt_eval.answers.runs import Run
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.asr.batches import OutOfMemory
from dalt_eval.asr.clean_words import answer_clean_words, clean_accuracy
from dalt_eval.asr.panel import Panel
from dalt_eval.base.choices import Dtype
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.stats.voting import to_probability
from dalt_eval.trials.clips import read_scored_clip

# Two probabilities may differ by this much: more than float32 rounds, far less than a fault gives.
TOLERANCE = 0.01
LIBRARIES = ("dalt-eval", "torch", "transformers", "huggingface-hub", "numpy", "soundfile")


@dataclass(frozen=True)
class Check:
    model: str
    check: str
    found: str
    passed: bool


def environment(panel: Panel) -> dict[str, str]:
    from dalt_backends.hardware import gpu_fault, pick_dtype

    found = {"device": panel.hardware, "best dtype": pick_dtype(panel.device)}
    if panel.device == "cpu" and (fault := gpu_fault()):
        found["gpu"] = fault
    found["python"] = platform.python_version()
    return found | {library: version(library) for library in LIBRARIES}


def examine(panel: Panel, progress: Progress = no_progress) -> pd.DataFrame:
    """Run each model on the bundled clean speech. A model's failure does not stop the others."""
    from dalt_backends.hardware import is_out_of_memory

    problems = Problems()
    found = panel.locate(problems)
    checks = [Check("", "access", message, passed=False) for message in problems.messages]
    advance = progress("Checking models", len(found))
    for checkpoint in found:
        try:
            checks.extend(_examine(download(checkpoint), panel))
        except (DaltError, RuntimeError, MemoryError) as error:
            cause = "out of memory" if is_out_of_memory(error) else str(error)
            checks.append(Check(checkpoint.name, "runs", cause, passed=False))
        panel.release()
        advance(1)
    return pd.DataFrame(checks)


def _examine(checkpoint: Checkpoint, panel: Panel) -> Iterator[Check]:
    from dalt_backends.hardware import is_out_of_memory

    name = checkpoint.name
    yield Check(name, "access", f"revision {checkpoint.revision[:12]}", passed=True)
    dtype = panel.best_dtype(checkpoint)
    run = _answer(checkpoint, panel.device, dtype, panel.batch_size)
    found, is_enough = clean_accuracy(run)
    yield Check(name, "accuracy", f"{found}, in {dtype}", is_enough)

    # The other checks need float32, which takes twice the memory of a run in bfloat16.
    try:
        yield from _compare_methods(checkpoint, panel.device, run)
    except (OutOfMemory, RuntimeError, MemoryError) as error:
        if dtype == Dtype.FLOAT32 or not (
            isinstance(error, OutOfMemory) or is_out_of_memory(error)
        ):
            raise
        yield Check(name, "in float32", "not checked: it does not fit in memory", passed=True)


def _compare_methods(checkpoint: Checkpoint, device: str, run: Run) -> Iterator[Check]:
    """Check on a short, a middling and a long clip that all ways of scoring them agree."""
    from dalt_backends.hardware import stated_precision

    by_length = run.plan.trials.sort_values("n_samples", kind="stable")["filename"].tolist()
    chosen = [by_length[0], by_length[len(by_length) // 2], by_length[-1]]
    batched = _answer(checkpoint, device, Dtype.FLOAT32, len(chosen), chosen)
    single = _answer(checkpoint, device, Dtype.FLOAT32, 1, chosen)
    yield _same(checkpoint.name, "batched = single", _choices(batched), _choices(single))
    if not checkpoint.family.uses_transformers:
        return

    # The published method gets the plain words, so that a fault in our spelling shows too.
    published = []
    with stated_precision():
        reference = load_reference(checkpoint, Options(device, str(Dtype.FLOAT32)))
        for _, trial in batched.answers.iterrows():
            clip = read_scored_clip(trial, run.plan.settings.level_dbfs)
            published.append(reference.choose(clip, trial["target"], trial["alternative"]))
    yield _same(checkpoint.name, "ours = published method", _choices(batched), published)


def _answer(
    checkpoint: Checkpoint,
    device: str,
    dtype: str,
    batch_size: int,
    subset: list[str] | None = None,
) -> Run:
    panel = Panel(
        checkpoint.name, device=device, dtype=dtype, batch_size=batch_size, keep_loaded=False
    )
    with open_workspace(None) as workspace:
        workspace.begin()
        return answer_clean_words(checkpoint, panel, workspace, subset=subset)


def _choices(run: Run) -> list[Choice]:
    probabilities = to_probability(run.answers["log_odds"])
    answers = zip(run.answers["vote"], probabilities, strict=True)
    return [Choice(vote > 0, probability) for vote, probability in answers]


def _same(model: str, check: str, choices: Sequence[Choice], expected: Sequence[Choice]) -> Check:
    pairs = list(zip(choices, expected, strict=True))
    n_same = sum(ours.is_first == theirs.is_first for ours, theirs in pairs)
    gaps = [abs(ours.probability - theirs.probability) for ours, theirs in pairs]
    gap = math.nan if any(map(math.isnan, gaps)) else max(gaps)
    found = f"{n_same} of {len(pairs)} answers, probabilities within {gap:.0e}"
    return Check(model, check, found, n_same == len(pairs) and gap <= TOLERANCE)
