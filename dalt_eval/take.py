"""The main job, from a system's audio to its result."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dalt_eval.answers.plan import Plan
from dalt_eval.answers.runs import load_run
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.asr.answering import answer, check_models
from dalt_eval.asr.panel import Models, Panel, as_panel
from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, SAMPLE_RATE
from dalt_eval.base.choices import Dtype, Metric, Missing, Scoring
from dalt_eval.base.ensembles import expand
from dalt_eval.base.errors import DaltError, Problems, listing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import Settings
from dalt_eval.scores.exports import write_tables
from dalt_eval.scores.mapping import read_mapping
from dalt_eval.scores.result import Result, summarise
from dalt_eval.trials.clips import read_clips
from dalt_eval.trials.matching import Found
from dalt_eval.trials.material import AudioInput, Material, gather, is_design_of

MAX_NAME_BYTES = 200


def take_the_test(
    audio: AudioInput,
    models: Panel | Models = "published",
    *,
    name: str | None = None,
    output_folder: Path | str | None = None,
    design: Path | str | None = None,
    subset: Path | str | None = None,
    command: str | None = None,
    carrier: str | None = None,
    language: str | None = None,
    level_dbfs: float | None = DEFAULT_LEVEL_DBFS,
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
    panel = as_panel(models)
    folder = None if output_folder is None else Path(output_folder)
    source = str(Path(audio).resolve()) if isinstance(audio, Path | str) else ""
    system = system_name(name, audio)
    if command and not (name and folder and source and panel.rank.count == 1):
        raise DaltError("--command needs a --name, files to read and write, and a single process.")
    settings = Settings.parse(
        scoring=scoring, carrier=carrier or "", level_dbfs=level_dbfs, fast=fast, missing=missing
    )
    metric, problems = Metric(metric), Problems()
    own_mapping = None if mapping is None else read_mapping(Path(mapping))
    made = folder / f"{system}_audio" if command and folder else None
    material = gather(
        audio,
        design=design,
        language=language,
        subset=subset,
        sample_rate=sample_rate,
        ignoring=made,
        problems=problems,
    )
    settings = replace(settings, language=material.language)
    trials = material.design.trials.assign(carrier=settings.carrier)

    with open_workspace(folder and folder / f"{system}.db", panel.rank) as workspace:
        if (earlier := workspace.plans()) and name is None:
            _refuse_borrowed_name(earlier[0], source)
        candidates = check_models(panel, trials, settings, problems)
        if command and made:
            material = _through(
                command, material, made, settings.missing, overwrite, problems, progress
            )
            source = str(made.resolve())
        clips = read_clips(trials, material.matched, settings, problems)
        problems.raise_any()
        plan = Plan(
            system, source, material.design.label, material.design.n_whole, settings, clips.trials
        )
        run = answer(plan, clips.samples, candidates, panel, workspace, overwrite, progress)
        result = summarise(run, metric, own_mapping, material.notes)
        if folder:
            write_tables(result, folder)
    return result


def report_stored(
    store: Path,
    models: Iterable[str],
    dtype: Dtype,
    settings: Mapping[str, Any],
    metric: Metric,
    mapping: Path | None,
    *,
    design: str | None,
    subset: Path | None,
    source: Path | None,
) -> Result:
    """Report from stored answers alone. Whatever is given must be true of them."""
    run = load_run(store, models=expand(models), dtype=dtype, settings=settings)
    if source:
        _refuse_borrowed_name(run.plan, str(source.resolve()))
    if (design or subset) and not is_design_of(run.plan, design, subset):
        raise DaltError(
            f"The run in {store} has other trials ({len(run.plan.trials):,} of {run.plan.design}). "
            "Leave out --design and --subset, or run without --skip-asr."
        )
    run = replace(run, plan=replace(run.plan, name=store.stem))
    return summarise(run, metric, read_mapping(mapping) if mapping else None)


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


def _refuse_borrowed_name(earlier: Plan, source: str) -> None:
    """Every Kaldi recipe ends in a folder called `wav`; its results must not replace another's."""
    if earlier.source != source:
        raise DaltError(
            f"The name {earlier.name!r} already holds the results of {earlier.source or 'arrays'}. "
            "Give this system its own --name, or pass that one to replace them."
        )


def _through(
    command: str,
    material: Material,
    folder: Path,
    missing: Missing,
    overwrite: bool,
    problems: Problems,
    progress: Progress,
) -> Material:
    """The material once the user's program has run over it."""
    from dalt_eval.systems.command import run_command

    filenames = material.design.filenames
    absent = [name for recording, name in filenames.items() if recording not in material.matched]
    if missing != Missing.SKIP:  # not the program's failure, so never counted against it
        problems.add("Missing inputs", absent, "Supply them, or choose a part with `--subset`.")
    problems.raise_any()
    inputs = {recording: Path(found.label) for recording, found in material.matched.items()}
    outcome = run_command(command, inputs, folder, overwrite=overwrite, progress=progress)
    notes = [*material.notes, *filter(None, [outcome.note])]
    if failures := [f"{inputs[key].name}: {why}" for key, why in outcome.failures.items()]:
        headline = f"The command failed on {len(failures):,} of {len(inputs):,} files"
        if missing == Missing.STOP or not outcome.outputs:
            advice = "Correct it, or pass `--missing chance` to count these against it."
            raise DaltError(listing(headline, failures, advice))
        notes.append(listing(headline, failures))
    matched = {recording: Found(str(path), path) for recording, path in outcome.outputs.items()}
    return replace(material, matched=matched, notes=tuple(notes))
