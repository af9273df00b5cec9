"""The commands that mainly draw: `calibration`, `listeners` and `figures`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.choices import CarrierPhrase
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.cli.parsing import App, CsvOption, ModelsOption, examples
from dalt_eval.cli.study.options import (
    ANALYSIS,
    DatabaseOption,
    FigureFormat,
    FiguresOption,
    FolderOption,
    FormatOption,
    RatingsOption,
    StudyOption,
    load_answers,
    load_listening,
    save_figures,
    tell,
)

app = App()


@app.command(epilog=examples("dalt calibration mine", "dalt calibration --models lean"))
def calibration(
    store: Annotated[
        Path | None,
        typer.Argument(metavar="[SYSTEM]", help="A name or a store (.db), instead of the study."),
    ] = None,
    study: StudyOption = None,
    models: ModelsOption = None,
    carrier_phrase: Annotated[
        CarrierPhrase | None,
        typer.Option(
            case_sensitive=False,
            help="Use the answers with a carrier phrase, without one, or both.",
            show_default="each that every model has, and both",
        ),
    ] = None,
    database: DatabaseOption = None,
    n_bins: Annotated[
        int, typer.Option(min=1, max=1000, help="The number of equally wide bins of confidence.")
    ] = 10,
    csv: CsvOption = None,
    figures: FiguresOption = True,
    output_folder: FolderOption = ANALYSIS,
    format: FormatOption = FigureFormat.PNG,
) -> None:
    """Plot the study's models' accuracy against their confidence.

    Name a system to use the models' answers to that system instead.
    """
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import show
    from dalt_eval.study import confidence
    from dalt_eval.study.stores import read_stores

    if store and (study or database or carrier_phrase):
        raise DaltError(f"{store} is one run: it takes no --study, --database or --carrier-phrase.")
    if store:
        answers, prefix = read_stores([store], models or ()), f"{store.stem}_"
    else:
        answers, prefix = load_answers(study, database, models, carrier_phrase), ""
    tell(answers.notes)
    n_chance = (answers.table["vote"] == 0).sum()
    if n_chance:
        tell([f"Left out {counted(n_chance, 'answer')} that counted as chance."])
    result = confidence.calibrate(answers.table, n_bins)
    show(result.summary, title="Confidence in the chosen word, against accuracy", csv=csv)
    if figures:
        from dalt_eval.plots.reliability import calibration_figures

        write_csv(output_folder / f"{prefix}calibration_bins.csv", result.bins)
        drawn = ((prefix + name, figure) for name, figure in calibration_figures(result.bins))
        save_figures(drawn, output_folder, format)


@app.command(epilog=examples("dalt listeners", "dalt listeners --ratings ratings.csv"))
def listeners(
    study: StudyOption = None,
    ratings: RatingsOption = None,
    csv: CsvOption = None,
    figures: FiguresOption = True,
    output_folder: FolderOption = ANALYSIS,
    format: FormatOption = FigureFormat.PNG,
) -> None:
    """Show the errors and agreement of the study's listeners.

    Their replays and answer times are shown too. --ratings takes listeners of your own.
    """
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import show
    from dalt_eval.study.listeners import LABELS, listener_tables, stacked

    listening = load_listening(study, ratings, behaviour=True)
    tell(listening.notes)
    tables = listener_tables(listening.ratings)
    summaries = {name: table for name, table in tables.items() if name != "items"}
    if csv:
        write_csv(csv, stacked(summaries))
    for name, table in summaries.items():
        title = name.replace("_", " ").capitalize()
        # Error rates by two groupings are easier to read as a grid than as a list.
        if table.columns[1] in LABELS:
            columns, rows = table.columns[:2]
            table = table.pivot(index=rows, columns=columns, values="error_rate").reset_index()
            title += ": the share of wrong answers"
        show(table, title=title)
    if figures:
        from dalt_eval.plots.listeners import listener_figures

        for name, table in tables.items():
            write_csv(output_folder / f"{name}.csv", table)
        save_figures(listener_figures(tables), output_folder, format)


@app.command(epilog=examples("dalt figures --output-folder plots --format pdf"))
def figures(
    output_folder: FolderOption = Path("img"),
    format: FormatOption = FigureFormat.PNG,
) -> None:
    """Draw the study's plots of listeners against models."""
    from dalt_eval.study.figures import published_figures

    save_figures(published_figures(), output_folder, format)
