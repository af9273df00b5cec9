"""Putting questions to one loaded model, in batches."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from backends.contract import Backend, Request
from dalt_eval.answers.decision import Answer, decide
from dalt_eval.answers.plan import Question
from dalt_eval.base.audio import SAMPLE_RATE, Samples
from dalt_eval.base.choices import Scoring
from dalt_eval.base.errors import DaltError

SECONDS_PER_PLACE = 4  # a longer clip takes several places in a batch


def ask(
    backend: Backend,
    model: str,
    questions: Sequence[Question],
    samples: Mapping[str, Samples],
    *,
    scoring: Scoring,
    batch_size: int,
) -> Iterator[dict[bytes, Answer]]:
    """The answers, a batch at a time. A recording is heard once, however many trials it serves."""
    from backends.hardware import free_memory, is_out_of_memory, own_precision

    waiting = by_clip(questions, samples)
    while waiting:
        places = max(len(samples[waiting[0][0].audio_digest]) / SAMPLE_RATE / SECONDS_PER_PLACE, 1)
        batch = waiting[: max(int(batch_size / places), 1)]
        try:
            with own_precision():
                answers = _answer(backend, model, batch, samples, scoring)
        except (RuntimeError, MemoryError) as error:
            # The CPU's allocator and cuBLAS raise no class of their own, so try a smaller batch.
            if len(batch) == 1 and is_out_of_memory(error):
                raise out_of_memory(model) from error
            if len(batch) == 1:
                cause = str(error).strip().partition("\n")[0]
                raise DaltError(
                    f"{model} fails even on one clip ({cause}). Check it with `dalt doctor`. "
                    "The answers so far are saved."
                ) from error
            batch_size, answers = math.ceil(len(batch) // 2 * places), {}
        if answers:
            yield answers
            del waiting[: len(batch)]
        else:
            free_memory()  # only now: the exception held the batch's tensors


def by_clip(questions: Sequence[Question], samples: Mapping[str, Samples]) -> list[list[Question]]:
    """Longest first, so that memory runs out at the start. A resumed run forms the same batches."""
    groups = defaultdict(list)
    for question in questions:
        groups[question.audio_digest].append(question)
    return [groups[d] for d in sorted(groups, key=lambda digest: (-len(samples[digest]), digest))]


def out_of_memory(model: str) -> DaltError:
    return DaltError(
        f"{model} does not fit in memory, even one clip at a time. Free the device, or choose "
        "another with `--device`. The answers so far are saved."
    )


def _answer(
    backend: Backend,
    model: str,
    groups: Sequence[Sequence[Question]],
    samples: Mapping[str, Samples],
    scoring: Scoring,
) -> dict[bytes, Answer]:
    requests = [
        Request(
            samples[group[0].audio_digest],
            tuple(sorted({text for q in group for text in (q.target, q.alternative)})),
        )
        for group in groups
    ]
    answers = {}
    for group, request, scores in zip(groups, requests, backend.score(requests), strict=True):
        if not all(math.isfinite(sum(score.log_probs)) for score in scores if score):
            raise DaltError(
                f"{model} gave probabilities that are not numbers, for {group[0].target!r}. "
                "Try `--dtype float32`, and check the model with `dalt doctor`."
            )
        by_text = dict(zip(request.texts, scores, strict=True))
        for question in group:
            pair = by_text[question.target], by_text[question.alternative]
            answers[question.key] = decide(*pair, scoring)
    return answers
