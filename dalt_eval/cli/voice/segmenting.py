"""`dalt voice segment`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.choices import Dtype, Visits
from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import App, CsvOption, DeviceOption, DtypeOption, examples
from dalt_eval.cli.voice.options import AudioArgument, ChannelOption, VisitsOption

app = App()


@app.command(
    epilog=examples(
        "dalt voice segment recordings --csv parts.csv",
        "dalt voice segment recordings --textgrids grids",
    )
)
def segment(
    audio: AudioArgument,
    csv: CsvOption = None,
    textgrids: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a Praat TextGrid for each recording."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace those files, with any corrections in them.")
    ] = False,
    visits: VisitsOption = Visits.FILE,
    channel: ChannelOption = None,
    acoustic_only: Annotated[
        bool,
        typer.Option("--acoustic-only", help="Use no encoder, and call all speech a sentence."),
    ] = False,
    device: DeviceOption = "cpu",
    dtype: DtypeOption = Dtype.AUTO,
) -> None:
    """Propose where the tasks lie, for you to correct."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli.printing import progress_bars, remark, say, show
    from dalt_eval.cli.voice.output import remark_on
    from dalt_eval.voice import segmenting
    from dalt_eval.voice.model.measuring import Measuring, propose_parts
    from dalt_eval.voice.model.proposal import why_unsafe
    from dalt_eval.voice.recordings.segments import write_textgrid
    from dalt_eval.voice.recordings.visits import Visit, find_visits

    found = find_visits(audio, visits, channel=channel)
    grids = segmenting.textgrid_paths(found, textgrids) if textgrids else {}
    for path in [csv, *grids.values()]:
        if path and path.exists() and not overwrite:
            raise DaltError(f"{path} exists, and may hold corrections. To replace it: --overwrite.")
    with progress_bars() as progress:
        results = propose_parts(
            found, Measuring(acoustic_only, device=device, dtype=dtype), progress
        )
    proposals = [result for result in results if isinstance(result, Visit)]
    takes = [take for visit in proposals for take in visit.takes]

    table = segmenting.segments_table(proposals)
    if csv:
        write_csv(csv, table)
    if textgrids:
        for take in takes:
            if take.parts:
                write_textgrid(grids[take.path], take.parts, take.read().seconds)
    for output in filter(None, [csv, textgrids]):
        say(f"Wrote {output}. Correct it, and then give it as `--segments {output}`.")
    if not (csv or textgrids):
        show(table, digits=2)
    remark_on("No sound was found", [str(take.path) for take in takes if not take.parts])
    doubts = {visit.name: why_unsafe(visit) for visit in proposals}
    remark_on("Listen to these", [f"{name}: {doubt}" for name, doubt in doubts.items() if doubt])
    if acoustic_only:
        remark("The words were not checked. Change the task of a clinician's parts to `other`.")
    segmenting.check_all_proposed(results)
