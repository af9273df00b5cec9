"""Rated recordings, matched and measured: what training and evaluation both start from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.acoustics import find_recordings
from dalt_eval.voice.acoustics.tasks import read_segments
from dalt_eval.voice.model.measuring import Measuring, Voices, measure_voices
from dalt_eval.voice.model.predictor import MIN_SPEAKERS
from dalt_eval.voice.model.voice_model import VoiceModel, fit_model
from dalt_eval.voice.ratings import Ratings
from dalt_eval.voice.ratings.identifiers import Matching, match_audio
from dalt_eval.voice.scales import SCALES

MAX_RATED_RECORDINGS = 5_000  # the ridge holds a square matrix of this side


@dataclass(frozen=True, eq=False)
class RatedVoices:
    """Row i of `voices`, `ratings.recordings` and `speakers` is the same recording."""

    voices: Voices
    ratings: Ratings
    speakers: NDArray[np.intp]
    n_segmented: int = 0  # recordings whose tasks the user marked
    remarks: tuple[str, ...] = ()

    def scales_with(self, min_speakers: int) -> list[str]:
        return [
            scale
            for scale in self.ratings.scales
            if scale in SCALES
            and len(set(self.speakers[self.ratings.consensus(scale).notna()])) >= min_speakers
        ]

    def consensus(self, scales: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame({scale: self.ratings.consensus(scale) for scale in scales})

    def rater_sd(self, scales: Sequence[str], *, over_all_ratings: bool = False) -> pd.DataFrame:
        return pd.DataFrame(
            {s: self.ratings.dispersion(s, over_all_ratings=over_all_ratings) for s in scales}
        )


def load_rated_voices(
    audio: Sequence[Path],
    ratings: Ratings,
    settings: Measuring,
    segments: Path | None = None,
    min_speakers: int = MIN_SPEAKERS,
    progress: Progress = no_progress,
) -> RatedVoices:
    """Silent and short recordings are left out with a remark; an unreadable one is an error."""
    if not SCALES.keys() & set(ratings.scales):
        raise DaltError(
            f"The ratings are on no CAPE-V or GRBAS scale, but on: {', '.join(ratings.scales)}. "
            "Name the scale in the table, or pass --scale."
        )
    matching = match_audio(ratings.recordings["cell"].to_dict(), find_recordings(audio))
    remarks = _unmatched(matching)
    if not min_speakers <= len(matching.files) <= MAX_RATED_RECORDINGS:
        count = f"{counted(len(matching.files), 'recording')} have both audio and ratings"
        needed = f"this takes from {min_speakers} to {MAX_RATED_RECORDINGS:,}"
        raise DaltError("\n".join([f"{count}; {needed}.", *remarks]))
    files = list(matching.files.values())
    marked = read_segments(segments, files + matching.without_ratings) if segments else {}
    voices, refusals = measure_voices(files, settings, marked, progress)
    lines = [f"{refusal.file}: {refusal.reason}" for refusal in refusals]
    if broken := [line for line, r in zip(lines, refusals, strict=True) if r.is_unreadable]:
        raise DaltError(listing("These files cannot be used", broken, "Replace or remove them."))
    if lines:
        remarks.append(listing(f"Left out ({len(lines):,})", lines))

    recording_of = {file: recording for recording, file in matching.files.items()}
    kept = ratings.of_recordings([recording_of[file] for file in voices.files])
    speakers = _speakers(kept.recordings["speaker"], voices.digests)
    data = RatedVoices(voices, kept, speakers, len(marked.keys() & set(voices.files)))
    scales, needs = data.scales_with(min_speakers), f"rated for {min_speakers} speakers or more"
    if not scales:
        raise DaltError("\n".join([f"No CAPE-V or GRBAS scale is {needs}.", *remarks]))
    if unused := [scale for scale in ratings.scales if scale not in scales]:
        remarks.append(f"Not used, since it is no known scale {needs}: {', '.join(unused)}.")
    return replace(data, remarks=tuple(remarks))


def train_model(data: RatedVoices, credit: str = "") -> VoiceModel:
    """`credit` names the data, and is printed with every prediction."""
    scales = data.scales_with(MIN_SPEAKERS)
    model = fit_model(data.voices, data.consensus(scales), data.rater_sd(scales), data.speakers)
    if not model.predictors:
        raise DaltError(
            f"Training needs {MIN_SPEAKERS} speakers with sustained vowels, or as many with "
            "sentences, each rated on every scale."
        )
    size = counted(len(data.speakers), "recording")
    return replace(model, trained_on=f"{size} of {credit}" if credit else size)


def _unmatched(matching: Matching) -> list[str]:
    groups = {
        "Rated, but without audio": matching.without_audio,
        "Audio without ratings": [str(file) for file in matching.without_ratings],
    }
    return [f"{name} ({len(ids):,}): {_some(ids)}" for name, ids in groups.items() if ids]


def _some(names: list[str], limit: int = 100) -> str:
    return ", ".join(names[:limit]) + (", ..." if len(names) > limit else "")


def _speakers(named: pd.Series, digests: NDArray[np.str_]) -> NDArray[np.intp]:
    """Recordings are one speaker's if the ratings say so, or if they hold the same audio."""
    n = len(digests)
    audio, speaker = pd.factorize(digests)[0], pd.factorize(named.mask(named == ""))[0]
    speaker = n + np.where(speaker < 0, n + np.arange(n), speaker)
    links = sparse.coo_array((np.ones(n), (audio, speaker)), shape=(3 * n, 3 * n))
    return sparse.csgraph.connected_components(links, directed=False)[1][audio].astype(np.intp)
