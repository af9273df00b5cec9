"""Simulated rated voices: as audio, and as measurements that need no audio."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from dalt_eval.voice.acoustics import FEATURES
from dalt_eval.voice.model.dataset import COPIES, MAX_COPIED, Copies, RatedVoices
from dalt_eval.voice.model.measuring import HALF, PARTS, Measuring, Voices
from dalt_eval.voice.ratings import Ratings
from dalt_eval.voice.recordings.visits import Take, Visit
from dalt_eval.voice.scales import SCALES
from dalt_eval.voice.segmenting import propose_segments
from simulators.vowels import vowel

RATE = 16_000
VOWEL_SECONDS, PAUSE_SECONDS = 1.5, 0.5


def synthetic_voice(severity, seed=0, *, has_vowel=True, has_speech=True):
    """A held vowel, a pause, then syllables. Noise and jitter grow with severity."""
    quality = {"hnr_db": 30 - 0.28 * severity, "jitter": 0.0002 * severity, "seed": seed}
    pause = np.zeros(int(PAUSE_SECONDS * RATE), np.float32)
    held = vowel(110 + 5 * (seed % 9), seconds=VOWEL_SECONDS, **quality).samples
    a, i = (vowel(110 + 5 * (seed % 7), seconds=0.25, kind=k, **quality).samples for k in "ai")
    speech = np.tile(np.concatenate([a, i, pause[:1_600]]), 6)
    pieces = [pause]
    if has_vowel:
        pieces += [held, pause]
    if has_speech:
        pieces.append(speech)
    return np.concatenate(pieces)


def write_segments(path, *audio):
    """Declare each steady sound a vowel and the rest sentences, whatever words they hold."""
    propose_segments(audio, Measuring(acoustic_only=True)).to_csv(path, index=False)
    return path


def write_corpus(folder, n=32):
    """`audio/`, `segments.csv` and `ratings.csv`, with three noisy raters on severity and grade."""
    (folder / "audio").mkdir(parents=True)
    severity = np.linspace(3, 97, n)
    for index, value in enumerate(severity):
        soundfile.write(folder / f"audio/v{index:04}.flac", synthetic_voice(value, index), RATE)
    scores = simulated_scores(severity, ["severity", "grbas_grade"], np.random.default_rng(0))
    scores.assign(speaker=scores["recording"]).to_csv(folder / "ratings.csv", index=False)
    write_segments(folder / "segments.csv", folder / "audio")
    return folder


def simulated_scores(severity, scales, random):
    rows = pd.MultiIndex.from_product(
        [[f"v{index:04}" for index in range(len(severity))], scales, ["1", "2", "3"], [1, 2]],
        names=["recording", "scale", "rater", "trial"],
    ).to_frame(index=False)
    heard = np.repeat(severity, len(scales) * 6) + random.normal(0, 8, len(rows))
    highest = rows["scale"].map({name: scale.highest for name, scale in SCALES.items()})
    return rows.assign(score=(heard.clip(0, 100) / 100 * highest).round())


def simulated_data(n=60, scales=("severity", "grbas_grade"), per_speaker=1, width=150, seed=0):
    """Every measurement is a speaker's severity, at some strength, plus noise."""
    random = np.random.default_rng(seed)
    speakers = np.arange(n) // per_speaker
    severity = random.uniform(0, 100, n)[speakers]

    def measured(*shape):
        signal = np.multiply.outer(severity / 50, random.normal(0, 0.4, shape))
        return (signal + random.normal(size=(n, *shape))).astype(np.float32)

    scores = simulated_scores(severity, list(scales), random)
    names = pd.Index(scores["recording"].unique(), name="recording")
    details = {"cell": "", "speaker": speakers.astype(str), "site": np.take([*"ABC"], speakers % 3)}
    no_means = scores.loc[[], ["recording", "scale", "score"]]
    voices = Voices(
        visits=np.array([Visit(Path(name), (Take(Path(name)),)) for name in names]),
        digests=np.array(names, str),
        source_rates=np.full(n, RATE),
        seconds=np.tile([3.0, 9.0], (n, 1)),
        is_voiced=np.ones((n, 2), bool),
        background_db=np.full(n, -50.0),
        pitch_hz=np.full(n, 200.0),
        wobble_cents=np.full(n, 20.0),
        features=measured(len(PARTS), len(FEATURES)),
        embeddings=measured(2, width),
        whole_embeddings=np.zeros((n, 0), np.float32),
    )
    ratings = Ratings(scores, no_means, pd.DataFrame(details, names), are_slots=False)
    return RatedVoices(voices, ratings, speakers)


def with_simulated_copies(data, seed=0):
    """As many as training makes, each its recording with some noise added."""
    random, n = np.random.default_rng(seed), min(len(data.voices), MAX_COPIED)
    rows, is_half = np.tile(np.arange(n), len(COPIES)), np.repeat(COPIES, n) == HALF
    voices = data.voices.take(rows)
    voices.seconds[is_half] /= 2
    for values in (voices.features, voices.embeddings):
        values += 0.5 * random.standard_normal(values.shape, np.float32)
    return replace(data, copies=Copies(voices, rows, is_half))
