"""Fit the templates with which dalt_eval.voice.model.recognition tells the tasks apart.

    python -m scripts.fit_voice_templates [PVQD] [--cache DIR]

One speaker's sentences give the first templates. The other speakers' are aligned with them, and
the templates are estimated again from those alignments, three times over.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import safetensors.numpy
from scipy import linalg, sparse
from sklearn.cluster import KMeans

from dalt_eval.base import places
from dalt_eval.voice.acoustics import analyse_frames
from dalt_eval.voice.acoustics.frames import HOP_SECONDS
from dalt_eval.voice.acoustics.tasks import excerpt, frames_in, steady_parts
from dalt_eval.voice.model.copies import altered
from dalt_eval.voice.model.measuring import Measuring, load_embedder
from dalt_eval.voice.model.recognition import (
    OTHER_LABEL,
    TEMPLATES,
    VOWEL_LABEL,
    Templates,
    best_path,
    encode_sounds,
    unit_rows,
)
from dalt_eval.voice.recordings.files import read_voice
from scripts.train_voice_model import pvqd_audio
from simulators.sounds import machine_sound
from simulators.vowels import vowel

FIRST_SPEAKER = "LA9010"
FIRST_SENTENCES_S = [
    (9.7, 12.3),
    (12.8, 14.9),
    (15.8, 17.9),
    (19.2, 21.5),
    (22.6, 25.1),
    (26.3, 29),
]
FRAMES_PER_TEMPLATE = 3
N_VOWEL_TEMPLATES, N_MACHINE_TEMPLATES = 24, 8
N_MACHINE_SOUNDS, N_SYNTHETIC_VOWELS = 120, 40
N_DISCRIMINANTS = 48
SHRINKAGE = 0.05  # of the covariance within templates, towards its mean variance


@dataclass(frozen=True, eq=False)
class Encoded:
    """The frames of one recording that hold sound."""

    numbers: np.ndarray
    values: np.ndarray  # the encoder's output, in half precision
    is_steady: np.ndarray


@dataclass(frozen=True, eq=False)
class Material:
    speakers: dict[Path, list[Encoded]]  # each recording, and for half of them an altered copy
    vowels: dict[Path, list[Encoded]]  # its first two, cut out: alone, they are encoded otherwise
    synthetic_vowels: list[Encoded]  # researchers check their tools on these, so they are vowels
    machines: list[Encoded]


def load_material(pvqd: Path, cache_folder: Path) -> Material:
    memory = joblib.Memory(cache_folder / "templates", verbose=0)

    def encoded(samples: np.ndarray) -> Encoded:
        return Encoded(*memory.cache(_encode)(samples))

    speakers, trimmed = {}, {}
    for number, file in enumerate(pvqd_audio(pvqd)):
        samples = read_voice(file).samples
        speakers[file] = [encoded(samples)]
        if number % 4 < 2:
            speakers[file].append(encoded(altered(samples, 0)))
        parts = steady_parts(analyse_frames(samples, is_brief=True))
        spans = [(part.start_s, part.end_s) for part in parts if part.is_vowel]
        trimmed[file] = []
        for index, span in enumerate(spans[:2]):
            sound = excerpt(samples, [span])
            trimmed[file].append(encoded(altered(sound, number) if index else sound))
    machines = []
    for seed in range(N_MACHINE_SOUNDS):
        sound = machine_sound(seed)
        machines.append(encoded(altered(sound, seed) if seed % 2 else sound))
    vowels = [encoded(_synthetic_vowel(seed)) for seed in range(N_SYNTHETIC_VOWELS)]
    return Material(speakers, trimmed, vowels, machines)


def fit_templates(material: Material, files: Sequence[Path]) -> Templates:
    """From the speakers of the given files, and from the first speaker."""
    takes = [take for file in files for take in material.speakers[file]]
    first = next(own[0] for file, own in material.speakers.items() if FIRST_SPEAKER in file.name)
    sentences, labels = _first_templates(first)

    vowels = [take.values[take.is_steady][::8] for take in takes]
    vowels += [take.values[::4] for file in files for take in material.vowels[file]]
    vowels += [take.values[::2] for take in material.synthetic_vowels]
    fixed_values, fixed_states = [], []
    for values, label, n_templates in (
        (np.concatenate(vowels), VOWEL_LABEL, N_VOWEL_TEMPLATES),
        (
            np.concatenate([t.values[::2] for t in material.machines]),
            OTHER_LABEL,
            N_MACHINE_TEMPLATES,
        ),
    ):
        clusters = KMeans(n_templates, n_init=1, random_state=0).fit_predict(np.float32(values))
        fixed_values.append(values)
        fixed_states.append(len(labels) + clusters)
        labels += [label] * n_templates

    means = _means(np.concatenate(fixed_values), np.concatenate(fixed_states))
    means[: len(sentences)] = sentences
    centre, identity = means.mean(axis=0), np.eye(means.shape[1], dtype=np.float32)
    templates = Templates(centre, identity, unit_rows(means - centre), np.array(labels))
    for step in (7, 3, 1):  # the rough first rounds need only some of the speakers
        values, states = list(fixed_values), list(fixed_states)
        for take in takes[::step]:
            numbers, speech = take.numbers[~take.is_steady], take.values[~take.is_steady]
            if len(numbers):
                path, found = best_path(numbers, np.float32(speech), templates)
                values.append(speech[found < VOWEL_LABEL])
                states.append(path[found < VOWEL_LABEL])
        templates = _discriminants(np.concatenate(values), np.concatenate(states), np.array(labels))
    return templates


def _first_templates(take: Encoded) -> tuple[np.ndarray, list[int]]:
    vectors, labels, times_s = [], [], take.numbers * HOP_SECONDS
    for label, (start_s, end_s) in enumerate(FIRST_SENTENCES_S):
        sentence = np.float32(take.values[(start_s <= times_s) & (times_s < end_s)])
        for frames in np.array_split(sentence, len(sentence) // FRAMES_PER_TEMPLATE):
            vectors.append(frames.mean(axis=0))
            labels.append(label)
    return np.array(vectors), labels


def _means(values: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The mean of the frames in each state, and 0 for a state that has none."""
    members = sparse.csr_array((np.ones(len(states), np.float32), (states, range(len(states)))))
    return members @ np.float32(values) / np.float32(np.bincount(states).clip(min=1))[:, None]


def _discriminants(values: np.ndarray, states: np.ndarray, labels: np.ndarray) -> Templates:
    """Fisher's linear discriminants, in which every template counts alike."""
    means, width = _means(values, states), values.shape[1]
    residuals = values - means[states]
    within = np.float64(residuals.T @ residuals) / len(states)
    within += SHRINKAGE * np.trace(within) / width * np.eye(width)
    largest = (width - N_DISCRIMINANTS, width - 1)
    axes = linalg.eigh(np.cov(means, rowvar=False), within, subset_by_index=largest)[1]
    centre, projection = means.mean(axis=0), np.ascontiguousarray(axes, np.float32)
    return Templates(centre, projection, unit_rows((means - centre) @ projection), labels)


@cache
def _embedder():
    return load_embedder(Measuring())


def _encode(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    frames = analyse_frames(samples, is_brief=True)
    numbers, values = encode_sounds(samples, frames, _embedder())
    is_steady = frames_in(frames, [part for part in steady_parts(frames) if part.is_vowel])
    return numbers, np.float16(values), is_steady[numbers]


def _synthetic_vowel(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    return vowel(
        2 ** random.uniform(6.5, 9),
        jitter=random.uniform(0, 0.02),
        shimmer=random.uniform(0, 0.05),
        hnr_db=random.uniform(0, 35),
        kind="ai"[seed % 2],
        seed=seed,
    ).samples


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pvqd", nargs="?", type=Path, default=places.PVQD)
    parser.add_argument("--cache", type=Path, default=places.CACHE / "voice")
    options = parser.parse_args()
    material = load_material(options.pvqd, options.cache)
    templates = fit_templates(material, list(material.speakers))
    safetensors.numpy.save_file(vars(templates), TEMPLATES)


if __name__ == "__main__":
    main()
