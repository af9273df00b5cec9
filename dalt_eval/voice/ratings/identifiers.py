"""Which recording an id means: in a table of ratings, of demographics, or in a file's name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.names import bare_name, ends_with

# The columns that may hold ids. A speaker's id serves only where there is no recording's.
AUDIO_COLUMNS = (
    *("file", "filename", "file_name", "recording", "recording_id", "audio", "audio_file"),
    *("sample", "sample_id", "stimulus", "item"),
)
# Any of these headers may stand over the ids. `voice` and `id` may identify a person, not a file.
ID_COLUMNS = (*AUDIO_COLUMNS, "voice", "voice_id", "id")
SPEAKER_COLUMNS = tuple(
    f"{person}{ending}"
    for person in ("speaker", "talker", "patient", "participant", "subject")
    for ending in ("", "_id")
)
SUMMARY_ROWS = re.compile(
    r"(average|mean|median|mode|total|count|min(imum)?|max(imum)?|sd|st(andard|d)\.? ?dev\w*)\W*",
    re.IGNORECASE,
)

PVQD_ID = re.compile(r"((BL|LA|NYU|PT|SJ|ST)\d+)([ ._]*E_?NSS)?", re.IGNORECASE)
# PVQD's ratings misspell two ids, which this maps to the spelling of its audio files.
PVQD_MISSPELT = {"st1001": "sj1001", "st2004": "sj2004"}


@dataclass(frozen=True)
class Matching:
    # The audio file of each rated recording, by the recording's id.
    files: dict[str, Path]
    without_audio: list[str]
    without_ratings: list[Path]


def id_column(names: Iterable[str]) -> str | None:
    present = set(names)
    return next((name for name in (*ID_COLUMNS, *SPEAKER_COLUMNS) if name in present), None)


def bare_id(text: str) -> str:
    """An id without an audio suffix, and without the ending of PVQD's file names."""
    text = bare_name(text.strip()).strip()
    return match[1] if (match := PVQD_ID.fullmatch(text)) else text


def id_key(text: str, known: Mapping[str, object] | None = None) -> str:
    """Normalise a recording's id for comparison, mending two that PVQD's ratings misspell."""
    key = bare_id(text).casefold()
    return key if known is None or key in known else PVQD_MISSPELT.get(key, key)


def pvqd_sites(recordings: Iterable[str]) -> dict[str, str]:
    """The site of each recording if these are PVQD's ids, from three sites or more."""
    sites = {}
    for recording in recordings:
        if not (match := PVQD_ID.fullmatch(recording)):
            return {}
        sites[recording] = match[2].upper().replace("ST", "SJ")
    return sites if len(set(sites.values())) >= 3 else {}


def match_audio(cells: Mapping[str, str], files: Sequence[Path]) -> Matching:
    """Find the audio file for each recording's id, which the file's path must end in."""
    by_name = defaultdict(list)
    for file in files:
        by_name[id_key(file.name)].append(file)

    matched, owners, clashes = {}, dict[Path, str](), []
    for recording, cell in cells.items():
        folders, _, name = bare_name(recording).rpartition("/")
        found = by_name.get(id_key(name, by_name), [])
        found = [f for f in found if not folders or ends_with(str(f.absolute().parent), folders)]
        if len(found) > 1:
            clashes.append(f"{cell}: {recording} matches {found[0]} and {found[1]}")
        elif found and owners.setdefault(found[0], recording) != recording:
            clashes.append(f"{cell}: {recording} and {owners[found[0]]} both mean {found[0]}")
        elif found:
            matched[recording] = found[0]
    if clashes:
        advice = "Remove the spare file, or put its folder in the id (before/anna)."
        raise DaltError(listing("Each id must mean one recording", clashes, advice))
    return Matching(
        matched,
        without_audio=[recording for recording in cells if recording not in matched],
        without_ratings=[file for file in files if file not in owners],
    )
