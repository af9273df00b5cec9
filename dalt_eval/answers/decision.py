"""The scoring rules: from the log-probabilities of two candidates to an answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dalt_backends.contract import SAMPLE_RATE, Samples, TextScore
from dalt_eval.base.choices import Scoring


@dataclass(frozen=True)
class Answer:
    vote: int  # +1 for the target, -1 for the alternative, 0 for chance
    log_odds: float  # of the chosen word; a probability would round the surest answers to 1
    scores: tuple[TextScore | None, ...] = field(default=(), compare=False)  # its evidence


CHANCE = Answer(0, 0.0)


@dataclass(frozen=True)
class NullSound:
    """White noise, in which a model can hear no word, and so shows which it likes.

    Digital silence would do as well, but some feature extractors divide by its variance.
    """

    seconds: float = 1.5
    level_dbfs: float = -70.0

    @property
    def samples(self) -> Samples:
        generator = np.random.RandomState(0)  # the one whose numbers no numpy release changes
        noise = generator.standard_normal(round(self.seconds * SAMPLE_RATE))
        return (noise * 10 ** (self.level_dbfs / 20)).astype(np.float32)


def acoustic_score(
    heard: Sequence[TextScore | None], prior: Sequence[TextScore]
) -> TextScore | None:
    """How much likelier a clip makes a word, in any of its spellings, than the null sound does."""
    if not (scores := [score for score in heard if score]):
        return None
    on_clip, on_null = (np.logaddexp.reduce([*map(_total, texts)]) for texts in (scores, prior))
    return TextScore(scores[0].tokens, (float(on_clip - on_null),), error=scores[0].error)


def decide(target: TextScore | None, alternative: TextScore | None, scoring: Scoring) -> Answer:
    """A clip too short for either text says nothing about the pair, and neither does a tie."""
    if target is None or alternative is None:
        return Answer(0, 0.0, (target, alternative))
    if scoring != Scoring.PUBLISHED:
        margin = log_odds = _total(target) - _total(alternative)
    else:
        # Beam search ranks by the mean per token. The study reads its probability where the texts
        # part, and gives it to the winner even when that token favoured the loser.
        margin = _mean(target) - _mean(alternative)
        log_odds = margin if target.is_ctc else _at_fork(target, alternative)
    vote = (margin > 0) - (margin < 0)
    return Answer(vote, abs(vote * log_odds), (target, alternative))


def is_close_call(answer: Answer, scoring: Scoring) -> bool:
    """Whether the error of approximate scores could have turned the answer."""
    target, alternative = answer.scores
    if not (target and target.error):
        return False
    moved = (replace(target, log_probs=(*target.log_probs, s * target.error)) for s in (-1, 1))
    return len({decide(score, alternative, scoring).vote for score in moved}) > 1


def _total(text: TextScore) -> float:
    return math.fsum(text.log_probs)


def _mean(text: TextScore) -> float:
    return _total(text) / len(text.tokens)


def _at_fork(first: TextScore, second: TextScore) -> float:
    """Both end with the end-of-text token, so they part even where one word begins the other."""
    steps = zip(first.tokens, second.tokens, first.log_probs, second.log_probs, strict=False)
    return next((a - b for token_a, token_b, a, b in steps if token_a != token_b), 0.0)
