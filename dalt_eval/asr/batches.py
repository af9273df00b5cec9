"""Putting questions to one loaded model, in batches."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, islice

from dalt_backends.contract import Backend, Request, TextScore
from dalt_eval.answers.decision import Answer, acoustic_score, decide, is_close_call
from dalt_eval.answers.plan import ModelUse, Question, Texts
from dalt_eval.base.audio import SAMPLE_RATE, Samples
from dalt_eval.base.choices import Scoring
from dalt_eval.base.errors import DaltError

SECONDS_PER_PLACE = 4  # a longer clip takes several places in a batch
PRIOR_BYTES = 1_000  # of text in one pass over the null sound; bounds the memory of the logits

type Scores = dict[str, TextScore | None]  # of one clip, by text


def ask(
    backend: Backend,
    model: str,
    questions: Sequence[Question],
    samples: Mapping[str, Samples],
    *,
    scoring: Scoring,
    prior: Mapping[str, TextScore] | None = None,
    batch_size: int,
) -> Iterator[dict[bytes, Answer]]:
    """The answers, a batch at a time. A recording is heard once, however many trials it serves.

    Where approximate scores make a close call, it is heard again exactly.
    """

    def answers(asked: Sequence[Question], *, exact: bool) -> Iterator[dict[Question, Answer]]:
        groups = by_clip(asked, samples)
        texts = [sorted({text for q in g for text in q.target + q.alternative}) for g in groups]
        requests = [
            Request(samples[group[0].audio_digest], tuple(own), exact)
            for group, own in zip(groups, texts, strict=True)
        ]
        waiting = iter(groups)
        for batch in score_in_batches(backend, model, requests, batch_size):
            yield {
                q: answer_to(q, heard, prior, scoring)
                for heard, group in zip(batch, islice(waiting, len(batch)), strict=True)
                for q in group
            }

    for found in answers(questions, exact=False):
        close = [question for question, answer in found.items() if is_close_call(answer, scoring)]
        for again in answers(close, exact=True):
            found |= again
        yield {question.key: answer for question, answer in found.items()}


def answer_to(
    question: Question, heard: Scores, prior: Mapping[str, TextScore] | None, scoring: Scoring
) -> Answer:
    def word(texts: Texts) -> TextScore | None:
        if not prior:
            return heard[texts[0]]
        return acoustic_score([heard[text] for text in texts], [prior[text] for text in texts])

    return decide(word(question.target), word(question.alternative), scoring)


def hear_prior(backend: Backend, model: ModelUse) -> dict[str, TextScore]:
    """Its score for each text on the null sound, if it has one.

    Every text is asked, answered or not, so that a resumed run rounds as the first did.
    """
    if not model.null_sound:
        return {}
    texts = sorted({text for spelt in model.spellings.values() for text in spelt})
    n_at_once = math.ceil(PRIOR_BYTES / max(len(text.encode()) for text in texts))
    sound = model.null_sound.samples
    requests = [Request(sound, part, exact=True) for part in batched(texts, n_at_once)]
    batches = score_in_batches(backend, model.name, requests, batch_size=1)
    prior = {text: score for (heard,) in batches for text, score in heard.items() if score}
    if len(prior) < len(texts):
        raise DaltError(
            f"{model.name} gives no probabilities on faint noise, which the acoustic rule needs. "
            "Use `--scoring posterior`."
        )
    return prior


def score_in_batches(
    backend: Backend, model: str, requests: Sequence[Request], batch_size: int
) -> Iterator[list[Scores]]:
    """In the order given, which should be from long to short. A batch that fails is halved."""
    from dalt_backends.hardware import free_memory, is_out_of_memory, own_precision

    waiting = list(requests)
    while waiting:
        places = max(len(waiting[0].samples) / SAMPLE_RATE / SECONDS_PER_PLACE, 1)
        batch = waiting[: max(int(batch_size / places), 1)]
        try:
            with own_precision():
                found = backend.score(batch)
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
            batch_size, found = math.ceil(len(batch) // 2 * places), []
        if found:
            yield [_checked(model, *scored) for scored in zip(batch, found, strict=True)]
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


def _checked(model: str, request: Request, scores: Sequence[TextScore | None]) -> Scores:
    heard = dict(zip(request.texts, scores, strict=True))
    for text, score in heard.items():
        if score and not math.isfinite(sum(score.log_probs)):
            raise DaltError(
                f"{model} gave probabilities that are not numbers, for {text!r}. "
                "Try `--dtype float32`, and check the model with `dalt doctor`."
            )
    return heard
