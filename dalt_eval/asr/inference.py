"""Getting from the models the answers that a store lacks. One model is loaded at a time."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from dalt_backends.contract import Checkpoint, Options
from dalt_eval.answers.plan import Plan, Question
from dalt_eval.answers.runs import Effort
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.batches import ask, hear_prior, longest_first
from dalt_eval.asr.forecast import Forecast, gflop_a_clip
from dalt_eval.asr.panel import Panel
from dalt_eval.base.audio import Samples
from dalt_eval.base.choices import Scoring
from dalt_eval.base.progress import Progress


class _Task(NamedTuple):
    """One question that a model has still to answer."""

    model: str
    workspace: Workspace
    question: Question
    gflop: float


def answer_missing(
    plans: Mapping[Workspace, Plan],
    checkpoints: Sequence[Checkpoint],
    clips: Mapping[str, Samples],
    panel: Panel,
    progress: Progress,
) -> dict[Workspace, Effort]:
    """Save the missing answers of each plan in its workspace. A sweep has several plans."""
    efforts = {workspace: Effort(0, len(plan.keys)) for workspace, plan in plans.items()}
    tasks = list(_missing(plans, checkpoints))
    if not tasks:
        return efforts
    rank = next(iter(plans)).rank
    tasks = rank.in_own_order(tasks, [task.gflop for task in tasks])
    own_gflop = sum(task.gflop for task in tasks) / rank.count
    panel.announce(own_gflop, progress)
    forecast = Forecast(own_gflop, progress)
    checkpoint_of = {checkpoint.name: checkpoint for checkpoint in checkpoints}

    for model, grouped in groupby(tasks, key=lambda task: task.model):
        of_model = list(grouped)
        advance = progress(model, len(of_model))
        for workspace, of_system in groupby(of_model, key=lambda task: task.workspace):
            workspace.catch_up()
            batches = _answer(
                checkpoint_of[model], of_system, plans[workspace], efforts[workspace], clips, panel
            )
            for answered, seconds in batches:
                advance(len(answered))
                forecast.add_batch(sum(task.gflop for task in answered), seconds)
        panel.release()
    return efforts


def _missing(plans: Mapping[Workspace, Plan], checkpoints: Sequence[Checkpoint]) -> Iterator[_Task]:
    """The unanswered questions, model by model, the costliest model first."""
    lengths: dict[str, int] = {}
    for plan in plans.values():
        lengths.update(zip(plan.trials["audio_digest"], plan.trials["n_samples"], strict=True))
    for checkpoint in sorted(checkpoints, key=gflop_a_clip, reverse=True):
        for workspace, plan in plans.items():
            asked = plan.to_ask(checkpoint.name, workspace.answers)
            n_questions = Counter(question.audio_digest for question in asked)
            gflop = gflop_a_clip(checkpoint, fast=plan.settings.fast)
            for question in longest_first(asked, lengths):
                # A model hears a clip only once, so the clip's questions share its cost.
                share = gflop / n_questions[question.audio_digest]
                yield _Task(checkpoint.name, workspace, question, share)


def _answer(
    checkpoint: Checkpoint,
    tasks: Iterable[_Task],
    plan: Plan,
    effort: Effort,
    clips: Mapping[str, Samples],
    panel: Panel,
) -> Iterator[tuple[list[_Task], float]]:
    """Answer one model's tasks of one plan. After saving a batch, yield its tasks and seconds."""
    task_of = {task.question.key: task for task in tasks}
    # Each question is checked only when its turn comes, since another rank may answer it first.
    waiting = (task for key, task in task_of.items() if key not in task.workspace.answers)
    first = next(waiting, None)
    if first is None:
        return

    started = time.perf_counter()
    use = next(model for model in plan.models if model.name == checkpoint.name)
    options = Options(
        device=panel.device,
        dtype=use.dtype,
        language=plan.settings.language,
        as_published=plan.settings.scoring == Scoring.PUBLISHED,
        fast=use.is_approximate,
    )
    backend = panel.load(checkpoint, options)
    effort.loading_seconds += time.perf_counter() - started

    started = time.perf_counter()
    for answers in ask(
        backend,
        checkpoint.name,
        (task.question for task in chain([first], waiting)),
        clips,
        scoring=plan.settings.scoring,
        prior=hear_prior(backend, use),
        batch_size=panel.batch_size,
    ):
        first.workspace.save(checkpoint.name, answers)
        seconds = time.perf_counter() - started
        effort.n_new += len(answers)
        effort.n_reused -= len(answers)
        effort.scoring_seconds += seconds
        yield [task_of[key] for key in answers], seconds
        started = time.perf_counter()
