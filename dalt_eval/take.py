"""The main job: from a system's audio to its result."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from dalt_eval.answers.ranks import ALONE
from dalt_eval.answers.runs import Run, load_run
from dalt_eval.answers.workspace import Workspace, open_workspace, outdated
from dalt_eval.asr.panel import Models, Panel, as_panel
from dalt_eval.asr.planning import find_models, make_plan
from dalt_eval.asr.running import complete_runs, download_models, run_on_audio
from dalt_eval.base import places
from dalt_eval.base.arguments import user_facing
from dalt_eval.base.choices import Dtype, Metric, Missing
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import Settings, language_code, plain_carrier
from dalt_eval.report.sweep import Sweep
from dalt_eval.resources import RHYME_AUDIO
from dalt_eval.scores.exports import table_paths, write_tables
from dalt_eval.scores.mapping import read_mapping
from dalt_eval.scores.result import Result, summarise
from dalt_eval.systems.making import checked, make_audio
from dalt_eval.systems.naming import refuse_other_source, refuse_other_system, system_name
from dalt_eval.systems.noise import Noise
from dalt_eval.systems.options import TakeOptions, process_of
from dalt_eval.systems.program import Program
from dalt_eval.systems.series import System, list_systems
from dalt_eval.trials.clips import Clips
from dalt_eval.trials.design import Design
from dalt_eval.trials.material import (
    AudioInput,
    Material,
    as_inputs,
    corpus_of,
    describes,
    gather,
    gather_words,
    is_rhyme,
)

RESUME = "To go on, run it again."
RESUME_COMMAND = "To go on, run it again with --reuse-audio, which keeps the finished calls."


@user_facing
def take_the_test(
    audio: AudioInput | None = None,
    models: Panel | Models = "published",
    *,
    progress: Progress = no_progress,
    **options: Any,
) -> Result:
    """Test a folder, a wav.scp, or arrays under their file names. `TakeOptions` has the options.

    A `command` line, or a `system` that is a function from audio to audio, runs on them first.
    """
    chosen = user_facing(TakeOptions)(**options)
    return take_tests(audio, as_panel(models), chosen, progress, only_one=True)[0]


@user_facing
def sweep(
    audio: AudioInput | None = None,
    models: Panel | Models = "published",
    *,
    progress: Progress = no_progress,
    **options: Any,
) -> Sweep:
    """As `take_the_test`, at each value of `over={"rate": [6, 9, 12]}` and each `snr=[0, 6]`.

    A command has `{rate}` in it, and a function is given `rate=`.
    """
    chosen = user_facing(TakeOptions)(**options)
    if chosen.over is None and chosen.snr is None:
        raise DaltError("A sweep needs the values to go `over`, or a `noise` and its `snr`.")
    return Sweep.of(take_tests(audio, as_panel(models), chosen, progress))


def take_tests(
    audio: AudioInput | None,
    panel: Panel,
    options: TakeOptions,
    progress: Progress,
    *,
    only_one: bool = False,
) -> list[Result]:
    """Test each system that the options describe, and write the results.

    In a series, a system that fails does not stop the others. Its error is raised at the end.
    """
    metric = Metric(options.metric)
    mapping = None if options.mapping is None else read_mapping(Path(options.mapping))
    noise = None if options.noise is None else Noise(options.noise)
    name = system_name(audio, options)
    systems = list_systems(name, process_of(options), options.over, noise, options.snr)
    if only_one and len(systems) > 1:
        raise DaltError(
            "`take_the_test` gives one result. For several values or SNRs, use `sweep`."
        )

    problems = Problems()
    material = _find_material(audio, systems, options, problems, progress)
    settings = Settings.parse(
        scoring=options.scoring,
        language=material.language,
        carrier=material.design.trials["carrier"].iloc[0],
        level_dbfs=options.level_dbfs,
        fast=options.fast,
        missing=options.missing,
    )
    makes_audio = systems[0].process is not None or noise is not None
    # Only audio that exists already can be shared out among a launcher's ranks.
    rank = ALONE if makes_audio else panel.rank
    folder = options.folder
    curve = []
    if folder and systems[0].condition.series:
        curve = [folder / f"{name}_sweep.csv", folder / f"{name}_sweep.pdf"]

    with ExitStack() as open_stores:
        workspaces = {}
        for system in systems:
            store = folder / f"{system.name}.db" if folder else None
            tables = [*table_paths(folder, system.name), *curve] if folder else []
            workspaces[system] = open_stores.enter_context(open_workspace(store, rank, tables))
        try:
            if makes_audio:
                runs = _make_and_run(
                    workspaces, material, panel, settings, options, problems, progress
                )
            else:
                ((system, workspace),) = workspaces.items()
                if options.name is None:
                    refuse_other_system(system, workspace, material, settings)
                run = run_on_audio(
                    name,
                    material,
                    workspace,
                    panel,
                    settings,
                    overwrite=options.overwrite,
                    problems=problems,
                    progress=progress,
                )
                runs = [run]
        except (KeyboardInterrupt, SystemExit):
            progress.note(f"Stopped. {RESUME_COMMAND if options.command else RESUME}")
            raise
        results = [summarise(run, metric, mapping) for run in runs]
        if folder:
            _write_results(results, folder, curve, problems)
    problems.raise_any()
    return results


def _make_and_run(
    workspaces: Mapping[System, Workspace],
    material: Material,
    panel: Panel,
    settings: Settings,
    options: TakeOptions,
    problems: Problems,
    progress: Progress,
) -> list[Run]:
    """Make each system's audio, then test it all. A system that fails is added to `problems`."""
    models, notes = find_models(panel, material.design.trials, settings, problems)
    problems.raise_any()
    n_clips = len(material.design.filenames) * len(workspaces)
    models = download_models(models, n_clips, panel, settings, progress)

    clips, made = Clips(settings), {}
    for system, workspace in workspaces.items():
        try:
            made[system] = make_audio(system, material, workspace, clips, options, progress)
        except DaltError as error:
            message = str(error)
            if workspace.has_result:
                message += f"\nThe result in {workspace.path}, and its audio, are the earlier ones."
            if len(workspaces) == 1:
                raise DaltError(message) from error.__cause__
            problems.messages.append(f"{system.name}: {message}")
            progress.note(f"{system.name} failed. The others go on, and the cause follows them.")
    if not made:
        return []

    plans = {}
    for system, (audio, staged) in made.items():
        workspace = workspaces[system]
        workspace.begin(options.overwrite, ask_anew=panel.user_objects)
        if staged:
            staged.swap_in()
            audio = checked(audio, workspace, clips)
        plans[workspace] = make_plan(
            system.name, audio, models, panel, settings, workspace, system.condition
        )
    return complete_runs(plans, models, notes, clips, panel, progress)


def _find_material(
    audio: AudioInput | None,
    systems: Sequence[System],
    options: TakeOptions,
    problems: Problems,
    progress: Progress,
) -> Material:
    """The design, and the recordings to test or to give to the systems."""
    process, noise = systems[0].process, systems[0].noise
    language = options.language or "en"
    if isinstance(process, Program) and process.takes == "text":
        if audio is not None or noise:
            raise DaltError(
                "A command with {text} reads no audio. Leave out --audio-folder and --noise."
            )
        if options.design is None and language_code(language) != "en":
            _corpus_folder(language, progress)
        return gather_words(options.design, options.language, options.subset, options.carrier)

    makes_audio = process is not None or noise is not None
    if audio is None and is_rhyme(options.design):
        audio = RHYME_AUDIO
    elif audio is None and makes_audio:
        wanted = options.language or corpus_of(options.design)
        audio = _corpus_folder(wanted, progress) if wanted else places.CORPUS / "en"
        # A table that lists no known recording gets the corpus only if that is there already.
        if not audio.is_dir():
            raise DaltError("Give the folder of your design's recordings with --audio-folder DIR.")
    elif audio is None:
        raise DaltError("Give the recordings with --audio-folder DIR, or try --demo.")
    outputs = []
    if makes_audio and options.folder:
        outputs = [options.folder / f"{system.name}_audio" for system in systems]
    material = gather(
        audio,
        design=options.design,
        language=options.language,
        subset=options.subset,
        carrier=plain_carrier(options.carrier or ""),
        sample_rate=options.sample_rate,
        ignoring=outputs,
        problems=problems,
    )
    return as_inputs(material, Missing(options.missing), problems) if makes_audio else material


def _corpus_folder(language: str, progress: Progress) -> Path:
    # The downloader is imported only when needed, because its HTTP client is slow to import.
    from dalt_eval.sources.corpus import ensure_corpus

    return ensure_corpus(language, progress=progress).parent


def _write_results(
    results: Sequence[Result], folder: Path, curve: Sequence[Path], problems: Problems
) -> None:
    """Write each result's tables, and a series' `curve`, which is a table and a figure."""
    replaced: list[Path] = []
    for result in results:
        write_tables(result, folder)
        replaced += table_paths(folder, result.name)
    if results and curve:
        table, figure = curve
        Sweep.of(results).write(table, figure)
        if not problems.messages:
            replaced += curve
        else:
            problems.messages.append(f"The others are tested, and their curve is in {table}.")
            if outdated(table).exists():
                problems.messages[-1] += f" The earlier curve is kept as {outdated(table)}."
    for file in replaced:
        outdated(file).unlink(missing_ok=True)


def stored_result(
    store: Path,
    audio: Path | None,
    models: Sequence[str],
    dtype: Dtype,
    settings: Mapping[str, Any],
    options: TakeOptions,
) -> Result:
    """The result that `--skip-asr` reports. Every option that is given must be true of its run."""
    if not store.exists() and store.with_name(f"{store.stem}_sweep.csv").exists():
        raise DaltError(
            f"{store.stem!r} stands for several systems. Give one's full name, or run "
            f"`dalt compare {store.stem}`."
        )
    run = load_run(store, models=models, dtype=dtype, settings=settings)
    plan = run.plan
    if audio:
        refuse_other_source(plan, str(audio.resolve()))
    stored = Design(plan.design, plan.trials, plan.n_whole)
    if not describes(stored, plan.settings.language, options.design, options.subset):
        raise DaltError(
            f"The run in {store} has other trials ({len(plan.trials):,} of {plan.design}). "
            "Leave out --design and --subset, or run without --skip-asr."
        )
    run = replace(run, plan=replace(plan, name=store.stem))
    return summarise(run, options.metric, options.mapping)
