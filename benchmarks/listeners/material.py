"""The conditions that listeners were tested in, imitated on the rhyme set, with their scores."""

import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy import signal

from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, SAMPLE_RATE, Samples, active_level_dbfs
from dalt_eval.base.choices import Level
from dalt_eval.scores.study_lines import published_points
from dalt_eval.systems.mcadams import ALPHA_RANGE, anonymize
from simulators.damage import in_white_noise, through_opus

# `ear` and the acoustic rule were chosen on the talker F1, so she is no fair test.
TUNING_TALKER = "F1"
TALKERS = ("F3", "M3")
CONSONANTS = ["target_consonant_SAMPA", "alternative_consonant_SAMPA"]
# A condition needs listeners' scores on this many contrasts. Two of the UIUC database have four.
FEWEST_CONTRASTS = 10

UNPROCESSED = "clean speech"
CODEC = "codec"
ANONYMIZER = "anonymizer"
WHITE = "white noise"
SPEECH_SHAPED = "speech-shaped noise"
BAND_PASS = "band-passed white noise"
LOW_PASS = "low-passed speech in noise"


@dataclass(frozen=True)
class Condition:
    """What is done to a recording. A mapping is tested on one `kind` at a time."""

    kind: str
    name: str
    snr_db: float | None = None
    band_hz: tuple[float, float] | None = None
    kilobits_a_second: float | None = None


CLEAN = Condition(UNPROCESSED, "clean")
# The study's listeners scored clean speech lower than the IETF draft's did, so both count.
CLEAN_IN_STUDY = Condition(UNPROCESSED, "clean, in the study")
OPUS_9 = Condition(CODEC, "Opus 9 kb/s", kilobits_a_second=9)
OPUS_6 = Condition(CODEC, "Opus 6 kb/s", kilobits_a_second=6)
MCADAMS = Condition(ANONYMIZER, "McAdams")


def as_heard(data: Path, condition: Condition, filename: str) -> Samples:
    """A recording in a condition, at the level that `take-the-test` gives to every recording."""
    samples = damaged(data, condition, filename)
    return samples * np.float32(10 ** ((DEFAULT_LEVEL_DBFS - active_level_dbfs(samples)) / 20))


def damaged(data: Path, condition: Condition, filename: str) -> Samples:
    clean = _read(data / "rhyme/words" / filename)
    generator = np.random.default_rng(zlib.crc32(f"{condition.name} {filename}".encode()))
    if condition == MCADAMS:
        return anonymize(clean, generator.uniform(*ALPHA_RANGE))
    if condition.kilobits_a_second:
        return through_opus(clean, condition.kilobits_a_second)
    if condition.snr_db is None:
        return clean
    if condition.kind == SPEECH_SHAPED:
        recording = _read(data / "noise/speech_shaped.flac")
        start = generator.integers(len(recording) - len(clean))
        noise = recording[start : start + len(clean)]
        gain = 10 ** ((active_level_dbfs(clean) - condition.snr_db) / 20) / noise.std()
        return (clean + gain * noise).astype(np.float32)

    noisy = in_white_noise(clean, condition.snr_db, generator)
    if condition.band_hz is None:
        return noisy
    if condition.kind == BAND_PASS:  # Miller and Nicely filtered the speech and the noise together
        band = signal.butter(4, condition.band_hz, "bandpass", fs=SAMPLE_RATE, output="sos")
        return signal.sosfiltfilt(band, noisy).astype(np.float32)
    low_pass = signal.ellip(6, 2, 60, condition.band_hz[1], fs=SAMPLE_RATE, output="sos")
    return (signal.sosfilt(low_pass, clean) + noisy - clean).astype(np.float32)


def read_trials(data: Path, talkers: tuple[str, ...] = TALKERS) -> pd.DataFrame:
    """A row for each trial in each `condition`, with the score of `listeners` on the like of it.

    In noise, that is their score on the trial's two consonants, and trials on other consonants are
    left out. Without noise it is their overall score, and `listeners_by_feature` has the study's.
    """
    rhyme = pd.read_csv(data / "rhyme/test_design.csv", keep_default_na=False)
    rhyme = rhyme[rhyme["speaker_id"].isin(talkers)]
    drt = pd.read_csv(data / "listeners/opus_drt.csv", index_col="condition")["drt"] / 100
    study = published_points(Level.ALL).set_index("condition")["human"]
    overall = {
        CLEAN: drt["clean"],
        CLEAN_IN_STUDY: study["clean"],
        OPUS_9: drt["opus-1.5.2 9kbps"],
        OPUS_6: drt["opus-1.5.2 6kbps"],
        MCADAMS: study["B2_mcadams"],
    }
    parts = []
    for condition, score in overall.items():
        by_feature = rhyme["feature"].map(_study_by_feature(condition)).astype(float)
        parts.append(rhyme.assign(condition=condition, listeners=score, by_feature=by_feature))
    in_noise = uiuc_scores(data / "listeners/uiuc_two_way.csv")
    in_noise |= miller_nicely_scores(data / "listeners/consonant_confusions.csv")
    for condition, scores in in_noise.items():
        known = rhyme.join(scores.rename("listeners"), on=CONSONANTS, how="inner")
        parts.append(known.assign(condition=condition, by_feature=known["listeners"]))

    trials = pd.concat(parts, ignore_index=True)
    words = zip(trials["target"], trials["alternative"], strict=True)
    trials["pair"] = ["/".join(sorted(pair)) for pair in words]
    trials = trials.rename(columns={"by_feature": "listeners_by_feature"})
    about_words = ["filename", "target", "alternative", "pair", "feature"]
    return trials[["condition", *about_words, "listeners", "listeners_by_feature"]]


def _study_by_feature(condition: Condition) -> dict[str, float]:
    """The score of the study's listeners on each feature. Empty if they did not hear the like."""
    name = {CLEAN_IN_STUDY: "clean", MCADAMS: "B2_mcadams"}.get(condition)
    points = published_points(Level.FEATURE)
    own = points[points["condition"] == name]
    return dict(zip(own["feature"].str.lower(), own["human"], strict=True))


def uiuc_scores(path: Path) -> dict[Condition, pd.Series]:
    """The two-way scores of the UIUC database, by the consonant spoken and its alternative."""
    table = pd.read_csv(path).query("snr_db != 'quiet' and experiment != 'CV06WN'")
    table["snr_db"] = table["snr_db"].astype(int)
    found = {}
    for (noise, snr_db, cutoff), rows in table.groupby(
        ["noise", "snr_db", "low_pass_hz"], dropna=False
    ):
        if len(rows) < FEWEST_CONTRASTS or cutoff >= SAMPLE_RATE / 2:
            continue
        if cutoff > 0:
            condition = Condition(LOW_PASS, f"low-pass {cutoff:.0f} Hz", snr_db, (0, cutoff))
        else:
            kind = WHITE if noise == "white" else SPEECH_SHAPED
            condition = Condition(kind, f"{noise} {snr_db} dB", snr_db)
        found[condition] = rows.set_index(["spoken", "alternative"])["score"]
    return found


def miller_nicely_scores(path: Path) -> dict[Condition, pd.Series]:
    """Two-way scores from their counts of confusions, by the constant-ratio rule."""
    # The rows without a band repeat an experiment of the UIUC database.
    counts = pd.read_csv(path).dropna(subset="high_hz")
    found = {}
    for (snr_db, low, high), rows in counts.groupby(["snr_db", "low_hz", "high_hz"]):
        table = rows.pivot(index="spoken", columns="heard", values="count")
        right = pd.Series(np.diag(table), table.index)
        scores = table.rsub(right, axis=0) / table.add(right, axis=0)
        name = f"{low:.0f} to {high:.0f} Hz, {snr_db} dB"
        found[Condition(BAND_PASS, name, snr_db, (low, high))] = scores.stack()
    return found


@cache
def _read(path: Path) -> Samples:
    return soundfile.read(path, dtype="float32")[0]
