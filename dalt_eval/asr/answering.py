"""The one way from material to a finished run, for `take-the-test`, `run-eval` and `doctor`."""

import warnings
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from dalt_backends.checkpoint import Checkpoint
from dalt_backends.errors import Unspellable
from dalt_backends.families.own import Scorer
from dalt_eval.answers.plan import Plan, Texts
from dalt_eval.answers.runs import Run, assemble
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.completing import complete
from dalt_eval.asr.panel import Panel
from dalt_eval.asr.uses import model_use, spell_for, spell_for_all
from dalt_eval.base.choices import Scoring
from dalt_eval.base.errors import DaltError, Problems, ShareDone
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import Settings
from dalt_eval.resources import DEMO_AUDIO, DEMO_DESIGN
from dalt_eval.trials.clips import Clips, read_clips
from dalt_eval.trials.material import Material, gather

MIN_CLEAN_ACCURACY = 0.7  # guessing gets 26 of 36 right once in 170 tries


@dataclass(frozen=True)
class Entry:
    """A system that is entered for the test."""

    name: str
    material: Material
    workspace: Workspace
    make: Callable[[Material], Material] | None = None  # turns that material into its own

    def heard(self, settings: Settings, problems: Problems) -> tuple["Entry", Clips]:
        material = self.make(self.material) if self.make else self.material
        clips = read_clips(material, settings, problems)
        problems.raise_any()
        return replace(self, material=material, make=None), clips


def answer(
    entries: Sequence[Entry],
    panel: Panel,
    settings: Settings,
    *,
    overwrite: bool,
    problems: Problems,
    progress: Progress,
) -> list[Run]:
    """Check the models and the audio, then get each answer from the store or else from its model.

    Whatever is wrong is raised together with the caller's `problems`, before any model loads.
    But a system after the first that fails is only added to them, and has no run.
    """
    first, asked = entries[0], pd.concat(entry.material.design.trials for entry in entries)
    spelt, notes = spell_for_all(panel, asked, settings, problems)
    panel.check_named_device(problems)
    # A mistyped command, such as a design of other recordings, leaves the earlier result standing.
    if not problems.messages and all(entry.make or entry.material.recordings for entry in entries):
        for entry in entries:
            # What the caller holds can change in ways that no revision shows.
            entry.workspace.begin(overwrite, anew=panel.held)
    if first.make:
        problems.raise_any()
        panel.name_device(progress)  # a GPU that cannot be used is better known now
    heard = [first.heard(settings, problems)]
    for entry in entries[1:]:
        try:
            heard.append(entry.heard(settings, Problems()))
        except DaltError as error:
            problems.messages.append(f"{entry.name}: {error}")
            progress.note(f"{entry.name} failed. The others go on, and the cause follows them.")

    for note in notes:
        progress.note(note)
    checkpoints = [checkpoint for checkpoint, _ in spelt]
    for checkpoint in checkpoints:
        notes += _doubts(checkpoint, panel, first.workspace, settings.scoring, progress)
    plans = {own.workspace: _plan(own, c, spelt, panel, settings, notes) for own, c in heard}
    for workspace, plan in plans.items():
        with workspace.store() as store:
            store.save_plan(plan)
    efforts = complete(
        plans, checkpoints, ChainMap(*(c.samples for _, c in heard)), panel, progress
    )
    reports = [workspace.finish(plan) for workspace, plan in plans.items()]
    if not reports[0]:
        n_new = sum(effort.n_new for effort in efforts)
        raise ShareDone(f"Rank {panel.rank.index} gave {n_new:,} answers; another reports.")
    kept = (clips.samples if entry.material.is_in_memory else None for entry, clips in heard)
    return [*map(assemble, plans.values(), map(Workspace.answers, plans), efforts, kept)]


def _plan(
    entry: Entry,
    clips: Clips,
    spelt: Sequence[tuple[Checkpoint, dict[str, Texts]]],
    panel: Panel,
    settings: Settings,
    notes: Sequence[str] = (),
) -> Plan:
    material, known = entry.material, (entry.workspace.earlier, entry.workspace.answers())
    models = tuple(model_use(*model, panel, clips.trials, settings, *known) for model in spelt)
    about = entry.name, material.source, material.design.label, material.design.n_whole
    notes = *notes, *material.notes, *clips.mistakes
    return Plan(*about, settings, clips.trials, models, notes, material.command)


def answer_clean_words(
    checkpoint: Checkpoint,
    panel: Panel,
    workspace: Workspace,
    scoring: Scoring = Scoring.PUBLISHED,
    progress: Progress = no_progress,
    subset: Iterable[str] | None = None,
) -> Run:
    """The bundled English words. The workspace keeps their answers, but not as its run."""
    settings, problems = Settings.parse(scoring=scoring), Problems()
    material = gather(DEMO_AUDIO, design=DEMO_DESIGN, subset=subset, problems=problems)
    spelt = [(checkpoint, spell_for(checkpoint, material.design.trials, settings))]
    entry, clips = Entry("clean words", material, workspace).heard(settings, problems)
    plan = _plan(entry, clips, spelt, panel, settings)
    (effort,) = complete({workspace: plan}, [checkpoint], clips.samples, panel, progress)
    return assemble(plan, workspace.answers(), effort, clips.samples)


def clean_accuracy(run: Run) -> tuple[str, bool]:
    """How many were right, and whether that is enough."""
    n_right, n_words = (run.answers["vote"] > 0).sum(), len(run.answers)
    return f"{n_right} of {n_words} clean words right", n_right >= MIN_CLEAN_ACCURACY * n_words


def _doubts(
    checkpoint: Checkpoint, panel: Panel, workspace: Workspace, scoring: Scoring, progress: Progress
) -> list[str]:
    """A warning, if a model whose prompt we had to guess cannot do the clean words."""
    key = checkpoint.name, checkpoint.revision, scoring
    if checkpoint.is_tuned or isinstance(checkpoint.held, Scorer) or key in panel.doubts:
        return panel.doubts.get(key, [])
    try:
        run = answer_clean_words(checkpoint, panel, workspace, scoring, progress)
    except Unspellable:
        return []
    found, is_enough = clean_accuracy(run)
    cause = "It may be prompted wrongly, and its answers would then say nothing of the system."
    panel.doubts[key] = [] if is_enough else [f"{checkpoint.name} gets only {found}. {cause}"]
    for doubt in panel.doubts[key]:
        (warnings.warn if progress is no_progress else progress.note)(doubt)
    return panel.doubts[key]
