"""The one way from material to a finished run, for `take-the-test`, `run-eval` and `doctor`."""

import warnings
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from backends.checkpoint import Checkpoint
from backends.errors import Unspellable
from backends.families.own import Scorer
from dalt_eval.answers.plan import Plan
from dalt_eval.answers.runs import Run, assemble
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.completing import complete
from dalt_eval.asr.panel import Panel
from dalt_eval.asr.uses import model_use, spell_for, spell_for_all
from dalt_eval.base.audio import Samples
from dalt_eval.base.errors import Problems, ShareDone
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import Settings
from dalt_eval.resources import DEMO_AUDIO, DEMO_DESIGN
from dalt_eval.trials.clips import read_clips
from dalt_eval.trials.material import Material, gather

MIN_CLEAN_ACCURACY = 0.7  # guessing gets 26 of 36 right once in 170 tries


@dataclass(frozen=True)
class Entry:
    """A system that is entered for the test."""

    name: str
    material: Material
    workspace: Workspace
    make: Callable[[Material], Material] | None = None  # turns that material into its own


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
    """
    asked = pd.concat(entry.material.design.trials for entry in entries)
    spelt, left_out = spell_for_all(panel, asked, settings, problems)
    earlier = {entry.workspace: entry.workspace.plans() for entry in entries}
    panel.check_named_device(problems)
    # A mistyped command, such as a design of other recordings, leaves the earlier result standing.
    if not problems.messages and all(entry.make or entry.material.recordings for entry in entries):
        for workspace in earlier:
            # What the caller holds can change in ways that no revision shows.
            workspace.begin(overwrite or bool(panel.held))
    heard = []
    for entry in entries:
        if entry.make:
            problems.raise_any()
            panel.name_device(progress)  # a GPU that cannot be used is better known now
        material = entry.make(entry.material) if entry.make else entry.material
        heard.append((material, *read_clips(material, settings, problems)))
    problems.raise_any()

    for note in left_out:
        progress.note(note)
    first, checkpoints = entries[0].workspace, [checkpoint for checkpoint, _ in spelt]
    doubts = [d for c in checkpoints for d in _try_clean_words(c, panel, settings, first, progress)]
    plans, samples = {}, ChainMap[str, Samples](*(own for _, _, own, _ in heard))
    for entry, (material, trials, _, mistakes) in zip(entries, heard, strict=True):
        workspace, design = entry.workspace, material.design
        known = earlier[workspace], workspace.answers()
        models = tuple(model_use(*model, panel, trials, settings, *known) for model in spelt)
        notes = *left_out, *doubts, *material.notes, *mistakes
        about = entry.name, material.source, design.label, design.n_whole
        plans[workspace] = Plan(*about, settings, trials, models, notes, material.command)
        with workspace.store() as store:
            store.save_plan(plans[workspace])
    efforts = complete(plans, checkpoints, samples, panel, progress)
    reports = [workspace.finish(plan) for workspace, plan in plans.items()]
    if not reports[0]:
        n_new = sum(effort.n_new for effort in efforts)
        raise ShareDone(f"Rank {panel.rank.index} gave {n_new:,} answers; another reports.")
    return [
        assemble(plan, workspace.answers(), effort, own if material.is_in_memory else None)
        for (workspace, plan), effort, (material, _, own, _) in zip(
            plans.items(), efforts, heard, strict=True
        )
    ]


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
        spellings = spell_for(checkpoint, material.design.trials, settings)
    except Unspellable:
        return []
    trials, samples, _ = read_clips(material, settings, problems)
    problems.raise_any()
    use = model_use(
        checkpoint, spellings, panel, trials, settings, workspace.plans(), workspace.answers()
    )
    plan = Plan("clean words", "", "", len(trials), settings, trials, (use,))
    complete({workspace: plan}, [checkpoint], samples, panel, progress)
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
