"""Voice models that earlier versions stored, against the ratings that those versions gave."""

from pathlib import Path

import pytest
import soundfile

from dalt_eval.voice.model_file import SHIPPED_MODEL, read_model
from dalt_eval.voice.prediction import predict
from simulators.voices import RATE, synthetic_voice, write_segments

STORED = Path(__file__).parents[1] / "data" / "version_1"
ADAPTED_BY_0_2_0 = STORED.with_name("version_2") / "voice_adapted.safetensors"
RECORDINGS = ["NYU1015", "SJ2016", "PT050", "PT051", "PT052", "PT053"]


def test_the_acoustic_model_rates_synthetic_voices_as_it_did(tmp_path):
    soundfile.write(tmp_path / "a.wav", synthetic_voice(20, 100), RATE)
    soundfile.write(tmp_path / "b.wav", synthetic_voice(50, 102, has_vowel=False), RATE)
    soundfile.write(tmp_path / "c.wav", synthetic_voice(80, 101, has_speech=False), RATE)
    model = read_model(STORED / "voice_acoustic.safetensors")
    table = predict([tmp_path], model, segments=write_segments(tmp_path / "p.csv", tmp_path)).table
    assert list(table["basis"]) == ["acoustic", "acoustic, sentences", "acoustic, vowels"]
    assert list(table["severity"]) == pytest.approx([14.31, 77.37, 72.40], abs=1)
    assert list(table["severity_high"]) == pytest.approx([44.12, 94.23, 94.19], abs=1)
    assert list(table["grbas_grade"]) == pytest.approx([0.436, 1.499, 2.386], abs=0.03)


@pytest.mark.parametrize(
    ("basis", "severity"),
    [
        ("acoustic", [28.88, 30.50, 83.88, 30.73, 16.69, 73.52]),
        ("encoder", [28.03, 23.63, 88.19, 68.42, 16.55, 43.73]),
    ],
)
def test_real_voices_are_rated_as_they_were(shared_data, tmp_path, request, basis, severity):
    if basis == "encoder":
        request.getfixturevalue("real_encoder")
    files = [shared_data / f"pvqd/audio/{name}_ENSS.flac" for name in RECORDINGS]
    model = read_model(STORED / f"voice_{basis}.safetensors")
    table = predict(files, model, segments=write_segments(tmp_path / "p.csv", *files)).table
    assert set(table["basis"]) == {basis}
    assert list(table["severity"]) == pytest.approx(severity, abs=1)


@pytest.mark.parametrize(
    ("path", "severity"),
    [(ADAPTED_BY_0_2_0, [56.59, 34.98, 99.61]), (SHIPPED_MODEL, [45.30, 28.67, 89.20])],
)
def test_models_of_0_2_0_rate_as_they_did(shared_data, real_encoder, path, severity):
    files = [shared_data / f"pvqd/audio/{name}_ENSS.flac" for name in RECORDINGS[:3]]
    table = predict(files, read_model(path)).table
    assert list(table["severity"]) == pytest.approx(severity, abs=1)
