"""`dalt listening-test make` and `score`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import App, CsvOption, examples
from dalt_eval.cli.results import Shared, Stores

app = App("Build and score a listening test of your own.")


@app.command(
    epilog=examples(
        "dalt listening-test make clean mine --listeners 12 --output-folder test",
        "dalt listening-test make clean mine --listeners 24 --completion-code C1A2B3",
    )
)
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
    completion_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A crowd platform's link, shown after saving."),
    ] = None,
    completion_code: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="A crowd platform's code, shown after saving."),
    ] = None,
    shared: Shared = False,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Decides who hears what.")] = 0,
    csv: CsvOption = None,
) -> None:
    """Write a page for each listener, and the key to score them."""
    from dalt_eval.cli.printing import progress_bars, say, show
    from dalt_eval.listening.formats import PAGES_FOLDER
    from dalt_eval.listening.making import make_listening_test

    _check_tables(csv)
    with progress_bars() as progress:
        test = make_listening_test(
            stores,
            listeners,
            output_folder,
            trials=trials,
            consent=consent,
            texts=texts,
            completion_url=completion_url,
            completion_code=completion_code,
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


@app.command(
    epilog=examples(
        "dalt listening-test score test returned --csv scores.csv",
        "dalt listening-test score test mails.zip survey.csv",
    )
)
def score(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `make` wrote.")],
    responses: Annotated[
        list[Path],
        typer.Argument(
            metavar="RESPONSES ...",
            help="Saved files, texts with answer codes, mails, zips, or their folder.",
        ),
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
    """Screen the listeners, and score each system."""
    import pandas as pd

    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import say, show
    from dalt_eval.listening.formats import RATINGS_FILE
    from dalt_eval.listening.scoring import score_listening_test
    from dalt_eval.stats.intervals import with_intervals

    output = output or folder / RATINGS_FILE
    _check_tables(output, csv)
    found = score_listening_test(folder, responses, min_golden=min_golden)
    table = found.table
    write_csv(output, found.ratings)
    if csv:
        write_csv(csv, table)
    listeners = found.listeners.drop(columns="is_counted")
    if not listeners["participant"].any():
        listeners = listeners.drop(columns="participant")
    show(listeners, digits=2)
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
    """Refuse to write a table over a listener's answers, a page, the key or another table.

    In `--csv answers/*` the first listener's file is taken for the output, and is never read, so
    the general rule that protects a command's inputs does not cover it.
    """
    from dalt_eval.listening.submissions import holds_answers

    given = [path.resolve() for path in paths if path]
    for path in given:
        is_ours = path.suffix.lower() in (".json", ".html") or given.count(path) > 1
        if is_ours or (path.is_file() and holds_answers(path)):
            raise DaltError(
                f"Will not write a table to {path}: that names a listener's file, a page, the key "
                "or the ratings. Choose another file."
            )
