"""`dalt compare`, and the options and the summary that `dalt report` shares with it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import App, CsvOption, MetricOption

if TYPE_CHECKING:
    from dalt_eval.report.comparison import Comparison

app = App()

Stores = Annotated[
    list[Path],
    typer.Argument(metavar="SYSTEM ...", help="Names or stores (.db); the first is the baseline."),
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
Join = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A table with `system` and your own columns, such as EER."),
]


@app.command()
def compare(
    stores: Stores,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LEVEL ...",
            help="Groups to show: test_type, feature, gender, talker, consonants, confusions; "
            "all is overall only.",
            show_default="the first three; in LaTeX, feature",
        ),
    ] = None,
    names: Names = None,
    models: Models = None,
    metric: MetricOption = Metric.HARD_VOTING,
    mapping: MappingFile = None,
    shared: Shared = False,
    join: Join = None,
    csv: CsvOption = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the tables as Markdown.")
    ] = None,
    latex: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a table for a paper.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw a figure, as PDF, SVG or PNG.")
    ] = None,
    figure: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="What --plot draws: scores, a level, human, calibration, or a joined column.",
            show_default="the first of --by, or else of --join, or else scores",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Put systems side by side, with paired differences from the first."""
    from dalt_eval.base.files import write_csv, write_text
    from dalt_eval.cli.printing import say, show
    from dalt_eval.report import comparison, tables
    from dalt_eval.report.latex import label_for
    from dalt_eval.scores.breakdown import parse_levels

    if figure and not plot:
        raise DaltError("--figure chooses what --plot draws. Add `--plot figure.pdf`.")
    found = comparison.compare(
        stores, names=names, models=models, metric=metric, mapping=mapping, shared=shared, join=join
    )
    readable = tables.readable_tables(found, by)
    if plot:
        found.plot(figure or [*(by or ()), *found.measures, "scores"][0], plot)
    if csv:
        write_csv(csv, found.table)
    if markdown:
        write_text(markdown, found.to_markdown(by))
    if latex:
        write_text(latex, found.to_latex(by, label=label_for(latex)))
    if as_json:
        say(tables.to_json(found))
        return
    say(tables.describe(found) + "\n")
    for table in readable:
        show(table)
    _say_findings(found)
    for line in found.signatures:
        say(f"Signature: {line}")
    for level in parse_levels(by or ()):
        if found.rows(level).empty:
            say(f"There are no groups by {level}: the design does not give it.")
    if not by:
        say("`--by talker confusions` shows more, and `--plot FILE` draws a figure.")


def print_summary(found: "Comparison") -> None:
    """Print the overall table, the findings in words and any warning."""
    from dalt_eval.cli.printing import show
    from dalt_eval.report import tables

    show(tables.overall_table(found), title=tables.describe(found) + "\n")
    _say_findings(found)


def _say_findings(found: "Comparison") -> None:
    from dalt_eval.cli.printing import say
    from dalt_eval.report.findings import findings
    from dalt_eval.report.tables import explain

    for name, sentences in findings(found).items():
        say(" ".join([name, *sentences]))
    for line in dict.fromkeys(["", *explain(found), *found.warnings, *found.notes]):
        say(line)
