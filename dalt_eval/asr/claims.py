"""Which questions this process answers next. Ranks claim them as they go, and never talk."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched

from dalt_eval.answers.plan import Question
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.batches import by_clip
from dalt_eval.base.audio import Samples

CLIPS_A_PIECE = 128  # two batches on a GPU


def claim_work(
    questions: Mapping[str, Sequence[Question | None]],
    samples: Mapping[str, Samples],
    workspace: Workspace,
) -> Iterator[tuple[str, list[Question]]]:
    """Pieces of unanswered questions with their model, each ours until the next is asked for.

    Loading is dear, so a rank first takes models that nobody has, and then helps with the others.
    Last it waits for each piece that another holds, and takes it over if that rank died.
    """
    pieces = {m: _pieces(asked, samples, workspace.rank.count) for m, asked in questions.items()}

    def unanswered(piece: list[Question]) -> list[Question]:
        stored = workspace.answers()
        return [question for question in piece if question.key not in stored]

    def of(model: str, wait: bool) -> Iterator[tuple[str, list[Question]]]:
        for piece in filter(unanswered, pieces[model]):
            with workspace.claim(f"piece-{piece[0].key.hex()}", wait=wait) as is_ours:
                if is_ours and (left := unanswered(piece)):
                    yield model, left

    for model in pieces:
        with workspace.claim(f"model-{pieces[model][0][0].key.hex()}") as is_ours:
            yield from of(model, wait=False) if is_ours else ()
    for wait in (False, True):
        for model in pieces:
            yield from of(model, wait)


def _pieces(
    questions: Sequence[Question | None], samples: Mapping[str, Samples], n_ranks: int
) -> list[list[Question]]:
    """Every rank cuts alike. A lone process takes a model whole."""
    clips = by_clip(list({q.key: q for q in questions if q}.values()), samples)
    size = len(clips) if n_ranks == 1 else min(CLIPS_A_PIECE, math.ceil(len(clips) / n_ranks))
    return [[q for clip in piece for q in clip] for piece in batched(clips, size)]
