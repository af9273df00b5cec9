"""The study's statistics: `correlate`, `steiger` and `split-half`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base.choices import CarrierPhrase, Metric
from dalt_eval.base.ensembles import short_names
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.cli.parsing import App, CsvOption, MetricOption, ModelsOption, examples
from dalt_eval.cli.study import figures as study_figures
from dalt_eval.cli.study import mapping as study_mapping
from dalt_eval.cli.study.options import (
    ANALYSIS,
    CarrierOption,
    DatabaseOption,
    FigureFormat,
    FiguresOption,
    FolderOption,
    FormatOption,
    MergeOption,
    RatingsOption,
    StudyOption,
    bundled_study,
    grouping,
    load_answers,
    load_listening,
    load_study,
    save_figures,
    tell,
)
from dalt_eval.study.layout import ITEM_COLUMNS

if TYPE_CHECKING:
    from dalt_eval.study.analyses import AsrMeasure
    from dalt_eval.study.joining import Study

app = App()
steiger = App("Test which of two scores follows listeners better.")
app.add_typer(steiger, name="steiger")
app.add_typer(study_figures.app)
app.add_typer(study_mapping.app)


@app.command(epilog=examples("dalt correlate --merge condition", "dalt correlate --models lean"))
def correlate(
    study: StudyOption = None,
    models: ModelsOption = None,
    metric: MetricOption = Metric.HARD_VOTING,
    merge: MergeOption = None,
    carrier_phrase: CarrierOption = CarrierPhrase.WITHOUT,
    database: DatabaseOption = None,
    ratings: RatingsOption = None,
    csv: CsvOption = None,
    figures: FiguresOption = True,
    output_folder: FolderOption = ANALYSIS,
    format: FormatOption = FigureFormat.PNG,
) -> None:
    """Regress the listeners' intelligibility on the models'.

    Without --merge, a point is one feature in one condition.
    """
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import show
    from dalt_eval.study import analyses

    by = grouping(merge, analyses.DEFAULT_GROUPING)
    bundled = None
    if not (study or database or ratings):
        bundled = bundled_study(models, carrier_phrase, metric, by)
    joined = bundled or load_study(
        study, ratings, load_answers(study, database, models, carrier_phrase)
    )
    result = analyses.correlate(joined.points(metric, by))
    summary = result.summary()
    # Stored answers record their own carrier phrase setting, which overrides `--carrier-phrase`.
    carrier_phrase = joined.carrier_phrase
    if csv:
        write_csv(csv, summary)
    title = f"{metric}, carrier phrase: {carrier_phrase}, by {' × '.join(by)}"
    show(summary.loc[:, :"rmse_left_out"], title=title, digits=4)
    if result.tests:
        tests = summary.loc[:, "breusch_pagan_lm":]
        show(tests, title="Residuals (a small p: unequal spread; not normal)", digits=4)
    else:
        tell(["The residuals are all of one size, so there is nothing to test in them."])
    if result.rmse_left_out is None:
        tell(["Leaving a condition out needs `condition` in --merge, and three that differ."])
    if figures:
        from dalt_eval.plots.correlation import qq_figure, scatter_figure

        level = "item" if set(by) >= set(ITEM_COLUMNS) else "_".join(by)
        name = f"{metric.lower()}_{carrier_phrase}_{level}"
        names = short_names(joined.models)
        who = names[0] if len(names) == 1 else f"{len(names)} models"
        heading = f"{who}, carrier phrase: {carrier_phrase}"
        write_csv(output_folder / f"correlation_{name}.csv", result.points)
        drawn = {
            f"correlation_{name}": scatter_figure(result.points, metric, heading),
            f"qq_{name}": qq_figure(result.points["residual"], heading),
        }
        save_figures(drawn.items(), output_folder, format)


@steiger.command(
    "metrics", epilog=examples("dalt steiger metrics --metrics hard_voting soft_voting")
)
def steiger_metrics(
    metrics: Annotated[
        list[Metric] | None,
        typer.Option(
            case_sensitive=False,
            metavar="A B",
            help=f"Two of {', '.join(Metric)}.",
            show_default="HARD_VOTING SOFT_VOTING",
        ),
    ] = None,
    study: StudyOption = None,
    models: ModelsOption = None,
    merge: MergeOption = None,
    carrier_phrase: CarrierOption = CarrierPhrase.WITHOUT,
    database: DatabaseOption = None,
    ratings: RatingsOption = None,
    csv: CsvOption = None,
) -> None:
    """Compare two metrics. Without --merge, a point is an item."""
    a, b = _two("--metrics", metrics or [Metric.HARD_VOTING, Metric.SOFT_VOTING])
    joined = load_study(study, ratings, load_answers(study, database, models, carrier_phrase))
    _show_comparison(joined, (a, carrier_phrase), (b, carrier_phrase), merge, csv)


@steiger.command("carrier-phrase", epilog=examples("dalt steiger carrier-phrase --models lean"))
def steiger_carrier_phrase(
    carrier_phrases: Annotated[
        list[CarrierPhrase] | None,
        typer.Option(
            case_sensitive=False,
            metavar="A B",
            help=f"Two of {', '.join(CarrierPhrase)}.",
            show_default="without with",
        ),
    ] = None,
    study: StudyOption = None,
    models: ModelsOption = None,
    metric: MetricOption = Metric.HARD_VOTING,
    merge: MergeOption = None,
    database: DatabaseOption = None,
    ratings: RatingsOption = None,
    csv: CsvOption = None,
) -> None:
    """Compare two carrier settings. Without --merge, a point is an item."""
    a, b = _two("--carrier-phrases", carrier_phrases or [CarrierPhrase.WITHOUT, CarrierPhrase.WITH])
    joined = load_study(study, ratings, load_answers(study, database, models, CarrierPhrase.BOTH))
    _show_comparison(joined, (metric, a), (metric, b), merge, csv)


@app.command("split-half", epilog=examples("dalt split-half --ratings ratings.csv"))
def split_half(
    study: StudyOption = None,
    n_iterations: Annotated[int, typer.Option(help="The number of random splits.")] = 100,
    ratings_per_item: Annotated[int, typer.Option(help="Answers to draw for each item.")] = 8,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the random splits.")] = 0,
    ratings: RatingsOption = None,
    csv: CsvOption = None,
) -> None:
    """Measure the listeners' split-half reliability."""
    import pandas as pd

    from dalt_eval.cli.printing import show
    from dalt_eval.stats import reliability

    listening = load_listening(study, ratings)
    tell(listening.notes)
    result = reliability.split_half(listening.ratings, ratings_per_item, n_iterations, seed)
    if result.n_items_left_out:
        items = counted(result.n_items_left_out, "item")
        tell([f"Left out {items} with fewer than {ratings_per_item} answers."])
    title = "Split-half reliability, with the middle 95% of the splits"
    show(pd.DataFrame([result]), title=title, csv=csv, digits=4)


def _two[T](option: str, values: list[T]) -> list[T]:
    if len(values) != 2:
        raise DaltError(f"{option} takes two values, not {len(values)}.")
    if values[0] == values[1]:
        raise DaltError(f"The two predictors are identical: give {option} two different values.")
    return values


def _show_comparison(
    joined: "Study", a: "AsrMeasure", b: "AsrMeasure", merge: MergeOption, csv: Path | None
) -> None:
    from dalt_eval.cli.printing import show
    from dalt_eval.study.analyses import compare_correlations

    table = compare_correlations(joined, a, b, grouping(merge, ITEM_COLUMNS))
    title = "Williams' t (positive if a follows the listeners more closely; p is two-sided)"
    show(table, title=title, csv=csv, digits=4)
