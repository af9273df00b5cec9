"""What the study's commands share: where the data is, and where the figures go."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base import places
from dalt_eval.base.choices import CarrierPhrase, Metric
from dalt_eval.base.ensembles import expand
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.study.layout import ASR_DATABASE, HUMAN_DATABASE, ITEM_COLUMNS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dalt_eval.scores.study_lines import Bundled
    from dalt_eval.study.joining import Study
    from dalt_eval.study.reading import Listening, ModelAnswers

ANALYSIS = places.DATA / "analysis"


class Column(StrEnum):
    CONDITION = "condition"
    TEST_TYPE = "test_type"
    FEATURE = "feature"
    PRESENT_WORD = "present_word"
    ABSENT_WORD = "absent_word"
    TALKER = "talker"
    GENDER = "gender"
    # The choice `item` stands for all six columns that identify one of the study's items.
    ITEM = "item"


class FigureFormat(StrEnum):
    PNG = "png"
    PDF = "pdf"
    SVG = "svg"


StudyOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="A folder with the study's two databases, or their tables as CSV.",
        show_default=f"the bundled counts, or else {places.STUDY}, downloaded if need be",
    ),
]
DatabaseOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE ...",
        help="Answers that run-eval or take-the-test stored. Their models are the default.",
    ),
]
RatingsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A table of your own listeners' answers, with a row for each answer.",
    ),
]
MergeOption = Annotated[
    list[Column] | None,
    typer.Option(
        case_sensitive=False,
        metavar="COLUMN ...",
        help=f"Items that agree in these columns make one point: {', '.join(Column)}.",
    ),
]
CarrierOption = Annotated[
    CarrierPhrase,
    typer.Option(case_sensitive=False, help="The answers with a carrier phrase, without, or both."),
]
FiguresOption = Annotated[bool, typer.Option(help="Draw the figures, and write their tables.")]
FolderOption = Annotated[Path, typer.Option(metavar="DIR", help="Where the figures go.")]
FormatOption = Annotated[
    FigureFormat, typer.Option("--format", case_sensitive=False, help="The figures' file format.")
]


def grouping(merge: Sequence[Column] | None, default: Sequence[str]) -> list[str]:
    """The columns by which `--merge` groups items into the points of a regression."""
    names: list[str] = []
    for column in merge or ():
        names += ITEM_COLUMNS if column == Column.ITEM else [str(column)]
    return list(dict.fromkeys(names or default))


def study_folder(study: Path | None, database_name: str) -> Path:
    """The study's folder: the user's own, or else the default, downloaded into if need be."""
    from dalt_eval.cli.printing import progress_bars, remark
    from dalt_eval.study.storage import find_tables

    if study is None and not find_tables(places.STUDY, database_name):
        from dalt_eval.sources.study import fetch_study

        remark(f"Downloading the study to {places.STUDY}. If you have it, name it with --study.")
        with progress_bars() as progress:
            fetch_study(places.STUDY, progress)
    return study or places.STUDY


def load_listening(study: Path | None, ratings: Path | None, behaviour: bool = False) -> Listening:
    from dalt_eval.study.reading import read_listening, read_listening_file

    if ratings:
        return read_listening_file(ratings, behaviour=behaviour)
    return read_listening(study_folder(study, HUMAN_DATABASE), behaviour=behaviour)


def load_answers(
    study: Path | None,
    database: list[Path] | None,
    models: list[str] | None,
    carrier_phrase: CarrierPhrase | None,
) -> ModelAnswers:
    from dalt_eval.scores.loading import find_stores
    from dalt_eval.study.reading import read_answers
    from dalt_eval.study.stores import is_store, read_stores

    paths: list[Path] = []
    for given in database or ():
        paths += [given] if given.is_dir() else find_stores(given)
    if any(is_store(path) for path in paths):
        return read_stores(paths, models or ())
    return read_answers(paths or study_folder(study, ASR_DATABASE), models, carrier_phrase)


def load_study(study: Path | None, ratings: Path | None, answers: ModelAnswers) -> Study:
    """Join the models' answers with the listeners', and say which items were left out."""
    from dalt_eval.study.joining import join

    if answers.are_systems and not (ratings or study):
        raise DaltError("Nobody in the study heard these systems. Give your listeners' --ratings.")
    listening = load_listening(study, ratings)
    joined = join(listening, answers)
    sizes = f"{counted(len(joined.items), 'item')} and {counted(len(answers.models), 'model')}"
    tell([*joined.notes, f"Joined {sizes}; the listeners are those of {listening.source}."])
    return joined


def bundled_study(
    models: list[str] | None, carrier_phrase: CarrierPhrase, metric: Metric, by: Sequence[str]
) -> Bundled | None:
    """The study's data that ships with the package, or None if the analysis needs more."""
    from dalt_eval.scores.study_lines import Bundled

    bundled = Bundled(tuple(expand(models or ["published"])))
    if carrier_phrase != CarrierPhrase.WITHOUT or not bundled.suffices(metric, by):
        return None
    tell(["From the study's bundled counts and points. --study names its databases instead."])
    return bundled


def tell(notes: Iterable[str]) -> None:
    from dalt_eval.cli.printing import remark

    for note in notes:
        remark(note)


def save_figures(figures: Iterable[tuple[str, Figure]], folder: Path, format: FigureFormat) -> None:
    from dalt_eval.plots.style import save

    for name, figure in figures:
        path = folder / f"{name}.{format}"
        save(figure, path)
        tell([f"Drew {path}"])
