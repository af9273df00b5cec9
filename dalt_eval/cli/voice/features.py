"""`dalt voice features`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.cli.parsing import App, CsvOption, JobsOption
from dalt_eval.cli.voice.predicting import SegmentsOption
from dalt_eval.cli.voice.ratings import remark_on

if TYPE_CHECKING:
    import pandas as pd

app = App()

HEADLINE_FEATURES = [
    "seconds",
    "f0_median_hz",
    "cpps_db_mean",
    "hnr_db_mean",
    "jitter_local_pct",
    "shimmer_local_pct",
    "voiced_fraction",
    "praat_cpps_db",
    "praat_hnr_db",
]


@app.command()
def features(
    audio: Annotated[
        list[Path], typer.Argument(metavar="AUDIO...", help="Recordings, or folders of them.")
    ],
    segments: SegmentsOption = None,
    praat: Annotated[
        bool, typer.Option("--praat", help="Add Praat's own CPPS, HNR and AVQI (slow).")
    ] = False,
    csv: CsvOption = None,
    jobs: JobsOption = None,
) -> None:
    """Acoustic descriptors of vowels and of sentences: F0, CPPS, HNR, jitter, shimmer and more."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import progress_bars, say
    from dalt_eval.voice.acoustics import FEATURES
    from dalt_eval.voice.acoustics.table import check_all_read, feature_table

    with progress_bars() as progress:
        table = feature_table(
            audio,
            segments=segments,
            praat=praat,
            progress=progress,
            jobs=jobs,
            keep_unreadable=True,
        )
    _show_by_task(table)
    if not praat:
        say("Clinical cut-offs are stated in Praat's numbers, not in these: add --praat.")
    if csv:
        write_csv(csv, table)
        say(f"Wrote all {len(FEATURES)} descriptors, by task and for whole files, to {csv}.")
    else:
        say(f"Add --csv FILE for all {len(FEATURES)} descriptors.")
    check_all_read(table)


def _show_by_task(table: "pd.DataFrame") -> None:
    from dalt_eval.cli.printing import show
    from dalt_eval.voice.acoustics.table import by_task

    rows = by_task(table[table["error"] == ""])
    show(rows.filter(["file", "task", *HEADLINE_FEATURES]), digits=2)
    if "praat_avqi" in table and len(indexed := table.dropna(subset="praat_avqi")):
        title = "AVQI 03.01, which holds only if the first vowel is /a/"
        show(indexed[["file", "praat_avqi"]], title=title, digits=2)
    gaps = rows[rows["not_measured"] != ""].itertuples()
    remark_on("Left empty", [f"{gap.file}: {gap.not_measured} [{gap.task}]" for gap in gaps])
