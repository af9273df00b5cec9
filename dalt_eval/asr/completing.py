"""Getting the answers that the stores lack. One encoder is loaded at a time."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import Any

from dalt_backends.checkpoint import Checkpoint, download, read_ahead
from dalt_backends.contract import Options
from dalt_eval.answers.decision import Answer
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


def complete(
    plans: Mapping[Workspace, Plan],
    checkpoints: Sequence[Checkpoint],
    samples: Mapping[str, Samples],
    panel: Panel,
    progress: Progress,
) -> list[Effort]:
    """Each plan's effort. The plans share their settings and models."""

    def unanswered(model: str) -> list[Question]:
        return [q for w, plan in plans.items() for q in plan.to_ask(model, w.answers())]

    left = {c.name: asked for c in checkpoints if (asked := unanswered(c.name))}
    unfinished = [c for c in sorted(checkpoints, key=cost, reverse=True) if c.name in left]
    if unfinished:
        panel.name_device(progress)
        _forecast(next(iter(plans.values())), unfinished, left, panel, progress)
    waiting = {checkpoint.name: download(checkpoint) for checkpoint in unfinished}
    efforts = {workspace: Effort(0, len(plan.keys)) for workspace, plan in plans.items()}
    teams = _teams([*waiting.values()], panel)
    following = dict(zip(teams, list(teams.values())[1:], strict=False))
    # A team answers its first model's pieces. What the others still lack then, they do alone.
    alone = {c.name: [c] for team in teams.values() for c in team[1:]}
    for stage in (teams, alone):
        # Closed at once on an error too: a notebook keeps the traceback, and with it the claims.
        with closing(claim_work([*stage], plans, samples)) as work:
            for name, pieces in groupby(work, key=attrgetter("model")):
                if name in following:
                    threading.Thread(
                        target=read_ahead, args=following[name][:1], daemon=True
                    ).start()
                team = [(c, progress(c.name, len(unanswered(c.name)))) for c in stage[name]]
                for workspace, effort in _answer(pieces, team, plans, samples, panel):
                    efforts[workspace] += effort
                panel.release()
    return list(efforts.values())


def _teams(checkpoints: Sequence[Checkpoint], panel: Panel) -> dict[str, list[Checkpoint]]:
    """The models that have one encoder, and so can share its work, by the first one's name."""
    teams: dict[str, list[Checkpoint]] = {}
    for checkpoint in checkpoints:
        is_twin = partial(checkpoint.family.have_one_encoder, dtype=panel.best_dtype(checkpoint))
        twins = (name for name, (first, *_) in teams.items() if is_twin(first, checkpoint))
        teams.setdefault(next(twins, checkpoint.name), []).append(checkpoint)
    return teams


def _answer(
    pieces: Iterable[Piece],
    team: Sequence[tuple[Checkpoint, Advance]],
    plans: Mapping[Workspace, Plan],
    samples: Mapping[str, Samples],
    panel: Panel,
) -> Iterator[tuple[Workspace, Effort]]:
    """The first model's pieces. The others follow it through the same clips, batch by batch."""
    priors = {}
    for first, workspace, questions in pieces:
        plan, started = plans[workspace], time.perf_counter()
        uses, settings = {model.name: model for model in plan.models}, plan.settings
        use, as_published = uses[first], settings.scoring == Scoring.PUBLISHED
        how = Options(panel.device, use.dtype, settings.language, as_published, use.is_approximate)
        backends: list[Any] = [panel.load(checkpoint, how) for checkpoint, _ in team]
        for other in backends[1:]:
            other.share_encoder(backends[0])
        loaded, clips = time.perf_counter(), {question.audio_digest for question in questions}
        asking, jobs = partial(ask, scoring=settings.scoring, batch_size=panel.batch_size), []
        for backend, (checkpoint, advance) in zip(backends, team, strict=True):
            if ((name := checkpoint.name), how) not in priors:
                priors[name, how] = hear_prior(backend, uses[name])
            left = [q for q in plan.to_ask(name, workspace.answers()) if q.audio_digest in clips]
            batches = asking(backend, name, left, samples, prior=priors[name, how])
            jobs.append(_saved(batches, name, workspace, advance))
        n_new = sum(map(sum, zip_longest(*jobs, fillvalue=0)))
        yield workspace, Effort(n_new, -n_new, loaded - started, time.perf_counter() - loaded)


def _saved(
    batches: Iterable[dict[bytes, Answer]], model: str, workspace: Workspace, advance: Advance
) -> Iterator[int]:
    for answers in batches:
        with workspace.store() as store:
            store.save(model, answers)
        advance(len(answers))
        yield len(answers)


def _forecast(
    plan: Plan,
    checkpoints: Sequence[Checkpoint],
    left: Mapping[str, Sequence[Question]],
    panel: Panel,
    progress: Progress,
) -> None:
    from dalt_backends.hardware import n_threads

    notices = [download_notice(pending_bytes(checkpoints))]
    if panel.device == "cpu":
        is_fast = {model.name: model.is_approximate for model in plan.models}
        work = [
            Work(len({q.audio_digest for q in left[c.name]}), cost(c), is_fast[c.name])
            for c in checkpoints
        ]
        notices.append(cpu_notice(work, n_threads(), may_be_lean=plan.settings.language == "en"))
    for notice in filter(None, notices):
        progress.note(notice)
