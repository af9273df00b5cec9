"""Declaring the parts of recordings, in tables and in TextGrids, and `dalt voice segment`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from dalt_eval.base.errors import DaltError
from dalt_eval.voice.recordings.segments import Declaration, Part, read_segments, write_textgrid
from simulators.ratings import write
from simulators.voices import RATE, synthetic_voice

ANNA, BEN = Path("pre/anna.wav"), Path("pre/ben.wav")


def test_a_table_as_people_write_it(tmp_path):
    text = (
        "File;Task;Start;End;Channel\nANNA.wav;Sentences 1-6;2,5;6;\nanna;Vowel /a/;0,5;1,5;2\n"
        "anna;clinician;6;8;\npre/ben;/iː/;;;\n"
    )
    parts = (Part("a", 0.5, 1.5), Part("sentence", 2.5, 6), Part("other", 6, 8))
    assert read_segments(write(tmp_path, text), [ANNA, BEN]) == {
        ANNA: Declaration(parts, channel=2),
        BEN: Declaration((Part("i"),)),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,task\nanna,song", "row 2, column task: 'song'"),
        ("file,task\nanna,a cough", "row 2, column task: 'a cough'"),
        ("file,task\nanna,/a/ /i/", "row 2, column task"),
        ("file,task,start,end\nanna,a,2,1", "row 2, column end: '1'"),
        ("file,task,start,end\nanna,a,,1", "row 2, column start"),
        ("file,task,start\nanna,a,1", "row 2, column end"),
        ("file,task,Start (s),End (s)\nanna,a,1,2", "head the times `start` and `end`"),
        ("file,task,tmin,tmax\nanna,a,1,2", "head the times `start` and `end`"),
        ("file,task\nAna,a", "row 2, column file: 'Ana'"),
        ("file,task\nanna,SLP speech", "row 2, column task"),
        ("file,task\nanna,demo vowel", "row 2, column task"),
        ("file,task\nanna,vowel + sentences", "row 2, column task"),
        ("file,task\nanna,/a/ + sentences", "row 2, column task"),
        ("file,task,channel\nanna,a,0", "row 2, column channel"),
        ("file,task,start,end,channel\nanna,a,0,1,1\nanna,i,1,2,2", "two channels"),
        ("file,task\nanna,a\nanna,sentence", "both `a` and `sentence`"),
    ],
)
def test_a_fault_in_the_table_is_named(tmp_path, text, message):
    with pytest.raises(DaltError, match=message):
        read_segments(write(tmp_path, text), [ANNA])


@pytest.mark.parametrize("n_sheets", [1, 2])
def test_no_table_of_segments_is_passed_over(tmp_path, n_sheets):
    rows = pd.DataFrame({"file": ["anna"], "task": "vowel", "start": 0, "end": 1})[: n_sheets - 1]
    with pd.ExcelWriter(tmp_path / "marks.xlsx") as book:
        for sheet in range(n_sheets):
            rows.to_excel(book, sheet_name=str(sheet), index=False)
    with pytest.raises(DaltError, match="on one sheet"):
        read_segments(tmp_path / "marks.xlsx", [ANNA])


@pytest.mark.parametrize("form", ["Save as text file", "Save as short text file"])
def test_praat_and_we_read_each_others_textgrids(tmp_path, form):
    parselmouth = pytest.importorskip("parselmouth")
    path, call = tmp_path / "anna.TextGrid", parselmouth.praat.call
    write_textgrid(path, [Part("vowel", 1, 2), Part("sentence", 3, 4.5, 'Say "hi".')], 6)
    grid = parselmouth.read(str(path))
    assert call(grid, "Get label of interval", 2, 2) == 'Say "hi".'
    call(grid, "Set interval text", 1, 2, "/ɑ/")  # which makes Praat write UTF-16
    call(grid, form, str(path))
    expected = {ANNA: Declaration((Part("a", 1, 2), Part("sentence", 3, 4.5)))}
    assert read_segments(path, [ANNA, BEN]) == read_segments(tmp_path, [ANNA, BEN]) == expected


@given(st.lists(st.sampled_from(["a", "i", "vowel", "sentence", "other"]), min_size=1))
@settings(max_examples=10)
def test_a_textgrid_keeps_its_parts(tmp_path_factory, tasks):
    path = tmp_path_factory.mktemp("grids") / "anna.TextGrid"
    parts = tuple(Part(task, at / 4, (at + 1) / 4) for at, task in enumerate(tasks))
    write_textgrid(path, parts, len(tasks))
    assert read_segments(path, [ANNA])[ANNA].parts == parts


def test_a_fault_in_a_textgrid_is_named(tmp_path):
    write_textgrid(tmp_path / "anna.TextGrid", [Part("vowl", 1, 2)], 6)
    with pytest.raises(DaltError, match=r"'vowl', from 1\.0 s"):
        read_segments(tmp_path, [ANNA])
    with pytest.raises(DaltError, match=r"as ben\.TextGrid would be"):
        read_segments(tmp_path, [BEN])
    for content in (b"", b"hello", b"ooBinaryFile\x08TextGrid\xff\x00"):
        (tmp_path / "anna.TextGrid").write_bytes(content)
        with pytest.raises(DaltError, match="is no TextGrid"):
            read_segments(tmp_path, [ANNA])


def test_a_proposal_is_read_back_alike_in_both_forms_and_never_replaced(dalt):
    for name in ("pre/anna.wav", "post/anna.wav", "post/-3 dB.wav"):
        Path(name).parent.mkdir(exist_ok=True)
        soundfile.write(name, np.pad(synthetic_voice(30), len(name) * RATE), RATE)
    command = ["voice", "segment", ".", "--acoustic-only"]
    assert dalt(*command, "--csv", "parts.csv", "--textgrids", "grids").code == 0
    table = pd.read_csv("parts.csv").query("file == 'pre/anna.wav'")
    assert list(table.columns[:4]) == ["file", "task", "start", "end"]
    assert list(table["task"]) == ["vowel", "sentence"]
    assert list(table["start"]) == pytest.approx([12.5, 14.5], abs=0.05)
    files = sorted(Path().rglob("*.wav"))
    assert read_segments(Path("grids"), files) == read_segments(Path("parts.csv"), files)
    assert list(read_segments(Path("parts.csv"), files[:1])) == files[:1]
    for output in (["--csv", "parts.csv"], ["--textgrids", "grids"]):
        assert "may hold corrections" in dalt(*command, *output).err
        assert dalt(*command, *output, "--overwrite").code == 0


@pytest.mark.parametrize(
    ("label", "task"),
    [
        ("CAPE-V sentence (a)", "sentence"),
        ("running speech", "sentence"),
        ("sustained /u/, trial 2", "vowel"),
        ("clinician's vowel", "other"),
    ],
)
def test_a_label_may_say_more_than_its_task(tmp_path, label, task):
    table = write(tmp_path, f'file,task\nanna,"{label}"\n')
    assert read_segments(table, [ANNA])[ANNA].parts == (Part(task),)


def test_a_path_in_the_table_means_its_file_however_it_is_reached(tmp_path, monkeypatch):
    for file in (ANNA, BEN, Path("results/notes.txt")):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    anna = tmp_path / ANNA
    table = write(tmp_path / "results", "file,task\n../pre/anna.wav,a\n../pre/ben.wav,i\n")
    for folder in (tmp_path / "results", tmp_path):
        monkeypatch.chdir(folder)
        assert read_segments(table, [anna]) == {anna: Declaration((Part("a"),))}


def test_times_that_cannot_be_the_recordings_are_refused(dalt, tmp_path):
    soundfile.write("anna.wav", synthetic_voice(30)[: 4 * RATE], RATE)
    command = ["voice", "features", "anna.wav", "--segments"]
    assert dalt(*command, write(tmp_path, "file,task,start,end\nanna,a,0,4.5")).code == 0
    in_milliseconds = dalt(*command, write(tmp_path, "file,task,start,end\nanna,a,0,2000"))
    assert "- anna.wav: lasts 4.0 s, but a segment runs from 0 to 2000 s" in in_milliseconds.err
    write_textgrid(tmp_path / "anna.TextGrid", [Part("a", 0.5, 2)], 3)
    of_another_visit = dalt(*command, "anna.TextGrid")
    assert "lasts 4.0 s, but its TextGrid 3.0 s" in of_another_visit.err
    assert in_milliseconds.code == of_another_visit.code == 1
