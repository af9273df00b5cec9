"""`dalt compare`, and the options and the summary that it shares with `dalt report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import App, MetricOption, examples

if TYPE_CHECKING:
    from dalt_eval.report.comparison import Comparison

# When more than two systems are compared with a baseline, only each one's main finding is printed.
MAX_DIAGNOSED = 2
TO_SHOW, TO_WRITE = "What to print", "What to write"

app = App()

Stores = Annotated[
    list[Path],
    typer.Argument(
        metavar="SYSTEM ...",
        help="Names of systems or sweeps, or paths of stores (.db). The first is the baseline.",
    ),
]
Names = Annotated[
    list[str] | None,
    typer.Option(metavar="A B ...", help="Show the systems under these names, in order."),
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


def _output(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", help=help, rich_help_panel=TO_WRITE)


@app.command(
    epilog=examples(
        "dalt compare clean mine",
        "dalt compare clean mine --by feature model --latex table.tex",
        "dalt compare plain gate --plot snr.pdf",
    )
)
def compare(
    stores: Stores,
    names: Names = None,
    models: Models = None,
    metric: MetricOption = Metric.HARD_VOTING,
    mapping: MappingFile = None,
    shared: Shared = False,
    join: Join = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LEVEL ...",
            help="Also show the scores by feature, test_type, gender, talker, model, consonants "
            "or confusions.",
            rich_help_panel=TO_SHOW,
        ),
    ] = None,
    details: Annotated[
        bool,
        typer.Option(
            "--details",
            help="Also print every finding, note and signature, and the usual groups.",
            rich_help_panel=TO_SHOW,
        ),
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the result as JSON.", rich_help_panel=TO_SHOW)
    ] = False,
    csv: Annotated[Path | None, _output("A table of every group, unrounded.")] = None,
    markdown: Annotated[Path | None, _output("The tables as Markdown.")] = None,
    latex: Annotated[Path | None, _output("A table for a paper.")] = None,
    no_intervals: Annotated[
        bool,
        typer.Option(
            "--no-intervals",
            help="Leave the intervals out of the LaTeX table.",
            rich_help_panel=TO_WRITE,
        ),
    ] = False,
    plot: Annotated[Path | None, _output("A figure, as PDF, SVG or PNG.")] = None,
    figure: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="What --plot draws: scores, curves, baselines, human, calibration, a level of "
            "--by, or a column of --join.",
            show_default="the first of --by, or else what suits the systems",
            rich_help_panel=TO_WRITE,
        ),
    ] = None,
) -> None:
    """Put systems side by side, with paired differences."""
    from dalt_eval.base.files import refuse_if_input, write_csv, write_text
    from dalt_eval.cli.printing import remark, say_verbatim
    from dalt_eval.report import comparison
    from dalt_eval.report.latex import escaped_label, label_for
    from dalt_eval.scores.breakdown import parse_levels

    if figure and not plot:
        raise DaltError("--figure chooses what --plot draws. Add `--plot figure.pdf`.")
    if no_intervals and not latex:
        raise DaltError("--no-intervals applies to the LaTeX table. Add `--latex table.tex`.")
    levels = parse_levels(by) if by else None
    found = comparison.compare(
        stores, names=names, models=models, metric=metric, mapping=mapping, shared=shared, join=join
    )
    for output in (plot, csv, markdown, latex):
        if output:
            refuse_if_input(output)
    if plot:
        found.plot(figure or (levels[0] if levels else None), plot)
    if csv:
        write_csv(csv, found.table)
    if markdown:
        write_text(markdown, found.to_markdown(levels))
    if latex:
        table = found.to_latex(levels, label=label_for(latex), intervals=not no_intervals)
        write_text(latex, table)
    if as_json:
        say_verbatim(found.to_json())
    else:
        print_summary(found, levels, details=details)
    for output in (plot, csv, markdown):
        if output:
            remark(f"Saved: {output}")
    if latex:
        remark(rf"Saved: {latex}, to be cited as \ref{{tab:{escaped_label(label_for(latex))}}}")


def print_summary(
    found: "Comparison", levels: list[str] | None = None, *, details: bool = False
) -> None:
    """Print a comparison: overall scores, scores by group, findings in words and warnings."""
    from dalt_eval.cli.printing import say, say_verbatim, show
    from dalt_eval.report import tables
    from dalt_eval.scores.published_systems import CREDIT

    show(tables.overall_table(found), title=tables.describe(found) + "\n")
    if len(found.published):
        show(tables.published_table(found), title=f"{CREDIT}:\n")
    if levels or details:
        for table in tables.group_tables(found, levels):
            show(table)
    for paragraph in _findings(found, details):
        say(paragraph + "\n")

    say(" ".join([*tables.explain(found), *tables.footnotes(found)]))
    for note in dict.fromkeys([*found.warnings, *(found.notes if details else found.main_notes)]):
        say(note)
    for level in levels or ():
        if found.rows(level).empty:
            say(f"There are no groups by {level}: the design does not give it.")
    if details:
        for signature in found.signatures:
            say_verbatim(f"Signature: {signature}")


def _findings(found: "Comparison", details: bool) -> list[str]:
    """A paragraph for each system about which there is more to say than the table shows."""
    from dalt_eval.report.findings import findings

    paragraphs, by_system = [], findings(found)
    for name in found.names_by_pairing:
        sentences = by_system[name]
        has_failures = found.tallies[name]["failure"].notna().any()
        is_brief = not (details or has_failures or len(found.tested) <= MAX_DIAGNOSED)
        shown = sentences[:1] if is_brief else sentences
        if found.baseline_of[name] != name or len(shown) > 1:
            paragraphs.append(" ".join([name, *shown]))
    return paragraphs
