"""`dalt voice features`."""

from typing import Annotated

import typer

from dalt_eval.base.choices import Visits
from dalt_eval.cli.parsing import App, CsvOption, JobsOption, examples
from dalt_eval.cli.voice.options import AudioArgument, ChannelOption, SegmentsOption, VisitsOption

app = App()

# The columns that are printed, with their headings.
HEADINGS = {
    "file": "file",
    "task": "task",
    "start": "from s",
    "end": "to s",
    "f0_median_hz": "F0 Hz",
    "cpps_db_mean": "CPPS dB",
    "hnr_db_mean": "HNR dB",
    "jitter_local_pct": "jitter %",
    "shimmer_local_pct": "shimmer %",
    "praat_cpps_db": "Praat CPPS",
    "praat_hnr_db": "Praat HNR",
    "praat_avqi": "AVQI",
}


@app.command(
    epilog=examples(
        "dalt voice features recordings --csv features.csv",
        "dalt voice features patients --visits folder --praat",
    )
)
def features(
    audio: AudioArgument,
    csv: CsvOption = None,
    praat: Annotated[
        bool, typer.Option("--praat", help="Add Praat's own CPPS, HNR and AVQI (slow).")
    ] = False,
    visits: VisitsOption = Visits.FILE,
    segments: SegmentsOption = None,
    channel: ChannelOption = None,
    jobs: JobsOption = None,
) -> None:
    """Measure F0, CPPS, HNR, jitter, shimmer and more."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import progress_bars, remark, say, show
    from dalt_eval.cli.voice.output import remark_on
    from dalt_eval.voice.acoustics import FEATURES
    from dalt_eval.voice.features import check_all_read, feature_table
    from dalt_eval.voice.recordings.segments import SENTENCE, VOWEL

    with progress_bars() as progress:
        table = feature_table(
            audio,
            visits=visits,
            segments=segments,
            channel=channel,
            praat=praat,
            progress=progress,
            jobs=jobs,
            keep_unreadable=True,
        )
    rows = table[table["error"] == ""]
    if len(rows):
        show(rows.filter(list(HEADINGS)).rename(columns=HEADINGS), digits=2)
        gaps = rows[rows["not_measured"] != ""].itertuples()
        remark_on("Left empty", [f"{gap.file}: {gap.not_measured} [{gap.task}]" for gap in gaps])
        if (rows["task"].eq(SENTENCE) & rows["declared"].eq(False)).any():
            remark(
                "A `sentence` row holds all of a file's speech, a clinician's too. To measure only "
                "the patient's, run `dalt voice segment` and give its parts as --segments."
            )
        if not praat:
            say("Clinical cut-offs are stated in Praat's numbers, not in these: add --praat.")
        elif rows.loc[rows["task"] == VOWEL, "praat_avqi"].notna().any():
            say("The AVQI (03.01) holds only where the vowel is /a/.")
    if csv:
        write_csv(csv, table)
        say(f"Wrote all {len(FEATURES)} descriptors to {csv}.")
    check_all_read(table)
