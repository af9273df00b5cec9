"""`predict` on real patients with a clinician spliced in, and on sounds that are no voice."""

import numpy as np
import pytest
import soundfile
from scipy import signal

from dalt_eval.voice.acoustics import read_voice
from dalt_eval.voice.prediction import predict
from simulators import conditions
from simulators.takes import ALONE, RATE, takes

pytestmark = pytest.mark.usefixtures("real_encoder")
TIME_S = np.arange(4 * RATE) / RATE
HISS = np.random.default_rng(0).normal(size=len(TIME_S))
VIBRATO = 2 * np.pi * np.cumsum(1 + 0.02 * np.sin(2 * np.pi * 5 * TIME_S)) / RATE
NOTES = np.repeat([196, 262, 220, 330, 294, 247, 196, 262, 330, 220], len(TIME_S) // 10)
MELODY = np.cumsum(NOTES * np.diff(VIBRATO, prepend=0))
SOUNDS = {
    "hum": sum(np.sin(2 * np.pi * k * 120 * TIME_S) / k for k in range(1, 8)) + 0.15 * HISS,
    "sawtooth": signal.sawtooth(150 * VIBRATO),
    "melody": sum(np.sin(k * MELODY) / k**1.5 for k in range(1, 9)) * np.exp(-(TIME_S % 0.4) * 5),
    "fan": conditions.fan(len(TIME_S), np.random.default_rng(0)),
}


def rated(folder, sounds, **options):
    folder.mkdir(exist_ok=True)
    for name, samples in sounds.items():
        soundfile.write(folder / f"{name}.wav", conditions.within_range(samples), RATE)
    return predict([folder / f"{name}.wav" for name in sounds], **options).table


def voice(shared_data, name):
    return read_voice(next((shared_data / "pvqd/audio").glob(f"{name}*"))).samples


@pytest.mark.parametrize("patient", ["BL02", "NYU1002"])
def test_the_rating_is_the_patients_or_there_is_none(shared_data, tmp_path, patient):
    spliced = takes(voice(shared_data, patient), voice(shared_data, "SJ2005"))
    table = rated(tmp_path, dict(enumerate(spliced.values()))).set_axis(list(spliced))
    assert list(table["left_out"][table.index.difference(list(ALONE))].unique()) == [""]
    for name, alone in ALONE.items():
        row = table.loc[name]
        if "two people" in row["warning"]:
            assert alone != "alone: all"
        else:
            assert row["left_out"].startswith("0.0–")
            assert row["severity"] == pytest.approx(table.loc[alone, "severity"], abs=5)


def test_no_machine_passes_for_a_voice(tmp_path):
    table = rated(tmp_path, SOUNDS)
    assert table["warning"].str.startswith("not rated: not a voice").all()


def test_a_rooms_tone_among_a_visits_files_is_left_out(shared_data, tmp_path):
    speech = read_voice(shared_data / "cases/voice/short_take.flac").samples
    alone = rated(tmp_path, {"speech": speech}).iloc[0]
    row = rated(tmp_path, {"room": SOUNDS["fan"], "speech": speech}, visits="folder").iloc[0]
    assert (row["basis"], row["left_out"][:21]) == (alone["basis"], "0.0–4.0 s of room.wav")
    assert row["severity"] == pytest.approx(alone["severity"], abs=1)
