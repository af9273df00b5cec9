"""Draw words and short phrases at random from the aligned speech that `corpora.prepare` wrote."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import soxr

from dalt_backends.contract import SAMPLE_RATE, Samples
from dalt_backends.english import CONSONANTS, VOWELS, Phones

MS = SAMPLE_RATE // 1000
# Words that were said alone are most like the test's, so they are drawn more often.
CORPUS_WEIGHTS = {"eccc": 3.0, "an4": 2.0, "commands": 1.0, "arctic": 0.7, "librispeech": 1.0}
# Speech is sped up or slowed down within this range, which imitates other talkers.
SPEEDS = (0.86, 1.14)


@dataclass(frozen=True)
class Speech:
    samples: Samples
    phones: Phones
    is_one_word: bool


class SpeechSource:
    def __init__(self, work: Path, generator: np.random.Generator) -> None:
        self.generator = generator
        self.pcm = np.fromfile(work / "speech.pcm", np.int16)
        table = pd.read_csv(work / "words.csv", keep_default_na=False, dtype={"talker": str})
        table["phones"] = table["phones"].str.split().map(tuple)
        self.words = list(table.itertuples())
        self.lengths = (table["end"] - table["start"]).to_numpy()
        self.weights = _word_weights(table)
        self.in_sentences = np.flatnonzero(~table["corpus"].isin(["eccc", "commands"]))

    def word_chances(self, shortest: int, longest: int) -> np.ndarray:
        """The weight of each word, or 0 if its length in samples is outside these limits."""
        return self.weights * (self.lengths > shortest) * (self.lengths <= longest)

    def word(self, index: int, room: int) -> Speech:
        """One word, at a random speed at which it is at most `room` samples long."""
        word = self.words[index]
        return Speech(self._cut(index, index, room), word.phones, is_one_word=True)

    def phrase(self, room: int) -> Speech:
        """As many words in a row as fit in `room` samples, from a random place."""
        first = last = self.generator.choice(self.in_sentences)
        while self.lengths[first] > room:
            first = last = self.generator.choice(self.in_sentences)
        start = self.words[first]
        for following in self.words[first + 1 : first + 40]:
            if following.utterance != start.utterance or following.end - start.start > room:
                break
            last += 1
        phones = tuple(phone for word in self.words[first : last + 1] for phone in word.phones)
        return Speech(self._cut(first, last, room), phones, is_one_word=False)

    def voice(self, length: int) -> Samples:
        """Running speech from anywhere, to serve as a background voice."""
        start = self.words[self.generator.choice(self.in_sentences)].start
        start = min(start, len(self.pcm) - length)
        return self.pcm[start : start + length].astype(np.float32)

    def _cut(self, first: int, last: int, room: int) -> Samples:
        """Cut close to neighbouring words, but keep some of a pause, which may hold a release."""
        head, tail = self.words[first], self.words[last]
        previous_end = self.words[first - 1].end if first else 0
        next_start = self.words[last + 1].start if last + 1 < len(self.words) else len(self.pcm)
        before = min(head.start - previous_end, self.generator.integers(80 * MS))
        after = min(next_start - tail.end, self.generator.integers(30 * MS, 120 * MS))
        start = head.start - before - self.generator.integers(-5 * MS, 12 * MS)
        end = tail.end + after + self.generator.integers(-5 * MS, 12 * MS)
        start, end = max(start, head.utterance_start), min(end, tail.utterance_end)
        samples = self.pcm[start:end].astype(np.float32)

        fade = np.linspace(0, 1, self.generator.integers(2 * MS, 8 * MS), dtype=np.float32)
        samples[: len(fade)] *= fade
        samples[-len(fade) :] *= fade[::-1]
        speed = max(self.generator.uniform(*SPEEDS), len(samples) / room)
        return soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE, quality="MQ")[:room]


def _word_weights(words: pd.DataFrame) -> np.ndarray:
    """Favour short words said slowly or beside a pause, rare words and rare consonants.

    If common words were drawn as often as they are said, the model would guess them in noise.
    """
    n_phones = words["phones"].map(len)
    n_syllables = words["phones"].map(lambda phones: sum(phone in VOWELS for phone in phones))
    seconds = (words["end"] - words["start"]) / SAMPLE_RATE
    slowness = (seconds / (0.17 + 0.07 * n_phones)).clip(upper=1.1)
    is_usable = (seconds > 0.17) & (slowness > 0.45) & (n_phones > 1)
    pause_before = words["start"] != words["end"].shift(1)
    pause_after = words["end"] != words["start"].shift(-1)

    weights = is_usable * slowness**3 * 0.45 ** (n_syllables - 1)
    weights *= (1 + 0.5 * pause_before + pause_after) * words["corpus"].map(CORPUS_WEIGHTS)
    total_of_word = weights.groupby(words["phones"]).transform("sum")
    weights /= (1 + total_of_word / 15) ** 0.7
    for edge in (words["phones"].str[0], words["phones"].str[-1]):
        share = weights.groupby(edge).transform("sum") / weights.sum()
        weights *= ((0.04 / share) ** 0.45).clip(upper=2.5).where(edge.isin(CONSONANTS), 0.7)
    return weights.to_numpy()
