"""The two scoring rules: from the log-probabilities of two candidates to an answer."""

import math
from dataclasses import dataclass, field

from backends.contract import TextScore
from dalt_eval.base.choices import Scoring


@dataclass(frozen=True)
class Answer:
    vote: int  # +1 for the target, -1 for the alternative, 0 for chance
    log_odds: float  # of the chosen word; a probability would round the surest answers to 1
    scores: tuple[TextScore | None, ...] = field(default=(), compare=False)  # its evidence


CHANCE = Answer(0, 0.0)


def decide(target: TextScore | None, alternative: TextScore | None, scoring: Scoring) -> Answer:
    """A clip too short for either text says nothing about the pair, and neither does a tie."""
    if target is None or alternative is None:
        return Answer(0, 0.0, (target, alternative))
    if scoring == Scoring.POSTERIOR:
        margin = log_odds = math.fsum(target.log_probs) - math.fsum(alternative.log_probs)
    else:
        # Beam search ranks by the mean per token. The study reads its probability where the texts
        # part, and gives it to the winner even when that token favoured the loser.
        margin = _mean(target) - _mean(alternative)
        log_odds = margin if target.is_ctc else _at_fork(target, alternative)
    vote = (margin > 0) - (margin < 0)
    return Answer(vote, abs(vote * log_odds), (target, alternative))


def _mean(text: TextScore) -> float:
    return math.fsum(text.log_probs) / len(text.tokens)


def _at_fork(first: TextScore, second: TextScore) -> float:
    """Both end with the end-of-text token, so they part even where one word begins the other."""
    steps = zip(first.tokens, second.tokens, first.log_probs, second.log_probs, strict=False)
    return next((a - b for token_a, token_b, a, b in steps if token_a != token_b), 0.0)
