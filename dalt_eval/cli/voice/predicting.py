"""`dalt voice predict` and `change`, and the options that `train` and `evaluate` share."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.choices import Dtype, Visits
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.cli.parsing import App, CsvOption, DeviceOption, DtypeOption, JobsOption

app = App()

SHIPPED = Path("shipped")
ModelOption = Annotated[
    Path, typer.Option(metavar="shipped|FILE", help="PVQD's, or one from `dalt voice train`.")
]
VisitsOption = Annotated[
    Visits,
    typer.Option(
        case_sensitive=False,
        help="Rate each file; each folder's files together; or together the files whose names "
        "share all before the last _, - or space, as anna_vowel.wav and anna_speech.wav do.",
    ),
]
SegmentsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Where the patient's tasks are: file, task (vowel or sentence), start and end in "
        "seconds.",
        show_default="found automatically",
    ),
]
AcousticOption = Annotated[
    bool, typer.Option("--acoustic-only", help="Without the encoder: no download and no torch.")
]


@app.command()
def predict(
    audio: Annotated[
        list[Path], typer.Argument(metavar="AUDIO...", help="Recordings, or folders of them.")
    ],
    visits: VisitsOption = Visits.FILE,
    output: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE", help="Also write an HTML page, with the audio."),
    ] = None,
    acoustic_only: AcousticOption = False,
    model: ModelOption = SHIPPED,
    segments: SegmentsOption = None,
    jobs: JobsOption = None,
    device: DeviceOption = "cpu",
    dtype: DtypeOption = Dtype.AUTO,
    csv: CsvOption = None,
) -> None:
    """Rate recordings on the CAPE-V and GRBAS scales, as clinicians would."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli import printing
    from dalt_eval.cli.voice import summary
    from dalt_eval.voice import prediction
    from dalt_eval.voice.model.measuring import Measuring
    from dalt_eval.voice.model.visits import find_visits

    if output:
        from dalt_eval.voice import page

        page.check_page(output, len(find_visits(audio, visits)))
    loaded = summary.load(model)
    settings = Measuring(acoustic_only, jobs=jobs, device=device, dtype=dtype)
    with printing.progress_bars() as progress:
        result = prediction.predict(
            audio, loaded, settings, visits=visits, segments=segments, progress=progress
        )
    if csv:
        write_csv(csv, result.table)
    summary.show_ratings(result.table, loaded)
    if output:
        page.write_page(result, output)
        printing.say(f"Wrote {output}. It holds the recordings, so share it as you would them.")
    if result.refusals:
        lines = [f"{refusal.file}: {refusal.reason}" for refusal in result.refusals]
        count = counted(len(lines), "file" if visits is Visits.FILE else "visit")
        raise DaltError(listing(f"{count} of {len(result.table):,} could not be rated", lines))


@app.command()
def change(
    before: Annotated[Path, typer.Argument(help="A recording, or a folder with one visit's.")],
    after: Annotated[Path, typer.Argument(help="The same, from a later visit.")],
    acoustic_only: AcousticOption = False,
    model: ModelOption = SHIPPED,
    segments: SegmentsOption = None,
    device: DeviceOption = "cpu",
    dtype: DtypeOption = Dtype.AUTO,
    csv: CsvOption = None,
) -> None:
    """How far a voice has changed between two visits, and whether that is more than noise."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli import printing
    from dalt_eval.cli.voice import summary
    from dalt_eval.voice import prediction
    from dalt_eval.voice.model.measuring import Measuring

    loaded, settings = summary.load(model), Measuring(acoustic_only, device=device, dtype=dtype)
    with printing.progress_bars() as progress:
        table = prediction.change(
            before, after, loaded, settings, segments=segments, progress=progress
        )
    if csv:
        write_csv(csv, table)
    summary.show_change(table, loaded)
