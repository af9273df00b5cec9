"""Making one system's audio: adding the noise, and running the program or the function."""

from dalt_eval.answers.workspace import Workspace
from dalt_eval.base.errors import Problems
from dalt_eval.base.progress import Progress
from dalt_eval.systems.audio_folder import AudioFolder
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
    progress: Progress,
) -> tuple[Material, AudioFolder | None]:
    """Make and check a system's audio, leaving its earlier audio and result as they are.

    Audio for the disk is left staged in the folder that is returned. Audio in memory has no folder.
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

    # Audio in memory is checked now. Each staged file was checked when it was made.
    if not staged:
        material = checked(material, workspace, clips)
    return material, staged


def checked(material: Material, workspace: Workspace, clips: Clips) -> Material:
    problems = Problems()
    material = clips.check(material, problems, [plan.trials for plan in workspace.earlier])
    problems.raise_any()
    return material
