"""`predict` on real patients with a clinician spliced in, and on sounds that are no voice."""

import numpy as np
import pytest
import soundfile
from scipy import signal

from dalt_eval.voice.model.measuring import Measuring, propose_parts
from dalt_eval.voice.prediction import predict
from dalt_eval.voice.recordings.files import read_voice
from dalt_eval.voice.recordings.visits import find_visits
from dalt_eval.voice.segmenting import propose_segments
from simulators import conditions
from simulators.takes import ORDERS, RATE, Speaker, spliced
from simulators.vowels import vowel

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


@pytest.fixture(scope="module")
def speakers(shared_data, real_encoder):
    """A patient and a healthy speaker."""
    files = [next((shared_data / "pvqd/audio").glob(f"{name}*")) for name in ("BL02", "SJ2005")]
    takes = [visit.takes[0] for visit in propose_parts(find_visits(files), Measuring())]
    return [Speaker.of(read_voice(take.path).samples, take.parts) for take in takes]


@pytest.mark.parametrize("order", ORDERS)
def test_the_rating_is_the_patients_or_there_is_none(speakers, tmp_path, order):
    patient, clinician = speakers
    random, talk = np.random.default_rng(2), np.concatenate(list(clinician.sentences.values()))
    samples, parts = spliced(order(patient, clinician, talk, random), random)
    rows = "".join(f"take,{part.task},{part.start_s},{part.end_s}\n" for part in parts)
    (tmp_path / "parts.csv").write_text(f"file,task,start,end\n{rows}")
    unmarked = rated(tmp_path, {"take": samples}).iloc[0]
    truth = rated(tmp_path, {"take": samples}, segments=tmp_path / "parts.csv")["severity"][0]
    assert truth > 50
    assert "speak" in unmarked["warning"] or abs(unmarked["severity"] - truth) < 8


def test_the_sentences_are_recognised_in_any_order(speakers, tmp_path):
    patient, random = speakers[0], np.random.default_rng(0)
    texts = list(random.permutation(list(patient.sentences)))
    samples, parts = spliced([("sentence", patient.sentences[text]) for text in texts], random)
    soundfile.write(tmp_path / "take.wav", conditions.within_range(samples), RATE)
    found = propose_segments(tmp_path).query("task == 'sentence'")
    assert (len(texts), list(found["note"])) == (6, texts)
    assert list(found["start"]) == pytest.approx([part.start_s for part in parts], abs=0.3)


def test_no_machine_passes_for_a_voice_but_a_synthetic_vowel_does(tmp_path):
    table = rated(
        tmp_path, SOUNDS | {"vowel": vowel(130, jitter=0.005, hnr_db=20, seed=99).samples}
    )
    assert list(table["severity"].notna()) == [False] * len(SOUNDS) + [True]
    assert table["warning"][:-1].str.endswith("or no voice").all()


def test_a_rooms_tone_among_a_visits_files_is_named_and_can_be_declared(shared_data, tmp_path):
    speech = read_voice(shared_data / "cases/voice/short_take.flac").samples
    alone = rated(tmp_path, {"speech": speech}).iloc[0]
    sounds = {"room": SOUNDS["fan"], "speech": speech}
    assert "room.wav has 4.0 s" in rated(tmp_path, sounds, visits="folder")["warning"][0]
    (tmp_path / "parts.csv").write_text("file,task\nroom,other\n")
    row = rated(tmp_path, sounds, visits="folder", segments=tmp_path / "parts.csv").iloc[0]
    assert row["severity"] == pytest.approx(alone["severity"], abs=1)
