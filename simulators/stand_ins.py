"""Stand-in recordings, and a backend that needs no weights."""

import hashlib
import json
import shutil
import zlib

import numpy as np
import pandas as pd
import soundfile

from dalt_backends.contract import TextScore
from dalt_eval.resources import DEMO_DESIGN, RHYME_AUDIO
from dalt_eval.trials.design import english_pairs

WORDS = sorted({*english_pairs()["word_a"], *english_pairs()["word_b"]})


def hex_id(*parts):
    return hashlib.md5(repr(parts).encode()).hexdigest()


def noise(seed, n_samples=1_600):
    return np.random.default_rng(seed).normal(0, 0.05, n_samples).astype(np.float32)


def write_clip(path, samples, rate=16_000, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, subtype)
    return path


def write_corpus(folder, pattern="{word}_{id}.wav", per_word=6, n_samples=320):
    """The English DALT's 1,140 file names, each over its own noise."""
    return [
        write_clip(
            folder / pattern.format(word=word, id=hex_id(word, take), take=take),
            noise([number, take], n_samples),
        )
        for number, word in enumerate(WORDS)
        for take in range(per_word)
    ]


def write_system(folder, n_pairs=12):
    """A small design, both ways, and noise of mixed lengths for it. Gives the design's path."""
    rows = []
    for number, pair in enumerate(english_pairs()[:: 96 // n_pairs].itertuples()):
        for side, (target, other) in enumerate([pair[1:3], pair[2:0:-1]]):
            name = f"{target}_{hex_id(target)}.wav"
            write_clip(folder / name, noise([number, side], 6_000 + 531 * number + 77 * side))
            rows.append((name, target, other, pair.feature, pair.location))
    path = folder.parent / "design.csv"
    columns = ["filename", "target", "alternative", "feature", "location"]
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False)
    return path


def write_empty_model(folder, weights=b"weights"):
    """Enough files to be found as a Whisper model, for `FakeBackend` to stand in for."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "whisper"}))
    for name in ("tokenizer.json", "preprocessor_config.json"):
        (folder / name).write_text("{}")
    (folder / "model.safetensors").write_bytes(weights)
    return folder


class FakeBackend:
    """Scores are a hash of the model, the samples and the text. Notes what it was asked."""

    def __init__(self):
        self.loads, self.batches = [], []
        self.before_batch = lambda requests: None

    def load(self, checkpoint, options):
        self.loads.append((checkpoint.name, options))
        self.seed = zlib.crc32(checkpoint.revision.encode())
        return self

    def score(self, requests):
        self.before_batch(requests)
        self.batches.append(requests)
        return [[self.one(r.samples, text) for text in r.texts] for r in requests]

    def one(self, samples, text):
        value = zlib.crc32(samples.tobytes() + text.encode(), self.seed) / 2**30
        return TextScore((zlib.crc32(text.encode()), 0), (-value, -0.1))

    @property
    def n_heard(self):
        return sum(map(len, self.batches))


def copy_demo_words(folder):
    """The 36 real words of the demo, in a folder of their own."""
    folder.mkdir(parents=True)
    for name in pd.read_csv(DEMO_DESIGN)["filename"]:
        shutil.copy(RHYME_AUDIO / name, folder)
    return folder
