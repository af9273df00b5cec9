"""Reading and checking every recording of a test, once, before any model loads."""

import math
from collections import UserDict
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from dalt_eval.base.audio import SAMPLE_RATE, Audio, Samples, from_samples, to_frames
from dalt_eval.base.choices import Missing
from dalt_eval.base.decoding import UnreadableAudio, decode
from dalt_eval.base.errors import DaltError, Problems, listing
from dalt_eval.base.noise import snr_db
from dalt_eval.base.settings import Settings
from dalt_eval.trials.columns import HEARD, Status
from dalt_eval.trials.matching import Recording, Waveform, advice_on_missing
from dalt_eval.trials.material import Material
from dalt_eval.trials.mistakes import likely_mistakes
from dalt_eval.trials.silence import fit_silence

MAX_CLIP_SECONDS = 30  # Whisper hears no further
SEGMENT_OVERHANG_SECONDS = 0.5  # past its recording's end, as Kaldi allows


class Clips(NamedTuple):
    trials: pd.DataFrame  # with the HEARD columns
    samples: MutableMapping[str, Samples]  # by `audio_digest`
    mistakes: tuple[str, ...]


def load_waveforms(recordings: Mapping[str, Recording]) -> dict[str, Waveform]:
    """Each recording's (frames, channels), at its own rate and level."""
    found, faults = _read_all(recordings, lambda _, *waveform: waveform)
    if faults:
        advice = "Correct them, or choose a part with `subset`."
        raise DaltError(listing("Unusable inputs", [*faults.values()], advice))
    return found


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


def read_clips(material: Material, settings: Settings, problems: Problems) -> Clips:
    matched, level = material.recordings, settings.level_dbfs
    found, faults = _read_all(matched, partial(_to_audio, level))
    rows, missing = {}, []
    for key, filename in material.design.filenames.items():
        row = rows[key] = HEARD | {"file_path": matched[key].place if key in matched else filename}
        if clip := found.get(key):
            row["status"] = str(Status.SILENT if clip.is_silent else Status.OK)
            row |= {"audio_digest": clip.digest, "source_rate": clip.source_rate}
            row["snr_db"] = snr_db(clip.samples)
            if segment := matched[key].segment:
                row["start_s"], row["end_s"] = segment
        elif key in faults:
            row["status"] = str(Status.UNREADABLE)
        else:
            missing.append(filename)
    clips = {found[key].digest: found[key] for key in rows if key in found}
    if settings.missing == Missing.STOP or not clips:
        advice = "Correct them, or pass `--missing chance` to count them against the system."
        advice = advice if clips else "None is usable."
        problems.add("Missing recordings", missing, advice_on_missing(len(missing), len(rows)))
        problems.add("Unusable recordings", [*faults.values()], advice)
    heard = pd.DataFrame.from_dict(rows, orient="index")
    trials = material.design.trials.join(heard, on="recording")
    notes = tuple(likely_mistakes(trials, [clip for clip in clips.values() if not clip.is_silent]))
    later = {digest: partial(_as_heard, clip, level) for digest, clip in clips.items()}
    return Clips(trials, _HeardWhenAsked(later), notes)


class _HeardWhenAsked(UserDict[str, Any]):
    """Each clip gives way to its samples as heard, which a rerun never asks for."""

    def __getitem__(self, digest: str) -> Samples:
        if callable(hear := self.data[digest]):
            self.data[digest] = hear().samples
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
) -> tuple[dict[str, T], dict[str, str]]:
    """The usable, and the others' faults. On one thread: with clips this short, more are slower."""
    decode_once = lru_cache(maxsize=1)(decode)  # a long file's segments come one after another
    found, faults = {}, {}
    for key, recording in sorted(recordings.items(), key=lambda item: item[1].label):
        try:
            found[key] = convert(recording.name, *_waveform(recording, decode_once))
        except DaltError as error:
            faults[key] = str(error)
    return found, faults


def _as_heard(clip: Audio, level_dbfs: float | None) -> Audio:
    if level_dbfs is None or clip.is_silent:
        return clip
    return replace(clip, samples=fit_silence(clip.samples, MAX_CLIP_SECONDS * SAMPLE_RATE))
