"""The trials, their audio in each condition, and what listeners scored in the like of it."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy import signal

from dalt_eval.base.audio import SAMPLE_RATE, Samples
from simulators.damage import in_white_noise, through_opus

TUNING_TALKERS = ("F1", "s1")  # the acoustic rule was chosen on these, so they are left out
FILTER_ORDER = 4
CORPUS_PAIRS_PER_PAIR = 30
OPUS_RATES = (9, 6)  # kb/s
LISTENERS_OPUS = "opus-1.5.2 {}kbps"


@dataclass(frozen=True)
class Rhyme:
    """A word of the rhyme set, as it is."""

    def read(self, path: Path) -> Samples:
        return soundfile.read(path, dtype="float32")[0]


@dataclass(frozen=True)
class Opus:
    kilobits_a_second: int

    def read(self, path: Path) -> Samples:
        return through_opus(CLEAN.read(path), self.kilobits_a_second)


@dataclass(frozen=True)
class Noise:
    """White noise is added first and the sum is filtered, as Miller and Nicely did."""

    snr_db: int
    band_hz: tuple[int, int] | None

    def read(self, path: Path) -> Samples:
        generator = np.random.default_rng(zlib.crc32(f"{self} {path.name}".encode()))
        noisy = in_white_noise(CLEAN.read(path), self.snr_db, generator)
        if not self.band_hz:
            return noisy
        band = signal.butter(FILTER_ORDER, self.band_hz, "bandpass", fs=SAMPLE_RATE, output="sos")
        return signal.sosfiltfilt(band, noisy).astype(np.float32)


@dataclass(frozen=True)
class Corpus:
    """A word of the confusion corpus: the left channel has the speech, and the right the noise."""

    is_noisy: bool

    def read(self, path: Path) -> Samples:
        speech, noise = soundfile.read(path, dtype="float32")[0].T
        return speech + noise * self.is_noisy


CLEAN = Rhyme()
type Condition = Rhyme | Opus | Noise | Corpus


def read_trials(data: Path) -> pd.DataFrame:
    """A row for each trial in each `condition`. `listeners` is their score, where it is known."""
    rhyme = pd.read_csv(data / "rhyme/test_design.csv", keep_default_na=False)
    rhyme = rhyme.rename(columns={"speaker_id": "talker"})
    rhyme["path"] = [data / "rhyme/words" / name for name in rhyme["filename"]]
    corpus = pd.read_csv(data / "listeners/confusions/tokens.csv", keep_default_na=False)
    corpus = corpus.rename(columns={"confusion": "alternative"}).assign(feature="")
    corpus["path"] = [data / "listeners/confusions/audio" / name for name in corpus["file"]]
    drt = pd.read_csv(data / "listeners/opus_drt.csv", index_col="condition")["drt"] / 100

    parts = [rhyme.assign(condition=CLEAN, listeners=drt["clean"])]
    for rate in OPUS_RATES:
        score = drt[LISTENERS_OPUS.format(rate)]
        parts.append(rhyme.assign(condition=Opus(rate), listeners=score))
    for noise, scores in two_way_scores(data / "listeners/consonant_confusions.csv").items():
        consonants = ["target_consonant_SAMPA", "alternative_consonant_SAMPA"]
        known = rhyme.join(scores.rename("listeners"), on=consonants, how="inner")
        parts.append(known.assign(condition=noise))
    parts += [corpus.assign(condition=Corpus(noisy)) for noisy in (False, True)]

    trials = pd.concat(parts, ignore_index=True)
    trials = trials[~trials["talker"].isin(TUNING_TALKERS)]
    trials = trials[["condition", "path", "target", "alternative", "feature", "listeners"]]
    words = zip(trials["target"], trials["alternative"], strict=True)
    return trials.assign(pair=["/".join(sorted(pair)) for pair in words], carrier="")


def two_way_scores(path: Path) -> dict[Noise, pd.Series]:
    """By the consonant spoken and its alternative, from the constant-ratio rule."""
    found, counts = {}, pd.read_csv(path).fillna({"low_hz": 0, "high_hz": 0})
    for (snr_db, low, high), rows in counts.groupby(["snr_db", "low_hz", "high_hz"]):
        table = rows.pivot(index="spoken", columns="heard", values="count")
        right = pd.Series(np.diag(table), table.index)
        scores = table.rsub(right, axis=0) / table.add(right, axis=0)
        found[Noise(int(snr_db), (int(low), int(high)) if high else None)] = scores.stack()
    return found


def of_kind(trials: pd.DataFrame, *kinds: type) -> pd.Series:
    return trials["condition"].map(type).isin(kinds)


def subset(trials: pd.DataFrame, n_pairs: int | None, *, all_clean: bool = True) -> pd.DataFrame:
    """So many pairs of each feature, and of the corpus in proportion. More only add to them.

    With `all_clean`, the clean rhyme set stays whole.
    """
    if n_pairs is None:
        return trials
    shuffled = trials.sort_values("pair", key=lambda p: p.map(str.encode).map(zlib.crc32))
    rhyme, corpus = (
        shuffled[of_kind(shuffled, k)].drop_duplicates("pair") for k in (Noise, Corpus)
    )
    in_rhyme = trials["pair"].isin(rhyme.groupby("feature").head(n_pairs)["pair"])
    in_corpus = trials["pair"].isin(corpus["pair"].head(n_pairs * CORPUS_PAIRS_PER_PAIR))
    return trials[
        in_corpus.where(of_kind(trials, Corpus), in_rhyme) | (of_kind(trials, Rhyme) & all_clean)
    ]
