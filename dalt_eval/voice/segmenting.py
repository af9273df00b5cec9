"""The proposed parts of recordings, as a table or as Praat TextGrids, for people to correct."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dalt_eval.base.arguments import user_facing
from dalt_eval.base.choices import Visits
from dalt_eval.base.errors import DaltError
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.model.measuring import Measuring, Refusal, list_refusals, propose_parts
from dalt_eval.voice.recordings.segments import TEXTGRID_SUFFIX
from dalt_eval.voice.recordings.visits import Visit, find_visits

COLUMNS = ["file", "task", "start", "end", "channel", "note"]


@user_facing
def propose_segments(
    audio: Sequence[Path],
    settings: Measuring | None = None,
    *,
    visits: Visits = Visits.FILE,
    channel: int | None = None,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """A row for each proposed part of each recording, in the form that `segments` is read in."""
    found = find_visits(audio, visits, channel=channel)
    results = propose_parts(found, settings or Measuring(), progress)
    check_all_proposed(results)
    return segments_table([result for result in results if isinstance(result, Visit)])


def segments_table(visits: Sequence[Visit]) -> pd.DataFrame:
    rows = [
        (take.path.as_posix(), part.task, part.start_s, part.end_s, take.channel, part.note)
        for visit in visits
        for take in visit.takes
        for part in take.parts
    ]
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table if table["channel"].notna().any() else table.drop(columns="channel")


def textgrid_paths(visits: Sequence[Visit], folder: Path) -> dict[Path, Path]:
    """Where each recording's TextGrid goes. The folder repeats the recordings' own subfolders."""
    files = [take.path for visit in visits for take in visit.takes]
    top = os.path.commonpath([file.resolve().parent for file in files])
    paths: dict[Path, Path] = {}
    for file in files:
        path = folder / file.resolve().parent.relative_to(top) / (file.stem + TEXTGRID_SUFFIX)
        if path in paths.values():
            raise DaltError(f"{file} and another recording would share {path}. Rename one.")
        paths[file] = path
    return paths


def check_all_proposed(results: Sequence[Visit | Refusal]) -> None:
    if refusals := [result for result in results if isinstance(result, Refusal)]:
        raise DaltError(list_refusals("These recordings could not be read", refusals))
