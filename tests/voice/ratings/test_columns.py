"""Which columns are raters, in simulated ratings: told by the header, or asked for."""

import shlex

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dalt_eval.base.errors import DaltError
from dalt_eval.voice.ratings import read_ratings

RNG = np.random.default_rng(0)
TRUTH = RNG.uniform(15, 85, 30)
SCORES = (TRUTH[:, None] + RNG.normal(0, 7, (30, 6))).clip(0, 100).round()
STRAYS = {
    "weight": RNG.normal(90, 15, 30).round(),
    "Alter": RNG.integers(18, 90, 30),
    "VHI score": (0.4 * TRUTH + RNG.normal(40, 12, 30)).round(),
    "Self": SCORES[:, 5],
    "Nr": np.arange(30),
    "2019": np.full(30, 1),
    "Mittelwert": SCORES[:, :3].mean(axis=1).round(),
    "final": np.median(SCORES[:, :3], axis=1),
    "Max": SCORES[:, :3].max(axis=1),
    "SD": SCORES[:, :3].std(axis=1),
}


def sheet(folder, headers, name="severity.csv", **more):
    table = pd.DataFrame(dict(zip(headers, SCORES.T, strict=False)) | more)
    table.rename(index="v{:02}".format).to_csv(folder / name, index_label="file")
    return folder / name


def columns_of(ratings):
    """For each scale, rater and trial, which column of SCORES it holds."""
    wide = ratings.scores.pivot(index="recording", columns=["scale", "rater", "trial"])["score"]
    return {key: SCORES.T.tolist().index(column.tolist()) for key, column in wide.items()}


def expected(*keys, scale="severity"):
    """`kt/2` is that rater's second trial."""
    parts = [key.partition("/") for key in keys]
    return {(scale, rater, int(trial or 1)): at for at, (rater, _, trial) in enumerate(parts)}


def pasted(path, line=0, **options):
    """The options that the error offers to paste, as arguments of `read_ratings`."""
    with pytest.raises(DaltError, match="--raters") as caught:
        read_ratings([path], **options)
    lines = [text for text in str(caught.value).splitlines() if text.startswith("  --raters")]
    names = shlex.split(lines[line])[1:]
    return {"raters": [name for name in names if name != "--retest"], "retest": "--retest" in names}


@pytest.mark.parametrize(
    ("headers", "keys"),
    [
        ("Listener A,Listener B", "a b"),
        ("rater1.1,rater1.2,rater2.1,rater2.2", "1 1/2 2 2/2"),
        ("Time1Rater1,Time1Rater2,Time2Rater1", "1 2 1/2"),
    ],
)
def test_headers_that_need_no_help(tmp_path, headers, keys):
    path = sheet(tmp_path, headers.split(","), diagnosis="MTD", notes=["", "3"] * 15)
    assert columns_of(read_ratings([path])) == expected(*keys.split())


@pytest.mark.parametrize(
    ("headers", "line", "keys"),
    [
        ("KT,Low,Max", 0, "kt low max"),
        ("a,b,c", 0, "a b c"),
        ("KT severity,Severity (MV)", 0, "kt mv"),
        ("R_1,R_2,R_3", 0, "r_1 r_2 r_3"),
        ("Zoë,O'Neil,राम,रीम", 0, "zoë o'neil राम रीम"),
        ("Dr. M-V,KT", 0, "dr._m_v kt"),
        ("severity_KT,severity_self", 0, "kt self"),
        ("severity_3m,severity_6m", 0, "3m 6m"),
        ("KT session 2,KT session 1,MV session 1", 0, "kt/2 kt mv"),
        ("KT_1,MV_1,KT_2,MV_2", 0, "kt_1 mv_1 kt_2 mv_2"),
        ("KT_1,MV_1,KT_2,MV_2", 1, "kt mv kt/2 mv/2"),
        ("KT1,KT2,MV1,MV2", 1, "kt kt/2 mv mv/2"),
        ("KT,MV,KT 2,MV 2", 1, "kt mv kt/2 mv/2"),
        ("R1_1,R1_2,R2_1,R2_2", 1, "r1 r1/2 r2 r2/2"),
    ],
)
def test_bare_names_are_read_with_the_line_that_the_error_prints(tmp_path, headers, line, keys):
    path = sheet(tmp_path, headers.split(","), diagnosis="MTD", notes=["", "3"] * 15)
    assert columns_of(read_ratings([path], **pasted(path, line))) == expected(*keys.split())


def test_a_sheet_or_a_file_for_each_rater(tmp_path):
    tables = {
        name: pd.DataFrame({"severity": scores}).rename(index="v{:02}".format)
        for name, scores in zip(["KT", "MV"], SCORES.T, strict=False)
    }
    (tmp_path / "files").mkdir()
    with (
        pd.ExcelWriter(tmp_path / "named.xlsx") as named,
        pd.ExcelWriter(tmp_path / "numbered.xlsx") as numbered,
    ):
        for number, (name, table) in enumerate(tables.items(), start=1):
            table.to_csv(tmp_path / f"files/{name}.csv", index_label="file")
            table.to_excel(named, sheet_name=name, index_label="file")
            table.to_excel(numbered, sheet_name=f"Rater {number}", index_label="file")
    for path in (tmp_path / "files", tmp_path / "named.xlsx"):
        assert columns_of(read_ratings([path], **pasted(path))) == expected("kt", "mv")
    assert columns_of(read_ratings([tmp_path / "numbered.xlsx"])) == expected("1", "2")


@pytest.mark.parametrize("stray", STRAYS)
def test_a_stray_column_never_becomes_a_rater(tmp_path, stray):
    more = {stray: STRAYS[stray]}
    path = sheet(tmp_path, ["KT", "Dr. M-V", "RD"], **more)
    with pytest.raises(DaltError, match="which of these columns are raters"):
        read_ratings([path])
    named = read_ratings([path], raters=["kt", "Dr. M-V", "RD"])
    assert columns_of(named) == expected("kt", "dr._m_v", "rd")
    marked = read_ratings([sheet(tmp_path, ["Rater 1", "Rater 2"], **more)])
    assert columns_of(marked) == expected("1", "2")
    assert stray.lower().replace(" ", "_") in marked.remarks[0]


@pytest.mark.parametrize(
    "headers",
    ["KT,MV,KT retest,MV retest", "first KT,first MV,again KT,again MV", "SLP1,SLP2,ENT1,ENT2"],
)
def test_headers_that_may_be_people_or_repeats_are_asked_about(tmp_path, headers):
    path = sheet(tmp_path, headers.split(","))
    with pytest.raises(DaltError, match="which of these columns are raters"):
        read_ratings([path])
    assert read_ratings([path], raters=headers.split(",")).scores["rater"].nunique() == 4


@pytest.mark.parametrize("headers", ["Rater A,Rater B,Rater SD", "SLP Kate,SLP Mo,SLP years"])
def test_the_word_rater_before_a_name_does_not_vouch_for_a_column(tmp_path, headers):
    *raters, stray = headers.split(",")
    assert read_ratings([sheet(tmp_path, raters)], raters=raters).scores["rater"].nunique() == 2
    with pytest.raises(DaltError, match="which of these columns are raters"):
        read_ratings([sheet(tmp_path, raters, **{stray: STRAYS["SD"]})])


@pytest.mark.parametrize("headers", ["week 1,week 6", "severity_visit1,severity_visit2"])
def test_numbered_visits_are_not_raters(tmp_path, headers):
    with pytest.raises(DaltError, match="seems to be a visit"):
        read_ratings([sheet(tmp_path, headers.split(","))])


def test_a_stray_table_never_becomes_a_rater(tmp_path):
    paths = [
        sheet(tmp_path, ["rater1", "rater2"]),
        sheet(tmp_path, [], "b.csv", kg=STRAYS["weight"]),
    ]
    with pytest.raises(DaltError, match=r"b.csv: which of these columns"):
        read_ratings(paths, "severity")


def test_an_uneven_series_is_people_or_trials_as_the_user_says(tmp_path):
    path = sheet(tmp_path, ["ENT_1", "ENT_2", "MV"])
    assert [pasted(path, line)["raters"] for line in (0, 1)] == [
        ["ENT_1", "ENT_2", "MV"],
        ["ENT", "MV"],
    ]
    people, trials = (read_ratings([path], None, r) for r in (["ENT_1", "ENT_2"], ["ENT", "MV"]))
    assert columns_of(people) == expected("ent_1", "ent_2")
    assert columns_of(trials) == expected("ent", "ent/2", "mv")


def test_named_raters_are_found_in_a_folder_and_a_misspelt_one_is_not(tmp_path):
    sheet(tmp_path, ["KT", "MV"], weight=STRAYS["weight"])
    assert columns_of(read_ratings([tmp_path], raters=["KT", "MV"])) == expected("kt", "mv")
    with pytest.raises(DaltError, match="no scores by a rater MW"):
        read_ratings([tmp_path], raters=["KT", "MW"])


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    "header",
    [
        "file,Severity,,Pitch,,\n,KT,MV,KT,MV,speaker",
        "file,Severity,Severity,Pitch,Pitch,speaker\nfile,KT,MV,KT,MV,speaker",
        "My study,Severity,,Pitch,,\nfile,KT,MV,KT,MV,speaker",
    ],
)
def test_a_header_of_two_rows(tmp_path, header, suffix):
    rows = [line.split(",") for line in header.split("\n")]
    rows += [[f"v{at:02}", *scores[:4].tolist(), f"p{at}"] for at, scores in enumerate(SCORES)]
    path = tmp_path / f"ratings{suffix}"
    if suffix == ".csv":
        pd.DataFrame(rows).to_csv(path, header=False, index=False)
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([None if cell == "" else cell for cell in row])
        book.save(path)
    ratings = read_ratings([path], **pasted(path))
    pitch = {("pitch", "kt", 1): 2, ("pitch", "mv", 1): 3}
    assert columns_of(ratings) == expected("kt", "mv") | pitch
    assert ratings.recordings["speaker"].iloc[0] == "P0"
    assert "row 3," in ratings.recordings["cell"].iloc[0]


@settings(max_examples=20)
@given(
    st.permutations(["{rater}", "{scale}", "session {trial}"]),
    st.sampled_from([" ", "_", " - ", ": "]),
    st.sampled_from(["Rater {}", "rater{}", "R{}"]),
)
def test_the_parts_of_a_header_may_come_in_any_order(tmp_path_factory, parts, gap, rater):
    keys = [(number, trial) for number in (1, 2) for trial in (1, 2)]
    headers = [
        gap.join(parts).format(rater=rater.format(number), scale="CAPE-V Strain", trial=trial)
        for number, trial in keys
    ]
    path = sheet(tmp_path_factory.mktemp("t"), headers, "r.csv")
    found = columns_of(read_ratings([path], raters=["R1", "R2"] if rater == "R{}" else []))
    assert {(s, int(r[-1]), t): at for (s, r, t), at in found.items()} == {
        ("strain", *key): at for at, key in enumerate(keys)
    }


@pytest.mark.parametrize("command", ["agreement", "reference", "train", "evaluate"])
def test_every_command_that_asks_for_raters_takes_them(dalt, tmp_path, command):
    path = sheet(tmp_path, ["KT", "MV"], weight=STRAYS["weight"])
    inputs = ["--audio", "none", "--ratings", path] if command in ("train", "evaluate") else [path]
    assert "--raters" in dalt("voice", command, *inputs).err
    assert "2 raters (kt, mv)" in dalt("voice", command, *inputs, "--raters", "KT", "MV").out
