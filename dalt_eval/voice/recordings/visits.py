"""The files that get one rating together, such as a vowel and sentences saved apart."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dalt_eval.base.audio import SAMPLE_RATE, Audio
from dalt_eval.base.choices import Visits
from dalt_eval.base.decoding import RefusedAudio
from dalt_eval.base.errors import DaltError
from dalt_eval.voice.recordings.files import MAX_VOICE_SECONDS, find_recordings, read_voice
from dalt_eval.voice.recordings.segments import OTHER, Part, read_segments

# Half a second of silence is put between a visit's files, so that their sounds do not merge.
GAP = np.zeros(SAMPLE_RATE // 2, np.float32)
# A segment may end this long after its recording, since people round times up.
END_SLACK_S = 1.0
# A TextGrid's length may differ this much from its recording's, since decoders pad an MP3 unalike.
TEXTGRID_SLACK_S = 0.2

# A visit before its parts are known: its name, and its audio files.
type NamedFiles = tuple[Path, Sequence[Path]]


@dataclass(frozen=True)
class Take:
    """One file of a visit."""

    path: Path
    channel: int | None = None
    parts: tuple[Part, ...] = ()
    # True if the user declared the file's parts, and false if they are only proposed.
    is_declared: bool = False
    # The length of the recording that the parts were marked on, if a TextGrid states it.
    marked_seconds: float | None = None

    def read(self) -> Audio:
        audio = read_voice(self.path, self.channel)
        lasts, marked_s = f"lasts {audio.seconds:.1f} s", self.marked_seconds
        if marked_s and abs(marked_s - audio.seconds) > TEXTGRID_SLACK_S:
            fault = f"{lasts}, but its TextGrid {marked_s:.1f} s; give the one made for this file"
            raise RefusedAudio(self.path, fault)
        for part in self.parts:
            if part.start_s > audio.seconds or audio.seconds + END_SLACK_S < part.end_s < np.inf:
                raise RefusedAudio(
                    self.path,
                    f"{lasts}, but a segment runs from {part.start_s:g} to {part.end_s:g} s; give "
                    "this file's own times, in seconds",
                )
        return audio

    def key(self) -> str:
        """A cache key, which is the same for the same content, channel and parts."""
        with self.path.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        times = [(part.task, float(part.start_s), float(part.end_s)) for part in self.parts]
        return f"{digest} {self.channel} {times} {self.marked_seconds or ''}".rstrip()


@dataclass(frozen=True)
class Visit:
    # The path of the visit's one file, or of the folder that holds its files.
    name: Path
    takes: tuple[Take, ...]

    @property
    def is_declared(self) -> bool:
        return all(take.is_declared for take in self.takes)

    @property
    def left_out(self) -> str:
        """The times of the parts that are no task, such as `0.0–3.9 s of a.wav`."""
        times = []
        for take in self.takes:
            of_file = f" of {take.path.name}" if len(self.takes) > 1 else ""
            for part in take.parts:
                if part.task == OTHER and not take.is_declared:
                    times.append(f"{part.start_s:.1f}–{part.end_s:.1f} s{of_file}")
        return ", ".join(times)

    def absolute(self) -> "Visit":
        takes = tuple(replace(take, path=take.path.absolute()) for take in self.takes)
        return Visit(self.name, takes)

    def read(self) -> tuple[Audio, list[Part]]:
        """Join a visit's audio files end to end, and shift the times of their parts to match."""
        recordings, parts, offset_s = [], [], 0.0
        for take in self.takes:
            audio = take.read()
            recordings.append(audio)
            for part in take.parts:
                end_s = min(part.end_s, audio.seconds)
                parts.append(replace(part, start_s=offset_s + part.start_s, end_s=offset_s + end_s))
            if offset_s + audio.seconds > MAX_VOICE_SECONDS:
                raise RefusedAudio(self.name, f"lasts over the limit of {MAX_VOICE_SECONDS} s")
            offset_s += audio.seconds + len(GAP) / SAMPLE_RATE
        pieces = [piece for audio in recordings for piece in (GAP, audio.samples)]
        joined = Audio(
            samples=np.concatenate(pieces[1:]),
            source_rate=min(audio.source_rate for audio in recordings),
            digest=" ".join(sorted(audio.digest for audio in recordings)),
            is_silent=all(audio.is_silent for audio in recordings),
        )
        return joined, parts


def find_visits(
    audio: Sequence[Path],
    by: Visits = Visits.FILE,
    segments: Path | None = None,
    channel: int | None = None,
) -> list[Visit]:
    """Group the given files, and the recordings in the given folders, into visits."""
    groups: dict[Path, list[Path]] = {}
    for file in find_recordings(audio):
        groups.setdefault(file.parent if Visits(by) is Visits.FOLDER else file, []).append(file)
    names = {Path(os.path.normpath(name.absolute())): name for name in groups}
    for path, name in names.items():
        if outer := next((names[folder] for folder in path.parents if folder in names), None):
            raise DaltError(
                f"{outer} holds both recordings, such as {groups[outer][0].name}, and the folder "
                f"{name}. Its recordings may be several patients', and --visits folder would join "
                "them. Give each visit a folder of its own, with no other visit inside it."
            )
    return visits_of(list(groups.items()), segments, channel)


def visits_of(
    groups: Sequence[NamedFiles], segments: Path | None, channel: int | None
) -> list[Visit]:
    """Make a visit of each named group of files, with the parts and channels that were declared."""
    files = list(dict.fromkeys(file for _, own in groups for file in own))
    takes = {file: Take(file, channel) for file in files}
    if segments:
        for file, declared in read_segments(segments, files).items():
            takes[file] = Take(
                file,
                declared.channel or channel,
                declared.parts,
                is_declared=True,
                marked_seconds=declared.marked_seconds,
            )
    return [Visit(name, tuple(takes[file] for file in own)) for name, own in groups]
