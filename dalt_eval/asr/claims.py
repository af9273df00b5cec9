"""Which questions this process answers next. Ranks claim them as they go, and never talk."""

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

from dalt_eval.answers.plan import Plan, Question
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.batches import by_clip
from dalt_eval.base.audio import Samples

CLIPS_A_PIECE = 128  # two batches on a GPU


class Piece(NamedTuple):
    model: str
    workspace: Workspace
    questions: list[Question]

    def unanswered(self) -> "Piece":
        stored = self.workspace.answers()
        return self._replace(questions=[q for q in self.questions if q.key not in stored])


def claim_work(
    models: Sequence[str], plans: Mapping[Workspace, Plan], samples: Mapping[str, Samples]
) -> Generator[Piece]:
    """Pieces of unanswered questions, each ours until the next is asked for.

    Loading is dear, so a rank first takes models that nobody has, and then helps with the others.
    Last it waits for each piece that another holds, and takes it over if that rank died.
    """
    pieces = {model: list(_pieces(model, plans, samples)) for model in models}

    def of(model: str, wait: bool) -> Iterator[Piece]:
        for piece in (piece for piece in pieces[model] if piece.unanswered().questions):
            name = f"piece-{piece.questions[0].key.hex()}"
            with piece.workspace.claim(name, wait=wait) as is_ours:
                if is_ours and (left := piece.unanswered()).questions:
                    yield left

    for model, (first, *_) in pieces.items():
        with first.workspace.claim(f"model-{first.questions[0].key.hex()}") as is_ours:
            yield from of(model, wait=False) if is_ours else ()
    for wait in (False, True):
        for model in models:
            yield from of(model, wait)


def _pieces(
    model: str, plans: Mapping[Workspace, Plan], samples: Mapping[str, Samples]
) -> Iterator[Piece]:
    """Every rank cuts alike. A lone process takes a system whole."""
    for workspace, plan in plans.items():
        clips = by_clip(plan.to_ask(model), samples)
        n_ranks = workspace.rank.count
        size = len(clips) if n_ranks == 1 else min(CLIPS_A_PIECE, math.ceil(len(clips) / n_ranks))
        for piece in batched(clips, max(size, 1)):
            yield Piece(model, workspace, [question for clip in piece for question in clip])
