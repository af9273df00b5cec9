"""`dalt report`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import counted
from dalt_eval.cli.parsing import App, CsvOption, MetricOption, examples
from dalt_eval.cli.results import Join, MappingFile, Models, Names, Shared, Stores, print_summary

app = App()


@app.command(
    epilog=examples(
        "dalt report clean mine",
        "dalt report clean mine --names Original Ours --no-audio --output paper.html",
    )
)
def report(
    stores: Stores,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The page.")] = Path("report.html"),
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's heading.")] = None,
    worst: Annotated[
        int, typer.Option(min=0, max=100, metavar="N", help="Worst trials to list for a system.")
    ] = 5,
    no_audio: Annotated[
        bool, typer.Option("--no-audio", help="Put no recording in the page.")
    ] = False,
    originals: Annotated[
        bool,
        typer.Option(
            "--originals", help="Put in the original voices even if they are not a public corpus's."
        ),
    ] = False,
    names: Names = None,
    models: Models = None,
    metric: MetricOption = Metric.HARD_VOTING,
    mapping: MappingFile = None,
    shared: Shared = False,
    join: Join = None,
    csv: CsvOption = None,
) -> None:
    """Write a comparison as one HTML page, to read or to send."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import remark, say
    from dalt_eval.report.comparison import compare
    from dalt_eval.report.page import write_report

    found = compare(
        stores, names=names, models=models, metric=metric, mapping=mapping, shared=shared, join=join
    )
    written = write_report(
        found, output, title=title, n_worst=worst, audio=not no_audio, originals=originals
    )
    if csv:
        write_csv(csv, found.table)
    print_summary(found)
    for problem in written.unplayable:
        remark(problem)
    if written.withheld:
        say(
            f"The page leaves out recordings of {', '.join(written.withheld)}, which may be "
            "original voices that are not public. --originals puts them in."
        )
    contents = f"{output.stat().st_size / 1e6:.1f} MB"
    if written.n_recordings:
        recordings = counted(written.n_recordings, "recording")
        contents += f", with {recordings} of {', '.join(written.played)}"
    say(f"Saved: {output} ({contents})")
