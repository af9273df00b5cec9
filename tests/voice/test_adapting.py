"""Adapting a model to a clinic that records only some tasks, on simulated measurements."""

from dataclasses import replace

import numpy as np
import pytest

from dalt_eval.base.errors import DaltError
from dalt_eval.voice.model.measuring import Measuring
from dalt_eval.voice.prediction import rate_or_refuse
from dalt_eval.voice.training import adapt_model, train_model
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
    rated, reasons = rate_or_refuse(adapt_model(model, clinic).model, data.voices)
    assert not reasons
    assert rated["severity"].mean() == pytest.approx(strict.consensus("severity").mean(), abs=3)


def test_a_model_adapted_to_telephone_calls_refuses_acoustic_only(data):
    calls = replace(data, voices=replace(data.voices, source_rates=np.full(60, 8_000)))
    with pytest.raises(DaltError, match="only with the encoder"):
        adapt_model(train_model(data).model, calls).model.set_up(Measuring(acoustic_only=True))
