"""The main job, from a system's audio to its result."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dalt_eval.answers.plan import Plan
from dalt_eval.answers.ranks import ALONE
from dalt_eval.answers.runs import Run, load_run
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.asr.answering import Entry, answer
from dalt_eval.asr.panel import Models, Panel, as_panel
from dalt_eval.base.arguments import forgiving
from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS
from dalt_eval.base.choices import Dtype, Metric, Missing, Scoring
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import Settings, plain_carrier
from dalt_eval.report.sweep import Sweep
from dalt_eval.resources import RHYME_AUDIO
from dalt_eval.scores.exports import table_paths, write_tables
from dalt_eval.scores.mapping import read_mapping
from dalt_eval.scores.result import Result, summarise
from dalt_eval.systems.audio_folder import record_path
from dalt_eval.systems.command import GO_ON, Command
from dalt_eval.systems.function import AudioFunction, through_function
from dalt_eval.systems.program import Program
from dalt_eval.systems.sweep import Values, variants
from dalt_eval.trials.design import Design
from dalt_eval.trials.material import (
    AudioInput,
    DesignInput,
    Material,
    Subset,
    describes,
    fetched_design,
    gather,
    gather_words,
    is_rhyme,
)

MAX_NAME_BYTES = 200


@dataclass(frozen=True, kw_only=True)
class TakeOptions:
    """Those of the command, which `take-the-test --help` explains."""

    output_folder: Path | str | None = None  # None: nothing is written
    design: DesignInput = None
    subset: Subset | None = None
    carrier: str | None = None
    language: str | None = None
    level_dbfs: float | str | None = DEFAULT_LEVEL_DBFS
    missing: Missing | str = Missing.STOP
    scoring: Scoring | str = Scoring.PUBLISHED
    metric: Metric | str = Metric.HARD_VOTING
    mapping: Path | str | None = None
    fast: bool = False
    overwrite: bool = False
    reuse_audio: bool = False
    jobs: int = 1
    timeout: float | None = None
    sample_rate: int | None = None  # of arrays, and of what a function takes and gives


class System(NamedTuple):
    """Audio to test, as it is or through a command line or a function."""

    name: str | None
    audio: AudioInput | None  # None: the fetched corpus
    through: str | AudioFunction | None = None


@forgiving
def take_the_test(
    audio: AudioInput | None = None,
    models: Panel | Models = "published",
    *,
    name: str | None = None,
    command: str | None = None,
    system: AudioFunction | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Result:
    """Test a folder, a wav.scp, or arrays under their file names. `TakeOptions` has the options.

    A `command` line, or a `system` that is a function from audio to audio, runs on them first.
    """
    tested = System(name, audio, _either(command, system))
    return take_tests([tested], as_panel(models), forgiving(TakeOptions)(**options), progress)[0]


@forgiving
def sweep(
    audio: AudioInput | None = None,
    models: Panel | Models = "published",
    *,
    over: Values,
    name: str | None = None,
    command: str | None = None,
    system: AudioFunction | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Sweep:
    """As `take_the_test`, at each value: `over={"rate": [6, 9, 12]}`.

    A command has `{rate}` in it, and a function is given `rate=`.
    """
    tested = System(name, audio, _either(command, system))
    return take_sweep(tested, over, as_panel(models), forgiving(TakeOptions)(**options), progress)


def take_sweep(
    system: System, over: Values, panel: Panel, options: TakeOptions, progress: Progress
) -> Sweep:
    if system.through is None:
        raise DaltError("--sweep needs a --command.")
    name, (setting, by_value) = system_name(system), variants(system.through, over)
    systems = [System(f"{name}-{value}", system.audio, own) for value, own in by_value.items()]
    folder = options.output_folder
    files = [Path(folder, f"{name}_sweep.{end}") for end in ("csv", "pdf")] if folder else []
    results = take_tests(systems, panel, options, progress, outdated=files)
    found = Sweep(setting, tuple(by_value), tuple(results))
    if files:
        found.write(*files)
    return found


def take_tests(
    systems: Sequence[System],
    panel: Panel,
    options: TakeOptions,
    progress: Progress,
    outdated: Sequence[Path] = (),
) -> list[Result]:
    """Each model is loaded once for all the systems. `outdated` are files made from old results."""
    folder = None if options.output_folder is None else Path(options.output_folder)
    metric, problems = Metric(options.metric), Problems()
    mapping = None if options.mapping is None else read_mapping(Path(options.mapping))
    if is_rhyme(options.design):
        systems = [s._replace(audio=s.audio or RHYME_AUDIO) for s in systems]
    names = list(map(system_name, systems))
    makers = [_maker(s, n, folder, options, progress) for s, n in zip(systems, names, strict=True)]
    own = [maker.folder for maker in makers if isinstance(maker, Command)]
    materials = [
        _material(s, m, own, options, problems) for s, m in zip(systems, makers, strict=True)
    ]
    settings = Settings.parse(
        scoring=options.scoring,
        language=materials[0].language,
        carrier=options.carrier or "",
        level_dbfs=options.level_dbfs,
        fast=options.fast,
        missing=options.missing,
    )
    rank = ALONE if own else panel.rank  # one process makes a command's audio, and tests it
    with ExitStack() as held:
        entries = []
        for system, name, material, maker in zip(systems, names, materials, makers, strict=True):
            files = [*table_paths(folder, name), *outdated] if folder else []
            if isinstance(maker, Command) and not maker.reuse_audio:
                files.append(record_path(maker.folder))
            store = folder and folder / f"{name}.db"
            workspace = held.enter_context(open_workspace(store, rank, files))
            if system.name is None and workspace.earlier:
                _refuse_other_source(workspace.earlier[0], "" if maker else material.source)
            entries.append(Entry(name, material, workspace, maker))
        try:
            runs = answer(
                entries,
                panel,
                settings,
                overwrite=options.overwrite,
                problems=problems,
                progress=progress,
            )
        except (KeyboardInterrupt, SystemExit):
            has_audio = own and entries[-1].workspace.has_begun
            progress.note(f"Stopped. {GO_ON if has_audio else 'To go on, run it again.'}")
            raise
        results = [summarise(run, metric, mapping) for run in runs]
        if folder:
            for result in results:
                write_tables(result, folder)
    if problems.messages and own:
        problems.messages.append(f"The other values are tested and saved. {GO_ON}")
    problems.raise_any()
    return results


def _either(command: str | None, system: AudioFunction | None) -> str | AudioFunction | None:
    if command and system is not None:
        raise DaltError("Give a `command` or a `system`, not both.")
    return command or system


def _maker(
    system: System,
    name: str,
    folder: Path | None,
    options: TakeOptions,
    progress: Progress,
) -> Callable[[Material], Material] | None:
    through, missing = system.through, Missing(options.missing)
    if not isinstance(through, str):
        if options.reuse_audio or options.jobs != 1 or options.timeout:
            raise DaltError("--reuse-audio, --jobs and --timeout need a --command.")
        if through is None:
            return None
        if not options.sample_rate:
            raise DaltError("Give the `sample_rate` at which the system takes and gives audio.")
        return partial(through_function, through, options.sample_rate, missing, progress)
    if folder is None:
        raise DaltError("A `command` needs an `output_folder` for its audio.")
    how = options.reuse_audio, options.jobs, options.timeout
    return Command(Program.parse(through), folder / f"{name}_audio", missing, *how, progress)


def _material(
    system: System, maker: object, own: Sequence[Path], options: TakeOptions, problems: Problems
) -> Material:
    carrier = plain_carrier(options.carrier or "")
    if isinstance(maker, Command) and maker.program.takes == "text":
        if system.audio is not None:
            raise DaltError("A command with {text} reads no audio. Leave out --audio-folder.")
        return gather_words(options.design, options.language, options.subset, carrier)
    if system.audio is None and not maker:
        raise DaltError("Give the recordings with --audio-folder DIR, or try --demo.")
    return gather(
        fetched_design(options.language or "en").parent if system.audio is None else system.audio,
        design=options.design,
        language=options.language,
        subset=options.subset,
        carrier=carrier,
        sample_rate=options.sample_rate,
        ignoring=own,
        problems=problems,
    )


def load_stored(
    store: Path,
    *,
    models: Sequence[str],
    dtype: Dtype,
    settings: Mapping[str, Any],
    design: str | None,
    subset: Path | None,
    source: Path | None,
) -> Run:
    """A run from stored answers alone. Whatever is given must be true of it."""
    run = load_run(store, models=models, dtype=dtype, settings=settings)
    plan = run.plan
    if source:
        _refuse_other_source(plan, str(source.resolve()))
    if not describes(Design(plan.design, plan.trials, plan.n_whole), design, subset):
        raise DaltError(
            f"The run in {store} has other trials ({len(plan.trials):,} of {plan.design}). "
            "Leave out --design and --subset, or run without --skip-asr."
        )
    return replace(run, plan=replace(plan, name=store.stem))


def system_name(system: System) -> str:
    """As typed, or else the folder's. It becomes part of file names, so it cannot be a path."""
    name, audio, through = system
    if not isinstance(audio, Path | str | Mapping | None):
        raise DaltError("The audio is a folder, a wav.scp, or a dict of arrays by file name.")
    if name is None and isinstance(through, str):
        raise DaltError("--command needs a --name for the system.")
    if name is None and (through or isinstance(audio, Mapping)):
        return "system"
    if name is None and isinstance(audio, Path | str):
        place = Path(audio).absolute()
        place = place.parent if place.suffix == ".scp" else place
        name = place.resolve().name if place.name == ".." else place.name
    if name is None:
        raise DaltError("Say which system: give --audio-folder, or --name. Or try --demo.")
    if not name.strip(". ") or re.search(r"[/\\]", name) or not name.isprintable():
        raise DaltError(f"{name!r} cannot name a system. Give a --name without a path separator.")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise DaltError(f"The name {name[:30]!r}... is over {MAX_NAME_BYTES} bytes. Shorten it.")
    return name


def _refuse_other_source(earlier: Plan, source: str) -> None:
    """Every Kaldi recipe ends in a folder called `wav`; none must pass for another."""
    if earlier.source != source:
        raise DaltError(
            f"The name {earlier.name!r} already holds the results of {earlier.source or 'arrays'}, "
            f"not of {source or 'arrays'}. To test this system, give it a --name: a new one, or "
            "that one to replace them. --skip-asr reports only what was tested."
        )
