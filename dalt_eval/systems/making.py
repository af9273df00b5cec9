"""Making one system's audio: adding the noise, and running the program or the function."""

from collections.abc import Collection

from dalt_eval.answers.workspace import Workspace
from dalt_eval.base.errors import Problems
from dalt_eval.base.progress import Progress
from dalt_eval.systems.command import Command
from dalt_eval.systems.function import run_function
from dalt_eval.systems.naming import refuse_other_system
from dalt_eval.systems.options import TakeOptions
from dalt_eval.systems.series import System
from dalt_eval.trials.clips import Clips
from dalt_eval.trials.material import Material


def make_audio(
    system: System,
    inputs: Material,
    workspace: Workspace,
    clips: Clips,
    options: TakeOptions,
    ask_anew: Collection[str],
    progress: Progress,
) -> Material:
    """Make and check a system's audio, and begin its run in the workspace.

    The earlier result and audio are given up only once the new audio is complete.
    """
    settings = clips.settings
    material, staged = inputs, None
    if system.noise and system.condition.snr_db is not None:
        material = system.noise.add_to(material, system.condition.snr_db)
    if callable(system.process):
        assert options.sample_rate
        material = run_function(
            system.process, options.sample_rate, material, settings.missing, progress
        )
    elif options.folder:
        command = Command(
            program=system.process,
            missing=settings.missing,
            reuse_audio=options.reuse_audio,
            jobs=options.jobs,
            timeout=options.timeout,
            progress=progress,
        )
        material, staged = command.stage(material, options.folder / f"{system.name}_audio")
    if options.name is None:
        refuse_other_system(system, workspace, material, settings)

    if staged:  # each of its files has been checked already
        workspace.begin(options.overwrite, ask_anew)
        staged.swap_in()
    problems = Problems()
    material = clips.check(material, problems, [plan.trials for plan in workspace.earlier])
    problems.raise_any()
    if not staged:
        workspace.begin(options.overwrite, ask_anew)
    return material
