"""The steps from a system's audio to a finished run, which every command that asks models takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dalt_backends.checkpoint import download
from dalt_eval.answers.plan import Plan
from dalt_eval.answers.runs import Run, assemble
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.clean_words import warn_if_unfit
from dalt_eval.asr.forecast import download_notice, gflop_a_clip
from dalt_eval.asr.inference import answer_missing
from dalt_eval.asr.panel import Panel, pending_bytes
from dalt_eval.asr.planning import SpeltModel, find_models, make_plan
from dalt_eval.base.errors import Problems
from dalt_eval.base.progress import Progress
from dalt_eval.base.settings import Settings
from dalt_eval.trials.clips import Clips
from dalt_eval.trials.material import Material


def run_on_audio(
    name: str,
    material: Material,
    workspace: Workspace,
    panel: Panel,
    settings: Settings,
    *,
    overwrite: bool,
    problems: Problems,
    progress: Progress,
) -> Run:
    """Test audio that exists already.

    Whatever is wrong with the models or the audio is raised together with the caller's
    `problems`, before any model is downloaded or loaded.
    """
    models, notes = find_models(panel, material.design.trials, settings, problems)
    arguments_are_valid = not problems.messages and bool(material.recordings)
    clips = Clips(settings)
    material = clips.check(material, problems, [plan.trials for plan in workspace.earlier])
    if problems.messages and arguments_are_valid and _outdates_result(material, workspace):
        workspace.begin()
        problems.messages.append(f"The audio has changed, so {workspace.path} now has no result.")
    problems.raise_any()

    if any(checkpoint.pending for checkpoint, _ in models):
        models = download_models(models, len(material.recordings), panel, settings, progress)
    workspace.begin(overwrite, ask_anew=panel.user_objects)
    plan = make_plan(name, material, models, panel, settings, workspace)
    return complete_runs({workspace: plan}, models, notes, clips, panel, progress)[0]


def _outdates_result(material: Material, workspace: Workspace) -> bool:
    """Whether a recording is no longer the one that the store's result is of."""
    if not workspace.has_result:
        return False
    before, now = workspace.earlier[0].trials, material.design.trials
    digest_before = dict(zip(before["recording"], before["audio_digest"], strict=True))
    digests_now = zip(now["recording"], now["audio_digest"], strict=True)
    return any(digest_before.get(recording, digest) != digest for recording, digest in digests_now)


def download_models(
    models: Sequence[SpeltModel], n_clips: int, panel: Panel, settings: Settings, progress: Progress
) -> list[SpeltModel]:
    """Say which device will hear so many clips, then download any weights that are missing."""
    checkpoints = [checkpoint for checkpoint, _ in models]
    gflop = n_clips * sum(gflop_a_clip(model, fast=settings.fast) for model in checkpoints)
    panel.announce(gflop, progress)
    if notice := download_notice(pending_bytes(checkpoints)):
        progress.note(notice)
    return [(download(checkpoint), spellings) for checkpoint, spellings in models]


def complete_runs(
    plans: Mapping[Workspace, Plan],
    models: Sequence[SpeltModel],
    notes: Sequence[str],
    clips: Clips,
    panel: Panel,
    progress: Progress,
) -> list[Run]:
    """Get each answer from its store or else from its model, and make each plan a store's result.

    The plans share their models and settings. `notes` are on the models, and go into every plan.
    """
    for note in notes:
        progress.note(note)
    checkpoints = [checkpoint for checkpoint, _ in models]
    first_workspace, first_plan = next(iter(plans.items()))
    model_notes = list(notes)
    for checkpoint in checkpoints:
        scoring = first_plan.settings.scoring
        model_notes += warn_if_unfit(checkpoint, panel, first_workspace, scoring, progress)
    plans = {
        workspace: replace(plan, notes=(*model_notes, *plan.notes))
        for workspace, plan in plans.items()
    }
    for workspace, plan in plans.items():
        workspace.save_plan(plan)

    efforts = answer_missing(plans, checkpoints, clips, panel, progress)

    runs = []
    for workspace, plan in plans.items():
        workspace.finish(plan)
        samples = None
        # If no file holds the audio, the run keeps the clips so that a report can play them.
        if not plan.source:
            samples = {digest: clips[digest] for digest in plan.trials["audio_digest"] if digest}
        runs.append(assemble(plan, workspace.answers, efforts[workspace], samples))
    return runs
