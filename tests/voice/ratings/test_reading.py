"""Reading ratings as people keep them, and matching them with recordings."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dalt_eval.base.errors import DaltError
from dalt_eval.voice.ratings import checks, read_ratings
from dalt_eval.voice.ratings.identifiers import match_audio
from simulators.ratings import write

EXPECTED = {
    ("a", "severity", "1", 1, 10.0),
    ("a", "severity", "2", 1, 20.5),
    ("b", "severity", "1", 1, 30.0),
}


def scores(path, scale=None, **options):
    return set(read_ratings([path], scale, **options).scores.itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "text",
    [
        "file,rater,scale,score\na,1,severity,10\na,2,severity,20.5\nb,1,severity,30\n",
        "Recording;Rater;Overall Severity\na.wav;Rater 1;10\nA;Rater 2;20,5\nb;rater1;30\nb;2;NA\n",
        "Study\n\nFile,Characteristics,Rater 1,Rater 2,Average\na ,CAPE-V Severity,10,20.5,15\n"
        "b,CAPE-V: severity,30,,30\nMean,,20,20.5,\n",
        ",id,severity_rater1,rater2_severity,notes\n0,a,10,20.5,hoarse\n1,b,30,-,\n",
        'file,rater,severity\na,1,10/100 C\na,2,"20,5 (I)"\nb,1,I 30\n',
        "file,rater,severity\na,Rater 1.,10\na,2,20.5\nb,１,30\n",
        "file,rater,severity,severity_confidence,confidence_rating\n"
        "a,1,10,5,4\na,2,20.5,3,3\nb,1,30,1,1\n",
    ],
)
def test_every_layout_gives_the_same_scores(tmp_path, text):
    assert scores(write(tmp_path, text)) == EXPECTED


@pytest.mark.parametrize("header", ["G1,G2,R1,R2", "G_1,G_2,R_1,R_2", "1_G,2_G,1_R,2_R"])
def test_wide_grbas_headers_give_both_the_scale_and_the_rater(tmp_path, header):
    path = write(tmp_path, f"file,{header}\na,0,1,2,3\n")
    found = {row[1:3] + row[4:] for row in scores(path, raters=["1", "2"])}
    grade, roughness = "grbas_grade", "grbas_roughness"
    assert found == {(grade, "1", 0), (grade, "2", 1), (roughness, "1", 2), (roughness, "2", 3)}


@pytest.mark.parametrize(
    "text",
    [
        "patient,rater,severity_pre,severity_post\na,1,50,20\n",
        "patient,severity_pre,severity_post\na,50,20\n",
        "patient,rater,session,severity\na,1,1,50\na,1,2,20\n",
        "patient,KT session 1,KT session 2\na,50,20\n",
        "ID,rater,session,severity\na,1,1,50\na,1,2,20\n",
        "id,session,KT,MV\na,1,50,55\na,2,20,25\n",
        "voice,KT session 1,KT session 2\na,50,20\n",
        "file,rater,session,severity\na,1,pre,50\na,1,post,20\n",
        "ID,Time,rater,severity\na,1,x,50\na,2,x,20\n",
        "ID,Rater 1 T1,Rater 1 T2\na,50,20\n",
        "file,severity\na,10\na,20\n",
        "file,rater,severity\na,Ann,10\na,ann,20\n",
        "patient,severity_vowel,severity_sentences\na,50,20\n",
        "patient,rater,visit_date,severity\na,1,May,50\na,1,June,20\n",
    ],
)
def test_two_visits_are_neither_two_raters_nor_repeats(tmp_path, text):
    with pytest.raises(DaltError, match="id of its own"):
        scores(write(tmp_path, text))


def test_the_scale_may_come_from_the_files_name_or_an_option(tmp_path):
    text = "file,rater1,rater2\na,10,20.5\nb,30,\n"
    assert scores(write(tmp_path, text, "cape_v_severity_only.csv")) == EXPECTED
    assert scores(write(tmp_path, text), scale="severity") == EXPECTED
    unnamed = read_ratings([write(tmp_path, text)])
    assert unnamed.scales == ["score"]
    assert "range was not checked" in unnamed.remarks[0]


@pytest.mark.parametrize(
    ("header", "row", "scales"),
    [
        ("rater,grade,roughness", "x,1,2", ["grbas_grade", "grbas_roughness"]),
        ("rater,severity,roughness", "x,1,2", ["severity", "roughness"]),
        ("rater,G,R,S", "x,1,2,0", ["grbas_grade", "grbas_roughness", "grbas_strain"]),
        ("rater,CAPE-V strain,GRBAS strain", "x,1,2", ["strain", "grbas_strain"]),
        ("rater,strain", "x,40", ["strain"]),
        ("Average_G,Mode_G,Average_A", "0.5,1,2", ["grbas_grade", "grbas_asthenia"]),
        ("rater,Severity (0-100)", "x,1", ["severity"]),
        ("rater_a,rater_b,rater_s", "1,2,3", ["score"]),
        ("rater,nasality", "x,5", ["nasality"]),
    ],
)
def test_which_scale_a_column_means(tmp_path, header, row, scales):
    assert read_ratings([write(tmp_path, f"file,{header}\nv,{row}\n")]).scales == scales


def test_a_rater_counts_once_however_often_she_repeats(tmp_path):
    text = "file,rater,severity\na,Ann,10\na,Bo,40\na,ann,20\nb,Bo,5\n"
    with pytest.raises(DaltError, match=r"row 4, column severity: a has a second score.* --retest"):
        read_ratings([write(tmp_path, text)])
    ratings = read_ratings([write(tmp_path, text)], retest=True)
    assert ratings.consensus("severity").to_dict() == {"a": 27.5, "b": 5.0}
    assert ratings.by_rater("severity", trial=2).loc["a", "ann"] == 20


@pytest.mark.parametrize(
    "text",
    [
        "ID,Rater,GRBAS\na,KT,G1R0B2A0S3\nb,KT,NA\n",
        'ID,KT\na,"g1, r0, b2, a0, s3"\nb,\n',
    ],
)
def test_a_grbas_string_is_five_scores(tmp_path, text):
    qualities = ["grade", "roughness", "breathiness", "asthenia", "strain"]
    assert scores(write(tmp_path, text), raters=["KT"]) == {
        ("a", f"grbas_{quality}", "kt", 1, score)
        for quality, score in zip(qualities, [1, 0, 2, 0, 3], strict=True)
    }


def test_a_column_headed_trial_says_that_scores_are_repeats(tmp_path):
    path = write(tmp_path, "ID,trial,rater,severity\na,1,x,50\na,2,x,20\n")
    assert scores(path) == {("a", "severity", "x", 1, 50), ("a", "severity", "x", 2, 20)}


def test_max_is_a_name(tmp_path):
    assert (
        len(scores(write(tmp_path, "file,Ann,Max\nlea,1,2\nmax,30,40\n"), raters=["Ann", "Max"]))
        == 4
    )


def test_results_saved_among_the_ratings_are_not_taken_for_raters(tmp_path):
    write(tmp_path, "file,scale,rater1,rater2\na,severity,10,20.5\nb,severity,30,\n")
    write(tmp_path, "recording,scale,reference,mean,n_raters\na,severity,15,15,2\n", "ref.csv")
    write(tmp_path, "file,severity,severity_low\na,50,40\n", "predicted.csv")
    assert scores(tmp_path) == EXPECTED


def test_trials_follow_their_numbers_and_not_the_rows(tmp_path):
    path = write(tmp_path, "file,rater,trial,severity\na,x,10,50\na,x,9,40\n")
    assert scores(path) == {("a", "severity", "x", 1, 40.0), ("a", "severity", "x", 2, 50.0)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,rater,grade\na,x,1\nb,x,4\n", r"row 3, column grade: 4, where grbas_grade runs"),
        ("file,rater,severity\na,x,-1\n", "row 2, column severity: -1"),
        ("file,rater,severity\na,x,mild\n", "row 2, column severity: 'mild'"),
        ("file,rater,severity\na,x,1\n,y,2\n", r"no recording:\n.*row 3, column file"),
        ("file,rater,severity\na,x,1\na,,2\n", r"no rater:\n.*row 3, column rater"),
        ("file,rater,time,severity\na,x,before,1\n", "row 2, column time: 'before'"),
        ("file,rater,trial,severity\na,x,1,1\na,x,1,2\n", "row 2, .* has 1, but .*row 3, .* has 2"),
        ("file,rater,roughness\na,x,1\n", "'CAPE-V roughness' or 'GRBAS roughness'"),
        ("file,speaker,rater,severity\na,p,x,1\na,q,y,1\n", "row 3, .* a has a second speaker"),
        ("patient,visit,rater,severity\na,pre,x,60\na,post,x,9\n", "row 3, column visit"),
        ("patient,visit,rater,severity\na,pre,x,60\na,post,y,9\n", "row 3, column visit"),
        ("file,severity_intake,severity_discharge\na,60,9\n", "--raters intake discharge"),
        ("file,severity_KT,severity_MV,severity_CSID\na,6,9,4\n", "--raters KT MV CSID"),
        ("file,rater,severity\na,x,\n", "no ratings"),
        ("file,SLP 1,Expert 1\na,1,2\n", "slp_1 and another column mean the same"),
        ("file,rater,grbas\na,x,G1R0B1A0S1\nb,x,G1R0\n", "row 3, column grbas: 'G1R0'"),
        ("who,what\na,1\n", "no header row"),
    ],
)
def test_faults_name_their_cell(tmp_path, text, message):
    with pytest.raises(DaltError, match=message):
        read_ratings([write(tmp_path, text)])


def test_ratings_past_a_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "MAX_RECORDINGS", 1)
    with pytest.raises(DaltError, match="2 recordings; the limit is 1"):
        read_ratings([write(tmp_path, "file,severity\na,1\nb,2\n")])


def test_pvqds_workbooks_in_a_downloaded_folder(tmp_path):
    """Made-up scores in the published layout, where two workbooks repeat the same ratings."""
    raters = ["Rater 1 Time 1", "Rater 2 Time 1", "Rater 4 Time 1", "Rater 1 time 2"]
    summaries = ["Average all ratings", "Minimum", "Maximum", "Standard Deviation"]
    ids = ["BL01", "PT066 ", "ST1001"]
    sheets = {
        "Ratings_both_scales": {
            "CAPE-V": [["File", "Characteristics", *summaries, *raters]]
            + [[name, "CAPE-V Strain", 2, 1, 3, 1, 1, 2, None, 3] for name in ids],
            "GRBAS": [["File", "Characteristics", *summaries, *raters]]
            + [[name, "GRBAS: Strain", 1, 0, 2, 1, 0, 1, None, 2] for name in ids],
        },
        "grbas_strain_only": {
            "Sheet1": [["File", *raters, "Average", "Category"]]
            + [[name, 0, 1, None, 2, 1, "Mild"] for name in ids]
        },
        "Demographics": {"Sheet1": [["Participant ID ", "Gender", "Age"], ["BL01", "F", 30]]},
    }
    for name, pages in sheets.items():
        book = openpyxl.Workbook(write_only=True)
        for title, rows in pages.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / f"{name}.xlsx")
    ratings = read_ratings([tmp_path])
    assert ratings.are_slots
    assert ratings.recordings["site"].to_dict() == {"BL01": "BL", "PT066": "PT", "ST1001": "SJ"}
    assert ratings.scores.groupby("scale")["score"].agg(list).to_dict() == {
        "strain": [1, 2] * 3 + [3] * 3,
        "grbas_strain": [0, 1] * 3 + [2] * 3,
    }


@settings(max_examples=15)
@given(
    st.dictionaries(
        st.tuples(st.sampled_from(["a", "Zoë 2", "07"]), st.sampled_from("123"), st.integers(1, 2)),
        st.integers(0, 200).map(lambda half_points: half_points / 2),
        min_size=1,
    )
)
def test_long_and_wide_tables_agree(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("tables")
    rows = [(*key, score) for key, score in cells.items()]
    long = pd.DataFrame(rows, columns=["file", "rater", "trial", "pitch"])
    long.to_csv(folder / "long.csv", index=False)
    wide = long.pivot(index="file", columns=["rater", "trial"], values="pitch")
    wide.columns = [f"Rater{rater}Time{trial}" for rater, trial in wide.columns]
    wide.to_csv(folder / "pitch.csv", sep=";", decimal=",")
    assert scores(folder / "long.csv") == scores(folder / "pitch.csv")
    assert sorted(row[-1] for row in scores(folder / "long.csv")) == sorted(cells.values())


@pytest.mark.parametrize(("shift", "n_warnings"), [(0, 0), (1, 1)])
def test_a_column_beside_the_wrong_ids_is_noticed(tmp_path, shift, n_warnings):
    severity = np.random.default_rng(0).uniform(0, 100, 40)
    table = pd.DataFrame({"severity": severity, "grade": np.roll(severity, shift) // 25})
    table.to_csv(tmp_path / "ratings.csv", index_label="file")
    remarks = read_ratings([tmp_path / "ratings.csv"]).remarks
    assert sum("beside the right id" in remark for remark in remarks) == n_warnings


def test_the_misaligned_export_of_pvqd_draws_the_warning(shared_data):
    remark = read_ratings([shared_data / "pvqd/ratings"]).remarks[-1]
    assert "strain and grbas_strain rate the same quality, but correlate at only 0.46" in remark


def test_ids_find_their_files():
    names = [
        "LA1001ENSS",
        "LA10001_ENSS",
        "Sj1004._ENSS",
        "SJ1001_ENSS",
        "x/Anna",
        "y/Anna",
        "v1.2",
    ]
    ids = ["LA1001", "SJ1004", "ST1001", "y\\anna.WAV", "v1.2", "LA100"]
    matching = match_audio(dict.fromkeys(ids, ""), [Path(f"{name}.wav") for name in names])
    found = [str(file.with_suffix("")) for file in matching.files.values()]
    assert found == ["LA1001ENSS", "Sj1004._ENSS", "SJ1001_ENSS", "y/Anna", "v1.2"]
    assert matching.without_audio == ["LA100"]
    assert matching.without_ratings == [Path("LA10001_ENSS.wav"), Path("x/Anna.wav")]


def test_an_id_that_matches_two_recordings_names_its_cell():
    with pytest.raises(DaltError, match=r"r.csv, row 2: anna matches x/anna.wav and y/anna.flac"):
        match_audio({"anna": "r.csv, row 2"}, [Path("x/anna.wav"), Path("y/anna.flac")])


@pytest.mark.parametrize("spelling", ["anna.", "ａｎｎａ"])
def test_an_id_typed_in_another_way_is_the_same_recording(tmp_path, spelling):
    table = write(tmp_path, f"file,rater,severity\nanna,KT,10\n{spelling},MV,20\n")
    assert list(read_ratings([table]).recordings.index) == ["anna"]


def test_named_raters_that_head_no_column_are_named_in_the_question(tmp_path):
    with pytest.raises(DaltError, match=r"(?s)no column is headed kt,mv, .*--raters KT MV"):
        scores(write(tmp_path, "file,KT,MV\na,10,20\n"), raters=["KT,MV"])
