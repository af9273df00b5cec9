"""Approximate scores decide only what their error could not have turned."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_backends.contract import TextScore
from dalt_eval.answers.plan import Question
from dalt_eval.asr.batches import ask
from dalt_eval.base.choices import Scoring

ERROR = 0.3
WORDS = ["bean", "peen", "mean"]


class Noisy:
    """A clip's samples are its words' log-probabilities. Its rough ones stay within their error."""

    def __init__(self, error):
        self.error, self.exact_clips = error, 0

    def score(self, requests):
        self.exact_clips += sum(request.exact for request in requests)
        return [[self._score(request, text) for text in request.texts] for request in requests]

    def _score(self, request, text):
        index, error = WORDS.index(text), 0 if request.exact else self.error
        total = request.samples[index] + 0.49 * error * (-1) ** index
        return TextScore((index, 9), (total, 0.0), error=error)


def answers(backend, samples, scoring):
    questions = [
        Question(f"{clip}{word}".encode(), clip, (WORDS[0],), (word,))
        for clip in samples
        for word in WORDS[1:]
    ]
    prior = {word: TextScore((0,), (-1.0 * i,)) for i, word in enumerate(WORDS)}
    prior = prior if scoring == Scoring.ACOUSTIC else None
    batches = ask(backend, "noisy", questions, samples, scoring=scoring, prior=prior, batch_size=8)
    return {key: answer for batch in batches for key, answer in batch.items()}


@given(st.integers(0, 999), st.sampled_from(Scoring))
def test_every_rule_gives_the_exact_votes_and_hears_only_some_clips_again(seed, scoring):
    samples = {
        str(i): row for i, row in enumerate(np.random.default_rng(seed).normal(-5, 1, (60, 3)))
    }
    rough, exact = Noisy(ERROR), Noisy(0)
    found, expected = (answers(backend, samples, scoring) for backend in (rough, exact))
    assert {k: a.vote for k, a in found.items()} == {k: a.vote for k, a in expected.items()}
    assert exact.exact_clips == 0 < rough.exact_clips < 40


def test_an_answer_does_not_depend_on_a_close_call_about_the_same_clip():
    found = answers(Noisy(ERROR), {"a": np.array([-2.0, -1.9, -5.0])}, Scoring.POSTERIOR)
    assert found[b"apeen"].log_odds == pytest.approx(0.1)
    assert [found[key].scores[0].error for key in (b"apeen", b"amean")] == [0, ERROR]
