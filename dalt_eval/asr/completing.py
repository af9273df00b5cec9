"""Getting the answers that the stores lack. One model is loaded at a time."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby
from operator import attrgetter

from backends.checkpoint import Checkpoint, download, read_ahead
from backends.contract import Options
from dalt_eval.answers.plan import Plan, Question
from dalt_eval.answers.runs import Effort
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.batches import ask, hear_prior
from dalt_eval.asr.claims import Piece, claim_work
from dalt_eval.asr.forecast import Work, cpu_notice, download_notice
from dalt_eval.asr.panel import Panel, cost, pending_bytes
from dalt_eval.base.audio import Samples
from dalt_eval.base.choices import Scoring
from dalt_eval.base.progress import Advance, Progress
from dalt_eval.base.settings import Settings


def complete(
    plans: Mapping[Workspace, Plan],
    checkpoints: Sequence[Checkpoint],
    samples: Mapping[str, Samples],
    panel: Panel,
    progress: Progress,
) -> list[Effort]:
    """Each plan's effort. The plans share their settings and models."""

    def unanswered(model: str) -> list[Question]:
        pieces = (Piece(model, w, [*filter(None, p.questions[model])]) for w, p in plans.items())
        return [
            q for piece in pieces for q in {q.key: q for q in piece.unanswered().questions}.values()
        ]

    left = {c.name: asked for c in checkpoints if (asked := unanswered(c.name))}
    unfinished = [c for c in sorted(checkpoints, key=cost, reverse=True) if c.name in left]
    first = next(iter(plans.values()))
    if unfinished:
        panel.name_device(progress)
        _forecast(first.settings, unfinished, left, panel, progress)
    waiting = {checkpoint.name: download(checkpoint) for checkpoint in unfinished}
    following = dict(zip(waiting, list(waiting.values())[1:], strict=False))
    efforts = {workspace: Effort(0, len(plan.keys)) for workspace, plan in plans.items()}
    # Closed at once on an error too: a notebook keeps the traceback, and with it the claims.
    with closing(claim_work([*waiting], plans, samples)) as work:
        for name, pieces in groupby(work, key=attrgetter("model")):
            if next_one := following.get(name):
                threading.Thread(target=read_ahead, args=[next_one], daemon=True).start()
            advance = progress(name, len(unanswered(name)))
            for workspace, effort in _answer(pieces, waiting[name], plans, samples, panel, advance):
                efforts[workspace] += effort
            panel.release()
    return list(efforts.values())


def _answer(
    pieces: Iterable[Piece],
    checkpoint: Checkpoint,
    plans: Mapping[Workspace, Plan],
    samples: Mapping[str, Samples],
    panel: Panel,
    advance: Advance,
) -> Iterator[tuple[Workspace, Effort]]:
    """One model's pieces."""
    priors = {}
    for name, workspace, questions in pieces:
        plan, started = plans[workspace], time.perf_counter()
        use, rule = (
            next(model for model in plan.models if model.name == name),
            plan.settings.scoring,
        )
        as_published, language = rule == Scoring.PUBLISHED, plan.settings.language
        how = Options(panel.device, use.dtype, language, as_published, use.is_approximate)
        backend, loaded = panel.load(checkpoint, how), time.perf_counter()
        if how not in priors:
            priors[how] = hear_prior(backend, use)
        size = panel.batch_size
        for answers in ask(
            backend, name, questions, samples, scoring=rule, prior=priors[how], batch_size=size
        ):
            with workspace.store() as store:
                store.save(name, answers)
            advance(len(answers))
        seconds = loaded - started, time.perf_counter() - loaded
        yield workspace, Effort(len(questions), -len(questions), *seconds)


def _forecast(
    settings: Settings,
    checkpoints: Sequence[Checkpoint],
    left: Mapping[str, Sequence[Question]],
    panel: Panel,
    progress: Progress,
) -> None:
    import joblib

    notices = [download_notice(pending_bytes(checkpoints))]
    if panel.device == "cpu":
        work = [
            Work(
                len({q.audio_digest for q in left[c.name]}),
                cost(c),
                settings.fast and c.family.has_fast_path,
            )
            for c in checkpoints
        ]
        n_cores = joblib.cpu_count(only_physical_cores=True)
        notices.append(cpu_notice(work, n_cores, may_be_lean=settings.language == "en"))
    for notice in filter(None, notices):
        progress.note(notice)
