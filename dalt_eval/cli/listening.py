"""`dalt listening-test make` and `score`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import App, CsvOption
from dalt_eval.cli.results import Shared, Stores

app = App("Put the systems to listeners of your own, with no server.")


@app.command()
def make(
    stores: Stores,
    listeners: Annotated[int, typer.Option(metavar="N", help="How many pages to write.")],
    output_folder: Annotated[
        Path, typer.Option(metavar="DIR", help="For the pages and their key.")
    ] = Path("listening-test"),
    trials: Annotated[
        int | None,
        typer.Option(metavar="N", help="Scored trials a page.", show_default="up to 192"),
    ] = None,
    consent: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own consent text, as plain text.")
    ] = None,
    texts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A translation of the page, as TOML.")
    ] = None,
    shared: Shared = False,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Decides who hears what.")] = 0,
    csv: CsvOption = None,
) -> None:
    """Write a self-contained page for each listener, and the key that scores them."""
    from dalt_eval.cli.printing import progress_bars, say, show
    from dalt_eval.listening.making import PAGES_FOLDER, make_listening_test

    _check_tables(csv)
    with progress_bars() as progress:
        test = make_listening_test(
            stores,
            listeners,
            output_folder,
            trials=trials,
            consent=consent,
            texts=texts,
            shared=shared,
            seed=seed,
            progress=progress,
        )
    show(test.pages, csv=csv, digits=1)
    longest = test.pages.loc[test.pages["n_trials"].idxmax()]
    say(
        f"A page takes about {test.pages['minutes'].max()} minutes. Of its {longest['n_trials']} "
        f"trials, {longest['n_scored']} are scored; the others are practice and checks."
    )
    for note in test.notes:
        say(note)
    say(f"Give each listener one page of {output_folder / PAGES_FOLDER}.")
    say(f"Keep {test.key} safe and to yourself: it names the systems and the right answers.")


@app.command()
def score(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `make` wrote.")],
    responses: Annotated[
        list[Path],
        typer.Argument(metavar="RESPONSES ...", help="The listeners' files, or their folder."),
    ],
    min_golden: Annotated[
        int, typer.Option(metavar="N", help="Of the 12 golden trials, how many must be right.")
    ] = 10,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The table for `fit-mapping`.", show_default="DIR/ratings.csv"
        ),
    ] = None,
    csv: CsvOption = None,
) -> None:
    """Screen the listeners, and give each system's intelligibility beside its ASR score."""
    import pandas as pd

    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import say, show
    from dalt_eval.listening.scoring import score_listening_test
    from dalt_eval.stats.intervals import with_intervals

    output = output or folder / "ratings.csv"
    _check_tables(output, csv)
    found = score_listening_test(folder, responses, min_golden=min_golden)
    table = found.table
    write_csv(output, found.ratings)
    if csv:
        write_csv(csv, table)
    show(found.listeners.drop(columns="is_counted"), digits=2)
    columns = {"system": table["system"], "listeners": table["n_listeners"]}
    columns["score"] = with_intervals(table[["score", "low", "high"]])
    if len(table) > 1:
        columns["difference"] = with_intervals(table.filter(like="difference"), sign="+")
    columns["ASR score"] = with_intervals(table[["ASR_score", "ASR_low", "ASR_high"]])
    show(pd.DataFrame(columns))
    say("0 is chance; 0.80 is 90% correct. Brackets: 95% intervals over listeners and word pairs.")
    if len(table) > 1:
        say(f"Differences are paired, from {table['system'][0]}.")
    for note in found.notes:
        say(note)
    say(f"Saved: {output}, for `dalt fit-mapping --ratings`.")


def _check_tables(*paths: Path | None) -> None:
    """`--csv answers/*.json` must not cost a listener's file."""
    given = [path.resolve() for path in paths if path]
    for path in given:
        if path.suffix.lower() in (".json", ".html") or given.count(path) > 1:
            raise DaltError(
                f"Will not write a table to {path}: that names a listener's file, a page, the key "
                "or the ratings. Choose another file."
            )
