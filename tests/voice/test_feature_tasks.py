"""`dalt voice features` by task, and Praat's own measures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

from dalt_eval.base.errors import DaltError
from dalt_eval.voice.acoustics import feature_table, table
from dalt_eval.voice.acoustics.tasks import read_segments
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
        ["both.wav", "vowels"],
        ["both.wav", "sentences"],
        ["vowel.wav", "vowels"],
        ["speech.wav", "sentences"],
        ["word.wav", "whole"],
    ]
    found = pd.read_csv("out.csv", index_col="file")
    for name in ("jitter_local_pct", "hnr_db_mean", "cpps_db_mean"):
        by_task = found.loc["both.wav", [f"vowels_{name}", f"sentences_{name}"]]
        assert list(by_task) == pytest.approx(list(found[name][1:3]), rel=0.05)
    assert found["sentences_not_measured"]["vowel.wav"] == "under 2.5 s of sentences (all)"


def test_a_noisy_rooms_pauses_are_no_part_of_a_vowel(tmp_path):
    voice = np.pad(vowel(seconds=1.5).samples, 16_000)
    voice += np.random.default_rng(0).normal(0, voice[16_000:-16_000].std() / 10, len(voice))
    soundfile.write(tmp_path / "a.wav", voice / 4, 16_000, "FLOAT")
    row = feature_table([tmp_path / "a.wav"]).iloc[0]
    assert row["vowels_seconds"] == pytest.approx(1.5, abs=0.1)
    assert row["vowels_hnr_db_mean"] == pytest.approx(20, abs=2)


def test_marked_segments_take_the_place_of_the_automatic_split(tmp_path):
    file, marks = tmp_path / "a.wav", tmp_path / "marks.csv"
    soundfile.write(file, np.concatenate([vowel(110).samples, vowel(220).samples]), 16_000)
    marks.write_text("file,task,start,end\na,vowel,1.7,2.9\n")
    row = feature_table([file], segments=marks).iloc[0]
    assert row["vowels_f0_median_hz"] == pytest.approx(220, rel=0.01)
    assert row["vowels_seconds"] == pytest.approx(1.2, abs=0.05)


def test_without_the_extra_praat_is_refused_with_its_name(dalt, monkeypatch):
    monkeypatch.setattr(table, "find_spec", lambda name: None)
    Path("a.wav").touch()
    assert "--extra praat" in dalt("voice", "features", "a.wav", "--praat").err


def test_praats_values_are_those_that_praat_gives_for_the_file(dalt, monkeypatch):
    parselmouth = pytest.importorskip("parselmouth")
    monkeypatch.setattr(table, "MAX_PRAAT_SECONDS", 2)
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
        assert found[f"praat_{name}_db"]["a.wav"] == pytest.approx(praat[name], abs=1e-3)
        assert found[f"vowels_praat_{name}_db"]["a.wav"] == pytest.approx(praat[name], abs=0.5)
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


def test_a_rougher_voice_has_a_higher_avqi(tmp_path):
    pytest.importorskip("parselmouth")
    files = [tmp_path / name for name in ("clear.wav", "rough.wav", "narrow.wav")]
    for file, severity, rate in zip(files, (5, 80, 5), (20_000, 20_000, 16_000), strict=True):
        soundfile.write(file, soxr.resample(synthetic_voice(severity), 16_000, rate), rate, "FLOAT")
    clear, rough, narrow = feature_table(files, praat=True, jobs=1)["praat_avqi"]
    assert rough > clear + 2
    assert np.isnan(narrow)


@pytest.mark.parametrize("n_sheets", [1, 2])
def test_no_table_of_segments_is_passed_over(tmp_path, n_sheets):
    rows = pd.DataFrame({"file": ["a.wav"], "task": "vowel", "start": 0, "end": 1})[: n_sheets - 1]
    with pd.ExcelWriter(tmp_path / "marks.xlsx") as book:
        for sheet in range(n_sheets):
            rows.to_excel(book, sheet_name=str(sheet), index=False)
    with pytest.raises(DaltError, match="on one sheet"):
        read_segments(tmp_path / "marks.xlsx", [tmp_path / "a.wav"])
