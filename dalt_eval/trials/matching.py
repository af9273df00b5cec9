"""Finding a system's output, and matching it to a design's recordings."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from dalt_eval.base.audio import find_audio
from dalt_eval.base.errors import DaltError, Problems, listing
from dalt_eval.base.names import base_name, ends_with, possible_ids
from dalt_eval.base.tables import MAX_TABLE_BYTES, read_text

KALDI_LIST = "wav.scp"

type Waveform = tuple[ArrayLike, int]  # samples, and their rate in Hz


@dataclass(frozen=True, eq=False)
class Recording:
    """Audio that was handed in."""

    name: str  # its Kaldi utterance id, its path, or an array's name
    source: Path | Waveform

    @property
    def label(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else self.name

    @property
    def place(self) -> str:
        """The label, whatever the working directory."""
        return str(self.source.absolute()) if isinstance(self.source, Path) else self.name


def find_recordings(place: Path, ignoring: Path | None = None) -> list[Recording]:
    """The audio below a folder and in its wav.scp, or in a wav.scp alone."""
    if place.is_file() and place.suffix == ".scp":
        found = _read_kaldi_list(place)
    elif place.is_dir():
        files = [path for path in find_audio(place) if not (ignoring and _is_in(path, ignoring))]
        found = [Recording(str(path), path) for path in files]
        for kaldi_list in place.glob(KALDI_LIST) if files else sorted(place.rglob(KALDI_LIST)):
            listed = _read_kaldi_list(kaldi_list)
            _refuse_copied_list(kaldi_list, [Path(audio.label) for audio in listed], files)
            found += listed
    else:
        fault = "is not a folder" if place.exists() else "does not exist"
        raise DaltError(f"{place} {fault}. Give the folder of the recordings, or their wav.scp.")
    if not found:
        raise DaltError(f"{place} holds no audio files (such as WAV or FLAC) and no {KALDI_LIST}.")
    return found


def match(
    filenames: Mapping[str, str], found: Sequence[Recording], problems: Problems
) -> dict[str, Recording]:
    """The audio of each recording that has some. `filenames` is the design's, by recording."""
    by_name, by_id = defaultdict(list), defaultdict(list)
    for audio in found:
        names = [audio.name, audio.label]
        for name in {base_name(name) for name in names}:
            by_name[name].append(audio)
        for hex_id in set(possible_ids(names[0])) or set(possible_ids(names[1])):
            by_id[hex_id].append(audio)
    namesakes = defaultdict(list)
    for recording, filename in filenames.items():
        namesakes[base_name(filename)].append(recording)

    matched, doubles = {}, []
    for recording, filename in filenames.items():
        named = by_name[base_name(filename)]
        if len(namesakes[base_name(filename)]) > 1:  # the design tells them apart by folder
            named = [audio for audio in named if ends_with(audio.place, filename)]
        options = distinct([*named, *by_id[recording]])
        if len(options) > 1:
            doubles.append(f"{filename}: {' and '.join(audio.label for audio in options)}")
        if options:
            matched[recording] = options[0]
    problems.add("Recordings with two files", doubles, "Keep one, or name a folder further down.")
    return matched


def distinct(found: Iterable[Recording]) -> list[Recording]:
    """One of each file, however it was reached. A stale path yields to a file that exists."""
    found = list(found)
    if len(set(found)) < 2:
        return found[:1]
    files = {
        os.path.realpath(audio.source) if isinstance(audio.source, Path) else audio.name: audio
        for audio in found
        if not isinstance(audio.source, Path) or os.path.exists(audio.source)  # noqa: PTH110
    }
    return list(files.values()) or found[:1]


def _is_in(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _refuse_copied_list(kaldi_list: Path, listed: Sequence[Path], files: Sequence[Path]) -> None:
    """Recipes copy a data folder with its wav.scp, which then still lists the clean originals."""
    in_list, in_folder = ({os.path.realpath(path) for path in paths} for paths in (listed, files))
    elsewhere = sorted(filter(os.path.isfile, in_list - in_folder))
    if elsewhere and (unlisted := sorted(in_folder - in_list)):
        raise DaltError(
            f"{kaldi_list} lists {elsewhere[0]}, but its folder holds other audio, such as "
            f"{unlisted[0]}. Say which is the system's: give that audio's own folder, or the list."
        )


def _read_kaldi_list(path: Path) -> list[Recording]:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DaltError(f"{path} is over {MAX_TABLE_BYTES >> 20} MB, the limit for a list.")
    # A relative path starts at the recipe's root, which is most likely above the list.
    roots = list(dict.fromkeys([*path.resolve().parents, Path.cwd()]))
    found, faults = [], []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        match line.strip().split(maxsplit=1):
            case [utterance, where] if not where.endswith("|") and not where.startswith("|"):
                places = list(dict.fromkeys(root / where for root in roots))
                existing = [place for place in places if os.path.isfile(place)]  # noqa: PTH113
                found += [Recording(utterance, place) for place in existing or places[:1]]
            case [_, command]:
                faults.append(f"line {number} is a pipe, which is never run: {command[:80]}")
            case [utterance]:
                faults.append(f"line {number} has no path: {utterance[:80]}")
    if faults:
        advice = "Write the audio to files, and list each as `utterance path`."
        raise DaltError(listing(f"{path} must hold paths only", faults, advice))
    return found
