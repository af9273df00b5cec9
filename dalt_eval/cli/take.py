"""`take-the-test`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dalt_eval.base import places
from dalt_eval.base.choices import Dtype, Metric, Missing, Scoring
from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import (
    App,
    BatchSizeOption,
    DeviceOption,
    DtypeOption,
    FastOption,
    MetricOption,
    ModelsOption,
    OverwriteOption,
    panel_from,
)

app = App()


def _option(metavar: str, text: str, default: str | bool = False) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=default, case_sensitive=False)


@app.command("take-the-test")
def take_the_test(
    audio_folder: Annotated[
        Path | None, _option("DIR", "The system's output, at any depth, or its wav.scp.")
    ] = None,
    name: Annotated[str | None, _option("TEXT", "The system's name.", "the folder's")] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Test the bundled recordings, clean and anonymized.")
    ] = False,
    models: ModelsOption = None,
    design: Annotated[
        str | None,
        _option("CSV", "A table of trials, or `words` for any number of files a word.", "the DALT"),
    ] = None,
    subset: Annotated[
        Path | None, _option("PATH", "Test only the recordings in this folder or list.")
    ] = None,
    command: Annotated[
        str | None,
        _option(
            "TEXT",
            "Your program. 'p {input} {output}' runs on each recording of the corpus or "
            "of --audio-folder, 'p {input_dir} {output_dir}' once on all, and "
            "'p {text} {output}' on each word.",
        ),
    ] = None,
    sweep: Annotated[
        str | None, _option("rate=6,9,12", "Test the program with each value in place of {rate}.")
    ] = None,
    jobs: Annotated[int, _option("N", "Calls of the program at once.", True)] = 1,
    timeout: Annotated[float | None, _option("SECONDS", "The limit for one call.")] = None,
    reuse_audio: Annotated[
        bool,
        typer.Option("--reuse-audio", help="Keep what the program made earlier; make the rest."),
    ] = False,
    output_folder: Annotated[Path, _option("DIR", "Where results go.", True)] = places.RESULTS,
    overwrite: OverwriteOption = False,
    skip_asr: Annotated[
        bool, typer.Option("--skip-asr", help="Report from stored answers, without the audio.")
    ] = False,
    carrier: Annotated[
        str | None, _option("TEXT", "The words before the target, or 'say {word} again'.")
    ] = None,
    metric: MetricOption = Metric.HARD_VOTING,
    scoring: Annotated[
        Scoring | None,
        _option(
            "published|posterior|acoustic",
            "The rule for an answer. `acoustic` takes out a model's liking for common words.",
            "published",
        ),
    ] = None,
    missing: Annotated[
        Missing | None, _option("stop|chance|skip", "For a missing or unreadable file.", "stop")
    ] = None,
    level: Annotated[str | None, _option("DBFS|keep", "The level of speech.", "-26")] = None,
    mapping: Annotated[Path | None, _option("FILE", "A mapping from `dalt fit-mapping`.")] = None,
    language: Annotated[str | None, _option("CODE", "The language.", "the design's, or en")] = None,
    device: DeviceOption = "auto",
    dtype: DtypeOption = Dtype.AUTO,
    batch_size: BatchSizeOption = None,
    fast: FastOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Measure how intelligible a system's recordings are, from 0 (chance) to 1."""
    from dalt_eval import take
    from dalt_eval.cli import take_output
    from dalt_eval.cli.printing import progress_bars, remark, say
    from dalt_eval.scores.exports import write_tables
    from dalt_eval.scores.mapping import read_mapping
    from dalt_eval.scores.result import summarise

    typed: dict[str, Any] = {"scoring": scoring, "missing": missing, "language": language}
    typed |= {"level_dbfs": level, "carrier": carrier, "fast": fast}
    given = {key: value for key, value in typed.items() if value is not None}
    _refuse_with(demo and "--demo", audio_folder=audio_folder, name=name, sweep=sweep)
    _refuse_with(demo and "--demo", design=design, command=command, carrier=carrier)
    _refuse_with(skip_asr and "--skip-asr", overwrite=overwrite, command=command, sweep=sweep)
    _refuse_with(skip_asr and "--skip-asr", demo=demo)

    if skip_asr:
        run = take.load_stored(
            output_folder / f"{take.system_name(take.System(name, audio_folder))}.db",
            models=models or (),
            dtype=dtype,
            settings=given,
            design=design,
            subset=subset,
            source=audio_folder,
        )
        result = summarise(run, metric, read_mapping(mapping) if mapping else None)
        take_output.print_results([result], as_json)
        write_tables(result, output_folder)  # afterwards, so that a read-only store still reports
        take_output.print_saved([result], output_folder)
        return
    systems = [take.System(name, audio_folder, command)]
    if demo:
        from dalt_eval.resources import DEMO_DESIGN
        from dalt_eval.systems.demo import demo_systems

        systems = [take.System(*system) for system in demo_systems(output_folder).items()]
        design, models = str(DEMO_DESIGN), models or ["small"]
    options = take.TakeOptions(
        output_folder=output_folder,
        design=design,
        subset=subset,
        metric=metric,
        mapping=mapping,
        overwrite=overwrite,
        reuse_audio=reuse_audio,
        jobs=jobs,
        timeout=timeout,
        **given,
    )
    panel = panel_from(models, device, dtype, batch_size)
    if sweep is not None:
        with progress_bars() as progress:
            curve = take.take_sweep(systems[0], sweep, panel, options, progress)
        take_output.print_results(curve.results, as_json, curve)
        remark(f"Saved: {output_folder / f'{name}_sweep'}.csv and .pdf, and each value's store")
        return
    with progress_bars() as progress:
        results = take.take_tests(systems, panel, options, progress)
    take_output.print_results(results, as_json)
    take_output.print_saved(results, output_folder)
    if demo and not as_json:
        say(take_output.OWN_SYSTEM)


def _refuse_with(flag: str | bool, **others: object) -> None:
    for name, value in others.items():
        if flag and value:
            raise DaltError(f"{flag} does not go with --{name.replace('_', '-')}. Leave one out.")
