"""`dalt fetch`: the commands that download the public data sets."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base import places
from dalt_eval.cli.parsing import App, CsvOption, examples

if TYPE_CHECKING:
    from dalt_eval.sources.download import Fetched

app = App("Download the corpus, the study, rated voices or the models.")

FolderOption = Annotated[
    Path, typer.Option("--folder", "--output-folder", metavar="DIR", help="Where the files go.")
]


@app.command(epilog=examples("dalt fetch corpus", "dalt fetch corpus --language de"))
def corpus(
    language: Annotated[
        str, typer.Option(metavar="CODE", help="en, de, fr, es, zh or zh-tonal.")
    ] = "en",
    folder: FolderOption = places.CORPUS,
    csv: CsvOption = None,
) -> None:
    """Download the DALT's clean recordings and design.

    Each language gets a folder of its own.
    """
    from dalt_eval.cli.printing import progress_bars
    from dalt_eval.sources.corpus import LICENCE, fetch_corpus

    with progress_bars() as progress:
        fetched = fetch_corpus(language, folder, progress)
    _show([fetched], LICENCE, csv)


@app.command(epilog=examples("dalt fetch study", "dalt fetch study --audio"))
def study(
    audio: Annotated[
        bool, typer.Option("--audio", help="Also the item lists and their audio, for run-eval.")
    ] = False,
    carrier_audio: Annotated[
        bool,
        typer.Option(
            "--carrier-audio", help="Also the item lists and the 5,500 clips with a carrier phrase."
        ),
    ] = False,
    folder: FolderOption = places.STUDY,
    csv: CsvOption = None,
) -> None:
    """Download the published study's human and ASR answers."""
    from dalt_eval.cli.printing import progress_bars
    from dalt_eval.sources.study import LICENCE, fetch_study

    with progress_bars() as progress:
        parts = fetch_study(folder, progress, audio=audio, carrier_audio=carrier_audio)
    _show(parts, LICENCE, csv)


@app.command(epilog=examples("dalt fetch pvqd"))
def pvqd(folder: FolderOption = places.PVQD, csv: CsvOption = None) -> None:
    """Download the Perceptual Voice Qualities Database (PVQD).

    The database has 296 voices with clinicians' ratings.
    """
    from dalt_eval.cli.printing import progress_bars
    from dalt_eval.sources.pvqd import LICENCE, fetch_pvqd

    with progress_bars() as progress:
        fetched = fetch_pvqd(folder, progress)
    _show([fetched], LICENCE, csv)


def _show(parts: Sequence["Fetched"], licence: str, csv: Path | None) -> None:
    import pandas as pd

    from dalt_eval.cli import printing

    table = pd.DataFrame([asdict(part) for part in parts]).astype({"folder": str})
    printing.show(table, csv=csv, digits=1)
    printing.say(licence)
