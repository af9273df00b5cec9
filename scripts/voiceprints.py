"""Fitting the maps of dalt_eval.voice.model.second_voice."""

import numpy as np
import pandas as pd
from scipy import linalg

from dalt_eval.voice.acoustics import read_voice
from dalt_eval.voice.model.copies import SAME_SPEAKER, altered
from dalt_eval.voice.model.hearing import Hearing
from dalt_eval.voice.model.measuring import Measuring, load_embedder
from dalt_eval.voice.model.second_voice import DEPTH, Pieces, pieces_of
from simulators.sounds import machine_sound
from simulators.vowels import vowel

SIZE = 32
SHRINKAGE = {"encoder": 2.0, "acoustic": 0.1}  # of the discriminant; a twentieth, of the ridges
VOWEL_WEIGHT, ROOM_WEIGHT = 5, 20  # in seconds of speech
N_SOUNDS, N_VOWELS = 240, 60


def fit_voiceprints(severity: pd.Series) -> dict[str, np.ndarray]:
    """`severity` is by audio file, one for each speaker, and may have gaps."""
    embedders = {"encoder": load_embedder(Measuring(), DEPTH), "acoustic": None}

    def hear(samples: np.ndarray) -> dict[str, Pieces]:
        hearing = Hearing.of(samples, None)
        return {kind: pieces_of(hearing, embedder) for kind, embedder in embedders.items()}

    recordings = (read_voice(file).samples for file in severity.index)
    speakers = [(hear(samples), hear(altered(samples, 0, SAME_SPEAKER))) for samples in recordings]
    sounds = map(machine_sound, range(N_SOUNDS))
    sounds = [hear(altered(sound, k) if k % 2 else sound) for k, sound in enumerate(sounds)]
    vowels = [hear(_synthetic_vowel(seed)) for seed in range(N_VOWELS)]
    return {
        kind: fit_map(
            [[take[kind] for take in takes if len(take[kind].edges)] for takes in speakers],
            severity.to_numpy(),
            *([own[kind] for own in group if len(own[kind].edges)] for group in (vowels, sounds)),
            shrinkage,
        )
        for kind, shrinkage in SHRINKAGE.items()
    }


def fit_map(speakers: list, severity: np.ndarray, vowels: list, sounds: list, shrinkage: float):
    """From traits to a voiceprint, a severity, and 1 for a voice or -1 for another sound."""
    rated = [(take, own) for takes, own in zip(speakers, severity, strict=True) for take in takes]
    voices = [(take, 1) for takes in [*speakers, vowels] for take in takes]
    columns = [
        _discriminant([takes for takes in speakers if takes], shrinkage),
        _ridge([pair for pair in rated if np.isfinite(pair[1])], shrinkage / 20),
        _ridge([*voices, *[(take, -1) for take in sounds] * 5], shrinkage / 20),
    ]
    return np.ascontiguousarray(np.column_stack(columns), np.float32)


def _discriminant(speakers: list[list[Pieces]], shrinkage: float) -> np.ndarray:
    """Fisher's. It is to ignore the words, the task and the room."""
    traits, weights = _stacked([take for takes in speakers for take in takes])
    task = traits[:, -2:] * weights[:, None] ** 0.5
    usual = np.linalg.lstsq(task, traits[:, :-2] * weights[:, None] ** 0.5)[0]
    centring, within, means = np.r_[np.eye(usual.shape[1]), -usual], [], []
    for takes in speakers:
        own = []
        for rows, weights in (_stacked([take]) for take in takes):
            rows = rows[:, :-2] - rows[:, -2:] @ usual
            own.append(np.average(rows, 0, weights))
            within.append((rows - own[-1]) * weights[:, None] ** 0.5)
        means.append(np.mean(own, axis=0))
        within.append((own - means[-1]) * ROOM_WEIGHT**0.5)
    sd = np.concatenate(within).std(axis=0)
    spread, between = (np.cov(rows / sd, rowvar=False) for rows in (np.concatenate(within), means))
    best = (len(sd) - SIZE, len(sd) - 1)
    axes = linalg.eigh(between, spread + shrinkage * np.eye(len(sd)), subset_by_index=best)[1]
    axes = axes @ linalg.eigh(axes.T @ between @ axes, axes.T @ spread @ axes)[1]
    return centring @ (axes / sd[:, None])


def _ridge(examples: list[tuple[Pieces, float]], penalty: float) -> np.ndarray:
    """The offsets are not penalised."""
    traits, weights = _stacked([take for take, _ in examples])
    targets = np.concatenate([np.full(len(take.edges), own) for take, own in examples])
    weighted = traits.T * weights / weights.sum()
    penalties = penalty * np.r_[traits[:, :-2].var(axis=0), 0, 0]
    return np.linalg.solve(weighted @ traits + np.diag(penalties), weighted @ targets)


def _stacked(takes: list[Pieces]) -> tuple[np.ndarray, np.ndarray]:
    weights = [np.where(take.is_vowel, VOWEL_WEIGHT, take.seconds) for take in takes]
    return np.concatenate([take.traits for take in takes]), np.concatenate(weights)


def _synthetic_vowel(seed: int) -> np.ndarray:
    """Researchers check their tools on these, so they count as voices."""
    low, high = (6.5, 0, 0, 0), (9, 0.02, 0.05, 35)
    octaves, jitter, shimmer, hnr_db = np.random.default_rng(seed).uniform(low, high)
    quality = {"jitter": jitter, "shimmer": shimmer, "hnr_db": hnr_db}
    return vowel(2**octaves, seconds=1, kind="ai"[seed % 2], seed=seed, **quality).samples
