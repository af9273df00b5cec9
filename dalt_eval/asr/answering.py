"""Getting every answer of a plan: from the store where it is there, else from the model."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

import pandas as pd

from backends.checkpoint import Checkpoint, download, read_ahead
from backends.contract import Options
from backends.spelling import spell
from dalt_eval.answers.decision import Answer
from dalt_eval.answers.plan import ModelUse, Plan, Question, phrase
from dalt_eval.answers.runs import Effort, Run, assemble, count_unanswered
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.batches import ask
from dalt_eval.asr.panel import Panel, cost
from dalt_eval.base.audio import Samples
from dalt_eval.base.choices import Scoring
from dalt_eval.base.ensembles import KNOWN_MODELS
from dalt_eval.base.errors import DaltError, Problems, ShareDone, listing
from dalt_eval.base.progress import Progress
from dalt_eval.base.settings import Settings

type Stored = Mapping[bytes, Answer]


@dataclass(frozen=True)
class Candidate:
    """A model that has been found and can spell every trial. Its dtype is still open."""

    checkpoint: Checkpoint
    use: ModelUse


class _Job(NamedTuple):
    checkpoint: Checkpoint
    model: ModelUse
    questions: list[Question]


def check_models(
    panel: Panel, trials: pd.DataFrame, settings: Settings, problems: Problems
) -> list[Candidate]:
    candidates = []
    for checkpoint in panel.locate(problems):
        with problems.collecting():
            is_approximate = settings.fast and checkpoint.family.has_fast_path
            spellings = _spellings(checkpoint, trials, settings)
            use = ModelUse(
                checkpoint.name,
                checkpoint.family.name,
                checkpoint.revision,
                "",
                is_approximate,
                spellings,
            )
            candidates.append(Candidate(checkpoint, use))
    return candidates


def answer(
    plan: Plan,
    samples: Mapping[str, Samples],
    candidates: Sequence[Candidate],
    panel: Panel,
    workspace: Workspace,
    overwrite: bool,
    progress: Progress,
) -> Run:
    """Complete the plan with these models. Raises `ShareDone` on all ranks but the last."""
    stored, rank = {} if overwrite else workspace.answers(), panel.rank
    earlier = workspace.plans()
    uses = tuple(_with_dtype(plan, c, panel, stored, earlier) for c in candidates)
    plan = replace(plan, models=uses)
    jobs = [
        _Job(download(candidates[index].checkpoint), plan.models[index], questions)
        for index, share in rank.shares([cost(c.checkpoint) for c in candidates]).items()
        if (questions := _unanswered(plan, plan.models[index], share, stored))
    ]
    n_new, loading_seconds, scoring_seconds = sum(len(job.questions) for job in jobs), 0.0, 0.0
    for (checkpoint, model, questions), following in zip_longest(jobs, jobs[1:]):
        started = time.perf_counter()
        backend = panel.load(checkpoint, _options(plan.settings, model, panel))
        loaded = time.perf_counter()
        if following:
            threading.Thread(target=read_ahead, args=[following.checkpoint], daemon=True).start()
        advance, scoring = progress(model.name, len(questions)), plan.settings.scoring
        for rows in ask(
            backend, model.name, questions, samples, scoring=scoring, batch_size=panel.batch_size
        ):
            workspace.save(rows, plan)
            advance(len(rows))
        loading_seconds += loaded - started
        scoring_seconds += time.perf_counter() - loaded
        del backend
        panel.release()

    reports = workspace.finish(plan)
    stored = workspace.answers()
    if not reports or count_unanswered(plan, stored):
        raise ShareDone(
            f"Rank {rank.index} of {rank.count} saved {n_new:,} answers. The last rank to finish "
            "reports the result; if none does, run the command again. (If no launcher started it, "
            f"unset {rank.set_by}.)"
        )
    n_reused = count_unanswered(plan, {}) - n_new
    return assemble(plan, stored, Effort(n_new, n_reused, loading_seconds, scoring_seconds))


def _spellings(checkpoint: Checkpoint, trials: pd.DataFrame, settings: Settings) -> dict[str, str]:
    known = KNOWN_MODELS.get(checkpoint.name)
    if known and known.only_language not in ("", settings.language):
        raise DaltError(
            f"{known.name} does not know the language {settings.language!r} "
            f"(only {known.only_language}). Leave it out."
        )
    asked = trials[["carrier", "target", "alternative"]].drop_duplicates().to_numpy().tolist()
    phrases = sorted({(carrier, word) for carrier, *words in asked for word in words})
    as_published = settings.scoring == Scoring.PUBLISHED
    spelt = spell(checkpoint, phrases, language=settings.language, as_published=as_published)
    spellings = {phrase(*parts): text for parts, text in zip(phrases, spelt, strict=True)}
    alike = {
        " and ".join(sorted([target, alternative]))
        for carrier, target, alternative in asked
        if spellings[phrase(carrier, target)] == spellings[phrase(carrier, alternative)]
    }
    if alike:
        headline = f"{checkpoint.name} has one pronunciation for both words of a pair"
        raise DaltError(listing(headline, sorted(alike), "Leave out the model, or these pairs."))
    return spellings


def _with_dtype(
    plan: Plan, candidate: Candidate, panel: Panel, stored: Stored, earlier: Sequence[Plan]
) -> ModelUse:
    """Under `auto`, a model's latest finished answers stand, whichever hardware gave them."""
    possible = panel.possible_dtypes(candidate.checkpoint)
    used = [m.dtype for run in earlier for m in run.models if m.name == candidate.use.name]
    for dtype in dict.fromkeys(dtype for dtype in used if dtype in possible):
        use = replace(candidate.use, dtype=dtype)
        if stored and all(q.key in stored for q in plan.questions(use) if q):
            return use
    return replace(candidate.use, dtype=panel.best_dtype(candidate.checkpoint))


def _unanswered(plan: Plan, model: ModelUse, share: slice, stored: Stored) -> list[Question]:
    questions: Iterable[Question] = {q.key: q for q in plan.questions(model) if q}.values()
    own = set(sorted({question.audio_digest for question in questions})[share])
    return [q for q in questions if q.audio_digest in own and q.key not in stored]


def _options(settings: Settings, model: ModelUse, panel: Panel) -> Options:
    as_published = settings.scoring == Scoring.PUBLISHED
    return Options(panel.device, model.dtype, settings.language, as_published, model.is_approximate)
