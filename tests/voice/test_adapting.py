"""Adapting a model to a clinic, and what is refused, on simulated measurements."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dalt_eval.base.errors import DaltError
from dalt_eval.voice.model.dataset import check_speakers_named
from dalt_eval.voice.model.measuring import Measuring
from dalt_eval.voice.rating import rate_or_refuse
from dalt_eval.voice.scales import BANDS
from dalt_eval.voice.training import adapt_model, check_ratings_fit, train_model
from simulators.voices import simulated_data


@pytest.fixture(scope="module")
def data():
    return simulated_data(n=60, scales=("severity",))


@pytest.mark.parametrize("tasks", [[1, 0], [0, 1]])
def test_a_take_with_both_tasks_is_rated_as_the_clinic_rates(data, tasks):
    model, scores = train_model(data).model, data.ratings.scores
    strict = replace(data.ratings, scores=scores.assign(score=40 + 0.6 * scores["score"]))
    one_task = replace(data.voices, seconds=data.voices.seconds * tasks)
    clinic = replace(data, ratings=strict, voices=one_task)
    rated, refusals = rate_or_refuse(adapt_model(model, clinic).model, data.voices)
    assert not refusals
    assert rated["severity"].mean() == pytest.approx(strict.consensus("severity").mean(), abs=3)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda scores: scores / 10, "such as centimetres"),
        (lambda scores: 100 - scores, "Is the scale reversed"),
        (lambda scores: np.roll(scores, 6), "beside the wrong ids"),
        (lambda scores: 0 * scores, "every recording is rated 0"),
    ],
)
def test_ratings_that_do_not_fit_the_voices_are_refused(data, mistake, message):
    model, scores = train_model(data).model, data.ratings.scores

    def rated(values):
        return replace(data, ratings=replace(data.ratings, scores=scores.assign(score=values)))

    check_ratings_fit(rated(40 + 0.6 * scores["score"]), model)
    with pytest.raises(DaltError, match=message):
        check_ratings_fit(rated(mistake(scores["score"])), model)


def test_every_recording_needs_its_speaker(data):
    check_speakers_named(data.ratings)
    recordings = data.ratings.recordings.copy()
    recordings.loc["v0007", "speaker"] = ""
    with pytest.raises(DaltError, match=r"whose recording v0007 is.* --one-per-speaker"):
        check_speakers_named(replace(data.ratings, recordings=recordings))


def test_a_vowel_far_worse_than_the_speech_is_refused_unless_it_is_declared(data):
    """One simulated speaker's vowels, beside another's sentences."""
    model, severity = train_model(data).model, data.consensus(["severity"])["severity"]
    worst, best = severity.idxmax(), severity.idxmin()
    voices = data.voices.take(np.array([worst, best, best, best, worst]))
    voices.embeddings[2:4, 0] = voices.embeddings[0, 0]
    voices.embeddings[4, 0] = voices.embeddings[1, 0]
    visit = voices.visits[3]
    voices.visits[3] = replace(visit, takes=(replace(visit.takes[0], is_declared=True),))
    rated, refusals = rate_or_refuse(model, voices)
    assert (list(rated.index), list(refusals)) == ([0, 1, 3, 4], [2])
    assert "two people may speak" in refusals[2].reason


def test_the_band_is_that_of_the_rating_beside_it(data):
    rated = train_model(data).model.rate(data.voices)
    bands = pd.cut(rated["severity"].round(), [-1, 15, 39, 69, 100], labels=BANDS)
    assert list(rated["severity_band"]) == list(bands)


def test_a_model_adapted_to_telephone_calls_refuses_acoustic_only(data):
    calls = replace(data, voices=replace(data.voices, source_rates=np.full(60, 8_000)))
    with pytest.raises(DaltError, match="only with the encoder"):
        adapt_model(train_model(data).model, calls).model.set_up(Measuring(acoustic_only=True))
