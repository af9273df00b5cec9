import csv
import io

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_eval.base import tables
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import replacing, write_csv
from dalt_eval.base.tables import numbers, read_table

ROWS = [["null", "nan"], ["none", "küss"], ["NA", "007"]]
CLEAN = "word,other word\nnull,nan\nnone,küss\nNA,007\n"


def read(path):
    return read_table(path, ["word", "other_word"])[["word", "other_word"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        ("My design, version 2; final\n\n" + CLEAN.replace("\n", "\n,\n\n")).encode(),
        CLEAN.replace("word,other word", " WORD , Other-Word ").replace(",n", ",  n").encode(),
        CLEAN.replace("\n", ",,\n").encode(),
        CLEAN.replace("ü", "u\u0308").encode(),
        CLEAN.replace("none", "word,other word\nnone").encode(),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert read(tmp_path / "t.csv") == ROWS


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in [["Title"], [], ["Word", "Other word"], *ROWS, [None], [3.0, 2.5]]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == [*ROWS, ["3", "2.5"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "It is empty"),
        ("t.csv", b"word,thing\na,b\n", "widest row has: word, thing"),
        ("t.csv", CLEAN.encode("cp1252"), "line 3: the text is not in the UTF-8"),
        ("t.csv", b"word,other word,Word\na,b,c\n", "two columns named word"),
        ("t.csv", b"word,other word\na,1,5\n", "row 2 has 3 cells"),
        ("t.csv", b'word,other word\na,"b\nc,d\n', "unclosed quote"),
        ("t.xlsx", CLEAN.encode(), "not an xlsx workbook"),
    ],
)
def test_an_unclear_table_gets_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DaltError, match=message) as error:
        read(tmp_path / name)
    assert name in str(error.value)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_TABLE_BYTES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 1)
    (tmp_path / "t.csv").write_text(CLEAN)
    with pytest.raises(DaltError, match="limit"):
        read(tmp_path / "t.csv")


cells = st.text("abcé,;\t\"' 0.=\n", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("word", "other word"), *rows])
    path = tmp_path_factory.mktemp("table") / "t.csv"
    path.write_bytes(text.getvalue().encode())
    assert read(path) == [list(row) for row in rows]


def test_numbers_take_a_decimal_comma_and_name_a_bad_cell(tmp_path):
    (tmp_path / "t.csv").write_text("id;x;y\na;0,5;1\n\nb;;inf\n")
    table = read_table(tmp_path / "t.csv", ["x"])
    assert numbers(table, "x").fillna(-1).tolist() == [0.5, -1]
    with pytest.raises(DaltError, match="row 4, column y: 'inf'"):
        numbers(table, "y")


def test_written_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"=name": ["=1+1", "a"], "x": [-0.1, 1 / 3]}))
    assert (tmp_path / "t.csv").read_text() == f"'=name,x\n'=1+1,-0.1\na,{1 / 3}\n"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(DaltError, match="No space"), replacing(tmp_path / "t.csv") as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
