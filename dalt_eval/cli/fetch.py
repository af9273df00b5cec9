"""`dalt fetch`: the public data sets."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base import places
from dalt_eval.cli.parsing import App, CsvOption

if TYPE_CHECKING:
    from dalt_eval.sources.download import Fetched

app = App("Download data and models. A rerun brings only what is missing.")

FolderOption = Annotated[
    Path, typer.Option("--folder", "--output-folder", metavar="DIR", help="Where the files go.")
]


@app.command()
def corpus(
    language: Annotated[
        str, typer.Option(metavar="CODE", help="en, de, fr, es, zh or zh-tonal.")
    ] = "en",
    folder: FolderOption = places.CORPUS,
    csv: CsvOption = None,
) -> None:
    """The DALT's clean recordings and design, in a folder for each language."""
    from dalt_eval.cli.printing import progress_bars
    from dalt_eval.sources.corpus import LICENCE, fetch_corpus

    with progress_bars() as progress:
        fetched = fetch_corpus(language, folder, progress)
    _show([fetched], LICENCE, csv)


@app.command()
def study(
    audio: Annotated[
        bool, typer.Option("--audio", help="Also its item lists and audio, for run-eval.")
    ] = False,
    carrier_audio: Annotated[
        bool,
        typer.Option(
            "--carrier-audio", help="Also its item lists and its 5,500 clips with a carrier phrase."
        ),
    ] = False,
    folder: FolderOption = places.STUDY,
    csv: CsvOption = None,
) -> None:
    """The published study's human and ASR ratings."""
    from dalt_eval.cli.printing import progress_bars
    from dalt_eval.sources.study import LICENCE, fetch_study

    with progress_bars() as progress:
        parts = fetch_study(folder, progress, audio=audio, carrier_audio=carrier_audio)
    _show(parts, LICENCE, csv)


@app.command()
def pvqd(folder: FolderOption = places.PVQD, csv: CsvOption = None) -> None:
    """The Perceptual Voice Qualities Database: 296 voices with clinicians' ratings."""
    from dalt_eval.cli.printing import progress_bars
    from dalt_eval.sources.pvqd import LICENCE, fetch_pvqd

    with progress_bars() as progress:
        fetched = fetch_pvqd(folder, progress)
    _show([fetched], LICENCE, csv)


def _show(parts: Sequence["Fetched"], licence: str, csv: Path | None) -> None:
    import pandas as pd

    from dalt_eval.cli import printing

    printing.show(pd.DataFrame(map(asdict, parts)).astype({"folder": str}), csv=csv, digits=1)
    printing.say(licence)
