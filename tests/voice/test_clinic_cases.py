"""The shipped model on real voices, recorded as clinics record them."""

import numpy as np
import pytest
import soundfile

from dalt_eval.voice.acoustics import read_voice
from dalt_eval.voice.model.measuring import Measuring
from dalt_eval.voice.prediction import predict
from dalt_eval.voice.scales import BANDS


@pytest.fixture(scope="module")
def cases(shared_data):
    return shared_data / "cases/voice"


@pytest.fixture(scope="module", params=["encoder", "acoustic"])
def rated(request, cases, tmp_path_factory):
    """By the file's stem. `alone_*` are the patients without the second voice."""
    if request.param == "encoder":
        request.getfixturevalue("real_encoder")
    folder = tmp_path_factory.mktemp("alone")
    for name, start_s in (("4s", 4), ("11s", 11.1)):
        samples = read_voice(cases / f"second_voice_{name}.flac").samples
        soundfile.write(folder / f"alone_{name}.wav", samples[int(start_s * 16_000) :] / 2, 16_000)
    files = [*cases.glob("*.flac"), *folder.iterdir()]
    table = predict(files, settings=Measuring(request.param == "acoustic")).table
    return table.set_axis([file.stem for file in files]).assign(kind=request.param)


@pytest.mark.parametrize(("name", "end_s"), [("4s", (3.6, 5.2)), ("11s", (10.8, 11.3))])
def test_the_patient_is_rated_alone(rated, name, end_s):
    mixed, alone = rated.loc[f"second_voice_{name}"], rated.loc[f"alone_{name}"]
    assert mixed["severity"] == pytest.approx(alone["severity"], abs=3)
    start, end = map(float, mixed["left_out"].removesuffix(" s").split("–"))
    assert (start, end_s[0] < end < end_s[1], alone["left_out"]) == (0, True, "")


def test_an_echo_does_not_make_a_normal_voice_hoarse(rated):
    assert rated.loc["echo", "severity"] < 15


def test_three_sentences_get_an_interval_that_holds_the_rating_of_all(rated):
    short = rated.loc["short_take"]
    assert short["severity_low"] < 70 < short["severity_high"]
    assert short["warning"] == ""


@pytest.mark.parametrize(
    ("name", "reason"),
    [("sawtooth", "not a voice"), ("whispered", "no voicing"), ("vowel_550hz", "is 550 Hz")],
)
def test_what_cannot_be_rated_says_why(rated, name, reason):
    assert np.isnan(rated.loc[name, "severity"])
    assert reason in rated.loc[name, "warning"]


def test_upsampled_audio_counts_as_a_telephones(rated):
    row = rated.loc["upsampled_8khz"]
    assert ("sampled at only 8000 Hz" in row["warning"]) == (row["kind"] == "acoustic")


def test_the_band_is_the_likeliest(rated):
    given = rated.dropna(subset="severity")
    assert list("p_" + given["severity_band"]) == list(
        given[[f"p_{b}" for b in BANDS]].idxmax(axis=1)
    )


def test_every_format_gets_its_row(cases):
    table = predict([cases / "mixed_formats"], settings=Measuring(acoustic_only=True)).table
    assert table["severity"].count() == 3
