"""`dalt compare` and `dalt report`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.choices import Metric
from dalt_eval.cli.parsing import App, CsvOption, MetricOption

app = App()

Stores = Annotated[
    list[Path],
    typer.Argument(metavar="A.db ...", help="Stores of take-the-test; the first is the baseline."),
]
Names = Annotated[
    list[str] | None,
    typer.Option(metavar="A B ...", help="The systems' names.", show_default="the files'"),
]
Models = Annotated[
    list[str] | None,
    typer.Option(metavar="A B ...", help="Count only these models.", show_default="all"),
]
MappingFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A mapping from `dalt fit-mapping`.")
]
Shared = Annotated[
    bool,
    typer.Option(
        "--shared", help="If they were not tested alike, use the trials and models that all have."
    ),
]


@app.command()
def compare(
    stores: Stores,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LEVEL ...",
            help="Groups to show: test_type, feature, gender, consonants; all is overall only.",
            show_default="test_type feature gender",
        ),
    ] = None,
    names: Names = None,
    models: Models = None,
    metric: MetricOption = Metric.HARD_VOTING,
    mapping: MappingFile = None,
    shared: Shared = False,
    csv: CsvOption = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the tables as Markdown.")
    ] = None,
    latex: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the tables as LaTeX.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Put systems side by side, with paired differences from the first."""
    from dalt_eval.base.files import write_csv, write_text
    from dalt_eval.cli.printing import say, show
    from dalt_eval.report import comparison
    from dalt_eval.report import tables as formats

    found = comparison.compare(
        stores, names=names, models=models, metric=metric, mapping=mapping, shared=shared
    )
    levels = by or formats.DEFAULT_LEVELS
    tables = formats.readable_tables(found, levels)
    if csv:
        write_csv(csv, found.table)
    for path, to_text in ((markdown, formats.to_markdown), (latex, formats.to_latex)):
        if path:
            write_text(path, to_text(found, levels))
    if as_json:
        say(formats.to_json(found))
        return
    say(formats.describe(found) + "\n")
    for table in tables:
        show(table)
    for line in [*formats.explain(found), *found.notes]:
        say(line)
    for line in found.signatures:
        say(f"Signature: {line}")
    if not by:
        say("`--by consonants` shows each consonant pair.")


@app.command()
def report(
    stores: Stores,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The page.")] = Path("report.html"),
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's heading.")] = None,
    names: Names = None,
    models: Models = None,
    metric: MetricOption = Metric.HARD_VOTING,
    mapping: MappingFile = None,
    shared: Shared = False,
    worst: Annotated[
        int, typer.Option(min=0, max=100, metavar="N", help="Worst trials to list for a system.")
    ] = 5,
    no_audio: Annotated[
        bool, typer.Option("--no-audio", help="Put no recording in the page.")
    ] = False,
    csv: CsvOption = None,
) -> None:
    """Write one self-contained HTML page, to read offline or to send."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import remark, say, show
    from dalt_eval.report import comparison, write_report
    from dalt_eval.report import tables as formats

    found = comparison.compare(
        stores, names=names, models=models, metric=metric, mapping=mapping, shared=shared
    )
    page = write_report(found, output, title=title, n_worst=worst, audio=not no_audio)
    if csv:
        write_csv(csv, found.table)
    show(formats.readable_tables(found, by=())[0], title=formats.describe(found) + "\n")
    for line in [*formats.explain(found), *found.notes]:
        say(line)
    for problem in page.unplayable:
        remark(problem)
    say(f"Saved: {output} ({output.stat().st_size / 1e6:.1f} MB; recordings: {page.n_recordings})")
