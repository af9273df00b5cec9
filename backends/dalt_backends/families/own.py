"""The family for a user's own Python object, which scores texts itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from dalt_backends.contract import Backend, Checkpoint, Family, Options, Request, Samples, TextScore
from dalt_backends.errors import BackendError


@runtime_checkable
class Scorer(Protocol):
    """The interface that a user's own Python model needs in order to take the test."""

    name: str

    def score(self, samples: Samples, texts: Sequence[str]) -> Sequence[float]:
        """Return the log-probability of each candidate text, given the audio clip."""
        ...


class OwnFamily(Family):
    def load(self, checkpoint: Checkpoint, options: Options) -> Backend:
        return _ScorerBackend(checkpoint.user_object)


@dataclass(frozen=True)
class _ScorerBackend:
    """Adapts a user's `Scorer`, which takes one clip at a time, to the `Backend` protocol."""

    scorer: Scorer

    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        return [self._score(request) for request in requests]

    def _score(self, request: Request) -> list[TextScore | None]:
        # The user's code gets a copy of the clip, so that it cannot change what other models hear.
        given = self.scorer.score(request.samples.copy(), list(request.texts))
        try:
            totals = [float(total) for total, _ in zip(given, request.texts, strict=True)]
        except (TypeError, ValueError) as error:
            raise BackendError(
                f"The `score` of {self.scorer.name} must give one number for each text. "
                f"For {len(request.texts)} texts it gave {given!r:.80}."
            ) from error
        if all(total == -math.inf for total in totals):
            return [None] * len(totals)
        # A score of minus infinity becomes a very low number, because stored scores must be finite.
        return [TextScore((0,), (max(total, -1e9),), is_ctc=True) for total in totals]


FAMILY = OwnFamily("own", capitalises=False, uses_transformers=False)
