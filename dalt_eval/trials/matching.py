"""Finding a system's output, and matching it to a design's recordings."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dalt_eval.base.audio import find_audio
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.names import base_name, ends_with, possible_ids
from dalt_eval.trials.kaldi_lists import KALDI_LIST, SEGMENTS, Segment, read_utterances

type Waveform = tuple[Any, int]  # an array or a tensor of samples, and their rate in Hz


@dataclass(frozen=True, eq=False)
class Recording:
    """Audio that was handed in."""

    name: str  # its Kaldi utterance id, its path, or an array's name
    source: Path | Waveform
    segment: Segment | None = None  # of the file

    @property
    def label(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else self.name

    @property
    def place(self) -> str:
        """The label, whatever the working directory."""
        return str(self.source.absolute()) if isinstance(self.source, Path) else self.name


def find_recordings(place: Path, ignoring: Sequence[Path] = ()) -> list[Recording]:
    """The audio below a folder and in its wav.scp, or in a wav.scp alone."""
    if place.is_file() and place.suffix == ".scp":
        found = [Recording(*utterance) for utterance in read_utterances(place)]
    elif place.is_dir():
        files = [path for path in find_audio(place) if not any(_is_in(path, f) for f in ignoring)]
        # Below the top, a list matters only if it is all there is, or if it cuts the files.
        lists = [
            path
            for path in sorted(place.rglob(KALDI_LIST))
            if path.parent == place or not files or path.with_name(SEGMENTS).is_file()
        ]
        found = []
        for kaldi_list in lists:
            listed = [Recording(*utterance) for utterance in read_utterances(kaldi_list)]
            _refuse_copied_list(kaldi_list, [Path(audio.label) for audio in listed], files)
            found += listed
        cut = {os.path.realpath(audio.label) for audio in found if audio.segment}
        whole = [path for path in files if not cut or os.path.realpath(path) not in cut]
        found = [Recording(str(path), path) for path in whole] + found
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
        names = [audio.name, audio.label]  # a segment's own name goes before its file's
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


def advice_on_missing(n_missing: int, n_recordings: int) -> str:
    if n_missing > 0.8 * n_recordings:
        return (
            "Nearly all are missing, so the design is probably not this audio's. Give its table "
            "with `--design`, or `--design words` for files named by their word; or a `--subset`."
        )
    return "Supply them, or pass `--missing chance` to count them against the system."


def distinct(found: Iterable[Recording]) -> list[Recording]:
    """One of each file, however it was reached. A stale path yields to a file that exists."""
    found = list(found)
    if len(set(found)) < 2:
        return found[:1]
    files = {
        (
            os.path.realpath(audio.source) if isinstance(audio.source, Path) else audio.name,
            audio.segment,
        ): audio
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
