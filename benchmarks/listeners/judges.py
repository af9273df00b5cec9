"""What scores the trials: a model under each scoring rule, ESTOI, and the measure of masking.

Each function takes the trials of one condition and its `clips` by file name.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import batched

import numpy as np
import pandas as pd

from dalt_backends.checkpoint import download
from dalt_backends.contract import Backend, Options, Request, TextScore
from dalt_backends.spelling import spell, spell_both_ways
from dalt_eval.answers.decision import Answer, NullSound, acoustic_score, decide
from dalt_eval.api import Panel
from dalt_eval.base.audio import SAMPLE_RATE, Samples
from dalt_eval.base.choices import Scoring
from dalt_eval.base.errors import Problems
from dalt_eval.base.noise import snr_db
from dalt_eval.scores.ear_mapping import expected_votes

BATCH_SIZE = 16

type Clips = Mapping[str, Samples]
# What a model has heard in one clip is its score for each text.
type Heard = dict[str, TextScore | None]


class Examinee:
    """A model. Whisper takes its fast path, without the exact second pass on close calls."""

    def __init__(self, model: str, words: list[str]) -> None:
        self.panel, problems = Panel(model), Problems()
        found = self.panel.locate(problems)
        problems.raise_any()
        self.checkpoint = download(found[0])
        phrases = [("", word) for word in words]
        by_rule = {
            Scoring.PUBLISHED: zip(
                spell(self.checkpoint, phrases, language="en", as_published=True)
            ),
            Scoring.POSTERIOR: zip(
                spell(self.checkpoint, phrases, language="en", as_published=False)
            ),
            Scoring.ACOUSTIC: spell_both_ways(self.checkpoint, phrases, language="en"),
        }
        self.texts = {rule: dict(zip(words, own, strict=True)) for rule, own in by_rule.items()}

    @cached_property
    def backend(self) -> Backend:
        dtype = self.panel.best_dtype(self.checkpoint)
        return self.panel.load(self.checkpoint, Options(self.panel.device, dtype, fast=True))

    @cached_property
    def on_null_sound(self) -> Heard:
        """The score of every text of the acoustic rule when there is no word to hear."""
        heard: Heard = {}
        texts = sorted({text for own in self.texts[Scoring.ACOUSTIC].values() for text in own})
        for part in batched(texts, 100):
            (scores,) = self.backend.score([Request(NullSound().samples, part, exact=True)])
            heard.update(zip(part, scores, strict=True))
        return heard

    def answers(self, trials: pd.DataFrame, clips: Clips) -> pd.DataFrame:
        """The votes under each rule, and the `expected` vote under the published one.

        One pass over a clip serves all its trials and all the rules.
        """
        heard = self._hear(trials, clips)
        asked = trials[["filename", "target", "alternative"]].to_numpy()
        table = pd.DataFrame(index=trials.index)
        for rule in Scoring:
            answers = [self._answer(rule, heard[name], *words) for name, *words in asked]
            own = pd.DataFrame([(one.vote, one.log_odds) for one in answers], trials.index)
            own.columns = ["vote", "log_odds"]
            table[str(rule)] = own["vote"]
            if rule == Scoring.PUBLISHED:
                table["expected"] = expected_votes(own)
        return table

    def _hear(self, trials: pd.DataFrame, clips: Clips) -> dict[str, Heard]:
        requests = {}
        for name, own in trials.groupby("filename"):
            words = {*own["target"], *own["alternative"]}
            texts = {text for rule in Scoring for word in words for text in self.texts[rule][word]}
            requests[name] = Request(clips[name], tuple(sorted(texts)))
        heard = {}
        for names in batched(sorted(requests, key=lambda name: len(clips[name])), BATCH_SIZE):
            scores = self.backend.score([requests[name] for name in names])
            for name, own_scores in zip(names, scores, strict=True):
                heard[name] = dict(zip(requests[name].texts, own_scores, strict=True))
        return heard

    def _answer(self, rule: Scoring, heard: Heard, target: str, alternative: str) -> Answer:
        def score(word: str) -> TextScore | None:
            texts = self.texts[rule][word]
            if rule != Scoring.ACOUSTIC or self.checkpoint.family.is_ctc:
                return heard[texts[0]]
            on_null_sound = [self.on_null_sound[text] for text in texts]
            return acoustic_score([heard[text] for text in texts], on_null_sound)

        return decide(score(target), score(alternative), rule)


def estoi(trials: pd.DataFrame, clips: Clips, clean: Clips) -> pd.Series:
    """Of each pair's recordings joined together, since one word is shorter than ESTOI's window."""
    from pystoi import stoi

    def of_pair(filenames: pd.Series) -> float:
        names = filenames.unique()
        heard = [clips[name] for name in names]
        # Opus may lose a clip's last few samples.
        originals = [clean[name][: len(clips[name])] for name in names]
        return stoi(np.concatenate(originals), np.concatenate(heard), SAMPLE_RATE, extended=True)

    return trials.groupby("pair")["filename"].transform(of_pair).astype(float)


def masking(trials: pd.DataFrame, clips: Clips) -> pd.Series:
    return trials["filename"].map({name: snr_db(samples) for name, samples in clips.items()})
