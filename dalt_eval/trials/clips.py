"""Reading and checking every recording of a test, once, before any model loads."""

import math
from collections import UserDict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from dalt_eval.base.audio import SAMPLE_RATE, Audio, Samples, from_samples, to_frames
from dalt_eval.base.choices import Missing
from dalt_eval.base.decoding import UnreadableAudio, decode
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.noise import snr_db
from dalt_eval.base.settings import Settings
from dalt_eval.trials.columns import HEARD, Status
from dalt_eval.trials.matching import Recording, Waveform, advice_on_missing
from dalt_eval.trials.material import Material
from dalt_eval.trials.mistakes import likely_mistakes
from dalt_eval.trials.silence import fit_silence

MAX_CLIP_SECONDS = 30  # Whisper hears no further
SEGMENT_OVERHANG_SECONDS = 0.5  # past its recording's end, as Kaldi allows


def load_waveforms(recordings: Mapping[str, Recording]) -> dict[str, Waveform | DaltError]:
    """Each recording's (frames, channels), at its own rate and level, or what is wrong with it."""
    return _read_all(recordings, lambda name, frames, rate: (frames, rate))


def read_clip(recording: Recording, level_dbfs: float | None) -> Audio:
    """A recording as the models hear it."""
    clip = _to_audio(level_dbfs, recording.name, *_waveform(recording, decode))
    return _as_heard(clip, level_dbfs)


def read_scored_clip(
    trial: pd.Series, level_dbfs: float | None, kept: Mapping[str, Samples] | None = None
) -> Samples:
    """A run's trial as the models heard it, if its audio is still the same."""
    if kept and trial["audio_digest"] in kept:
        return kept[trial["audio_digest"]]
    segment = (trial["start_s"], trial["end_s"]) if pd.notna(trial["start_s"]) else None
    try:
        clip = read_clip(Recording("", Path(trial["file_path"]), segment), level_dbfs)
    except DaltError as error:
        raise DaltError("no readable file is where it was scored") from error
    if clip.digest != trial["audio_digest"]:
        raise DaltError("the file has changed since it was scored")
    return clip.samples


def read_clips(
    material: Material, settings: Settings, problems: Problems
) -> tuple[pd.DataFrame, Mapping[str, Samples], tuple[str, ...]]:
    """The trials with the HEARD columns, the samples by `audio_digest`, and what to say of them."""
    matched = material.recordings
    outcomes = _read_all(matched, partial(_to_audio, settings.level_dbfs))
    rows, clips, missing, unusable = {}, {}, [], []
    for key, filename in material.design.filenames.items():
        row = rows[key] = HEARD | {"file_path": matched[key].place if key in matched else filename}
        match outcomes.get(key):
            case None:
                missing.append(filename)
            case DaltError() as error:
                unusable.append(str(error))
                row["status"] = str(Status.UNREADABLE)
            case clip:
                clips[clip.digest] = clip
                row["status"] = str(Status.SILENT if clip.is_silent else Status.OK)
                row |= {"audio_digest": clip.digest, "source_rate": clip.source_rate}
                row["snr_db"] = snr_db(clip.samples)
                if segment := matched[key].segment:
                    row["start_s"], row["end_s"] = segment
    if settings.missing == Missing.STOP or not clips:
        advice = "Correct them, or pass `--missing chance` to count them against the system."
        problems.add("Missing recordings", missing, advice_on_missing(len(missing), len(rows)))
        problems.add("Unusable recordings", unusable, advice if clips else "None is usable.")
    heard = pd.DataFrame.from_dict(rows, orient="index")
    trials = material.design.trials.join(heard, on="recording")
    notes = tuple(likely_mistakes(trials, [clip for clip in clips.values() if not clip.is_silent]))
    return trials, _HeardWhenAsked(clips, settings.level_dbfs), notes


class _HeardWhenAsked(UserDict[str, Any]):
    """Each clip gives way to its samples as heard, which a rerun never asks for."""

    def __init__(self, clips: Mapping[str, Audio], level_dbfs: float | None) -> None:
        super().__init__(clips)
        self.level_dbfs = level_dbfs

    def __getitem__(self, digest: str) -> Samples:
        if isinstance(clip := self.data[digest], Audio):
            self.data[digest] = _as_heard(clip, self.level_dbfs).samples
        return self.data[digest]


def _waveform(recording: Recording, decode: Callable[[Path, float], Waveform]) -> Waveform:
    source = recording.source
    if not isinstance(source, Path):
        samples, rate = source
    elif not recording.segment:
        samples, rate = decode(source, MAX_CLIP_SECONDS)
    else:
        (whole, rate), (start, end) = decode(source, math.inf), recording.segment
        seconds = len(whole) / rate
        if start >= seconds or end > seconds + SEGMENT_OVERHANG_SECONDS:
            raise UnreadableAudio(source, f"lasts {seconds:g} s, too short for {recording.name}")
        samples = whole[round(start * rate) : None if end < 0 else round(end * rate)]
    return to_frames(recording.label, samples, rate, MAX_CLIP_SECONDS), rate


def _to_audio(level_dbfs: float | None, name: str, frames: Any, rate: int) -> Audio:
    return from_samples(name, frames, rate, level_dbfs=level_dbfs, max_seconds=MAX_CLIP_SECONDS)


def _read_all[T](
    recordings: Mapping[str, Recording], convert: Callable[[str, Any, int], T]
) -> dict[str, T | DaltError]:
    decode_once = lru_cache(maxsize=1)(decode)  # a long file's segments come one after another

    def read(key: str) -> T | DaltError:
        try:
            return convert(recordings[key].name, *_waveform(recordings[key], decode_once))
        except DaltError as error:
            return error

    # On one thread: the clips are so short that more only contend for the interpreter.
    return {key: read(key) for key in sorted(recordings, key=lambda key: recordings[key].label)}


def _as_heard(clip: Audio, level_dbfs: float | None) -> Audio:
    if level_dbfs is None or clip.is_silent:
        return clip
    return replace(clip, samples=fit_silence(clip.samples, MAX_CLIP_SECONDS * SAMPLE_RATE))
