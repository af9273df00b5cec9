"""`dalt voice features` by task, and Praat's own measures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

from dalt_eval.voice import features
from dalt_eval.voice.features import feature_table
from simulators.voices import synthetic_voice
from simulators.vowels import vowel


def steady_vowel_then_rough_speech():
    return np.concatenate(
        [synthetic_voice(5, has_speech=False), synthetic_voice(60, has_vowel=False)]
    )


def test_each_task_is_measured_as_if_it_stood_alone(dalt):
    soundfile.write("both.wav", steady_vowel_then_rough_speech(), 16_000, "FLOAT")
    soundfile.write("vowel.wav", synthetic_voice(5, has_speech=False), 16_000, "FLOAT")
    soundfile.write("speech.wav", synthetic_voice(60, has_vowel=False), 16_000, "FLOAT")
    soundfile.write("word.wav", vowel(seconds=0.4).samples, 16_000, "FLOAT")
    files = ["both.wav", "vowel.wav", "speech.wav", "word.wav"]
    outcome = dalt("voice", "features", *files, "--csv", "out.csv", "--jobs", 1)
    assert [line.split()[:2] for line in outcome.out.splitlines() if ".wav" in line] == [
        ["both.wav", "vowel"],
        ["both.wav", "sentence"],
        ["vowel.wav", "vowel"],
        ["speech.wav", "sentence"],
        ["word.wav", "whole"],
    ]
    found = pd.read_csv("out.csv", index_col="file")
    for name in ("jitter_local_pct", "hnr_db_mean", "cpps_db_mean"):
        assert list(found[name][:2]) == pytest.approx(list(found[name][2:4]), rel=0.05)


@pytest.mark.parametrize("rows", [None, "a,vowel,,\n", "a,a,0,1.6\na,i,1.6,4\n"])
def test_each_vowel_is_measured_apart(tmp_path, rows):
    sounds = [vowel(110).samples, np.zeros(4_000), vowel(190, kind="i").samples]
    soundfile.write(tmp_path / "a.wav", np.concatenate(sounds), 16_000)
    (tmp_path / "parts.csv").write_text(f"file,task,start,end\n{rows}")
    table = feature_table([tmp_path], segments=rows and tmp_path / "parts.csv", jobs=1)
    assert list(table["f0_median_hz"]) == pytest.approx([110, 190], rel=0.01)
    assert list(table["start"]) == pytest.approx([0, 1.75], abs=0.06)


def test_the_clinics_cases(shared_data):
    visits = shared_data / "cases/visits"
    take = feature_table([shared_data / "pvqd/audio/LA7003_ENSS.flac"])
    assert list(take["task"]) == ["vowel", "vowel", "sentence"]
    assert take["f0_median_hz"][0] == pytest.approx(188, abs=1)
    assert take["jitter_local_pct"][0] == pytest.approx(0.92, abs=0.05)
    assert list(feature_table([visits / "clinician_shows_vowel.flac"])["task"]) == ["vowel"] * 2
    microphone = feature_table([visits / "microphone_and_egg.flac"], channel=1)
    assert microphone["hnr_db_mean"].iloc[-1] == pytest.approx(10.5, abs=0.3)


def test_a_noisy_rooms_pauses_are_no_part_of_a_vowel(tmp_path):
    voice = np.pad(vowel(seconds=1.5).samples, 16_000)
    voice += np.random.default_rng(0).normal(0, voice[16_000:-16_000].std() / 10, len(voice))
    soundfile.write(tmp_path / "a.wav", voice / 4, 16_000, "FLOAT")
    row = feature_table([tmp_path / "a.wav"]).iloc[0]
    assert row["seconds"] == pytest.approx(1.5, abs=0.1)
    assert row["hnr_db_mean"] == pytest.approx(20, abs=2)


def test_marked_segments_take_the_place_of_the_automatic_split(tmp_path):
    file, marks = tmp_path / "a.wav", tmp_path / "marks.csv"
    soundfile.write(file, np.concatenate([vowel(110).samples, vowel(220).samples]), 16_000)
    marks.write_text("file,task,start,end\na,vowel,1.7,2.9\n")
    row = feature_table([file], segments=marks).iloc[0]
    assert row["f0_median_hz"] == pytest.approx(220, rel=0.01)
    assert row["seconds"] == pytest.approx(1.2, abs=0.05)


def test_without_the_extra_praat_is_refused_with_its_name(dalt, monkeypatch):
    monkeypatch.setattr(features, "find_spec", lambda name: None)
    Path("a.wav").touch()
    assert "--extra praat" in dalt("voice", "features", "a.wav", "--praat").err


def test_praats_values_are_those_that_praat_gives_for_the_file(dalt, monkeypatch):
    parselmouth = pytest.importorskip("parselmouth")
    monkeypatch.setattr(features, "MAX_PRAAT_SECONDS", 2)
    for name, seconds in (("a.wav", 1.2), ("long.wav", 2.5)):
        voice = vowel(hnr_db=15, seconds=seconds, rate=22_050).samples
        soundfile.write(name, voice, 22_050, "FLOAT")
    soundfile.write("silent.wav", np.zeros(8_000), 16_000)
    outcome = dalt("voice", "features", ".", "--praat", "--csv", "out.csv", "--jobs", 1)
    script = """
        sound = Read from file: "{}"
        To Harmonicity (cc): 0.01, 75, 0.1, 1.0
        hnr = Get mean: 0, 0
        selectObject: sound
        To PowerCepstrogram: 60, 0.002, 5000, 50
        cpps = Get CPPS: "no", 0.01, 0.001, 60, 330, 0.05, "Parabolic", 0.001, 0, "Straight", "Robust"
    """.format(Path("a.wav").absolute())  # noqa: E501
    praat = parselmouth.praat.run(script, return_variables=True)[-1]
    found = pd.read_csv("out.csv", index_col="file")
    for name in ("cpps", "hnr"):
        assert found[f"praat_{name}_db"]["a.wav"] == pytest.approx(praat[name], abs=0.2)
    assert found.filter(like="praat").drop("a.wav").isna().all(axis=None)
    assert found["praat_avqi"].isna().all()
    assert "long.wav: over 2 s (praat*)" in outcome.err


def test_the_avqi_is_that_of_its_authors_script(shared_data):
    """Maryn and Corthals's script, version 03.01, gave 7.263 for the same vowel and speech."""
    pytest.importorskip("parselmouth")
    from dalt_eval.voice.acoustics.praat import avqi

    samples, rate = soundfile.read(shared_data / "pvqd/originals/PT085_ENSS.wav")
    assert avqi(samples[12_500:62_500], samples[250_000:350_000], rate) == pytest.approx(
        7.263, abs=0.01
    )


def test_the_avqi_joins_a_visits_vowel_and_speech_where_both_are_known(tmp_path):
    pytest.importorskip("parselmouth")

    def save(name, severity, rate=20_000, **tasks):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        samples = soxr.resample(synthetic_voice(severity, **tasks), 16_000, rate)
        soundfile.write(tmp_path / name, samples, rate, "FLOAT")

    for name, severity, rate in (("clear", 5, 20_000), ("rough", 80, 20_000), ("slow", 5, 16_000)):
        save(f"{name}/a.wav", severity, rate, has_speech=False)
        save(f"{name}/speech.wav", severity, rate, has_vowel=False)
    save("together/take.wav", 5)
    table = feature_table([tmp_path], visits="folder", praat=True, jobs=1).query("task == 'vowel'")
    clear, rough, slow, together = table["praat_avqi"]
    assert rough > clear + 2
    assert np.isnan([slow, together]).all()
    assert "--segments (praat_avqi)" in table["not_measured"].iloc[-1]
    (tmp_path / "parts.csv").write_text("file,task,start,end\ntake,a,0,2.2\ntake,sentence,2.2,7\n")
    table = feature_table([tmp_path / "together"], segments=tmp_path / "parts.csv", praat=True)
    assert table["praat_avqi"][0] == pytest.approx(clear, abs=0.2)
