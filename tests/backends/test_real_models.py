"""Real weights on real speech. The models are downloaded once; without them these skip."""

import json

import pandas as pd
import pytest

from dalt_backends.checkpoint import download, locate
from dalt_backends.errors import BackendError
from dalt_eval.base.ensembles import KNOWN_MODELS

TINY, CTC = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"


def need(*models):
    try:
        for model in models:
            download(locate(model, KNOWN_MODELS[model].revision))
    except BackendError as error:
        pytest.skip(str(error))


@pytest.mark.extended
@pytest.mark.parametrize(
    ("kind", "carrier"), [("words", ""), ("sentences", "please select the word")]
)
def test_whisper_tiny_gives_the_beam_searchs_60_answers(dalt, shared_data, kind, carrier):
    need(TINY)
    expected = pd.read_csv(shared_data / f"rhyme/whisper_tiny_{kind}_answers.csv")
    design = expected.rename(columns={"present_word": "target", "absent_word": "alternative"})
    design.assign(feature="any", location="any").to_csv("design.csv")
    given = ["--audio-folder", shared_data / "rhyme" / kind, "--design", "design.csv"]
    exact = ["--models", TINY, "--dtype", "float32", "--level", "keep", "--carrier", carrier]
    assert dalt("take-the-test", *given, *exact).code == 0
    answers = pd.read_csv(f"data/take_the_test/{kind}_answers.csv")
    assert answers["predicted_word"].tolist() == expected["predicted_word"].tolist()
    probability = "probability_generated_text"
    assert (answers[probability] - expected[probability]).abs().max() < 1e-3


@pytest.mark.extended
def test_the_doctor_passes_real_models(dalt):
    need(TINY, CTC)
    outcome = dalt("doctor", "--models", TINY, CTC, "--csv", "checks.csv")
    assert outcome.code == 0, outcome.out
    assert pd.read_csv("checks.csv")["passed"].tolist() == [True] * 8


@pytest.mark.extended
def test_the_demo_tells_clean_from_anonymized(dalt):
    need(CTC)
    clean, anonymized = json.loads(dalt("take-the-test", "--demo", "--models", CTC, "--json").out)
    assert clean["score"] > anonymized["score"] > 0
    assert "To test your own system" in dalt("take-the-test", "--demo", "--models", CTC).out
