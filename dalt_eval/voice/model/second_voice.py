"""Finding a second speaker, such as a clinician who gives the instructions.

The sound is cut into pieces of up to a second. A linear map, fitted to tell PVQD's speakers apart,
turns each into a voiceprint, and the speech is parted into its two likeliest groups.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from scipy import ndimage

from dalt_eval.resources import RESOURCES
from dalt_eval.voice.acoustics.frames import HOP, HOP_SECONDS
from dalt_eval.voice.acoustics.pitch import runs
from dalt_eval.voice.acoustics.spectra import MEL_BANDS, TINY, Floats
from dalt_eval.voice.acoustics.tasks import MIN_SECONDS, Mask
from dalt_eval.voice.model.hearing import Hearing

if TYPE_CHECKING:
    from backends.embedding import LayerEmbedder

VOICEPRINTS = RESOURCES / "voice" / "voiceprints.safetensors"
DEPTH = 2  # the encoder's first layers tell speakers apart; later ones turn to the words
MAX_GAP_FRAMES = 4  # within a piece
PIECE_FRAMES = (8, 40)  # the shortest and the longest
TURN_SECONDS = 0.7  # pieces this close are likely to be one speaker's
MIN_OTHER_SECONDS = 1.0
MAX_EVIDENCE_SECONDS = 2.5  # so that a long take does not make a small difference count
MIN_SCATTER = 0.15  # of a speaker's voiceprints, so that a monotonous sound does not either
INSTRUCTION_SECONDS = 6.0  # less speech than this beside a vowel may be just the instruction


@dataclass(frozen=True)
class Limits:
    """Set on speakers that the voiceprints were not fitted to, so that few single ones pass."""

    separation: float  # of two groups, against the scatter within them
    opening: float  # the same, where the one group is a single turn at the start
    lean: float  # how much more a vowel resembles another speaker's speech than its own
    likeness: float  # of a vowel and the same speaker's speech, from below
    vowel_likeness: float  # the same, of two vowels


LIMITS = {
    "encoder": Limits(5.0, 4.5, 0.15, 0.3, 0.1),
    "acoustic": Limits(7.0, 4.5, 0.25, 0.0, -0.1),
}


class TwoVoices(Exception):
    def __str__(self) -> str:
        return (
            f"two people seem to speak ({self.args[0]}), and it is unclear which is the patient; "
            "cut the recording, or mark the patient's parts with --segments"
        )


@dataclass(frozen=True, eq=False)
class Pieces:
    """In order of time."""

    frames: list[NDArray[np.intp]]
    is_vowel: Mask
    seconds: Floats
    traits: Floats

    @property
    def times_s(self) -> Floats:
        return HOP_SECONDS * np.array([piece.mean() for piece in self.frames])

    def prints(self, projection: Floats) -> Floats:
        return _unit(self.traits @ projection[:-1] + projection[-1])


def second_voice(hearing: Hearing, embedder: "LayerEmbedder | None") -> Mask:
    """The frames of the speaker who is not the patient, with the pauses nearest to them."""
    kind, n_frames = "encoder" if embedder else "acoustic", len(hearing.both)
    if not (pieces := pieces_of(hearing, embedder)).frames:
        return np.zeros(n_frames, bool)
    if hearing.seconds[1] < MIN_SECONDS[1]:
        check_vowels(pieces, _voiceprints()[kind], LIMITS[kind])
        return np.zeros(n_frames, bool)
    is_other = other_pieces(pieces, _voiceprints()[kind], LIMITS[kind])
    edges = [frame for piece in pieces.frames for frame in piece[[0, -1]]]
    return np.interp(range(n_frames), edges, is_other.repeat(2)) > 0.5


def pieces_of(hearing: Hearing, embedder: "LayerEmbedder | None") -> Pieces:
    shortest, longest = PIECE_FRAMES
    frames = [
        piece
        for own in hearing.tasks & hearing.is_sound
        for start, stop in runs(own | ndimage.binary_closing(own, np.ones(MAX_GAP_FRAMES + 1)))
        if stop - start >= shortest
        for piece in np.array_split(np.arange(start, stop), -((start - stop) // longest))
    ]
    frames.sort(key=min)
    if embedder:  # each piece by itself: within one window, attention would blend the speakers
        cuts = (hearing.samples[(piece[0] + 1) * HOP : (piece[-1] + 2) * HOP] for piece in frames)
        traits = [embedder.embed(samples, depth=DEPTH)[0, -1] for samples in cuts]
    else:
        by_frame = _acoustic_traits(hearing)
        traits = [by_frame[piece[hearing.is_sound[piece]]].mean(axis=0) for piece in frames]
    is_vowel = np.array([hearing.tasks[0][piece[0]] for piece in frames], bool)
    return Pieces(frames, is_vowel, HOP_SECONDS * np.array([*map(len, frames)]), np.array(traits))


def check_vowels(pieces: Pieces, projection: Floats, limits: Limits) -> None:
    """A clinician may hold a vowel first, to show how. Without speech, either could be the one."""
    sums = pieces.prints(projection) * (pieces.seconds * pieces.is_vowel)[:, None]
    for earlier, at in pairwise(np.flatnonzero(pieces.is_vowel)):
        start = pieces.frames[at][0]
        likeness = _unit(sums[:at].sum(axis=0)) @ _unit(sums[at:].sum(axis=0))
        if start - pieces.frames[earlier][-1] > MAX_GAP_FRAMES and likeness < limits.vowel_likeness:
            raise TwoVoices(f"the second from {start * HOP_SECONDS:.1f} s")


def other_pieces(pieces: Pieces, projection: Floats, limits: Limits) -> Mask:
    """The patient holds the vowel, or else talks longer and second. Instructions may be long."""
    prints, seconds = pieces.prints(projection), pieces.seconds
    is_vowel, is_speech = pieces.is_vowel, ~pieces.is_vowel
    nearness = np.exp(-np.abs(pieces.times_s[:, None] - pieces.times_s) / TURN_SECONDS) * seconds
    nearness *= is_vowel[:, None] == is_vowel
    smooth = nearness @ prints / nearness.sum(axis=1, keepdims=True)
    vowel = _unit(seconds[is_vowel] @ prints[is_vowel])
    is_second = np.zeros(len(seconds), bool)
    is_second[is_speech], separation = _two_groups(
        *(x[is_speech] for x in (prints, smooth, seconds))
    )
    # Instructions come first, in one turn, so a weaker sign of just that is enough.
    is_opening = (np.diff(is_second[is_speech] * 1) >= 0).all() and is_second[
        is_speech
    ].mean() > 0.5
    if separation < (limits.opening if is_opening else limits.separation):
        is_unlike = vowel @ _unit(seconds[is_speech] @ prints[is_speech]) < limits.likeness
        is_brief = MIN_SECONDS[1] < seconds[is_speech].sum() < INSTRUCTION_SECONDS
        may_instruct = is_brief or is_vowel[-1]  # an instruction ends before its vowel does
        if is_unlike and may_instruct and seconds[is_vowel].sum() >= MIN_SECONDS[0]:
            raise TwoVoices("one in the vowel, another in the speech")
        return np.zeros(len(seconds), bool)

    groups = (is_speech & ~is_second, is_second)
    towards_second = np.subtract(*(_unit(seconds[own] @ prints[own]) for own in groups[::-1]))
    lean, ratio = vowel @ towards_second, seconds[groups[1]].sum() / seconds[groups[0]].sum()
    by_vowel = np.sign(lean) * (abs(lean) > limits.lean)
    patient = by_vowel or int(ratio > 1)  # 1 is the second speaker, and -1 the first
    if not patient or ratio**patient < 1 / 2:
        raise TwoVoices(
            f"the second from {pieces.frames[is_second.argmax()][0] * HOP_SECONDS:.1f} s"
        )
    is_shown = is_vowel & (patient * _unit(smooth) @ towards_second < -2 * limits.lean)
    return groups[int(patient < 0)] | is_shown


def _two_groups(prints: Floats, smooth: Floats, seconds: Floats) -> tuple[Mask, float]:
    """Which pieces are not in the first one's group, and how well the groups are separated."""
    if len(seconds) < 3:
        return np.zeros(len(seconds), bool), 0
    centred = smooth - np.average(prints, 0, seconds)
    side = centred @ np.linalg.svd(centred * seconds[:, None] ** 0.5, full_matrices=False)[2][0] > 0
    for _ in range(6):
        if min(seconds[side].sum(), seconds[~side].sum()) == 0:
            return side & False, 0
        one, other = (np.average(prints[own], 0, seconds[own]) for own in (side, ~side))
        side = (smooth - (one + other) / 2) @ (one - other) > 0
    lengths = seconds[side].sum(), seconds[~side].sum()
    if min(lengths) < MIN_OTHER_SECONDS:
        return side & False, 0
    squares = np.sum((prints - np.where(side[:, None], one, other)) ** 2, axis=1)
    scatter = max(seconds @ squares / (len(seconds) - 2), MIN_SCATTER)
    evidence_s = min(np.prod(lengths) / sum(lengths), MAX_EVIDENCE_SECONDS)
    return side != side[0], np.sum((one - other) ** 2) * evidence_s / scatter


def _acoustic_traits(hearing: Hearing) -> Floats:
    frames, voiced = hearing.frames, np.flatnonzero(hearing.frames.is_voiced)
    octaves = np.log2(np.nan_to_num(frames.f0_hz, nan=200))
    if len(voiced):
        octaves = np.interp(range(len(octaves)), voiced, octaves[voiced])
    mfccs = [frames.contours[f"mfcc{order}"] for order in range(1, MEL_BANDS)]
    return np.column_stack([*mfccs, octaves, frames.is_voiced, frames.contours["hnr_db"]])


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + TINY)


@cache
def _voiceprints() -> dict[str, Floats]:
    return safetensors.numpy.load_file(VOICEPRINTS)
