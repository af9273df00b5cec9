"""Finding what is not the patient: a clinician who gives the instructions, or no voice at all.

Each held vowel, and each second of speech, is a piece. A linear map, fitted on PVQD, gives a piece
a voiceprint, a rough severity, and how like a voice it is. The pieces are then parted between two
speakers in the likeliest way, which is weighed against there being one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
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
from dalt_eval.voice.model.hearing import Hearing, Unratable, levelled

if TYPE_CHECKING:
    from dalt_backends.embedding import LayerEmbedder

VOICEPRINTS = RESOURCES / "voice" / "voiceprints.safetensors"
DEPTH = 2  # the encoder's first layers tell speakers apart; later ones turn to the words
MAX_GAP_FRAMES = 4  # within a piece
MIN_FRAMES, SECOND_FRAMES = 8, 40
MAX_TURNS = 64  # so that a long take is searched quickly; they start after its longest pauses

# Voiceprints are taken as Gaussian about their speaker's, which differs a little between the tasks.
DIMENSIONS = 16  # that vary independently
PER_SECOND = 1.2  # the precision of speech, against that among speakers
MAX_PRECISION = 40  # of a take, so that a long one does not make a small difference count
AMONG_SPEAKERS = np.linalg.inv([[1, 0.8], [0.8, 1]])  # the precision, of speech and of vowels
# Log odds, for the other speaker's being a point healthier, and against each turn and vowel.
HEALTHIER, TURN, VOWEL = 0.05, 2.0, 1.2

type Frames = NDArray[np.intp]


@dataclass(frozen=True)
class Trust:
    """In one kind of traits. Set on speakers that the map was not fitted to."""

    per_vowel: float  # as PER_SECOND
    min_log_odds: float  # of a second speaker, at which about 2% of single ones pass
    min_voice: float  # where voices are near 1, and other sounds near -1


TRUST = {"encoder": Trust(1.4, -1.9, -0.2), "acoustic": Trust(1.15, -0.9, -0.9)}


@dataclass(frozen=True, eq=False)
class Pieces:
    """In order of time."""

    edges: Frames  # each one's first and last frame
    is_vowel: Mask
    traits: Floats  # ending in `is_vowel` and a 1, so that a linear map has an offset for each task

    @property
    def seconds(self) -> Floats:
        return HOP_SECONDS * (np.diff(self.edges)[:, 0] + 1)


def second_voice(hearing: Hearing, embedder: "LayerEmbedder | None") -> Mask:
    """Frames that are not the patient's, and the nearest pauses. Ask again without them."""
    kind, pieces = "encoder" if embedder else "acoustic", pieces_of(hearing, embedder)
    if not len(pieces.edges):
        return np.zeros(len(hearing.both), bool)
    is_other = other_pieces(pieces, pieces.traits @ voiceprints()[kind], TRUST[kind])
    return np.interp(range(len(hearing.both)), pieces.edges.ravel(), is_other.repeat(2)) > 0.5


def pieces_of(hearing: Hearing, embedder: "LayerEmbedder | None") -> Pieces:
    """Of the tasks that are long enough to be rated."""
    found: list[tuple[Frames, bool]] = []
    for task in np.flatnonzero(hearing.seconds >= MIN_SECONDS):
        own = hearing.tasks[task] & hearing.is_sound
        for start, stop in runs(own | ndimage.binary_closing(own, np.ones(MAX_GAP_FRAMES + 1))):
            if len(run := np.arange(start, stop)) >= MIN_FRAMES:
                found += [(piece, not task) for piece in (_by_second(run) if task else [run])]
    found.sort(key=lambda pair: pair[0][0])
    describe = partial(_embed, hearing, embedder) if embedder else _describer(hearing)
    traits = [
        np.r_[np.mean([*map(describe, _by_second(piece))], axis=0), is_vowel, 1]
        for piece, is_vowel in found
    ]
    edges = np.array([piece[[0, -1]] for piece, _ in found], int).reshape(-1, 2)
    return Pieces(edges, np.array([is_vowel for _, is_vowel in found], bool), np.array(traits))


def other_pieces(pieces: Pieces, mapped: Floats, trust: Trust) -> Mask:
    """`mapped` has each piece's voiceprint, then its severity, then how like a voice it is."""
    seconds, is_vowel, voice = pieces.seconds, pieces.is_vowel, mapped[:, -1].copy()
    if not is_vowel.all():  # a second of speech may be a mere hiss or breath
        voice[~is_vowel] = np.average(voice[~is_vowel], weights=seconds[~is_vowel])
    if (is_noise := voice < trust.min_voice).all():
        raise Unratable("not a voice, but more like a noise, a hum or an instrument")
    if is_noise.any():
        return is_noise
    prints = mapped[:, :-2] / (np.linalg.norm(mapped[:, :-2], axis=1, keepdims=True) + TINY)
    precision = np.where(is_vowel, trust.per_vowel, PER_SECOND * seconds)
    odds = partial(_log_odds, is_vowel, prints, precision, mapped[:, -2])
    is_other, log_odds = _likeliest_other(pieces.edges, prints, odds)
    if log_odds < trust.min_log_odds:
        return np.zeros(len(seconds), bool)
    # The patient holds the last vowel, and then may have listened for longer than they spoke.
    allowed_s = seconds[~is_other].sum() * (2 if is_vowel.any() else 1)
    if is_other[is_vowel][-1:].any() or seconds[is_other].sum() > allowed_s:
        start_s = HOP_SECONDS * pieces.edges[np.argmax(is_other != is_other[0]), 0]
        raise Unratable(
            f"two people seem to speak (the second from {start_s:.1f} s), and it is unclear which "
            "is the patient; cut the recording, or mark the patient's parts with --segments"
        )
    return is_other


def _likeliest_other(
    edges: Frames, prints: Floats, log_odds: Callable[[Mask], Floats]
) -> tuple[Mask, float]:
    """With its log odds. From a first guess, one stretch at a time changes its speaker."""
    pauses = np.r_[np.inf, edges[1:, 0] - edges[:-1, 1], np.inf]
    turns, places = np.sort(np.argsort(-pauses, stable=True)[:MAX_TURNS]), np.arange(len(prints))
    starts, stops = turns[np.array(np.triu_indices(len(turns), 1))][..., None]
    stretches, likeness = (starts <= places) & (places < stops), prints[turns[:-1]] @ prints.T
    is_alike = likeness > likeness.mean(axis=1, keepdims=True)
    guesses, best, most = np.r_[stretches, is_alike, ~is_alike], stretches[0] & False, -np.inf
    while (odds := log_odds(guesses)).max() > most + 1e-6:
        best, most = guesses[odds.argmax()], float(odds.max())
        guesses = best ^ stretches
    return best, most


def _log_odds(
    is_vowel: Mask, prints: Floats, precision: Floats, severity: Floats, is_other: Mask
) -> Floats:
    """Of each row's way to part the pieces, against one speaker. The patient is heard last."""
    excess = max(1.0, float(precision.sum()) / MAX_PRECISION)
    other, patient = is_other * precision / excess, ~is_other * precision / excess
    by_task = np.array([~is_vowel, is_vowel])

    def evidence(weights: Floats) -> Floats:
        sums = np.stack([(weights * task) @ prints for task in by_task], axis=1)
        known = AMONG_SPEAKERS + np.eye(2) * (weights @ by_task.T)[:, None]
        fit = np.sum(sums * (np.linalg.inv(known) @ sums), axis=(1, 2))
        return DIMENSIONS / 2 * (fit - np.linalg.slogdet(known @ np.linalg.inv(AMONG_SPEAKERS))[1])

    ratio = excess * (evidence(other) + evidence(patient) - evidence((other + patient)[:1]))
    gap = np.subtract(*(own @ severity / (own.sum(axis=1) + TINY) for own in (patient, other)))
    n_turns = np.diff(is_other, append=False).sum(axis=1)
    odds = ratio + HEALTHIER * gap - TURN * n_turns - VOWEL * (is_other & is_vowel).sum(axis=1)
    return np.where(is_other.any(axis=1) & ~is_other.all(axis=1), odds, -np.inf)


def _by_second(frames: Frames) -> list[Frames]:
    return np.array_split(frames, -(-len(frames) // SECOND_FRAMES))


def _embed(hearing: Hearing, embedder: "LayerEmbedder", frames: Frames) -> Floats:
    """By itself: within one window, attention would blend the speakers."""
    samples = hearing.samples[(frames[0] + 1) * HOP : (frames[-1] + 2) * HOP]
    return embedder.embed(levelled(samples), depth=DEPTH)[:, -1].ravel()


def _describer(hearing: Hearing) -> Callable[[Frames], Floats]:
    """The mean of each contour but the level, and how far and how fast each one moves."""
    contours, is_voiced = hearing.frames.contours, hearing.frames.is_voiced
    octaves = np.log2(np.nan_to_num(hearing.frames.f0_hz, nan=200))
    if len(voiced := np.flatnonzero(is_voiced)):
        octaves = np.interp(range(len(octaves)), voiced, octaves[voiced])
    mfccs = [contours[f"mfcc{order}"] for order in range(1, MEL_BANDS)]
    table = np.column_stack([*mfccs, octaves, is_voiced, contours["hnr_db"], contours["energy_db"]])

    def describe(frames: Frames) -> Floats:
        rows = table[frames[hearing.is_sound[frames]]]
        moves = np.r_[rows.std(axis=0), np.abs(np.diff(rows, axis=0)).mean(axis=0)]
        return np.r_[rows.mean(axis=0)[:-1], np.log(moves + 0.001)]

    return describe


@cache
def voiceprints() -> dict[str, Floats]:
    return safetensors.numpy.load_file(VOICEPRINTS)
