"""The main job, from a system's audio to its result."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from dalt_eval.answers.plan import Plan
from dalt_eval.answers.runs import Run, load_run
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.asr.answering import answer
from dalt_eval.asr.panel import Models, Panel, as_panel
from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, SAMPLE_RATE
from dalt_eval.base.choices import Dtype, Metric, Missing, Scoring
from dalt_eval.base.errors import DaltError, Problems, listing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import SettingOptions, Settings, plain_carrier
from dalt_eval.scores.exports import table_paths, write_tables
from dalt_eval.scores.mapping import read_mapping
from dalt_eval.scores.result import Result, summarise
from dalt_eval.trials.design import Design
from dalt_eval.trials.matching import Recording
from dalt_eval.trials.material import AudioInput, Material, Subset, describes, gather

MAX_NAME_BYTES = 200


def take_the_test(
    audio: AudioInput,
    models: Panel | Models = "published",
    *,
    name: str | None = None,
    output_folder: Path | str | None = None,
    design: Path | str | None = None,
    subset: Subset | None = None,
    command: str | None = None,
    carrier: str | None = None,
    language: str | None = None,
    level_dbfs: float | str | None = DEFAULT_LEVEL_DBFS,
    missing: Missing | str = Missing.STOP,
    scoring: Scoring | str = Scoring.PUBLISHED,
    metric: Metric | str = Metric.HARD_VOTING,
    mapping: Path | str | None = None,
    fast: bool = False,
    overwrite: bool = False,
    sample_rate: int = SAMPLE_RATE,
    progress: Progress = no_progress,
) -> Result:
    """Test a folder, a wav.scp, or arrays at `sample_rate` under their file names.

    The options are those of the command. Without an output folder, nothing is written.
    """
    panel, name_given, name = as_panel(models), name, system_name(name, audio)
    folder = None if output_folder is None else Path(output_folder)
    made = folder / f"{name}_audio" if command and folder else None
    if command and not (name_given and made and isinstance(audio, Path | str)):
        raise DaltError("--command needs a --name, and files to read and write.")
    metric, problems = Metric(metric), Problems()
    own_mapping = None if mapping is None else read_mapping(Path(mapping))
    material = gather(
        audio,
        design=design,
        language=language,
        subset=subset,
        carrier=plain_carrier(carrier or ""),
        sample_rate=sample_rate,
        ignoring=made,
        problems=problems,
    )
    settings = Settings.parse(
        scoring=scoring,
        language=material.language,
        carrier=carrier or "",
        level_dbfs=level_dbfs,
        fast=fast,
        missing=missing,
    )
    system = None
    if command and made:
        if panel.rank.count > 1:
            raise DaltError("--command needs a single process.")
        system = partial(_through, command, made, settings.missing, overwrite, progress)

    tables = table_paths(folder, name) if folder else ()
    with open_workspace(folder and folder / f"{name}.db", panel.rank, tables) as workspace:
        if name_given is None and (earlier := workspace.plans()):
            _refuse_other_source(earlier[0], material.source)
        run = answer(
            material,
            panel,
            settings,
            workspace,
            name=name,
            system=system,
            overwrite=overwrite,
            problems=problems,
            progress=progress,
        )
        result = summarise(run, metric, own_mapping)
        if folder:
            write_tables(result, folder)
    return result


def load_stored(
    store: Path,
    *,
    models: Sequence[str],
    dtype: Dtype,
    settings: SettingOptions,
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


def system_name(name: str | None, audio: AudioInput | None) -> str:
    """As typed, or else the folder's. It becomes part of file names, so it cannot be a path."""
    if name is None and isinstance(audio, Path | str):
        place = Path(audio).absolute()
        place = place.parent if place.suffix == ".scp" else place
        name = place.resolve().name if place.name == ".." else place.name
    elif name is None and audio is not None:
        name = "system"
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


def _through(
    command: str,
    folder: Path,
    missing: Missing,
    overwrite: bool,
    progress: Progress,
    material: Material,
) -> Material:
    """The material once the user's program has run over it."""
    from dalt_eval.systems.command import run_command

    filenames = material.design.filenames
    absent = [name for recording, name in filenames.items() if recording not in material.recordings]
    problems = Problems()
    if missing != Missing.SKIP:  # not the program's failure, so never counted against it
        problems.add("Missing inputs", absent, "Supply them, or choose a part with `--subset`.")
    problems.raise_any()
    inputs = {recording: Path(found.label) for recording, found in material.recordings.items()}
    outcome = run_command(command, inputs, folder, overwrite=overwrite, progress=progress)
    notes = [*material.notes, *filter(None, [outcome.note])]
    if failures := [f"{inputs[key].name}: {why}" for key, why in outcome.failures.items()]:
        headline = f"The command failed on {len(failures):,} of {len(inputs):,} files"
        if missing == Missing.STOP or not outcome.outputs:
            advice = "Correct it, or pass `--missing chance` to count these against it."
            raise DaltError(listing(headline, failures, advice))
        notes.append(listing(headline, failures))
    matched = {recording: Recording(str(path), path) for recording, path in outcome.outputs.items()}
    return replace(
        material,
        recordings=matched,
        source=str(folder.resolve()),
        notes=tuple(notes),
        command=command,
    )
