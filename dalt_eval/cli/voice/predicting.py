"""`dalt voice predict` and `dalt voice change`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.choices import Dtype, Visits
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.cli.parsing import App, CsvOption, DeviceOption, DtypeOption, JobsOption, examples
from dalt_eval.cli.voice.options import (
    SHIPPED,
    AcousticOption,
    AudioArgument,
    ChannelOption,
    ModelOption,
    SegmentsOption,
    VisitsOption,
)

app = App()


@app.command(
    epilog=examples(
        "dalt voice predict recordings --csv predicted.csv --report voices.html",
        "dalt voice predict anna.wav --segments parts.csv",
    )
)
def predict(
    audio: AudioArgument,
    csv: CsvOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE", help="Also write an HTML page for clinicians."),
    ] = None,
    no_audio: Annotated[
        bool, typer.Option("--no-audio", help="Leave the recordings out of that page.")
    ] = False,
    visits: VisitsOption = Visits.FILE,
    segments: SegmentsOption = None,
    channel: ChannelOption = None,
    model: ModelOption = SHIPPED,
    acoustic_only: AcousticOption = False,
    jobs: JobsOption = None,
    device: DeviceOption = "cpu",
    dtype: DtypeOption = Dtype.AUTO,
) -> None:
    """Rate recordings on the CAPE-V and GRBAS scales."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli import printing
    from dalt_eval.cli.voice import summary
    from dalt_eval.voice.model.measuring import Measuring, list_refusals
    from dalt_eval.voice.rating import predict_visits
    from dalt_eval.voice.recordings.visits import find_visits

    if no_audio and not output:
        raise DaltError("--no-audio is for the page of --report. Give both, or neither.")
    found = find_visits(audio, visits, segments, channel)
    if output:
        from dalt_eval.voice import page

        page.check_page(output, len(found))
    settings = Measuring(acoustic_only, jobs=jobs, device=device, dtype=dtype)
    loaded, settings = summary.load(model).set_up(settings)
    with printing.progress_bars() as progress:
        result = predict_visits(found, loaded, settings, progress)
    if csv:
        write_csv(csv, result.table)
    summary.show_ratings(result.table, loaded)
    if output:
        page.write_page(result, output, with_audio=not no_audio)
        caution = "" if no_audio else " It holds the recordings; --no-audio leaves them out."
        printing.say(f"Wrote {output}.{caution}")
    if result.refusals:
        count = counted(len(result.refusals), "file" if visits is Visits.FILE else "visit")
        headline = f"{count} of {len(found):,} could not be rated"
        raise DaltError(list_refusals(headline, result.refusals.values()))


@app.command(
    epilog=examples(
        "dalt voice change before.wav after.wav",
        "dalt voice change pre post --cohort --csv changes.csv",
    )
)
def change(
    before: Annotated[Path, typer.Argument(help="A recording, or a folder.")],
    after: Annotated[Path, typer.Argument(help="The same, from a later visit.")],
    cohort: Annotated[
        bool,
        typer.Option("--cohort", help="Pair the two folders' recordings, or subfolders, by name."),
    ] = False,
    csv: CsvOption = None,
    visits: VisitsOption = Visits.FILE,
    segments: SegmentsOption = None,
    channel: ChannelOption = None,
    model: ModelOption = SHIPPED,
    acoustic_only: AcousticOption = False,
    device: DeviceOption = "cpu",
    dtype: DtypeOption = Dtype.AUTO,
) -> None:
    """How far a voice, or a cohort, has changed between visits."""
    from dalt_eval.base.files import refuse_if_input, write_csv
    from dalt_eval.cli import printing
    from dalt_eval.cli.voice import summary
    from dalt_eval.cli.voice.output import beside
    from dalt_eval.voice import comparison, prediction
    from dalt_eval.voice.model.measuring import ASK_FOR_SEGMENTS, Measuring
    from dalt_eval.voice.recordings.files import ASK_FOR_CHANNEL

    if csv and cohort:
        refuse_if_input(beside(csv, "summary"))
    loaded = summary.load(model)
    with printing.progress_bars() as progress:
        table = prediction.change(
            before,
            after,
            loaded,
            Measuring(acoustic_only, device=device, dtype=dtype),
            cohort=cohort,
            visits=visits,
            segments=segments,
            channel=channel,
            progress=progress,
        )
    if csv:
        write_csv(csv, table)
    if not cohort:
        summary.show_change(table, loaded)
        return
    means = comparison.cohort_summary(table)
    if len(means):
        if csv:
            write_csv(beside(csv, "summary"), means)
        summary.show_cohort(table, means, loaded)
    missing = table[table["scale"].isna()]
    if len(missing):
        count = f"{counted(len(missing), 'patient')} of {table['patient'].nunique():,}"
        lines = missing["patient"] + ": " + missing["warning"].str.removeprefix("not compared: ")
        advice = [
            a for a in (ASK_FOR_SEGMENTS, ASK_FOR_CHANNEL) if any(a in line for line in lines)
        ]
        # Print each piece of advice once, below the list of patients, and not on every line.
        for sentence in advice:
            lines = lines.str.replace(f" {sentence}", "")
        raise DaltError(listing(f"{count} could not be compared", list(lines), "\n".join(advice)))
