"""The self-check: is a bad score the system's, or the set-up's?"""

import math
import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from backends.checkpoint import Checkpoint, download
from backends.contract import Backend, Options, Request
from backends.reference import Choice, load_reference
from backends.spelling import spell
from dalt_eval.answers.decision import Answer, decide
from dalt_eval.asr.panel import Panel
from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, read_audio
from dalt_eval.base.choices import Dtype, Scoring
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.stats.voting import to_probability
from dalt_eval.systems.demo import DEMO_AUDIO, DEMO_DESIGN
from dalt_eval.trials.clips import MAX_CLIP_SECONDS
from dalt_eval.trials.design import read_design

MIN_ACCURACY = 0.7  # guessing gets 26 of 36 right once in 170 tries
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
    from backends.hardware import describe, pick_dtype

    hardware = {"device": f"{panel.device} ({describe(panel.device)})"}
    hardware["best dtype"] = pick_dtype(panel.device)
    return hardware | {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES}


def examine(panel: Panel, progress: Progress = no_progress) -> pd.DataFrame:
    """Run each model on the bundled clean speech. A model's failure does not stop the others."""
    from backends.hardware import is_out_of_memory

    checks = []
    problems = Problems()
    found = panel.locate(problems)
    checks += [Check("", "access", message, passed=False) for message in problems.messages]
    advance = progress("Checking models", len(found))
    for checkpoint in found:
        try:
            for check in _examine(download(checkpoint), panel):
                checks.append(check)
        except (DaltError, RuntimeError, MemoryError) as error:
            cause = "out of memory" if is_out_of_memory(error) else str(error)
            checks.append(Check(checkpoint.name, "runs", cause, passed=False))
        panel.release()
        advance(1)
    return pd.DataFrame(checks)


def _examine(checkpoint: Checkpoint, panel: Panel) -> Iterator[Check]:
    name, requests = (
        checkpoint.name,
        requests_for(checkpoint, read_design(DEMO_DESIGN).trials, DEMO_AUDIO),
    )
    yield Check(name, "access", f"revision {checkpoint.revision[:12]}", passed=True)

    usual = Options(panel.device, panel.best_dtype(checkpoint))
    answers = _answers(panel.load(checkpoint, usual), requests, panel.batch_size)
    n_right = sum(answer.vote > 0 for answer in answers)
    found = f"{n_right} of {len(answers)} right, in {usual.dtype}"
    yield Check(name, "accuracy", found, n_right >= MIN_ACCURACY * len(answers))

    exact = Options(panel.device, str(Dtype.FLOAT32))
    if exact != usual:
        panel.release()
    by_length = sorted(requests, key=lambda request: len(request.samples))
    mixed = [by_length[n * (len(requests) - 1) // (N_COMPARED - 1)] for n in range(N_COMPARED)]
    batched, single = (_answers(panel.load(checkpoint, exact), mixed, n) for n in (N_COMPARED, 1))
    yield _same(name, "batched = single", batched, list(map(_as_choice, single)))

    panel.release()
    reference = load_reference(checkpoint, exact)
    plain = [reference.choose(request.samples, *request.texts) for request in mixed]
    yield _same(name, "ours = published method", batched, plain)


def requests_for(checkpoint: Checkpoint, trials: pd.DataFrame, folder: Path) -> list[Request]:
    """English trials as the study would put them: each clip, its target and its alternative."""
    requests = []
    for trial in trials.itertuples():
        path = folder / trial.filename
        audio = read_audio(path, level_dbfs=DEFAULT_LEVEL_DBFS, max_seconds=MAX_CLIP_SECONDS)
        words = [("", trial.target), ("", trial.alternative)]
        texts = spell(checkpoint, words, language="en", as_published=True)
        requests.append(Request(audio.samples, tuple(texts)))
    return requests


def _answers(backend: Backend, requests: Sequence[Request], batch_size: int) -> list[Answer]:
    batches = (
        requests[start : start + batch_size] for start in range(0, len(requests), batch_size)
    )
    pairs = (pair for batch in batches for pair in backend.score(batch))
    return [decide(target, alternative, Scoring.PUBLISHED) for target, alternative in pairs]


def _as_choice(answer: Answer) -> Choice:
    return Choice(answer.vote > 0, float(to_probability(answer.log_odds)))


def _same(model: str, check: str, answers: Sequence[Answer], expected: Sequence[Choice]) -> Check:
    pairs = list(zip(map(_as_choice, answers), expected, strict=True))
    n_same = sum(ours.is_first == theirs.is_first for ours, theirs in pairs)
    gaps = [abs(ours.probability - theirs.probability) for ours, theirs in pairs]
    gap = math.nan if any(map(math.isnan, gaps)) else max(gaps)
    found = f"{n_same} of {len(pairs)} answers, probabilities within {gap:.0e}"
    return Check(model, check, found, n_same == len(pairs) and gap <= TOLERANCE)
