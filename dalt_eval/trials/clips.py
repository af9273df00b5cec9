"""Reading and checking a test's recordings, and preparing them as the models hear them."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from dalt_eval import __version__
from dalt_eval.base.audio import SAMPLE_RATE, Audio, Samples, from_samples, to_frames
from dalt_eval.base.choices import Missing
from dalt_eval.base.decoding import UnreadableAudio, decode
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.files import note_input
from dalt_eval.base.noise import snr_db
from dalt_eval.base.settings import Settings
from dalt_eval.trials.columns import HEARD, MEASURED, Status
from dalt_eval.trials.matching import Recording, Waveform, advice_on_missing
from dalt_eval.trials.material import Material
from dalt_eval.trials.mistakes import likely_mistakes
from dalt_eval.trials.silence import fit_silence

# Whisper hears only the first 30 s of a clip, so longer clips are refused.
MAX_CLIP_SECONDS = 30
SEGMENT_OVERHANG_SECONDS = 0.5  # how far Kaldi lets a segment run past the end of its file
# At most this many bytes of clips are kept in memory. The English DALT takes about 110 MB.
MAX_HELD_BYTES = 160 * 2**20
# A file above this size is not hashed, so that a huge one is refused quickly.
MAX_HASHED_BYTES = 2**27

type DecodeFunction = Callable[[Path, float], Waveform]


class Clips(Mapping[str, Samples]):
    """The recordings that have been checked, as the models hear them, by their `audio_digest`.

    Only so many are kept in memory. The others are read again when a model needs them.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._recordings: dict[str, Recording] = {}
        self._held: dict[str, Samples] = {}
        self._held_bytes = 0
        # The segments of a long file come one after another, so remember the last file.
        self._decode = lru_cache(maxsize=1)(decode)
        self._hash_file = lru_cache(maxsize=1)(_hash_file)

    def check(
        self, material: Material, problems: Problems, earlier: Sequence[pd.DataFrame] = ()
    ) -> Material:
        """Read every recording. Return the material with the `HEARD` columns on its trials.

        A file is not decoded if the trials of an `earlier` run have one with the same bytes.
        """
        known = _measurements_by_file(earlier)
        filenames = material.design.filenames
        rows = {key: HEARD | {"file_path": filename} for key, filename in filenames.items()}
        faults = []
        for key, recording in sorted(material.recordings.items(), key=lambda item: item[1].label):
            row = rows[key]
            row["file_path"] = recording.place
            row["start_s"], row["end_s"] = recording.segment or (math.nan, math.nan)
            row["file_digest"] = self._file_digest(recording)
            try:
                row |= known.get(row["file_digest"]) or self._measure(recording)
                self._recordings[row["audio_digest"]] = recording
            except DaltError as error:
                row["status"] = str(Status.UNREADABLE)
                faults.append(str(error))

        none_usable = len(faults) == len(material.recordings)
        if self.settings.missing == Missing.STOP or none_usable:
            missing = [name for key, name in filenames.items() if key not in material.recordings]
            problems.add("Missing recordings", missing, advice_on_missing(len(missing), len(rows)))
            advice = "Correct them, or pass `--missing chance` to count them against the system."
            problems.add(
                "Unusable recordings", faults, "None is usable." if none_usable else advice
            )

        heard = pd.DataFrame(list(rows.values()), index=list(rows))
        trials = material.design.trials.join(heard, on="recording")
        trials["input_path"] = trials.get("input_path", "")
        notes = tuple(
            likely_mistakes(trials, self._before_silence_is_fitted, material.check_lengths)
        )
        design = replace(material.design, trials=trials)
        return replace(material, design=design, notes=material.notes + notes)

    def __getitem__(self, digest: str) -> Samples:
        if digest in self._held:
            return self._held[digest]
        recording = self._recordings[digest]
        clip = read_clip(recording, self.settings.level_dbfs, self._decode)
        if clip.digest != digest:
            raise DaltError(f"{recording.label} changed during the run. Run the test again.")
        self._hold(clip)
        return clip.samples

    def __iter__(self) -> Iterator[str]:
        return iter(self._recordings)

    def __len__(self) -> int:
        return len(self._recordings)

    def _measure(self, recording: Recording) -> dict[str, Any]:
        level_dbfs = self.settings.level_dbfs
        levelled = _read_levelled(recording, level_dbfs, self._decode)
        clip = _with_fitted_silence(levelled, level_dbfs)
        self._hold(clip)
        return {
            "status": str(Status.SILENT if clip.is_silent else Status.OK),
            "audio_digest": clip.digest,
            "source_rate": clip.source_rate,
            "n_samples": len(clip.samples),
            "peak": clip.peak,
            "clipped_share": float(clip.clipped_share),
            "masking_snr_db": snr_db(clip.samples),
        }

    def _hold(self, clip: Audio) -> None:
        if self._held_bytes < MAX_HELD_BYTES and clip.digest not in self._held:
            self._held[clip.digest] = clip.samples
            self._held_bytes += clip.samples.nbytes

    def _before_silence_is_fitted(self, digest: str) -> Samples:
        recording = self._recordings[digest]
        return _read_levelled(recording, self.settings.level_dbfs, self._decode).samples

    def _file_digest(self, recording: Recording) -> str:
        """A hash of all that the `MEASURED` columns depend on, or "" for audio with no file."""
        content = self._hash_file(recording.source) if isinstance(recording.source, Path) else ""
        if not content:
            return ""
        parts = f"{content} {recording.segment} {self.settings.level_dbfs} {__version__}"
        return hashlib.sha256(parts.encode()).hexdigest()[:32]


def _hash_file(path: Path) -> str:
    """The hash of a file's bytes, or "" if it is huge, or cannot be read."""
    note_input(path)
    try:
        if not path.is_file() or path.stat().st_size > MAX_HASHED_BYTES:
            return ""
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return ""


def _measurements_by_file(earlier: Sequence[pd.DataFrame]) -> dict[str, dict[str, Any]]:
    known = {}
    for trials in earlier:
        usable = trials[(trials["file_digest"] != "") & (trials["audio_digest"] != "")]
        for digest, *values in usable[["file_digest", *MEASURED]].to_numpy().tolist():
            known[digest] = dict(zip(MEASURED, values, strict=True))
    return known


def read_waveform(recording: Recording, decoder: DecodeFunction = decode) -> Waveform:
    """A recording's samples as (frames, channels), at its own rate and level, and that rate."""
    source = recording.source
    if not isinstance(source, Path):
        samples, rate = source
    elif not recording.segment:
        samples, rate = decoder(source, MAX_CLIP_SECONDS)
    else:
        whole, rate = decoder(source, math.inf)
        start, end = recording.segment
        seconds = len(whole) / rate
        if start >= seconds or end > seconds + SEGMENT_OVERHANG_SECONDS:
            raise UnreadableAudio(source, f"lasts {seconds:g} s, too short for {recording.name}")
        samples = whole[round(start * rate) : None if end < 0 else round(end * rate)]
    return to_frames(recording.label, samples, rate, MAX_CLIP_SECONDS), rate


def read_waveforms(recordings: Mapping[str, Recording]) -> dict[str, Waveform]:
    """Read the inputs of a system, all of which must be usable."""
    decoder = lru_cache(maxsize=1)(decode)
    waveforms, faults = {}, []
    for key, recording in sorted(recordings.items(), key=lambda item: item[1].label):
        try:
            waveforms[key] = read_waveform(recording, decoder)
        except DaltError as error:
            faults.append(str(error))
    problems = Problems()
    problems.add("Unusable inputs", faults, "Correct them, or choose a part with `--subset`.")
    problems.raise_any()
    return waveforms


def read_clip(
    recording: Recording, level_dbfs: float | None, decoder: DecodeFunction = decode
) -> Audio:
    """A recording as the models hear it."""
    return _with_fitted_silence(_read_levelled(recording, level_dbfs, decoder), level_dbfs)


def read_scored_clip(
    trial: pd.Series, level_dbfs: float | None, kept: Mapping[str, Samples] | None = None
) -> Samples:
    """The audio of a finished run's trial as the models heard it, if its file is unchanged."""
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


def _read_levelled(
    recording: Recording, level_dbfs: float | None, decoder: DecodeFunction
) -> Audio:
    frames, rate = read_waveform(recording, decoder)
    return from_samples(
        recording.name, frames, rate, level_dbfs=level_dbfs, max_seconds=MAX_CLIP_SECONDS
    )


def _with_fitted_silence(clip: Audio, level_dbfs: float | None) -> Audio:
    if level_dbfs is None or clip.is_silent:
        return clip
    return replace(clip, samples=fit_silence(clip.samples, MAX_CLIP_SECONDS * SAMPLE_RATE))
