"""`dalt voice features`, on synthetic vowels and on PVQD."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

from dalt_eval.base.errors import DaltError
from dalt_eval.voice.acoustics import FEATURES
from dalt_eval.voice.features import CLINICAL_FEATURES, feature_table
from dalt_eval.voice.recordings.files import MAX_VOICE_SECONDS, find_recordings
from simulators.vowels import noise, vowel

NAMES = list(FEATURES)


@pytest.fixture
def voices(tmp_path):
    folder = tmp_path / "voices"
    (folder / "later").mkdir(parents=True)
    for name, f0_hz in (("a [b] é.wav", 110), ("later/a.flac", 220)):
        soundfile.write(folder / name, vowel(f0_hz, jitter=0.005, hnr_db=20).samples, 16_000)
    return folder


def run(dalt, *audio):
    outcome = dalt("voice", "features", *audio, "--csv", "out.csv", "--jobs", 1)
    return outcome, pd.read_csv("out.csv", index_col="file")


def test_a_folder_gives_a_row_for_each_recording(dalt, voices):
    outcome, table = run(dalt, "voices", "voices/later/a.flac")
    assert outcome.code == 0
    assert list(table.index) == ["voices/a [b] é.wav", "voices/later/a.flac"]
    assert tuple(table.columns[5:17]) == CLINICAL_FEATURES
    assert set(table.columns) > set(NAMES)
    assert list(table["f0_median_hz"]) == pytest.approx([110, 220], rel=0.005)
    assert "a [b] é.wav" in outcome.out


def test_workers_give_the_same_table_and_report_progress(voices):
    files, steps = find_recordings([voices]), []
    table = feature_table(files, jobs=2, progress=lambda description, total: steps.append)
    pd.testing.assert_frame_equal(table, feature_table(files, jobs=1), rtol=1e-4, atol=1e-4)
    assert sum(steps) == 2


@pytest.mark.parametrize("gains", [(0, 1), (1, -1), (0.01, 0.01)])
def test_a_second_channel_changes_nothing(tmp_path, gains):
    voice = vowel(jitter=0.01, shimmer=0.03, hnr_db=20, rate=44_100).samples
    files = [tmp_path / "mono.wav", tmp_path / "stereo.wav"]
    soundfile.write(files[0], voice, 44_100, "FLOAT")
    soundfile.write(files[1], np.outer(voice, gains), 44_100, "FLOAT")
    mono, stereo = feature_table(files, jobs=1)[NAMES].to_numpy()
    assert stereo == pytest.approx(mono, rel=1e-3, abs=0.01)


def test_channels_that_differ_are_not_mixed(dalt):
    microphone, other = vowel(110, hnr_db=10).samples, vowel(110).samples
    soundfile.write("a.wav", np.column_stack([microphone, other]), 16_000, "FLOAT")
    outcome, _ = run(dalt, "a.wav")
    assert (outcome.code, "--channel" in outcome.err) == (1, True)
    assert run(dalt, "a.wav", "--channel", 1)[1]["hnr_db_mean"].item() == pytest.approx(10, abs=1)
    assert "no channel 3" in run(dalt, "a.wav", "--channel", 3)[0].err
    Path("parts.csv").write_text("file,task,channel\na,a,2\n")
    assert run(dalt, "a.wav", "--segments", "parts.csv")[1]["hnr_db_mean"].item() > 25


def test_a_recording_that_cannot_be_measured_stays_with_its_reason(dalt):
    soundfile.write("whisper.wav", 0.1 * noise(16_000), 16_000)
    soundfile.write("silence.wav", np.zeros(16_000), 16_000)
    soundfile.write("phone.wav", vowel(rate=8_000).samples, 8_000)
    outcome, table = run(dalt, "whisper.wav", "silence.wav", "phone.wav")
    assert outcome.code == 0
    assert list(table["jitter_local_pct"].isna()) == [True, True, False]
    assert list(table["cpps_db_mean"].isna()) == [False, True, True]
    assert re.search(
        r"whisper.wav: aphonic, with under 0.2 s of voicing .*\(f0\* jitter\*", outcome.err
    )
    assert table["not_measured"]["silence.wav"] == "silent (all)"
    assert "phone.wav: sampled at only 8000 Hz" in outcome.err


def test_bad_files_are_all_named_and_the_good_ones_kept(dalt, voices):
    (voices / "empty.wav").touch()
    (voices / "text.mp3").write_text("not audio")
    (voices / "cut.wav").write_bytes((voices / "a [b] é.wav").read_bytes()[:9_000])
    soundfile.write(voices / "long.flac", np.zeros(1_000 * (MAX_VOICE_SECONDS + 1), "f"), 1_000)
    outcome, table = run(dalt, "voices")
    assert outcome.code == 1
    for found in ("4 files of 6", "empty.wav", "text.mp3", "cut.wav", "the limit is 1800 s"):
        assert found in outcome.err
    assert table["f0_median_hz"].notna().equals(table["error"].isna())
    assert table["f0_median_hz"].count() == 2
    with pytest.raises(DaltError, match="4 files of 6"):
        feature_table(find_recordings([voices]), jobs=1)


@pytest.mark.parametrize(("path", "message"), [("typo", "no such file"), (".", "holds no audio")])
def test_nothing_to_measure_is_an_error(dalt, path, message):
    outcome = dalt("voice", "features", path)
    assert outcome.code == 1
    assert message in outcome.err


def test_the_table_never_replaces_a_recording(dalt, voices):
    recording = voices / "a [b] é.wav"
    before = recording.read_bytes()
    assert dalt("voice", "features", "--csv", recording, voices / "later").code == 1
    assert recording.read_bytes() == before


def test_the_docs_define_every_descriptor():
    page = (Path(__file__).parents[2] / "docs/voice-features.md").read_text(encoding="utf-8")
    for name in FEATURES:
        contour = re.sub(r"_(mean|delta_sd|sd|p10|p90|min|max|range)$", "", name)
        assert f"`{re.sub(r'^mfcc[0-9]+', 'mfcc1', contour)}`" in page, name


def test_no_torch_is_loaded():
    code = "import sys, dalt_eval.voice.features; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("stem", ["NYU1015_ENSS", "PT085_ENSS"])
def test_published_files_give_the_same_values_in_another_form(shared_data, tmp_path, stem):
    published = shared_data / "pvqd/originals" / f"{stem}.wav"
    samples, rate = soundfile.read(published, always_2d=True)
    quieter_mono = 0.2 * soxr.resample(samples[:, -1], rate, 48_000)
    soundfile.write(tmp_path / "copy.wav", quieter_mono, 48_000, "FLOAT")
    table = feature_table([published, tmp_path / "copy.wav"], jobs=1)
    original, copy = (rows[NAMES].to_numpy() for _, rows in table.groupby("file"))
    assert original == pytest.approx(copy, rel=0.002, abs=0.01, nan_ok=True)


@pytest.mark.slow
def test_all_of_pvqd_is_measured(shared_data):
    table = feature_table(find_recordings([shared_data / "pvqd"]))
    assert table["file"].nunique() == 294
    assert table["cpps_db_mean"].notna().all()
    assert table.dropna(subset="jitter_local_pct")["file"].nunique() >= 245
    assert table[NAMES].isna().any(axis=1).equals(table["not_measured"] != "")
