"""Voice models that 0.1.0 wrote, against the ratings that 0.1.0 gave with them."""

from pathlib import Path

import pytest
import soundfile

from dalt_eval.voice.model_file import read_model
from dalt_eval.voice.prediction import predict
from simulators.voices import RATE, synthetic_voice

STORED = Path(__file__).parents[1] / "data" / "version_1"
RECORDINGS = ["NYU1015", "SJ2016", "PT050", "PT051", "PT052", "PT053"]


def test_the_acoustic_model_rates_synthetic_voices_as_it_did(tmp_path):
    soundfile.write(tmp_path / "a.wav", synthetic_voice(20, 100), RATE)
    soundfile.write(tmp_path / "b.wav", synthetic_voice(50, 102, has_vowel=False), RATE)
    soundfile.write(tmp_path / "c.wav", synthetic_voice(80, 101, has_speech=False), RATE)
    table = predict([tmp_path], read_model(STORED / "voice_acoustic.safetensors")).table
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
def test_real_voices_are_rated_as_they_were(shared_data, request, basis, severity):
    if basis == "encoder":
        request.getfixturevalue("real_encoder")
    files = [shared_data / f"pvqd/audio/{name}_ENSS.flac" for name in RECORDINGS]
    table = predict(files, read_model(STORED / f"voice_{basis}.safetensors")).table
    assert set(table["basis"]) == {basis}
    assert list(table["severity"]) == pytest.approx(severity, abs=1)
