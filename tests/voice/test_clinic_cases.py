"""The shipped model on real voices, recorded as clinics record them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from dalt_eval.voice.model.measuring import Measuring
from dalt_eval.voice.model_file import read_model
from dalt_eval.voice.prediction import predict

pytestmark = pytest.mark.usefixtures("real_encoder")


@pytest.fixture(scope="module")
def cases(shared_data):
    return shared_data / "cases"


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return Measuring(cache=tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", params=["encoder", "acoustic"])
def rated(request, cases, settings, real_encoder):
    """By the file's stem. The encoder proposes the parts for the acoustic predictors too."""
    model = read_model() if request.param == "encoder" else read_model().acoustic_only()
    files = [*cases.glob("voice/*.flac"), *cases.glob("visits/*.flac")]
    table = predict(files, model, settings).table
    return table.set_axis([file.stem for file in files]).assign(kind=request.param)


@pytest.mark.parametrize(
    "name",
    ["second_voice_4s", "second_voice_11s", "vowel_between_prompts", "clinician_shows_vowel"],
)
def test_where_two_may_speak_there_is_no_rating(rated, name):
    assert np.isnan(rated.loc[name, "severity"])
    assert "speak" in rated.loc[name, "warning"]


def test_the_proposal_gives_the_patients_rating(dalt, cases):
    take = cases / "visits/vowel_between_prompts.flac"
    assert "dalt voice segment" in dalt("voice", "predict", take).err
    assert "Listen to these" in dalt("voice", "segment", take, "--csv", "parts.csv").err
    (vowel,) = pd.read_csv("parts.csv").query("task != 'other'").itertuples()
    assert (vowel.start, vowel.end) == pytest.approx((4.3, 8.0), abs=0.1)
    assert dalt("voice", "predict", take, "--segments", "parts.csv", "--csv", "out.csv").code == 0
    samples, rate = soundfile.read(cases / "visits/vowel_alone.flac")
    soundfile.write("alone.wav", np.pad(samples, rate), rate)  # with pauses, as in the take
    alone = predict("alone.wav").table["severity"][0]
    assert pd.read_csv("out.csv")["severity"][0] == pytest.approx(alone, abs=1)


def test_a_rough_vowel_is_rated(rated):
    assert rated.loc["rough_vowel", "severity"] > 40


def test_an_echo_does_not_make_a_normal_voice_hoarse(rated):
    assert rated.loc["echo", "severity"] < 15


def test_three_sentences_get_an_interval_that_holds_the_rating_of_all(rated):
    short = rated.loc["short_take"]
    assert short["severity_low"] < 70 < short["severity_high"]
    assert short["warning"] == ""


@pytest.mark.parametrize(
    ("name", "reason"),
    [("sawtooth", "not a voice"), ("whispered", "aphonic"), ("vowel_550hz", "is 550 Hz")],
)
def test_what_cannot_be_rated_says_why(rated, name, reason):
    assert np.isnan(rated.loc[name, "severity"])
    assert reason in rated.loc[name, "warning"]


def test_upsampled_audio_counts_as_a_telephones(rated):
    row = rated.loc["upsampled_8khz"]
    assert ("sampled at only 8000 Hz" in row["warning"]) == (row["kind"] == "acoustic")


def test_every_format_gets_its_row(cases):
    assert predict([cases / "voice/mixed_formats"]).table["severity"].count() == 3


@pytest.mark.extended
@pytest.mark.parametrize(
    ("name", "message"), [("centimetres", "centimetres?"), ("shuffled", "wrong ids"), ("harsh", "")]
)
def test_only_ratings_that_fit_are_adapted_to(dalt, shared_data, settings, name, message):
    ratings = shared_data / f"cases/sheets/adapt_{name}.csv"
    options = ["--audio", shared_data / "pvqd/audio", "--cache", settings.cache]
    options += ["--ratings", ratings, "--raters", "KT", "MV", "JS"]
    outcome = dalt("voice", "train", "--adapt", *options, "--output", "mine")
    assert message in outcome.err
    assert Path("mine").exists() == (outcome.code == 0) == (name == "harsh")
