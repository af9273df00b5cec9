"""The one way from material to a finished run, for `take-the-test`, `run-eval` and `doctor`."""

import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from itertools import groupby
from textwrap import shorten

import pandas as pd

from backends.checkpoint import Checkpoint, download, read_ahead
from backends.contract import Options
from backends.errors import Unspellable
from backends.families.own import Scorer
from backends.spelling import check_language, spell, spell_both_ways
from dalt_eval import __version__
from dalt_eval.answers.decision import Answer, NullSound
from dalt_eval.answers.plan import METHOD_VERSION, ModelUse, Plan, Texts, phrase, questions
from dalt_eval.answers.runs import Effort, Run, assemble
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.batches import ask, hear_prior
from dalt_eval.asr.claims import claim_work
from dalt_eval.asr.forecast import Work, cpu_notice, download_notice
from dalt_eval.asr.panel import Panel, cost, pending_bytes
from dalt_eval.base.audio import Samples
from dalt_eval.base.choices import Scoring
from dalt_eval.base.ensembles import KNOWN_MODELS
from dalt_eval.base.errors import Problems, ShareDone, counted
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import Settings
from dalt_eval.resources import DEMO_AUDIO, DEMO_DESIGN
from dalt_eval.trials.clips import read_clips
from dalt_eval.trials.material import Material, gather

MIN_CLEAN_ACCURACY = 0.7  # guessing gets 26 of 36 right once in 170 tries

type System = Callable[[Material], Material]  # turns the clean recordings into its own


def answer(
    material: Material,
    panel: Panel,
    settings: Settings,
    workspace: Workspace,
    *,
    name: str,
    system: System | None = None,
    overwrite: bool,
    problems: Problems,
    progress: Progress,
) -> Run:
    """Check the models and the audio, then get each answer from the store or else from its model.

    Whatever is wrong is raised together with the caller's `problems`, before any model loads.
    """
    spelt, left_out = _spelt(panel, material.design.trials, settings, problems)
    earlier = workspace.plans()
    if not problems.messages:  # a mistyped command leaves the earlier result standing
        # What the caller holds can change in ways that no revision shows.
        workspace.begin(overwrite or bool(panel.held))
    if system:
        problems.raise_any()
        material = system(material)
    trials, samples, mistakes = read_clips(material, settings, problems)
    problems.raise_any()

    for note in left_out:
        progress.note(note)
    doubts = [
        d for c, _ in spelt for d in _try_clean_words(c, panel, settings, workspace, progress)
    ]
    stored, design = workspace.answers(), material.design
    models = tuple(_use(*model, panel, trials, settings, earlier, stored) for model in spelt)
    about = material.source, design.label, design.n_whole
    notes = *left_out, *doubts, *material.notes, *mistakes
    plan = Plan(name, *about, settings, trials, models, notes, material.command)
    with workspace.store() as store:
        store.save_plan(plan)
    effort = _complete(plan, [found for found, _ in spelt], samples, panel, workspace, progress)
    if not workspace.finish(plan):
        raise ShareDone(f"Rank {panel.rank.index} gave {effort.n_new:,} answers; another reports.")
    return assemble(plan, workspace.answers(), effort, samples if material.is_in_memory else None)


def _spelt(
    panel: Panel, trials: pd.DataFrame, settings: Settings, problems: Problems
) -> tuple[list[tuple[Checkpoint, dict[str, Texts]]], list[str]]:
    """The models with their spellings. Outside English, an ensemble is those of it that can."""
    spelt, reasons = [], []
    for checkpoint in panel.locate(problems):
        with problems.collecting():
            try:
                spelt.append((checkpoint, _spellings(checkpoint, trials, settings)))
            except Unspellable as error:
                if settings.language == "en" or checkpoint.name not in panel.optional:
                    raise
                reasons.append(error.reason)
    if not spelt:
        problems.add("No model can take this test", reasons, "Choose others with `--models`.")
    heard_by = f"Heard by {', '.join(checkpoint.name for checkpoint, _ in spelt)}."
    return spelt, [f"{heard_by} Left out: {'; '.join(reasons)}."] if reasons else []


def _try_clean_words(
    checkpoint: Checkpoint, panel: Panel, run: Settings, workspace: Workspace, progress: Progress
) -> list[str]:
    """A warning, if a model whose prompt we had to guess cannot do the bundled English words."""
    if checkpoint.is_tuned or isinstance(checkpoint.held, Scorer):
        return []
    key, problems = (checkpoint.name, checkpoint.revision), Problems()
    if key in panel.warnings:
        return panel.warnings[key]
    settings = Settings.parse(scoring=run.scoring)
    material = gather(DEMO_AUDIO, design=DEMO_DESIGN, problems=problems)
    try:
        spellings = _spellings(checkpoint, material.design.trials, settings)
    except Unspellable:
        return []
    trials, samples, _ = read_clips(material, settings, problems)
    problems.raise_any()
    use = _use(
        checkpoint, spellings, panel, trials, settings, workspace.plans(), workspace.answers()
    )
    plan = Plan("clean words", "", "", len(trials), settings, trials, (use,))
    _complete(plan, [checkpoint], samples, panel, workspace, progress)
    stored = workspace.answers()
    n_right = sum(stored[key].vote > 0 for key in plan.keys)
    panel.warnings[key] = []
    if n_right < MIN_CLEAN_ACCURACY * len(trials):
        warning = (
            f"{checkpoint.name} gets only {n_right} of {len(trials)} clean words right. It may be "
            "prompted wrongly, and its answers would then say nothing of the system."
        )
        panel.warnings[key].append(warning)
        (warnings.warn if progress is no_progress else progress.note)(warning)
    return panel.warnings[key]


def _spellings(
    checkpoint: Checkpoint, trials: pd.DataFrame, settings: Settings
) -> dict[str, Texts]:
    if known := KNOWN_MODELS.get(checkpoint.name):
        check_language(known.name, settings.language, known.only_language.split())
    asked = trials[["carrier", "target", "alternative"]].drop_duplicates().to_numpy().tolist()
    phrases = sorted({(carrier, word) for carrier, *words in asked for word in words})
    as_published, language = settings.scoring == Scoring.PUBLISHED, settings.language
    if settings.scoring == Scoring.ACOUSTIC:
        spelt = spell_both_ways(checkpoint, phrases, language=language)
    else:
        spelt = [*zip(spell(checkpoint, phrases, language=language, as_published=as_published))]
    spellings = {phrase(*parts): text for parts, text in zip(phrases, spelt, strict=True)}
    alike = {
        " and ".join(sorted([target, alternative]))
        for carrier, target, alternative in asked
        if spellings[phrase(carrier, target)] == spellings[phrase(carrier, alternative)]
    }
    if alike:
        reason = (
            f"{checkpoint.name} has one pronunciation for both words of "
            f"{counted(len(alike), 'pair')} ({shorten(', '.join(sorted(alike)), 120)})"
        )
        raise Unspellable(reason, "Leave out the model, or these pairs.")
    return spellings


def _use(
    checkpoint: Checkpoint,
    spellings: dict[str, Texts],
    panel: Panel,
    trials: pd.DataFrame,
    settings: Settings,
    earlier: Sequence[Plan],
    stored: Mapping[bytes, Answer],
) -> ModelUse:
    """Under `auto`, a model's latest finished answers stand, whichever hardware gave them."""

    def use(dtype: str, libraries: dict[str, str]) -> ModelUse:
        family = checkpoint.family
        fast = settings.fast and family.has_fast_path and checkpoint.is_tuned
        identity = checkpoint.name, family.name, checkpoint.revision
        # A CTC model has no decoder to prefer a word, and gains nothing by the null sound.
        null = NullSound() if settings.scoring == Scoring.ACOUSTIC and not family.is_ctc else None
        return ModelUse(*identity, dtype, fast, spellings, METHOD_VERSION, libraries, null)

    possible = panel.possible_dtypes(checkpoint)
    used = [m for plan in earlier for m in plan.models if m.name == checkpoint.name]
    for before in (use(m.dtype, m.libraries) for m in used if m.dtype in possible):
        if all(q.key in stored for q in questions(trials, settings, before) if q):
            return before
    libraries = {"dalt-eval": __version__} | {n: version(n) for n in ("torch", "transformers")}
    return use(panel.best_dtype(checkpoint), libraries)


def _complete(
    plan: Plan,
    checkpoints: Sequence[Checkpoint],
    samples: Mapping[str, Samples],
    panel: Panel,
    workspace: Workspace,
    progress: Progress,
) -> Effort:
    """One model is loaded at a time, while the next is read from disk."""

    def n_unanswered(name: str) -> int:
        return len({q.key for q in plan.questions[name] if q} - workspace.answers().keys())

    unfinished = [c for c in sorted(checkpoints, key=cost, reverse=True) if n_unanswered(c.name)]
    if unfinished:
        panel.name_device(progress)
        _forecast(plan, unfinished, panel, workspace.answers(), progress)
    waiting = {checkpoint.name: download(checkpoint) for checkpoint in unfinished}
    following = dict(zip(waiting, list(waiting.values())[1:], strict=False))
    uses, settings = {model.name: model for model in plan.models}, plan.settings
    n_new, loading_seconds, scoring_seconds = 0, 0.0, 0.0
    work = claim_work({name: plan.questions[name] for name in waiting}, samples, workspace)
    for name, pieces in groupby(work, key=lambda piece: piece[0]):
        started, use = time.perf_counter(), uses[name]
        as_published = settings.scoring == Scoring.PUBLISHED
        how = Options(panel.device, use.dtype, settings.language, as_published, use.is_approximate)
        backend, loaded = panel.load(waiting[name], how), time.perf_counter()
        if name in following:
            threading.Thread(target=read_ahead, args=[following[name]], daemon=True).start()
        advance = progress(name, n_unanswered(name))
        prior = hear_prior(backend, use)
        for _, asked in pieces:
            for answers in ask(
                backend,
                name,
                asked,
                samples,
                scoring=settings.scoring,
                prior=prior,
                batch_size=panel.batch_size,
            ):
                with workspace.store() as store:
                    store.save(name, answers)
                advance(len(answers))
                n_new += len(answers)
        loading_seconds += loaded - started
        scoring_seconds += time.perf_counter() - loaded
        del backend
        panel.release()
    return Effort(n_new, len(plan.keys) - n_new, loading_seconds, scoring_seconds)


def _forecast(
    plan: Plan,
    checkpoints: Sequence[Checkpoint],
    panel: Panel,
    stored: Mapping[bytes, Answer],
    progress: Progress,
) -> None:
    import joblib

    notices = [download_notice(pending_bytes(checkpoints))]
    if panel.device == "cpu":
        work = [
            Work(
                len({q.audio_digest for q in plan.questions[c.name] if q and q.key not in stored}),
                cost(c),
                plan.settings.fast and c.family.has_fast_path,
            )
            for c in checkpoints
        ]
        n_cores = joblib.cpu_count(only_physical_cores=True)
        notices.append(cpu_notice(work, n_cores, may_be_lean=plan.settings.language == "en"))
    for notice in filter(None, notices):
        progress.note(notice)
