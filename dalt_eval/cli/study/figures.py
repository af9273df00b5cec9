"""The commands that mainly draw: `calibration`, `listeners` and `figures`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.choices import CarrierPhrase
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.cli.parsing import App, CsvOption, ModelsOption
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


@app.command()
def calibration(
    store: Annotated[
        Path | None,
        typer.Argument(metavar="[SYSTEM]", help="A name or a store (.db), instead of the study."),
    ] = None,
    study: StudyOption = None,
    models: ModelsOption = None,
    carrier_phrase: Annotated[
        CarrierPhrase | None,
        typer.Option(case_sensitive=False, show_default="each that every model has, and both"),
    ] = None,
    database: DatabaseOption = None,
    n_bins: Annotated[int, typer.Option(min=1, max=1000, help="Equally wide, from 0 to 1.")] = 10,
    csv: CsvOption = None,
    figures: FiguresOption = True,
    output_folder: FolderOption = ANALYSIS,
    format: FormatOption = FigureFormat.PNG,
) -> None:
    """Reliability diagrams and ECE of the models' confidence."""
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
    if n_chance := (answers.table["vote"] == 0).sum():
        tell([f"Left out {counted(n_chance, 'answer')} that counted as chance."])
    result = confidence.calibrate(answers.table, n_bins)
    show(result.summary, title="Confidence in the chosen word, against accuracy", csv=csv)
    if figures:
        from dalt_eval.plots.reliability import calibration_figures

        write_csv(output_folder / f"{prefix}calibration_bins.csv", result.bins)
        drawn = ((prefix + name, figure) for name, figure in calibration_figures(result.bins))
        save_figures(drawn, output_folder, format)


@app.command()
def listeners(
    study: StudyOption = None,
    ratings: RatingsOption = None,
    csv: CsvOption = None,
    figures: FiguresOption = True,
    output_folder: FolderOption = ANALYSIS,
    format: FormatOption = FigureFormat.PNG,
) -> None:
    """The listeners' errors, agreement and behaviour."""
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
        if table.columns[1] in LABELS:  # a grid of rates is easier to read than a list
            columns, rows = table.columns[:2]
            table = table.pivot(index=rows, columns=columns, values="error_rate").reset_index()
            title += ": the share of wrong answers"
        show(table, title=title)
    if figures:
        from dalt_eval.plots.listeners import listener_figures

        for name, table in tables.items():
            write_csv(output_folder / f"{name}.csv", table)
        save_figures(listener_figures(tables), output_folder, format)


@app.command("figures")
def redraw(
    output_folder: FolderOption = Path("img"),
    format: FormatOption = FigureFormat.PNG,
    rhyme_stores: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="A.db ...", help="Runs on the rhyme set, instead of the bundled ones."
        ),
    ] = None,
    save_answers: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write their answers, as they are bundled.")
    ] = None,
    csv: CsvOption = None,
) -> None:
    """Redraw img/ from the study's bundled figures and real runs."""
    import pandas as pd

    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import show
    from dalt_eval.plots import style
    from dalt_eval.study import gallery, rhyme

    table = rhyme.table_from_stores(rhyme_stores) if rhyme_stores else pd.read_csv(rhyme.BUNDLED)
    if save_answers:
        write_csv(save_answers, table)
    rows = []
    for data, figures in (
        ("the bundled counts and points", gallery.published_figures()),
        ("runs on the rhyme set", gallery.rhyme_figures(table)),
    ):
        for name, figure in figures:
            path = output_folder / f"{name}.{format}"
            style.save(figure, path)
            rows.append({"figure": str(path), "data": data})
    show(pd.DataFrame(rows), csv=csv)
