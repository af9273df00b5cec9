"""The files that get one rating together, such as a vowel and sentences saved apart."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dalt_eval.base.audio import SAMPLE_RATE, Audio
from dalt_eval.base.choices import Visits
from dalt_eval.base.decoding import RefusedAudio
from dalt_eval.voice.acoustics.recordings import MAX_VOICE_SECONDS, find_recordings, read_voice
from dalt_eval.voice.acoustics.tasks import TASKS, Segments, Spans, read_segments

GAP = np.zeros(SAMPLE_RATE // 2, np.float32)  # between two files, so that no sounds merge


@dataclass(frozen=True, eq=False)
class Visit:
    name: Path  # of its one file, its folder, or the start that its files' names share
    files: Sequence[Path]
    segments: Mapping[Path, Segments] = field(default_factory=dict)  # as the user marked them

    def absolute(self) -> "Visit":
        segments = {file.absolute(): marked for file, marked in self.segments.items()}
        return Visit(self.name.absolute(), [file.absolute() for file in self.files], segments)

    def key(self) -> str:
        """The same for the same content and segments."""
        parts = []
        for file in self.files:
            with file.open("rb") as content:
                parts += [hashlib.file_digest(content, "sha256").hexdigest()]
            parts += [str(self.segments.get(file))]
        return " ".join(parts)

    def read(self) -> tuple[Audio, list[float], Segments | None]:
        """The files end to end; the second at which each starts; the segments on that clock."""
        if 0 < len(self.segments) < len(self.files):
            raise RefusedAudio(
                self.name, "only some of its files have segments; mark all of them or none"
            )
        parts, starts_s, joined = [], [0.0], {task: list[tuple[float, float]]() for task in TASKS}
        for file in self.files:
            parts.append(audio := read_voice(file))
            for task, spans in self.segments.get(file, {}).items():
                if (last := max((start for start, _ in spans), default=0)) > audio.seconds:
                    lasts = f"lasts {audio.seconds:.1f} s"
                    raise RefusedAudio(file, f"{lasts}, but a segment starts at {last:g} s")
                joined[task] += list(
                    starts_s[-1] + np.reshape(spans, (-1, 2)).clip(0, audio.seconds)
                )
            starts_s.append(starts_s[-1] + audio.seconds + len(GAP) / SAMPLE_RATE)
            if starts_s[-2] + audio.seconds > MAX_VOICE_SECONDS:
                raise RefusedAudio(self.name, f"lasts over the limit of {MAX_VOICE_SECONDS} s")
        whole = Audio(
            np.concatenate([piece for part in parts for piece in (GAP, part.samples)][1:]),
            min(part.source_rate for part in parts),
            " ".join(sorted(part.digest for part in parts)),
            all(part.is_silent for part in parts),
        )
        return whole, starts_s[:-1], joined if self.segments else None

    def times(self, spans: Spans, starts_s: Sequence[float]) -> str:
        """Spans of the joined files, each on its own file's clock: `0.0–3.9 s of a.wav`."""
        ends_s = np.r_[starts_s[1:], np.inf] - len(GAP) / SAMPLE_RATE
        return ", ".join(
            f"{max(start - first, 0):.1f}–{min(end, last) - first:.1f} s"
            + (f" of {file.name}" if len(self.files) > 1 else "")
            for file, first, last in zip(self.files, starts_s, ends_s, strict=True)
            for start, end in spans
            if start < last and end > first
        )


def find_visits(
    audio: Sequence[Path], by: Visits = Visits.FILE, segments: Path | None = None
) -> list[Visit]:
    """Of the given files and the audio in the given folders, in that order."""
    groups: dict[Path, list[Path]] = {}
    for file in find_recordings(audio):
        prefix = file.with_name(re.sub(r"(?<=.)[-_ ]+[^-_ ]*$", "", file.stem))
        name = {Visits.FILE: file, Visits.FOLDER: file.parent, Visits.PREFIX: prefix}[Visits(by)]
        groups.setdefault(name, []).append(file)
    return _marked(list(groups.items()), segments)


def one_visit_each(paths: Sequence[Path], segments: Path | None = None) -> list[Visit]:
    """A file, or all the audio in a folder."""
    return _marked([(path, find_recordings([path])) for path in paths], segments)


def _marked(groups: list[tuple[Path, list[Path]]], segments: Path | None) -> list[Visit]:
    files = list(dict.fromkeys(file for _, own in groups for file in own))
    marked = read_segments(segments, files) if segments else {}
    return [
        Visit(name, own, {file: marked[file] for file in own if file in marked})
        for name, own in groups
    ]
