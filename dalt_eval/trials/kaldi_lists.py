"""Reading a Kaldi data folder's `wav.scp` and `segments`."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.tables import MAX_TABLE_BYTES, read_text

KALDI_LIST = "wav.scp"
SEGMENTS = "segments"

type Segment = tuple[float, float]  # start and end in seconds; an end of -1 is the file's end


def read_utterances(path: Path) -> list[tuple[str, Path, Segment | None]]:
    """Each utterance of a wav.scp with its file, cut as a `segments` beside the list says."""
    files, cuts = _files(path), path.with_name(SEGMENTS)
    if not cuts.is_file():
        return [(name, file, None) for name, own in files.items() for file in own]
    utterances: list[tuple[str, Path, Segment | None]] = []
    faults = []
    for number, line in _lines(cuts):
        try:
            utterance, recording, *times = line.split()
            start, end = map(float, times)
            is_right = recording in files and start >= 0 and (start < end < math.inf or end == -1)
        except ValueError:
            is_right = False
        if is_right:
            utterances += [(utterance, file, (start, end)) for file in files[recording]]
        else:
            faults.append(f"line {number}: {line[:120]}")
    if faults or not utterances:
        advice = f"Write each as `utterance recording start end`, with a recording of {path.name}."
        raise DaltError(listing(f"{cuts} does not give segments", faults, advice))
    return utterances


def _files(path: Path) -> dict[str, list[Path]]:
    """The files that each line of a wav.scp may mean. Matching refuses a line that has two."""
    # A relative path starts at the recipe's root: a folder above the list, or the current one.
    roots = list(dict.fromkeys([*path.resolve().parents, Path.cwd()]))
    files, faults = defaultdict[str, list[Path]](list), []
    for number, line in _lines(path):
        match line.split(maxsplit=1):
            case [utterance]:
                faults.append(f"line {number} has no path: {utterance[:80]}")
            case [_, where] if where.endswith("|") or where.startswith("|"):
                faults.append(f"line {number} is a pipe, which is never run: {where[:80]}")
            case [_, where] if re.search(r"\.ark(:\d+.*)?$|:\d+$", where):
                faults.append(f"line {number} points into a Kaldi archive: {where[:80]}")
            case [utterance, where]:
                places = list(dict.fromkeys(root / where for root in roots))
                files[utterance] += list(filter(os.path.isfile, places)) or places[:1]
    if faults:
        advice = "Write the audio to files, and list each as `utterance path`."
        raise DaltError(listing(f"{path} must hold paths only", faults, advice))
    return files


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DaltError(f"{path} is over {MAX_TABLE_BYTES >> 20} MB, the limit for a list.")
    lines = enumerate(read_text(path).splitlines(), start=1)
    return ((number, line.strip()) for number, line in lines if line.strip())
