"""Rated recordings, matched and measured: what training and evaluation both start from."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.model.measuring import (
    HALF,
    LEFT_OUT,
    Measuring,
    Order,
    Voices,
    measure_voices,
)
from dalt_eval.voice.model.predictor_fit import MIN_SPEAKERS
from dalt_eval.voice.model.visits import Visit
from dalt_eval.voice.ratings import Ratings
from dalt_eval.voice.ratings.identifiers import Matching, match_audio
from dalt_eval.voice.scales import SCALES

MAX_RATED_RECORDINGS = 5_000  # the ridge holds a square matrix of this side, and of the copies
MAX_COPIED = 300  # recordings; what a room does is the same for the others
COPIES = (HALF, *range(8))


@dataclass(frozen=True, eq=False)
class Copies:
    voices: Voices
    originals: NDArray[np.intp]  # the row of each one's recording
    is_half: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class RatedVoices:
    """Row i of `voices`, `ratings.recordings` and `speakers` is the same recording."""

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
        found = (self.ratings.dispersion(s, over_all_ratings=over_all_ratings) for s in scales)
        return pd.DataFrame({s: sd.to_numpy() for s, sd in zip(scales, found, strict=True)})


def load_rated_voices(
    visits: Sequence[Visit],
    ratings: Ratings,
    settings: Measuring,
    min_speakers: int = MIN_SPEAKERS,
    progress: Progress = no_progress,
) -> RatedVoices:
    """Silent and short recordings are left out with a remark; an unreadable one is an error."""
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
        hint = ["If a rating covers several files, pass --visits."] * bool(matching.without_ratings)
        raise DaltError("\n".join([f"{count}; {needed}.", *remarks, *hint]))
    orders = [Order(by_name[name]) for name in matching.files.values()]
    voices, refusals = measure_voices(orders, settings, progress)
    lines = {f"{r.file}: {r.reason}": r.is_unreadable for r in refusals.values()}
    if broken := [line for line, is_unreadable in lines.items() if is_unreadable]:
        raise DaltError(listing("These files cannot be used", broken, "Replace or remove them."))
    if lines:
        remarks.append(listing(f"Left out ({len(lines):,})", list(lines)))
    if mixed := [
        f"{v.name}: {t}" for v, t in zip(voices.visits, voices.left_out, strict=True) if t
    ]:
        remarks.append(listing("Another voice or sound was left out", mixed))

    kept = ratings.of_recordings([r for at, r in enumerate(matching.files) if at not in refusals])
    data = RatedVoices(voices, kept, _speakers(kept.recordings["speaker"], voices.digests))
    scales, needs = data.scales_with(min_speakers), f"rated for {min_speakers} speakers or more"
    if not scales:
        raise DaltError("\n".join([f"No CAPE-V or GRBAS scale is {needs}.", *remarks]))
    if unused := [scale for scale in ratings.scales if scale not in scales]:
        remarks.append(f"Not used, since it is no known scale {needs}: {', '.join(unused)}.")
    return replace(data, remarks=tuple(remarks))


def with_copies(
    data: RatedVoices, settings: Measuring, progress: Progress = no_progress
) -> RatedVoices:
    """Measure what a new model needs in order to ignore rooms, and to know its own noise."""
    voices = data.voices
    chosen = np.unique(np.linspace(0, len(voices) - 1, MAX_COPIED).round().astype(int))
    rows, numbers = np.tile(chosen, len(COPIES)), np.repeat(COPIES, len(chosen))
    orders = [
        Order(voices.visits[row], int(number), json.loads(voices.marks[row])[LEFT_OUT])
        for row, number in zip(rows, numbers, strict=True)
    ]
    copies, refusals = measure_voices(orders, settings, progress)
    rows, numbers = (np.delete(column, list(refusals)) for column in (rows, numbers))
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
    """Recordings are one speaker's if the ratings say so, or if they hold the same audio."""
    n = len(digests)
    audio, speaker = pd.factorize(digests)[0], pd.factorize(named.mask(named == ""))[0]
    speaker = n + np.where(speaker < 0, n + np.arange(n), speaker)
    links = sparse.coo_array((np.ones(n), (audio, speaker)), shape=(3 * n, 3 * n))
    return sparse.csgraph.connected_components(links, directed=False)[1][audio].astype(np.intp)
