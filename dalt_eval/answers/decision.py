"""The scoring rules: from the log-probabilities of two candidates to an answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import assert_never

import numpy as np

from dalt_backends.contract import SAMPLE_RATE, Samples, TextScore
from dalt_eval.base.choices import Scoring


@dataclass(slots=True)
class Answer:
    vote: int  # +1 for the target, -1 for the alternative, 0 for chance
    # The confidence in the chosen word is kept as log-odds, since a probability would round to 1.
    log_odds: float
    # The scores of the target and the alternative, from which the vote was made.
    scores: tuple[TextScore | None, ...] = field(default=(), compare=False)


CHANCE = Answer(0, 0.0)


@dataclass(frozen=True)
class NullSound:
    """Faint white noise. A model can hear no word in it, so its scores show which words it prefers.

    Digital silence would do as well, but some feature extractors divide by its variance.
    """

    seconds: float = 1.5
    level_dbfs: float = -70.0

    @property
    def samples(self) -> Samples:
        # RandomState gives the same random numbers in every release of numpy.
        generator = np.random.RandomState(0)
        noise = generator.standard_normal(round(self.seconds * SAMPLE_RATE))
        return (noise * 10 ** (self.level_dbfs / 20)).astype(np.float32)


def acoustic_score(
    heard: Sequence[TextScore | None], prior: Sequence[TextScore]
) -> TextScore | None:
    """How much likelier a clip makes a word, in any of its spellings, than the null sound does."""
    scores = [score for score in heard if score]
    if not scores:
        return None
    on_clip = np.logaddexp.reduce([_total(score) for score in scores])
    on_null = np.logaddexp.reduce([_total(score) for score in prior])
    return TextScore(scores[0].tokens, (float(on_clip - on_null),), error=scores[0].error)


def decide(target: TextScore | None, alternative: TextScore | None, scoring: Scoring) -> Answer:
    """Choose a word by the scoring rule. A tie, or a clip too short for a word, is chance."""
    if target is None or alternative is None:
        return Answer(0, 0.0, (target, alternative))
    # Each rule gives the target's lead, whose sign is the vote, and the log-odds of the answer.
    match scoring:
        case Scoring.PUBLISHED:
            # The study's beam search picks the word with the higher mean log-probability per token.
            # Its probability comes from the first token at which the two words differ, and goes to
            # the winner even where that token favoured the loser.
            lead = _mean(target) - _mean(alternative)
            log_odds = lead if target.is_ctc else _at_first_difference(target, alternative)
        case Scoring.POSTERIOR | Scoring.ACOUSTIC:
            # Both rules compare total log-probabilities. `acoustic_score` has already corrected the
            # acoustic rule's.
            lead = log_odds = _total(target) - _total(alternative)
        case _:
            assert_never(scoring)
    vote = (lead > 0) - (lead < 0)
    return Answer(vote, abs(log_odds) if vote else 0.0, (target, alternative))


def is_close_call(answer: Answer, scoring: Scoring) -> bool:
    """Whether the error of approximate scores could have turned the answer."""
    target, alternative = answer.scores
    if not (target and target.error):
        return False
    lowest = replace(target, log_probs=(*target.log_probs, -target.error))
    highest = replace(target, log_probs=(*target.log_probs, target.error))
    return decide(lowest, alternative, scoring).vote != decide(highest, alternative, scoring).vote


def _total(text: TextScore) -> float:
    return math.fsum(text.log_probs)


def _mean(text: TextScore) -> float:
    return _total(text) / len(text.tokens)


def _at_first_difference(first: TextScore, second: TextScore) -> float:
    """The first text's lead at the first token where the two differ.

    Both end with the end-of-text token, so they differ even if one word begins the other.
    """
    for step, (token, other) in enumerate(zip(first.tokens, second.tokens, strict=False)):
        if token != other:
            return first.log_probs[step] - second.log_probs[step]
    return 0.0
