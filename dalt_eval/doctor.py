"""The self-check: is a bad score the system's, or the set-up's?"""

import math
import platform
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version

import pandas as pd

from dalt_backends.checkpoint import Checkpoint, download
from dalt_backends.contract import Options
from dalt_backends.reference import Choice, load_reference
from dalt_eval.answers.runs import Run
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.asr.answering import answer_clean_words, clean_accuracy
from dalt_eval.asr.panel import Panel
from dalt_eval.base.choices import Dtype
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.stats.voting import to_probability

N_COMPARED = 3
TOLERANCE = 0.01  # of a probability: above float32's rounding on a GPU, far below a real fault
LIBRARIES = ("dalt-eval", "torch", "transformers", "huggingface-hub", "numpy", "soundfile")


@dataclass(frozen=True)
class Check:
    model: str
    check: str
    found: str
    passed: bool


def environment(panel: Panel) -> dict[str, str]:
    from dalt_backends.hardware import pick_dtype

    hardware = {"device": panel.hardware, "best dtype": pick_dtype(panel.device)}
    return hardware | {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES}


def examine(panel: Panel, progress: Progress = no_progress) -> pd.DataFrame:
    """Run each model on the bundled clean speech. A model's failure does not stop the others."""
    from dalt_backends.hardware import is_out_of_memory

    problems = Problems()
    found = panel.locate(problems)
    checks = [Check("", "access", message, passed=False) for message in problems.messages]
    advance = progress("Checking models", len(found))
    for checkpoint in found:
        try:
            checks += _examine(download(checkpoint), panel)
        except (DaltError, RuntimeError, MemoryError) as error:
            cause = "out of memory" if is_out_of_memory(error) else str(error)
            checks.append(Check(checkpoint.name, "runs", cause, passed=False))
        panel.release()
        advance(1)
    return pd.DataFrame(checks)


def _examine(checkpoint: Checkpoint, panel: Panel) -> Iterator[Check]:
    from dalt_backends.hardware import own_precision

    name = checkpoint.name
    yield Check(name, "access", f"revision {checkpoint.revision[:12]}", passed=True)

    def take(dtype: str, batch_size: int, subset: Iterable[str] | None = None) -> Run:
        one = Panel(
            name, device=panel.device, dtype=dtype, batch_size=batch_size, keep_loaded=False
        )
        with open_workspace(None) as workspace:
            return answer_clean_words(checkpoint, one, workspace, subset=subset)

    dtype = panel.best_dtype(checkpoint)
    whole = take(dtype, panel.batch_size)
    found, is_enough = clean_accuracy(whole)
    yield Check(name, "accuracy", f"{found}, in {dtype}", is_enough)

    digests = whole.answers.set_index("file_path")["audio_digest"]
    clips = {str(path): (whole.samples or {})[digest] for path, digest in digests.items()}
    by_length = sorted(clips, key=lambda path: len(clips[path]))
    mixed = [by_length[n * (len(clips) - 1) // (N_COMPARED - 1)] for n in range(N_COMPARED)]
    batched, single = (take(Dtype.FLOAT32, size, mixed) for size in (N_COMPARED, 1))
    yield _same(name, "batched = single", _choices(batched), _choices(single))

    # From the plain words, so that a fault in our spelling shows too.
    asked = batched.answers[["file_path", "target", "alternative"]].to_numpy()
    with own_precision():
        reference = load_reference(checkpoint, Options(panel.device, str(Dtype.FLOAT32)))
        plain = [reference.choose(clips[path], *words) for path, *words in asked]
    yield _same(name, "ours = published method", _choices(batched), plain)


def _choices(run: Run) -> list[Choice]:
    return list(map(Choice, run.answers["vote"] > 0, to_probability(run.answers["log_odds"])))


def _same(model: str, check: str, choices: Sequence[Choice], expected: Sequence[Choice]) -> Check:
    pairs = list(zip(choices, expected, strict=True))
    n_same = sum(ours.is_first == theirs.is_first for ours, theirs in pairs)
    gaps = [abs(ours.probability - theirs.probability) for ours, theirs in pairs]
    gap = math.nan if any(map(math.isnan, gaps)) else max(gaps)
    found = f"{n_same} of {len(pairs)} answers, probabilities within {gap:.0e}"
    return Check(model, check, found, n_same == len(pairs) and gap <= TOLERANCE)
