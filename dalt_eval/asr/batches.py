"""Putting questions to one loaded model, in batches."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, groupby, islice

from dalt_backends.contract import Backend, Request, TextScore
from dalt_eval.answers.decision import Answer, acoustic_score, decide, is_close_call
from dalt_eval.answers.plan import ModelUse, Question, Texts
from dalt_eval.base.audio import SAMPLE_RATE, Samples
from dalt_eval.base.choices import Scoring
from dalt_eval.base.errors import DaltError

# A batch has `batch_size` slots, and a clip takes one slot for each this many seconds.
SECONDS_PER_SLOT = 4
# The most bytes of text that are scored in one pass over the null sound, to limit memory.
PRIOR_BYTES = 1_000

type Scores = dict[str, TextScore | None]  # one clip's score for each text


class OutOfMemory(DaltError):
    def __init__(self, model: str) -> None:
        super().__init__(
            f"{model} does not fit in memory, even one clip at a time. Free the device, or choose "
            "another with `--device`. The answers so far are saved."
        )


def longest_first(questions: Iterable[Question], lengths: Mapping[str, int]) -> list[Question]:
    """Order questions by the length of their clips, so that memory runs out at the start.

    The order is the same on every run, so a resumed run forms the same batches.
    """
    return sorted(questions, key=lambda q: (-lengths[q.audio_digest], q.audio_digest))


def ask(
    backend: Backend,
    model: str,
    questions: Iterable[Question],
    samples: Mapping[str, Samples],
    *,
    scoring: Scoring,
    prior: Mapping[str, TextScore] | None = None,
    batch_size: int,
) -> Iterator[dict[bytes, Answer]]:
    """Yield the answers by their keys, a batch at a time.

    Questions on one clip that come together share one pass of the model. Where the approximate
    scores of `--fast` make a close call, the clip is heard again exactly.
    """

    def hear(asked: Iterable[Question], *, exact: bool) -> Iterator[dict[Question, Answer]]:
        in_flight: deque[list[Question]] = deque()  # the questions of each clip that awaits scores

        def requests() -> Iterator[Request]:
            for digest, of_clip in groupby(asked, key=lambda question: question.audio_digest):
                in_flight.append(list(of_clip))
                texts = {text for q in in_flight[-1] for text in q.target + q.alternative}
                yield Request(samples[digest], tuple(sorted(texts)), exact)

        for batch in score_in_batches(backend, model, requests(), batch_size):
            answers = {}
            for scores in batch:
                for question in in_flight.popleft():
                    answers[question] = answer_to(question, scores, prior, scoring)
            yield answers

    for answers in hear(questions, exact=False):
        close_calls = [q for q, found in answers.items() if is_close_call(found, scoring)]
        for exact_answers in hear(close_calls, exact=True):
            answers |= exact_answers
        yield {question.key: found for question, found in answers.items()}


def answer_to(
    question: Question, heard: Scores, prior: Mapping[str, TextScore] | None, scoring: Scoring
) -> Answer:
    def word_score(texts: Texts) -> TextScore | None:
        if not prior:
            return heard[texts[0]]
        return acoustic_score([heard[text] for text in texts], [prior[text] for text in texts])

    return decide(word_score(question.target), word_score(question.alternative), scoring)


def hear_prior(backend: Backend, model: ModelUse) -> dict[str, TextScore]:
    """A model's score for each text on the null sound, if the scoring rule needs that.

    All texts are scored even in a resumed run, so that its batches round as the first run's did.
    """
    if not model.null_sound:
        return {}
    texts = sorted({text for spelt in model.spellings.values() for text in spelt})
    n_at_once = math.ceil(PRIOR_BYTES / max(len(text.encode()) for text in texts))
    sound = model.null_sound.samples
    requests = [Request(sound, part, exact=True) for part in batched(texts, n_at_once)]
    prior: dict[str, TextScore] = {}
    for (scores,) in score_in_batches(backend, model.name, requests, batch_size=1):
        prior |= {text: score for text, score in scores.items() if score}
    if len(prior) < len(texts):
        raise DaltError(
            f"{model.name} gives no probabilities on faint noise, which the acoustic rule needs. "
            "Use `--scoring posterior`."
        )
    return prior


def score_in_batches(
    backend: Backend, model: str, requests: Iterable[Request], batch_size: int
) -> Iterator[list[Scores]]:
    """Score the requests in the order given. If a batch fails, go on with batches half its size."""
    from dalt_backends.hardware import free_memory, is_out_of_memory, stated_precision

    upcoming = iter(requests)
    waiting = list(islice(upcoming, batch_size))
    while waiting:
        longest_seconds = max(len(request.samples) for request in waiting) / SAMPLE_RATE
        slots_a_clip = max(longest_seconds / SECONDS_PER_SLOT, 1)
        batch = waiting[: max(int(batch_size / slots_a_clip), 1)]
        try:
            with stated_precision():
                found = backend.score(batch)
        except (RuntimeError, MemoryError) as error:
            # The CPU's allocator and cuBLAS report a lack of memory as a plain RuntimeError,
            # so any such error gets another try with a smaller batch.
            if len(batch) == 1 and is_out_of_memory(error):
                raise OutOfMemory(model) from error
            if len(batch) == 1:
                cause = str(error).strip().partition("\n")[0]
                raise DaltError(
                    f"{model} fails even on one clip ({cause}). Check it with `dalt doctor`. "
                    "The answers so far are saved."
                ) from error
            half_as_many = len(batch) // 2
            batch_size = math.ceil(half_as_many * slots_a_clip)
            found = None
        if found is None:
            # Memory is freed only after the handler, because the exception held the batch's
            # tensors.
            free_memory()
            continue
        yield [
            _checked(model, request, scores) for request, scores in zip(batch, found, strict=True)
        ]
        del waiting[: len(batch)]
        waiting += islice(upcoming, max(batch_size - len(waiting), 0))


def _checked(model: str, request: Request, scores: Sequence[TextScore | None]) -> Scores:
    by_text = dict(zip(request.texts, scores, strict=True))
    for text, score in by_text.items():
        if score and not math.isfinite(sum(score.log_probs)):
            raise DaltError(
                f"{model} gave probabilities that are not numbers, for {text!r}. "
                "Try `--dtype float32`, and check the model with `dalt doctor`."
            )
    return by_text
