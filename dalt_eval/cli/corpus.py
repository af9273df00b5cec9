"""Commands that prepare audio for a test."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base import places
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.cli.parsing import App, CsvOption, examples

# The anonymizer's seed reveals each file's alpha, so a random one must be too long to guess.
SEED_BITS = 96

app = App()


@app.command(epilog=examples("dalt anonymize words anonymized --seed 0"))
def anonymize(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A file, or a folder of them.")],
    destination: Annotated[Path, typer.Argument(metavar="OUT", help="Gets the same names.")],
    alpha: Annotated[
        float | None,
        typer.Option(
            help="The McAdams coefficient for every file; 1 changes nothing.",
            show_default="drawn for each file, from 0.5 to 0.9",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            help="Gives the same alphas again. Whoever knows it can work them out.",
            show_default="drawn at random",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files in OUT that hold other audio.")
    ] = False,
    csv: CsvOption = None,
) -> None:
    """Anonymize speech with the McAdams baseline."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli import printing
    from dalt_eval.systems.mcadams import anonymize_files

    if seed is None:
        seed = secrets.randbits(SEED_BITS)
        if alpha is None:
            printing.remark(f"To repeat or resume this run, give --seed {seed}. Keep it secret.")
    with printing.progress_bars() as progress:
        result = anonymize_files(
            source, destination, alpha=alpha, seed=seed, overwrite=overwrite, progress=progress
        )
    if len(result.written):
        if csv:
            write_csv(csv, result.written)
        summary = result.written.groupby(lambda _: str(destination)).agg(
            files=("input", "size"),
            seconds=("seconds", "sum"),
            lowest_alpha=("alpha", "min"),
            highest_alpha=("alpha", "max"),
        )
        printing.show(summary.reset_index(names="output"), digits=2)
    if result.failures:
        headline = f"{counted(len(result.failures), 'file')} could not be anonymized"
        raise DaltError(listing(headline, result.failures))


@app.command(epilog=examples("dalt words --plain"))
def words(
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="en, or that of a fetched corpus.")
    ] = None,
    design: Annotated[
        Path | None, typer.Option(metavar="CSV", help="A design in place of the corpus's.")
    ] = None,
    plain: Annotated[
        bool, typer.Option("--plain", help="Print each word once, and no more.")
    ] = False,
    csv: CsvOption = None,
) -> None:
    """List the test's words, for a speech synthesizer to say."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli import printing
    from dalt_eval.trials.material import word_list

    table = word_list(language, design)
    if csv:
        write_csv(csv, table)
    if plain:
        printing.say_verbatim("\n".join(table["word"].unique()))
    else:
        printing.show(table)


@app.command("export-kaldi", epilog=examples("dalt export-kaldi --output-folder data/dalt"))
def export_kaldi(
    output_folder: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Gets the lists.", show_default="data/kaldi/<language>"),
    ] = None,
    language: Annotated[
        str, typer.Option(metavar="CODE", help="That of the fetched corpus.")
    ] = "en",
    design: Annotated[
        Path | None, typer.Option(metavar="CSV", help="A design in place of the corpus's.")
    ] = None,
    audio_folder: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Its recordings.", show_default="the design's folder"),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace lists that hold something else.")
    ] = False,
    csv: CsvOption = None,
) -> None:
    """Write the corpus as a Kaldi data folder, for VoicePrivacy."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli import printing
    from dalt_eval.trials import kaldi
    from dalt_eval.trials.design import read_design
    from dalt_eval.trials.material import fetched_design

    path = design or fetched_design(language)
    folder = output_folder or places.DATA / "kaldi" / (path.stem if design else path.parent.name)
    table = kaldi.export_kaldi(
        read_design(path), audio_folder or path.parent, folder, overwrite=overwrite
    )
    if csv:
        write_csv(csv, table)
    summary = table.groupby("gender").agg(
        speakers=("speaker", "nunique"), utterances=("utterance", "size")
    )
    printing.show(summary.reset_index(), title=f"Wrote {folder}")
