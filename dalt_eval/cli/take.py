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
        _option("TEXT", "Run 'program {input} {output}' on the corpus or --audio-folder first."),
    ] = None,
    output_folder: Annotated[Path, _option("DIR", "Where results go.", True)] = places.RESULTS,
    overwrite: OverwriteOption = False,
    skip_asr: Annotated[
        bool, typer.Option("--skip-asr", help="Report from stored answers, without the audio.")
    ] = False,
    carrier: Annotated[str | None, _option("TEXT", "The words spoken before each target.")] = None,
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
    from dalt_eval.base.settings import SettingOptions, plain_level
    from dalt_eval.cli import take_output
    from dalt_eval.cli.printing import progress_bars, say
    from dalt_eval.scores.exports import write_tables
    from dalt_eval.scores.mapping import read_mapping
    from dalt_eval.scores.result import summarise
    from dalt_eval.trials.material import fetched_design

    given = SettingOptions()
    if scoring:
        given["scoring"] = scoring
    if missing:
        given["missing"] = missing
    if language:
        given["language"] = language
    if level:
        given["level_dbfs"] = plain_level(level)
    if carrier is not None:
        given["carrier"] = carrier
    if fast is not None:
        given["fast"] = fast
    _refuse_with(
        demo and "--demo", audio_folder=audio_folder, name=name, design=design, command=command
    )
    _refuse_with(demo and "--demo", carrier=carrier, skip_asr=skip_asr)
    _refuse_with(skip_asr and "--skip-asr", overwrite=overwrite, command=command)

    if skip_asr:
        run = take.load_stored(
            output_folder / f"{take.system_name(name, audio_folder)}.db",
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
    systems: list[tuple[str | None, Path]]
    if demo:
        from dalt_eval.resources import DEMO_DESIGN
        from dalt_eval.systems.demo import demo_systems

        systems = list(demo_systems(output_folder).items())
        design, models = str(DEMO_DESIGN), models or ["small"]
    elif command or audio_folder:
        systems = [(name, audio_folder or fetched_design(language or "en").parent)]
    else:
        raise DaltError("Give the recordings with --audio-folder DIR, or try --demo.")

    panel = panel_from(models, device, dtype, batch_size)
    with progress_bars() as progress:
        results = [
            take.take_the_test(
                audio,
                panel,
                name=system,
                output_folder=output_folder,
                design=design,
                subset=subset,
                command=command,
                metric=metric,
                mapping=mapping,
                overwrite=overwrite,
                progress=progress,
                **given,
            )
            for system, audio in systems
        ]
    take_output.print_results(results, as_json)
    take_output.print_saved(results, output_folder)
    if demo and not as_json:
        say(take_output.OWN_SYSTEM)


def _refuse_with(flag: str | bool, **others: object) -> None:
    for name, value in others.items():
        if flag and value:
            raise DaltError(f"{flag} does not go with --{name.replace('_', '-')}. Leave one out.")
