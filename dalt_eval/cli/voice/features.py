"""`dalt voice features`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.errors import counted, listing
from dalt_eval.cli.parsing import App, CsvOption, JobsOption

app = App()

HEADLINE_FEATURES = [
    "f0_median_hz",
    "cpps_db_mean",
    "hnr_db_mean",
    "jitter_local_pct",
    "shimmer_local_pct",
    "voiced_fraction",
]


@app.command()
def features(
    audio: Annotated[
        list[Path], typer.Argument(metavar="AUDIO...", help="Recordings, or folders of them.")
    ],
    csv: CsvOption = None,
    jobs: JobsOption = None,
) -> None:
    """Acoustic descriptors: F0, CPPS, HNR, jitter, shimmer, spectral shape and MFCCs."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import progress_bars, remark, say, show
    from dalt_eval.voice.acoustics import FEATURES
    from dalt_eval.voice.acoustics.recordings import check_all_read, feature_table, find_recordings

    files = find_recordings(audio)
    with progress_bars() as progress:
        table = feature_table(files, progress=progress, jobs=jobs, keep_unreadable=True)
    show(table[["file", "seconds", *HEADLINE_FEATURES]], digits=2)
    gaps = table[(table["not_measured"] != "") & (table["error"] == "")]
    if len(gaps):
        headline = f"Left empty in {counted(len(gaps), 'recording')}"
        remark(listing(headline, list(gaps["file"] + ": " + gaps["not_measured"])))
    if csv:
        write_csv(csv, table)
        say(f"Wrote all {len(FEATURES)} descriptors to {csv}.")
    else:
        say(f"Add --csv FILE for all {len(FEATURES)} descriptors.")
    check_all_read(table)
