"""`fit-mapping` and `check-study`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base import places
from dalt_eval.base.choices import CarrierPhrase, Level, Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import App, CsvOption, MetricOption, ModelsOption
from dalt_eval.cli.study.options import (
    CarrierOption,
    DatabaseOption,
    RatingsOption,
    StudyOption,
    load_study,
    study_folder,
    tell,
)
from dalt_eval.study.layout import ASR_DATABASE, HUMAN_DATABASE

app = App()


@app.command("fit-mapping")
def fit_mapping(
    study: StudyOption = None,
    models: ModelsOption = None,
    metric: MetricOption = Metric.HARD_VOTING,
    carrier_phrase: CarrierOption = CarrierPhrase.WITHOUT,
    database: DatabaseOption = None,
    ratings: RatingsOption = None,
    language: Annotated[str, typer.Option(help="Of your own listening test.")] = "en",
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The mapping file to write.",
            show_default=f"{places.DATA / 'mappings'}/, named after what it holds for",
        ),
    ] = None,
    rank: Annotated[
        bool, typer.Option("--rank", help="Instead, rank ensembles of the models against cost.")
    ] = False,
    max_models: Annotated[int, typer.Option(min=1, help="In a ranked ensemble.")] = 3,
    rank_level: Annotated[
        Level, typer.Option(case_sensitive=False, help="The line whose error ranks them.")
    ] = Level.FEATURE,
    csv: CsvOption = None,
) -> None:
    """Map an ensemble's score to human intelligibility."""
    from dalt_eval.base.settings import language_code
    from dalt_eval.cli.printing import say, show
    from dalt_eval.scores.mapping import write_mapping
    from dalt_eval.study import mappings

    if rank and output:
        raise DaltError("--rank writes no mapping. Rank first, then fit the --models you chose.")
    joined = load_study(study, database, ratings, models, carrier_phrase)
    if rank:
        ranking = mappings.rank_ensembles(joined, metric, rank_level, max_models)
        title = f"Ensembles that beat every cheaper one ({metric}, level {rank_level})"
        show(ranking, title=title, csv=csv, digits=4)
        say("Expect rmse_left_out: there, each condition is kept out of the choice too.")
        say("To fit a row, run this command with its --models and without --rank.")
        return
    mapping = mappings.fit_mapping(joined, metric, language=language_code(language))
    output = output or places.DATA / "mappings" / f"{mapping.name}.json"
    write_mapping(output, mapping)
    title = f"{metric}, carrier phrase: {carrier_phrase}"
    show(mappings.lines_table(mapping), title=title, csv=csv, digits=4)
    if carrier_phrase == CarrierPhrase.BOTH:
        say(f"Wrote {output}. It holds for pooled answers, so not for one run of take-the-test.")
    else:
        say(f"Wrote {output}. Give it to take-the-test as --mapping, with the same settings.")


@app.command("check-study")
def check_study(study: StudyOption = None, csv: CsvOption = None) -> None:
    """Recompute the published numbers; fail if any differs."""
    from dalt_eval.cli.printing import say, show
    from dalt_eval.study import published

    for database_name in (HUMAN_DATABASE, ASR_DATABASE):
        folder = study_folder(study, database_name)
    table, notes = published.check_study(folder)
    tell(notes)
    show(table, csv=csv, digits=6)
    if n_wrong := (table["verdict"] != "ok").sum():
        raise DaltError(f"{n_wrong} of the {len(table)} published numbers differ on {folder}.")
    say(f"All {len(table)} published numbers are reproduced.")
