"""`dalt voice agreement` and `dalt voice reference`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import refuse_if_input, write_csv
from dalt_eval.cli.parsing import App, CsvOption, examples
from dalt_eval.cli.voice.options import RATINGS, RatersOption, RetestOption, ScaleOption

if TYPE_CHECKING:
    import pandas as pd

app = App()

# `voice agreement --all` prints about this many of the recordings that raters disagree on most.
N_DISPUTED = 10
# The CSV files of `voice agreement` and `voice reference` begin with these columns.
OWN_HEADERS = (b"scale,scope,statistic,", b"recording,scale,reference,")

RatingsArgument = Annotated[
    list[Path],
    typer.Argument(metavar="RATINGS...", help="CSV or xlsx files, long or wide, or their folder."),
]


class Repeats(StrEnum):
    FIRST = "first"
    AVERAGE = "average"


@app.command(
    epilog=examples(
        "dalt voice agreement ratings.xlsx --raters KT MV JS --scale severity",
        "dalt voice agreement data/pvqd/ratings --all --csv agreement.csv",
    )
)
def agreement(
    ratings: RatingsArgument,
    csv: CsvOption = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also print every statistic, and the disputed recordings.")
    ] = False,
    demographics: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Describe the speakers too, by site.")
    ] = None,
    scale: ScaleOption = None,
    raters: RatersOption = None,
    retest: RetestOption = False,
    slots: Annotated[
        bool,
        typer.Option(
            "--slots",
            help="Each rater's column was filled by different people.",
            rich_help_panel=RATINGS,
        ),
    ] = False,
) -> None:
    """How far raters agree, with each other and on repeats."""
    from dalt_eval.cli.printing import say, show
    from dalt_eval.cli.voice.output import describe_ratings, remark_on
    from dalt_eval.voice.agreement import agreement_table, design_advice, disputed_recordings
    from dalt_eval.voice.ratings import read_ratings
    from dalt_eval.voice.ratings.demographics import describe_speakers

    _refuse_foreign_table(csv)
    read = read_ratings(ratings, scale, raters or (), slots, retest)
    describe_ratings(read)
    speakers = describe_speakers(demographics, read) if demographics else None
    table, disputed = agreement_table(read), disputed_recordings(read)
    if csv:
        further = {"disputed": disputed}
        if speakers:
            further["demographics"] = speakers.table
        _write_tables(csv, table, further)

    suited = table[table["suits"] != ""].rename(columns={"suits": "describes"})
    columns = ["scale", "describes", "statistic", "value", "low", "high", "band", "n"]
    show(suited[columns].dropna(subset="value"), title="What to quote, with 95% intervals")
    for note, rows in suited[suited["note"] != ""].groupby("note", sort=False):
        scales, statistics = rows["scale"].unique(), rows["statistic"].unique()
        say(f"{', '.join(scales)}: {', '.join(statistics)}: {note}.")
    say(design_advice(read) + "\n")
    if everything:
        show(table.drop(columns="suits"), title="Every statistic")
        n_each = max(2, N_DISPUTED // len(read.scales))
        title = "The most disputed recordings, by the SD of the raters' means"
        show(disputed.groupby("scale").head(n_each), title=title, digits=1)
    else:
        say("--all and --csv give every statistic, each pair of raters and the disputed voices.")
    if speakers:
        counts = speakers.table.select_dtypes("number").round(1)
        rounded = speakers.table.assign(**counts.map("{:g}".format, na_action="ignore"))
        show(rounded, title="The speakers of the rated recordings")
        remark_on("Rated, but not in the demographics", speakers.without_details)
        remark_on("In the demographics, but not rated", speakers.without_ratings)


@app.command(epilog=examples("dalt voice reference ratings.csv --csv reference.csv"))
def reference(
    ratings: RatingsArgument,
    csv: CsvOption = None,
    repeats: Annotated[
        Repeats,
        typer.Option(
            case_sensitive=False, help="Use a rater's first score, as published, or the mean."
        ),
    ] = Repeats.FIRST,
    scale: ScaleOption = None,
    raters: RatersOption = None,
    retest: RetestOption = False,
) -> None:
    """One score for each recording, from its raters' scores."""
    from dalt_eval.cli.printing import say, show
    from dalt_eval.cli.voice.output import describe_ratings
    from dalt_eval.voice.ratings import read_ratings
    from dalt_eval.voice.reference import reference_scores

    _refuse_foreign_table(csv)
    read = read_ratings(ratings, scale, raters or (), retest=retest)
    describe_ratings(read)
    result = reference_scores(read, average_repeats=repeats is Repeats.AVERAGE)
    if csv:
        _write_tables(csv, result.scores, {"weights": result.weights})
    used = "first rating" if repeats is Repeats.FIRST else "mean over trials"
    show(result.scores, title=f"From each rater's {used}")
    title = "The weights: linear Cohen's kappa within each rater and between each pair"
    show(result.weights, title=title)
    if read.are_slots:
        say("The raters' columns are slots, so the weights describe slots, not people.")


def _refuse_foreign_table(csv: Path | None) -> None:
    """Refuse to replace a CSV file that is not an earlier result, since it may hold ratings."""
    if csv and csv.is_file() and csv.stat().st_size:
        with csv.open("rb") as file:
            if not file.readline(100).startswith(OWN_HEADERS):
                raise DaltError(f"Will not write over {csv}: it may hold ratings. Name another.")


def _write_tables(csv: Path, main: "pd.DataFrame", further: dict[str, "pd.DataFrame"]) -> None:
    """Write all of the tables or, if one would replace an input, none."""
    from dalt_eval.cli.voice.output import beside

    tables = {csv: main} | {beside(csv, name): table for name, table in further.items()}
    for path in tables:
        refuse_if_input(path)
    for path, table in tables.items():
        write_csv(path, table)
