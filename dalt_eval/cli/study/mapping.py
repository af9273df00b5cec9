"""`fit-mapping`, `ensembles` and `check-study`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base import places
from dalt_eval.base.choices import CarrierPhrase, Dtype, Level, Metric, Scoring
from dalt_eval.base.ensembles import PUBLISHED, expand
from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import (
    SCORING_HELP,
    App,
    BatchSizeOption,
    CsvOption,
    DeviceOption,
    DtypeOption,
    FastOption,
    MetricOption,
    ModelsOption,
    examples,
    panel_from,
)
from dalt_eval.cli.study.options import (
    CarrierOption,
    DatabaseOption,
    RatingsOption,
    StudyOption,
    bundled_study,
    load_answers,
    load_study,
    study_folder,
    tell,
)
from dalt_eval.study.layout import ASR_DATABASE, HUMAN_DATABASE

if TYPE_CHECKING:
    from dalt_eval.answers.runs import Run
    from dalt_eval.asr.panel import Panel
    from dalt_eval.scores.mapping import HumanMapping
    from dalt_eval.study.joining import Study
    from dalt_eval.study.reading import ModelAnswers

app = App()


@app.command(
    "fit-mapping",
    epilog=examples(
        "dalt fit-mapping --models small --output small.json",
        "dalt fit-mapping --ratings ratings.csv --database clean mine other",
    ),
)
def fit_mapping(
    study: StudyOption = None,
    models: ModelsOption = None,
    metric: MetricOption = Metric.HARD_VOTING,
    carrier_phrase: CarrierOption = CarrierPhrase.WITHOUT,
    scoring: Annotated[
        Scoring | None,
        typer.Option(
            case_sensitive=False,
            help=SCORING_HELP,
            show_default="published",
        ),
    ] = None,
    fast: FastOption = None,
    database: DatabaseOption = None,
    ratings: RatingsOption = None,
    language: Annotated[
        str | None,
        typer.Option(
            help="The language of your own listening test.", show_default="the stores', or en"
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The mapping file to write.",
            show_default=f"{places.DATA / 'mappings'}/, named after what it holds for",
        ),
    ] = None,
    device: DeviceOption = "auto",
    dtype: DtypeOption = Dtype.AUTO,
    batch_size: BatchSizeOption = None,
    csv: CsvOption = None,
) -> None:
    """Fit a mapping from ASR score to human intelligibility.

    If the study lacks the chosen models' answers, its audio is fetched and they are run on it.
    """
    from dalt_eval.base.settings import language_code
    from dalt_eval.scores.mapping import write_mapping
    from dalt_eval.scores.study_lines import Bundled, study_mapping
    from dalt_eval.study import mappings

    language = language_code(language) if language else None
    is_own = bool(database or ratings)
    if is_own and (scoring or fast is not None):
        raise DaltError(
            "--scoring and --fast are for the study's audio. Stored answers have theirs."
        )
    if language not in (None, "en") and not (ratings or study):
        raise DaltError("The study is in English. Give your own listening test as --ratings.")
    names = expand(models or PUBLISHED)
    scoring = scoring or Scoring.PUBLISHED
    answered_in_study = PUBLISHED if scoring == Scoring.PUBLISHED and not fast else ()
    to_run = [] if is_own else [name for name in names if name not in answered_in_study]

    evidence: Study | Bundled | None = None
    if to_run:
        panel = panel_from(to_run, device, dtype, batch_size)
        answers = _answer_study(panel, names, study, carrier_phrase, scoring, bool(fast))
        evidence = load_study(study, None, answers)
    elif not (is_own or study):
        evidence = bundled_study(names, carrier_phrase, metric, Level.FEATURE.columns)
    if evidence is None:
        answers = load_answers(study, database, models, carrier_phrase)
        evidence = load_study(study, ratings, answers)
    if isinstance(evidence, Bundled):
        mapping = mappings.named(study_mapping(evidence.models, metric))
    else:
        mapping = mappings.fit_mapping(evidence, metric, language, is_own_test=bool(ratings))
    output = output or places.DATA / "mappings" / f"{mapping.name}.json"
    write_mapping(output, mapping)
    _show_mapping(mapping, output, csv)


@app.command(epilog=examples("dalt ensembles --csv ensembles.csv"))
def ensembles(csv: CsvOption = None) -> None:
    """List each ensemble's cost and error against listeners."""
    from dalt_eval.cli.printing import say, show
    from dalt_eval.scores.study_lines import ensemble_table

    title = "The error of the human estimate, with each of the study's conditions left out in turn"
    show(ensemble_table(), title=title, csv=csv, digits=4)
    say("From the bundled counts: hard voting, without a carrier phrase.")
    say("Six conditions cannot tell good from lucky: expect an error near the median of its size.")


@app.command("check-study", epilog=examples("dalt check-study --study data/study"))
def check_study(study: StudyOption = None, csv: CsvOption = None) -> None:
    """Recompute the published numbers; fail if any differs."""
    from dalt_eval.cli.printing import say, show
    from dalt_eval.study import published

    for database_name in (HUMAN_DATABASE, ASR_DATABASE):
        folder = study_folder(study, database_name)
    table, notes = published.check_study(folder)
    tell(notes)
    show(table, csv=csv, digits=6)
    n_wrong = (table["verdict"] != "ok").sum()
    if n_wrong:
        raise DaltError(f"{n_wrong} of the {len(table)} published numbers differ on {folder}.")
    say(f"All {len(table)} published numbers are reproduced.")


def show_against_study(run: "Run") -> None:
    """Print the models' errors on the study's audio beside the errors that the study found.

    The two should match if our backends reproduce the study's.
    """
    from dalt_eval.cli.printing import say, show
    from dalt_eval.study.published import against_counts

    table = against_counts(run.answers.assign(test_type=run.answers["location"]))
    if table["n_cells"].any():
        show(table, title="Our wrong answers beside the study's, for the same model and items")
        say("A cell is one condition, test type and feature; those answered in part are left out.")
        say("Close calls can fall either way in another dtype. More than that needs a bug report.")


def _answer_study(
    panel: "Panel",
    names: list[str],
    study: Path | None,
    carrier_phrase: CarrierPhrase,
    scoring: Scoring,
    fast: bool,
) -> "ModelAnswers":
    """Run an ensemble on the study's audio, and add the study's answers for the other models."""
    from dalt_eval.base.errors import Problems
    from dalt_eval.cli.printing import progress_bars
    from dalt_eval.sources.study import fetch_study
    from dalt_eval.study.run_eval import answer_study
    from dalt_eval.study.stores import answers_of, pooled

    problems = Problems()
    # Find the models before fetching the study's audio, so that a misspelt name costs no download.
    panel.locate(problems)
    problems.raise_any()
    both = [CarrierPhrase.WITHOUT, CarrierPhrase.WITH]
    settings = both if carrier_phrase == CarrierPhrase.BOTH else [carrier_phrase]
    parts = []
    others = [name for name in names if name not in panel.names]
    if others:
        parts.append(load_answers(study, None, others, carrier_phrase))
    with progress_bars() as progress:
        for setting in settings:
            has_carrier = setting == CarrierPhrase.WITH
            if study is None:
                fetch_study(
                    places.STUDY, progress, audio=not has_carrier, carrier_audio=has_carrier
                )
            run = answer_study(panel, study or places.STUDY, has_carrier, scoring, fast, progress)
            parts.append(answers_of(run))
    return pooled(parts)


def _show_mapping(mapping: "HumanMapping", path: Path, csv: Path | None) -> None:
    from dalt_eval.cli.printing import say, show
    from dalt_eval.study.mappings import lines_table

    holds = mapping.holds_for
    title = f"{holds.metric}, carrier phrase: {holds.carrier_phrase}"
    show(lines_table(mapping), title=title, csv=csv, digits=4)
    error = mapping.lines[Level.ALL].error
    say(f"Expect an overall estimate to be off by about {error:.2f}, even from an exact ASR score.")
    if holds.carrier_phrase == CarrierPhrase.BOTH:
        say(f"Wrote {path}. It holds for pooled answers, so not for one run of take-the-test.")
        return
    options = [*holds.options(), "--mapping", str(path)]
    if holds.carrier_phrase == CarrierPhrase.WITH:
        options += ["--carrier", "YOUR CARRIER"]
    say(f"Wrote {path}. To use it:\n  take-the-test {shlex.join(options)} --audio-folder DIR")
