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
    """One piece of audio that the user gave: a file, a segment of a file, or an array."""

    # A recording's name is its Kaldi utterance id, its file's path, or its array's key.
    name: str
    source: Path | Waveform
    segment: Segment | None = None  # the part of the file that is played

    @property
    def is_whole_file(self) -> bool:
        return isinstance(self.source, Path) and not self.segment

    @property
    def label(self) -> str:
        """The file's path as it was given, or the array's name."""
        return str(self.source) if isinstance(self.source, Path) else self.name

    @property
    def place(self) -> str:
        """The file's absolute path, or the array's name."""
        return str(self.source.absolute()) if isinstance(self.source, Path) else self.name


def find_recordings(place: Path, ignoring: Sequence[Path] = ()) -> list[Recording]:
    """The audio in a folder and in its wav.scp, or in a wav.scp alone. Skips `ignoring` folders."""
    if place.is_file() and place.suffix == ".scp":
        found = [Recording(*utterance) for utterance in read_utterances(place)]
    elif place.is_dir():
        files = find_audio(place, ignoring)
        # A wav.scp in a subfolder is used only if there is no audio file, or if it has segments.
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
        if segmented := {os.path.realpath(audio.label) for audio in found if audio.segment}:
            files = [path for path in files if os.path.realpath(path) not in segmented]
        found = [Recording(str(path), path) for path in files] + found
    else:
        fault = "is not a folder" if place.exists() else "does not exist"
        raise DaltError(f"{place} {fault}. Give the folder of the recordings, or their wav.scp.")
    if not found:
        raise DaltError(f"{place} holds no audio files (such as WAV or FLAC) and no {KALDI_LIST}.")
    return found


def match(
    filenames: Mapping[str, str], found: Sequence[Recording], problems: Problems
) -> dict[str, Recording]:
    """Find the audio of each of a design's recordings, by its file name or by its 32-hex id."""
    by_name, by_id = defaultdict(list), defaultdict(list)
    for audio in found:
        for name in {base_name(name) for name in {audio.name, audio.label}}:
            by_name[name].append(audio)
        # An id in a Kaldi utterance's name goes before one in the name of its file.
        for hex_id in set(possible_ids(audio.name)) or set(possible_ids(audio.label)):
            by_id[hex_id].append(audio)
    namesakes = defaultdict(list)
    for recording, filename in filenames.items():
        namesakes[base_name(filename)].append(recording)

    matched, doubles = {}, []
    for recording, filename in filenames.items():
        named = by_name[base_name(filename)]
        # Where a design has two files of one name, their folders tell them apart.
        if len(namesakes[base_name(filename)]) > 1:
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
    """Each recording once, by whichever path it was reached. Paths to no file are dropped."""
    found = list(found)
    if len(set(found)) < 2:
        return found[:1]
    by_place = {}
    for audio in found:
        if not isinstance(audio.source, Path):
            by_place[audio.name, audio.segment] = audio
        elif os.path.exists(audio.source):  # noqa: PTH110 - Path.exists raises on a long name
            by_place[os.path.realpath(audio.source), audio.segment] = audio
    return list(by_place.values()) or found[:1]


def _refuse_copied_list(kaldi_list: Path, listed: Sequence[Path], files: Sequence[Path]) -> None:
    """Refuse a wav.scp that lists audio elsewhere while its folder holds other audio.

    Kaldi recipes copy a data folder with its wav.scp, which then still lists the clean originals.
    """
    in_list = {os.path.realpath(path) for path in listed}
    in_folder = {os.path.realpath(path) for path in files}
    elsewhere = sorted(filter(os.path.isfile, in_list - in_folder))
    if elsewhere and (unlisted := sorted(in_folder - in_list)):
        raise DaltError(
            f"{kaldi_list} lists {elsewhere[0]}, but its folder holds other audio, such as "
            f"{unlisted[0]}. Say which is the system's: give that audio's own folder, or the list."
        )
