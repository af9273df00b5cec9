"""`take-the-test`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dalt_eval.base import places
from dalt_eval.base.arguments import user_facing
from dalt_eval.base.choices import Dtype, Metric, Missing, Scoring
from dalt_eval.base.errors import DaltError
from dalt_eval.cli import parsing
from dalt_eval.cli.parsing import App, examples, panel_from

# The titles under which `--help` lists the options.
COMMON = "What to test, and with which models"
EXPERIMENT = "Sweeps and noise"
MATERIAL = "The trials and the audio"
SCORE = "From answers to a score"
PROGRAM = "Running your --command"
RESULTS = "Results"
HARDWARE = "Speed and hardware"

SCORING_VALUES = (
    f"One of {', '.join(Scoring)}. The first is the study's rule, and acoustic takes out a model's "
    "liking for common words."
)
METRIC_VALUES = (
    "hard_voting counts right and wrong answers, soft_voting weights them by confidence, and "
    "log_likelihood_ratio adds up the evidence."
)

app = App()


def _option(title: str, metavar: str, text: str, default: str | bool = False, **more: Any) -> Any:
    return typer.Option(
        metavar=metavar,
        help=text,
        show_default=default,
        case_sensitive=False,
        rich_help_panel=title,
        **more,
    )


def _flag(title: str, flag: str, text: str) -> Any:
    return typer.Option(flag, help=text, rich_help_panel=title)


@app.command(
    "take-the-test",
    epilog=examples(
        "take-the-test --audio-folder anonymized --models lean",
        'take-the-test --name mine --models ear --command "anonymize {input} {output}"',
        "take-the-test --design rhyme --models ear --noise babble --snr 0,6,12",
    ),
)
def take_the_test(
    audio_folder: Annotated[
        Path | None,
        _option(COMMON, "DIR", "The recordings to test, or to give to --command; or a wav.scp."),
    ] = None,
    command: Annotated[
        str | None,
        _option(
            COMMON,
            "TEXT",
            'Your program. "PROGRAM {input} {output}" runs on each recording, '
            '"PROGRAM {input_dir} {output_dir}" on a folder of them, and "PROGRAM {text} {output}" '
            "on each word. {talker} is the recording's talker.",
        ),
    ] = None,
    name: Annotated[
        str | None, _option(COMMON, "TEXT", "The system's name.", "the folder's name")
    ] = None,
    models: Annotated[
        list[str] | None, _option(COMMON, "A B ...", parsing.MODELS_HELP, "published")
    ] = None,
    design: Annotated[
        str | None,
        _option(
            COMMON,
            "CSV|rhyme|words",
            "The trials. Give a CSV table of your own; rhyme, for the bundled recordings; or "
            "words, for files that are named by their word.",
            "the English DALT",
        ),
    ] = None,
    demo: Annotated[
        bool, _flag(COMMON, "--demo", "Test the bundled recordings, clean and anonymized.")
    ] = False,
    sweep: Annotated[
        str | None,
        _option(EXPERIMENT, "rate=6,9,12", "Test the program with each value in place of {rate}."),
    ] = None,
    noise: Annotated[
        str | None,
        _option(
            EXPERIMENT,
            "KIND|FILE",
            "Add noise to each input: white, speech, babble or a file.",
        ),
    ] = None,
    snr: Annotated[
        str | None, _option(EXPERIMENT, "0,6,12", "The noise's signal-to-noise ratios, in dB.")
    ] = None,
    language: Annotated[
        str | None, _option(MATERIAL, "CODE", "The language of the words, such as de.", "en")
    ] = None,
    subset: Annotated[
        Path | None, _option(MATERIAL, "PATH", "Test only the recordings in this folder or list.")
    ] = None,
    carrier: Annotated[
        str | None, _option(MATERIAL, "TEXT", 'The words before the target, or "say {word} again".')
    ] = None,
    missing: Annotated[
        Missing | None,
        _option(
            MATERIAL,
            "stop|chance|skip",
            "For a missing or bad file: stop, count it as a guess, or leave it out.",
            "stop",
        ),
    ] = None,
    level: Annotated[
        str | None, _option(MATERIAL, "DBFS|keep", "The level that the speech is set to.", "-26")
    ] = None,
    scoring: Annotated[
        Scoring | None,
        _option(SCORE, "RULE", f"{parsing.SCORING_HELP} {SCORING_VALUES}", "published"),
    ] = None,
    metric: Annotated[
        Metric, _option(SCORE, "METRIC", f"{parsing.METRIC_HELP} {METRIC_VALUES}", "hard_voting")
    ] = Metric.HARD_VOTING,
    mapping: Annotated[
        Path | None,
        _option(SCORE, "FILE", "Get the human estimate from a file of `dalt fit-mapping`."),
    ] = None,
    jobs: Annotated[int, _option(PROGRAM, "N", "Calls of the program at once.", True)] = 1,
    timeout: Annotated[float | None, _option(PROGRAM, "SECONDS", "The limit for one call.")] = None,
    reuse_audio: Annotated[
        bool, _flag(PROGRAM, "--reuse-audio", "Keep what the program made earlier; make the rest.")
    ] = False,
    output_folder: Annotated[
        Path, _option(RESULTS, "DIR", "Where the results go.", True)
    ] = places.RESULTS,
    as_json: Annotated[bool, _flag(RESULTS, "--json", "Print the result as JSON.")] = False,
    skip_asr: Annotated[
        bool, _flag(RESULTS, "--skip-asr", "Show the stored result again, without audio or models.")
    ] = False,
    overwrite: Annotated[bool, _flag(RESULTS, "--overwrite", parsing.OVERWRITE_HELP)] = False,
    fast: Annotated[bool | None, _flag(HARDWARE, "--fast/--no-fast", parsing.FAST_HELP)] = None,
    device: Annotated[str, _option(HARDWARE, "NAME", parsing.DEVICE_HELP, True)] = "auto",
    dtype: Annotated[
        Dtype, _option(HARDWARE, "|".join(Dtype), parsing.DTYPE_HELP, True)
    ] = Dtype.AUTO,
    batch_size: Annotated[
        int | None, _option(HARDWARE, "N", parsing.BATCH_SIZE_HELP, "auto", min=1)
    ] = None,
) -> None:
    """Measure how intelligible a system's speech is.

    Speech recognizers hear each recording and choose between two words. A score of 0 is chance,
    and 1 is all correct.
    """
    from dalt_eval import take
    from dalt_eval.cli import take_output
    from dalt_eval.cli.printing import progress_bars
    from dalt_eval.systems.naming import system_name
    from dalt_eval.systems.options import TakeOptions

    makes_audio = {"command": command, "sweep": sweep, "noise": noise, "snr": snr}
    if demo:
        _refuse_with("--demo", audio_folder=audio_folder, name=name, design=design, **makes_audio)
        _refuse_with("--demo", carrier=carrier, skip_asr=skip_asr)
    if skip_asr:
        _refuse_with("--skip-asr", overwrite=overwrite, **makes_audio)
    # A setting that is left out takes its default, or with --skip-asr that of the stored run.
    settings: dict[str, Any] = {
        "scoring": scoring,
        "missing": missing,
        "language": language,
        "level_dbfs": level,
        "carrier": carrier,
        "fast": fast,
    }
    settings = {key: value for key, value in settings.items() if value is not None}
    options = user_facing(TakeOptions)(
        name=name,
        command=command,
        over=sweep,
        noise=noise,
        snr=snr,
        output_folder=output_folder,
        design=design,
        subset=subset,
        metric=metric,
        mapping=mapping,
        overwrite=overwrite,
        reuse_audio=reuse_audio,
        jobs=jobs,
        timeout=timeout,
        **settings,
    )

    if skip_asr:
        store = output_folder / f"{system_name(audio_folder, options)}.db"
        result = take.stored_result(store, audio_folder, models or (), dtype, settings, options)
        take_output.print_results([result], as_json)
        take_output.rewrite_tables(result, output_folder)
    elif demo:
        from dalt_eval.cli.demo import run_demo

        ensemble = panel_from(models or ["small"], device, dtype, batch_size)
        run_demo(ensemble, options, output_folder, as_json)
    else:
        panel = panel_from(models, device, dtype, batch_size)
        with progress_bars() as progress:
            results = take.take_tests(audio_folder, panel, options, progress)
        series = results[0].run.plan.condition.series
        take_output.print_results(results, as_json, series)
        take_output.print_saved(results, output_folder, series)


def _refuse_with(flag: str, **others: object) -> None:
    for name, value in others.items():
        if value is not None and value is not False:
            raise DaltError(f"{flag} does not go with --{name.replace('_', '-')}. Leave one out.")
