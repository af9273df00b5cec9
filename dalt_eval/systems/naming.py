"""A system's name, and the rule that a name which we chose never replaces another's result."""

import re
from collections.abc import Mapping
from pathlib import Path

from dalt_eval.answers.plan import Plan
from dalt_eval.answers.workspace import Workspace
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.settings import Settings
from dalt_eval.systems.options import TakeOptions
from dalt_eval.systems.series import System
from dalt_eval.trials.clips import Clips
from dalt_eval.trials.columns import SAME_AUDIO
from dalt_eval.trials.design import RHYME
from dalt_eval.trials.material import AudioInput, Material, is_rhyme

MAX_NAME_BYTES = 200


def system_name(audio: AudioInput | None, options: TakeOptions) -> str:
    """The name that was given, or else the folder's. It becomes part of file names."""
    name = options.name
    if not isinstance(audio, Path | str | Mapping | None):
        raise DaltError("The audio is a folder, a wav.scp, or a dict of arrays by file name.")
    if name is None and options.command is not None:
        raise DaltError("--command needs a --name for the system.")
    if name is None and (options.system is not None or isinstance(audio, Mapping)):
        return "system"
    if name is None and isinstance(audio, Path | str):
        place = Path(audio).absolute()
        place = place.parent if place.suffix == ".scp" else place
        name = place.resolve().name if place.name == ".." else place.name
    if name is None and is_rhyme(options.design):
        return RHYME
    if name is None:
        raise DaltError("Say which system: give --audio-folder, or --name. Or try --demo.")
    if not name.strip(". ") or re.search(r"[/\\]", name) or not name.isprintable():
        raise DaltError(f"{name!r} cannot name a system. Give a --name without a path separator.")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise DaltError(f"The name {name[:30]!r}... is over {MAX_NAME_BYTES} bytes. Shorten it.")
    return name


def refuse_other_system(
    system: System, workspace: Workspace, material: Material, settings: Settings
) -> None:
    """Refuse to let a system that the user did not name replace the result of another.

    Two systems easily get the same default name: every Kaldi recipe ends in a folder called `wav`.
    """
    if not workspace.earlier:
        return
    earlier = workspace.earlier[0]
    refuse_other_source(earlier, material.source)
    trials = material.design.trials
    if not material.source:  # functions and arrays can be told apart only by their audio
        trials = Clips(settings).check(material, Problems()).design.trials
        audio_now, audio_before = trials[SAME_AUDIO], earlier.trials[SAME_AUDIO]
        is_same = audio_now.to_numpy().tolist() == audio_before.to_numpy().tolist()
    elif system.noise:
        has_same_inputs = trials["input_path"].isin(earlier.trials["input_path"]).any()
        is_same = has_same_inputs and earlier.condition == system.condition
    else:
        is_same = True
    if not is_same:
        raise DaltError(
            f"{workspace.path} holds the result of other audio. Give this system a name: a new "
            f"one, or {system.condition.series or system.name!r} to replace that."
        )


def refuse_other_source(earlier: Plan, source: str) -> None:
    if earlier.source != source:
        raise DaltError(
            f"The name {earlier.name!r} already holds the results of {earlier.source or 'arrays'}, "
            f"not of {source or 'arrays'}. To test this system, give it a --name: a new one, or "
            "that one to replace them. --skip-asr reports only what was tested."
        )
