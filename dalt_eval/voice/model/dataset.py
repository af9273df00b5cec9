"""Rated recordings, matched and measured: what training and evaluation both start from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.model.measuring import HALF, Measuring, Voices, list_refusals, measure_voices
from dalt_eval.voice.model.predictor_fit import MIN_SPEAKERS
from dalt_eval.voice.ratings import Ratings
from dalt_eval.voice.ratings.identifiers import Matching, match_audio, pvqd_sites
from dalt_eval.voice.recordings.visits import Visit
from dalt_eval.voice.scales import SCALES

# Training takes at most this many recordings, since its memory grows with their number squared.
MAX_RATED_RECORDINGS = 5_000
# Only this many recordings get altered copies, which is enough to learn the effect of rooms.
MAX_COPIED = 300
COPIES = (HALF, *range(8))


@dataclass(frozen=True, eq=False)
class Copies:
    """The measurements of the altered copies that a new model is trained on."""

    voices: Voices
    # For each altered copy, the row number of the recording that it was made from.
    originals: NDArray[np.intp]
    is_half: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class RatedVoices:
    """Measured recordings with their clinicians' ratings and their speakers, in the same order."""

    voices: Voices
    ratings: Ratings
    speakers: NDArray[np.intp]
    copies: Copies | None = None
    remarks: tuple[str, ...] = ()

    def scales_with(self, min_speakers: int) -> list[str]:
        return [
            scale
            for scale in self.ratings.scales
            if scale in SCALES
            and len(set(self.speakers[self.ratings.consensus(scale).notna()])) >= min_speakers
        ]

    def consensus(self, scales: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame({scale: self.ratings.consensus(scale).to_numpy() for scale in scales})

    def rater_sd(self, scales: Sequence[str], *, over_all_ratings: bool = False) -> pd.DataFrame:
        columns = {
            scale: self.ratings.dispersion(scale, over_all_ratings=over_all_ratings).to_numpy()
            for scale in scales
        }
        return pd.DataFrame(columns)


def load_rated_voices(
    visits: Sequence[Visit],
    ratings: Ratings,
    settings: Measuring,
    min_speakers: int = MIN_SPEAKERS,
    progress: Progress = no_progress,
) -> RatedVoices:
    """Match ratings with their recordings and measure those, leaving out the unratable."""
    if not SCALES.keys() & set(ratings.scales):
        raise DaltError(
            f"The ratings are on no CAPE-V or GRBAS scale, but on: {', '.join(ratings.scales)}. "
            "Name the scale in the table, or pass --scale."
        )
    by_name = {visit.name: visit for visit in visits}
    matching = match_audio(ratings.recordings["cell"].to_dict(), list(by_name))
    remarks = _unmatched(matching)
    if not min_speakers <= len(matching.files) <= MAX_RATED_RECORDINGS:
        count = f"{counted(len(matching.files), 'recording')} have both audio and ratings"
        needed = f"this takes from {min_speakers} to {MAX_RATED_RECORDINGS:,}"
        if matching.without_ratings:
            remarks.append("If a rating covers a folder of files, pass --visits folder.")
        raise DaltError("\n".join([f"{count}; {needed}.", *remarks]))
    matched = [by_name[name] for name in matching.files.values()]
    voices, refusals = measure_voices(matched, settings, progress)
    if broken := [f"{r.file}: {r.reason}" for r in refusals.values() if r.is_unreadable]:
        raise DaltError(listing("These files cannot be used", broken, "Replace or remove them."))
    if refusals:
        remarks.append(list_refusals(f"Left out ({len(refusals):,})", refusals.values()))

    kept = ratings.of_recordings([r for at, r in enumerate(matching.files) if at not in refusals])
    data = RatedVoices(voices, kept, _speakers(kept.recordings["speaker"], voices.digests))
    scales, needs = data.scales_with(min_speakers), f"rated for {min_speakers} speakers or more"
    if not scales:
        raise DaltError("\n".join([*remarks, f"No CAPE-V or GRBAS scale is {needs}."]))
    if unused := [scale for scale in ratings.scales if scale not in scales]:
        remarks.append(f"Not used, since it is no known scale {needs}: {', '.join(unused)}.")
    return replace(data, remarks=tuple(remarks))


def check_speakers_named(ratings: Ratings) -> None:
    """Require a speaker for each recording, so that one person's visits stay in the same fold."""
    recordings = ratings.recordings
    unnamed = recordings.index[recordings["speaker"] == ""]
    # PVQD's ratings need no speaker column, because that database recorded each person once.
    if len(unnamed) and not pvqd_sites(recordings.index):
        raise DaltError(
            f"The ratings do not say whose recording {unnamed[0]} is. Add a `speaker` column, so "
            "that one person's visits stay together. If each recording is of another person, pass "
            "--one-per-speaker."
        )


def with_copies(
    data: RatedVoices, settings: Measuring, progress: Progress = no_progress
) -> RatedVoices:
    """Measure altered copies of the recordings, from which a model learns to ignore rooms."""
    voices = data.voices
    chosen = np.unique(np.linspace(0, len(voices) - 1, MAX_COPIED).round().astype(int))
    rows, numbers = np.tile(chosen, len(COPIES)), np.repeat(COPIES, len(chosen))
    copies, refusals = measure_voices(
        list(voices.visits[rows]), settings, progress, numbers.tolist()
    )
    rows, numbers = np.delete(rows, list(refusals)), np.delete(numbers, list(refusals))
    return replace(data, copies=Copies(copies, rows, numbers == HALF))


def _unmatched(matching: Matching) -> list[str]:
    groups = {
        "Rated, but without audio": matching.without_audio,
        "Audio without ratings": [str(file) for file in matching.without_ratings],
    }
    return [f"{name} ({len(ids):,}): {_some(ids)}" for name, ids in groups.items() if ids]


def _some(names: list[str], limit: int = 100) -> str:
    return ", ".join(names[:limit]) + (", ..." if len(names) > limit else "")


def _speakers(named: pd.Series, digests: NDArray[np.str_]) -> NDArray[np.intp]:
    """Number the speakers. Recordings share one if the ratings say so or their audio is equal."""
    n = len(digests)
    # A graph links each recording's audio (nodes from 0) to its named speaker (nodes from n).
    audio_nodes = pd.factorize(digests)[0]
    is_named = (named != "").to_numpy()
    speaker_nodes = n + pd.factorize(named)[0]
    edges = (audio_nodes[is_named], speaker_nodes[is_named])
    graph = sparse.coo_array((np.ones(is_named.sum()), edges), shape=(2 * n, 2 * n))
    _, components = sparse.csgraph.connected_components(graph, directed=False)
    return components[audio_nodes].astype(np.intp)
