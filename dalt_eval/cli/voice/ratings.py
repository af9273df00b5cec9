"""`dalt voice agreement` and `dalt voice reference`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.cli.parsing import App, CsvOption

if TYPE_CHECKING:
    import pandas as pd

    from dalt_eval.voice.ratings import Ratings

app = App()

N_DISPUTED = 10  # rows to print, shared among the scales

RatingsArgument = Annotated[
    list[Path],
    typer.Argument(metavar="RATINGS...", help="CSV or xlsx files, long or wide, or their folder."),
]
ScaleOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The scale of a table that names none: severity, 'GRBAS strain', ..."
    ),
]
RatersOption = Annotated[
    list[str] | None,
    typer.Option(metavar="A B ...", help="The raters, or their columns. No others are read."),
]


class Repeats(StrEnum):
    FIRST = "first"
    AVERAGE = "average"


@app.command()
def agreement(
    ratings: RatingsArgument,
    scale: ScaleOption = None,
    raters: RatersOption = None,
    slots: Annotated[
        bool, typer.Option("--slots", help="The raters' columns were filled by different people.")
    ] = False,
    demographics: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Describe the speakers too, by site.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Print every statistic with its interval.")
    ] = False,
    csv: CsvOption = None,
) -> None:
    """How far raters agree: kappas and ICCs with intervals, between and within raters."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import say, show
    from dalt_eval.voice.agreement import agreement_table, design_advice, disputed_recordings
    from dalt_eval.voice.ratings.demographics import describe_speakers

    _keep_off_ratings(csv)
    read = read_and_describe(ratings, scale, raters, slots)
    speakers = describe_speakers(demographics, read) if demographics else None
    table = agreement_table(read)
    if csv:
        write_csv(csv, table)
    if everything:
        show(table)
    else:
        _show_agreement(table)
    say(design_advice(read) + "\n")
    disputed = disputed_recordings(read)
    if csv:
        write_csv(beside(csv, "disputed"), disputed)
    if len(disputed):
        worst = disputed.groupby("scale").head(max(2, N_DISPUTED // disputed["scale"].nunique()))
        show(worst, title="The most disputed recordings, by the SD of the raters' means", digits=1)
    if speakers:
        if csv:
            write_csv(beside(csv, "demographics"), speakers.table)
        counts = speakers.table.select_dtypes("number").round(1)
        rounded = speakers.table.assign(**counts.map("{:g}".format, na_action="ignore"))
        show(rounded, title="The speakers of the rated recordings")
        remark_on("Rated, but not in the demographics", speakers.without_details)
        remark_on("In the demographics, but not rated", speakers.without_ratings)


@app.command()
def reference(
    ratings: RatingsArgument,
    scale: ScaleOption = None,
    raters: RatersOption = None,
    repeats: Annotated[
        Repeats,
        typer.Option(
            case_sensitive=False, help="Use a rater's first score, as published, or the mean."
        ),
    ] = Repeats.FIRST,
    csv: CsvOption = None,
) -> None:
    """A reference score for each recording, weighted by the raters' consistency."""
    from dalt_eval.cli.printing import say, show
    from dalt_eval.voice.reference import reference_scores

    _keep_off_ratings(csv)
    read = read_and_describe(ratings, scale, raters)
    result = reference_scores(read, average_repeats=repeats is Repeats.AVERAGE)
    used = "first rating" if repeats is Repeats.FIRST else "mean over trials"
    show(result.scores, title=f"From each rater's {used}", csv=csv)
    title = "The weights: linear Cohen's kappa within each rater and between each pair"
    show(result.weights, title=title, csv=csv and beside(csv, "weights"))
    if read.are_slots:
        say("The raters' columns are slots, so the weights describe slots, not people.")


def read_and_describe(
    paths: list[Path], scale: str | None, raters: list[str] | None = None, slots: bool = False
) -> "Ratings":
    """Say what was read, so that a misread table shows at once."""
    from dalt_eval.cli.printing import remark, say
    from dalt_eval.voice.ratings import read_ratings

    ratings = read_ratings(paths, scale, raters or (), slots)
    for line in ratings.remarks:
        remark(line)
    names = sorted(ratings.scores["rater"].unique())
    shown = f" ({', '.join(names)})" if 0 < len(names) <= 12 else ""
    means = f", and {counted(len(ratings.means), 'mean rating')}" if len(ratings.means) else ""
    repeats = f", in up to {n} trials" if (n := ratings.scores["trial"].max()) > 1 else ""
    say(
        f"{counted(len(ratings.recordings), 'recording')} on "
        f"{counted(len(ratings.scales), 'scale')}: {counted(len(ratings.scores), 'score')} by "
        f"{counted(len(names), 'rater')}{shown}{repeats}{means}.\n"
    )
    return ratings


def _keep_off_ratings(csv: Path | None) -> None:
    """In `--csv anna.csv ben.csv`, Anna's ratings would be left out and then replaced."""
    from dalt_eval.base.tables import NoHeader
    from dalt_eval.voice.ratings.reading import tables_with_ids

    if not (csv and csv.is_file()) or csv.read_bytes().startswith(b"recording,scale,reference,"):
        return
    try:
        tables_with_ids(csv)
    except NoHeader:
        return
    raise DaltError(f"Will not write over {csv}: it may hold ratings. Give --csv another file.")


def beside(csv: Path, name: str) -> Path:
    return csv.with_stem(f"{csv.stem}_{name}")


def remark_on(headline: str, items: list[str]) -> None:
    from dalt_eval.cli.printing import remark

    if items:
        remark(listing(f"{headline} ({len(items):,})", items))


def _show_agreement(table: "pd.DataFrame") -> None:
    from dalt_eval.cli.printing import say, show
    from dalt_eval.voice.agreement import BETWEEN, FIRST, RETEST, kappa_name

    def by_scale(rows: "pd.DataFrame", label: str, title: str) -> None:
        if len(rows := rows.dropna(subset="value")):
            wide = rows.pivot_table("value", label, "scale", sort=False)
            show(wide.reset_index(), title=title)

    for scope, title in {
        BETWEEN: "Between raters, repeats averaged",
        FIRST: "Between raters, first ratings",
        RETEST: "Within raters, first against second rating",
        "dispersion": "Dispersion",
    }.items():
        by_scale(table[table["scope"] == scope], "statistic", title)
    is_single = table["scope"].str.startswith(("rater ", f"{RETEST} "))
    title = f"Each rater against the others, and on repeats: {kappa_name('Cohen')}"
    by_scale(table[is_single & (table["statistic"] == kappa_name("Cohen"))], "scope", title)

    suited = table[table["suits"] != ""].rename(columns={"suits": "describes"})
    columns = ["scale", "describes", "scope", "statistic", "value", "low", "high", "band", "n"]
    show(suited[columns].dropna(subset="value"), title="What to quote, with 95% intervals")
    noted = table[
        table["value"].isna() | ((table["statistic"] == "ICC(2,1)") & (table["note"] != ""))
    ]
    for note, rows in noted[noted["scale"].isin(suited["scale"])].groupby("note", sort=False):
        scales, statistics = (", ".join(rows[name].unique()) for name in ("scale", "statistic"))
        scopes = ", ".join(rows["scope"].unique()[:5])
        say(f"{scales} ({scopes}): {statistics}: {note}.")
    say("--all and --csv give every statistic and pair of raters, with intervals and bands.")
