"""Trying a model on 36 clean words, to tell a faulty model from a bad system."""

import warnings
from collections.abc import Iterable

from dalt_backends.contract import Checkpoint
from dalt_backends.errors import Unspellable
from dalt_backends.families.own import Scorer
from dalt_eval.answers.runs import Run, assemble
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.inference import answer_missing
from dalt_eval.asr.panel import Panel
from dalt_eval.asr.planning import make_plan, spell_for
from dalt_eval.base.choices import Scoring
from dalt_eval.base.errors import Problems
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import Settings
from dalt_eval.resources import DEMO_DESIGN, RHYME_AUDIO
from dalt_eval.trials.clips import Clips
from dalt_eval.trials.material import gather

# A model must get this share of the clean words right. A guesser does so once in 170 tries.
MIN_CLEAN_ACCURACY = 0.7


def answer_clean_words(
    checkpoint: Checkpoint,
    panel: Panel,
    workspace: Workspace,
    scoring: Scoring = Scoring.PUBLISHED,
    progress: Progress = no_progress,
    subset: Iterable[str] | None = None,
) -> Run:
    """The answers are saved in the workspace, which has begun, but do not become its result."""
    settings, problems = Settings.parse(scoring=scoring), Problems()
    material = gather(RHYME_AUDIO, design=DEMO_DESIGN, subset=subset, problems=problems)
    models = [(checkpoint, spell_for(checkpoint, material.design.trials, settings))]
    clips = Clips(settings)
    material = clips.check(material, problems)
    problems.raise_any()
    plan = make_plan("clean words", material, models, panel, settings, workspace)
    efforts = answer_missing({workspace: plan}, [checkpoint], clips, panel, progress)
    return assemble(plan, workspace.answers, efforts[workspace])


def clean_accuracy(run: Run) -> tuple[str, bool]:
    """How many of the clean words were right, in words, and whether that is enough."""
    n_right, n_words = (run.answers["vote"] > 0).sum(), len(run.answers)
    return f"{n_right} of {n_words} clean words right", n_right >= MIN_CLEAN_ACCURACY * n_words


def warn_if_unfit(
    checkpoint: Checkpoint, panel: Panel, workspace: Workspace, scoring: Scoring, progress: Progress
) -> list[str]:
    """Try a transformers model that has no backend of its own, and so may be prompted wrongly.

    Return the warning, if there is one, to be kept beside the score. A panel tries a model once.
    """
    is_ours = checkpoint.is_optimised or not checkpoint.family.uses_transformers
    if is_ours or isinstance(checkpoint.user_object, Scorer):
        return []
    key = (checkpoint.name, checkpoint.revision, scoring)
    if key in panel.clean_word_warnings:
        return panel.clean_word_warnings[key]
    try:
        run = answer_clean_words(checkpoint, panel, workspace, scoring, progress)
    except Unspellable:
        # A model that knows no English cannot be tried on the English clean words.
        return []
    found, is_enough = clean_accuracy(run)
    panel.clean_word_warnings[key] = []
    if not is_enough:
        warning = (
            f"{checkpoint.name} gets only {found}. It may be prompted wrongly, and its answers "
            "would then say nothing of the system."
        )
        panel.clean_word_warnings[key].append(warning)
        if progress is no_progress:
            warnings.warn(warning, stacklevel=2)
        progress.note(warning)
    return panel.clean_word_warnings[key]
