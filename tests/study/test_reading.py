import csv
import shutil
import sqlite3
from contextlib import closing

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_eval.answers.store import APPLICATION_ID, FORMAT_VERSION
from dalt_eval.base.choices import CarrierPhrase, Metric, Scoring
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.base.errors import DaltError
from dalt_eval.study import cells, storage
from dalt_eval.study.joining import join
from dalt_eval.study.layout import ITEM_COLUMNS, table_name
from dalt_eval.study.reading import read_answers, read_listening, read_listening_file
from simulators import plain_study as plain
from simulators.study import as_run_eval, write_database, write_rows

MODELS = PUBLISHED[3:5]
FIRST, SECOND = (table_name(model, False) for model in MODELS)


def load(folder, **options):
    return join(read_listening(folder, behaviour=True), read_answers(folder, MODELS), **options)


def assert_same_study(folder, clean_folder):
    ours, clean = (load(f).points(Metric.SOFT_VOTING, ITEM_COLUMNS) for f in (folder, clean_folder))
    pd.testing.assert_frame_equal(ours, clean)
    ours, clean = (read_listening(f, behaviour=True).ratings for f in (folder, clean_folder))
    pd.testing.assert_frame_equal(ours, clean, atol=0.051)  # Excel keeps tenths of a second


def german_excel(path, rows):
    def cell(column, value):
        if column.endswith("_passed"):
            return {1: "WAHR", 0: "FALSCH", None: ""}[value]
        if column == "completion_time":
            return f"{value[3:6]}{float(value[6:]):04.1f}".replace(".", ",")
        return str(value).replace(".", ",") if isinstance(value, float) else value

    rows = [{column: cell(column, value) for column, value in row.items()} for row in rows]
    write_rows(path.with_suffix(".csv"), rows, encoding="utf-8-sig", delimiter=";")


def unicode_text(path, rows):
    write_rows(path.with_suffix(".txt"), rows, encoding="utf-16", delimiter="\t")


def tidied_by_hand(path, rows):
    with path.with_name(f"{path.name.upper()}.CSV").open("w", newline="") as file:
        header = [column.replace("_", " ").title() for column in rows[0]]
        body = [[f" {'' if cell is None else cell} " for cell in row.values()] for row in rows]
        csv.writer(file).writerows([["My export"], [], header, *body[:3], [], *body[3:], [""] * 3])


def workbook(path, rows):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [rows[0].keys(), *(row.values() for row in rows)]:
        sheet.append(list(row))
    book.save(path.with_suffix(".xlsx"))


@pytest.mark.parametrize("save", [german_excel, unicode_text, tidied_by_hand, workbook])
def test_exports_as_people_save_them_read_like_the_databases(small, tmp_path, save):
    for name, rows in (small.human | small.asr).items():
        save(tmp_path / name, rows)
    assert_same_study(tmp_path, small.write_databases(tmp_path / "clean"))


@pytest.mark.parametrize("inside", ["", "data", "data/csv"])
def test_a_checkout_is_read_from_any_of_its_levels(small, tmp_path, inside):
    checkout = small.write_exports(tmp_path / "checkout")
    small.write_databases(tmp_path / "clean" / "data")
    assert_same_study(checkout / inside, tmp_path / "clean")


def test_case_or_a_full_stop_makes_no_new_item_or_condition(small, tmp_path):
    clean = small.write_databases(tmp_path / "clean")
    for row in small.human["ratingsession"][::7] + small.asr[FIRST]:
        for column in {*ITEM_COLUMNS, "answer", "session_id"} & set(row):
            row[column] = row[column].upper()
        row["feature"] += "."
    ours, theirs = load(small.write_databases(tmp_path)), load(clean)
    by = ["condition", "feature"]
    pd.testing.assert_frame_equal(*(s.points(Metric.HARD_VOTING, by) for s in (ours, theirs)))


def test_the_excerpts_of_the_real_files(shared_data):
    folder = shared_data / "dalt" / "formats"
    ratings = read_listening(folder, behaviour=True).ratings
    assert (len(ratings), (ratings["score"] < 0).sum()) == (13, 3)
    first = ratings.iloc[0]
    assert (first["replays"], first["seconds"], first["gender"]) == (2, 12.793, "female")
    granite = read_answers(folder, ["ibm-granite/granite-speech-4.1-2b"]).table
    assert granite["vote"].tolist() == [1] * 8 + [-1] * 2
    assert granite["log_odds"].iloc[-2:].tolist() == pytest.approx([2, 16.6355], abs=1e-4)
    whisper = read_answers(folder, ["openai/whisper-large-v3"], None)
    assert whisper.carrier_phrase == CarrierPhrase.WITH
    assert whisper.table["vote"].tolist() == [1] * 11 + [-1] * 2


def test_the_files_are_left_as_they_were(small, tmp_path):
    folder = small.write_databases(tmp_path / "it's 100% é?#")
    before = {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}
    assert len(load(folder).items) == 120
    assert {f: (f.read_bytes(), f.stat().st_mtime_ns) for f in folder.iterdir()} == before


def test_only_sessions_known_to_have_passed_count(small, tmp_path):
    unlisted = small.human["job"].pop(0)["session_id"]
    listening = read_listening(small.write_databases(tmp_path))
    assert listening.ratings["score"].tolist() == list(map(plain.sign, plain.kept_ratings(small)))
    assert unlisted in {row["session_id"] for row in small.human["ratingsession"]}
    assert listening.notes == (
        "Left out 72 answers of 3 sessions that did not pass both checks.",
        "Left out 24 answers of 1 session that the table job does not list.",
    )


def test_what_does_not_join_is_left_out_on_both_sides_and_named(small, tmp_path):
    lost = small.asr[FIRST].pop()
    small.asr[SECOND].append(small.asr[SECOND][0] | {"talker": "nobody"})
    small.human["ratingsession"][0]["condition"] = "unheard"
    study = load(small.write_databases(tmp_path))
    unanswered, unrated, partial = study.notes[-3:]
    assert (len(study.items), len(study.answers.table)) == (119, 238)
    assert "1 item that no model answered" in unanswered and "unheard" in unanswered
    assert "1 item that no listener rated" in unrated and "nobody" in unrated
    assert f"({MODELS[0]} without carrier)" in partial and lost["present_word"] in partial
    assert len(load(tmp_path, partial_items=True).answers.table) == 239


def test_listeners_who_agree_on_a_stimulus_id_are_no_duplicates(tmp_path):
    header = "id,test_type,condition,feature,present_word,absent_word,talker,answer\n"
    (tmp_path / "own.csv").write_text(header + "7,initial,clean,voicing,bean,peen,f1,bean\n" * 3)
    assert len(read_listening_file(tmp_path / "own.csv").ratings) == 3


def test_a_talkers_gender_is_never_guessed_from_a_name(tmp_path):
    talkers = {"f1": "female", "M_02": "male", "Female 3": "female", "man": "male"}
    talkers |= dict.fromkeys(["Mary", "frank", "f3a9", "FR_01", "TTS_Ryan"], "none")
    rows = [f"initial,clean,voicing,bean,peen,{talker},bean" for talker in talkers]
    (tmp_path / "own.csv").write_text("\n".join([",".join([*ITEM_COLUMNS, "answer"]), *rows]))
    assert list(read_listening_file(tmp_path / "own.csv").ratings["gender"]) == [*talkers.values()]


def test_rows_pasted_twice_count_once(small, tmp_path):
    clean = small.write_databases(tmp_path / "clean")
    for rows in (*small.human.values(), small.asr[FIRST]):
        rows += rows[:5]
    assert_same_study(small.write_databases(tmp_path), clean)
    assert sum("5 repeated rows" in note for note in load(tmp_path).notes) == 2


@pytest.mark.parametrize(
    ("table", "column", "value", "message"),
    [
        (FIRST, "probability_generated_text", 99.5, "from 0 to 1"),
        (FIRST, "probability_generated_text", None, "from 0 to 1"),
        (FIRST, "probability_generated_text", "999.962.329", "should hold a number"),
        (FIRST, "predicted_word", "neither", "one of the item's two words"),
        (FIRST, "talker", None, "part of the item's name"),
        ("ratingsession", "answer", "", "one of the item's two words"),
        ("ratingsession", "replay_count", -1, "a count"),
        ("ratingsession", "completion_time", "1:30", "a duration"),
        ("job", "trap_question_passed", "maybe", "1 or 0"),
    ],
)
def test_a_wrong_cell_is_named(small, tmp_path, table, column, value, message):
    (small.human | small.asr)[table][1][column] = value
    with pytest.raises(DaltError, match=rf"(?s){message}.*{table}\), row 2, column {column}"):
        load(small.write_databases(tmp_path))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.asr.pop(SECOND), f"no answers of.*{MODELS[1]}, without"),
        (lambda s: s.human.pop("job"), "no table job"),
        (lambda s: [row.pop("talker") for row in s.asr[FIRST]], "one column each for talker"),
        (lambda s: [job.update(trap_question_passed=0) for job in s.human["job"]], "no listener"),
        (lambda s: [row.update(talker="x") for row in s.asr[FIRST]], "share no item|answered once"),
        (
            lambda s: s.asr[FIRST].append(s.asr[FIRST][0] | {"probability_generated_text": 0.51}),
            "answered once.*row 1,.*row 121,",
        ),
        (
            lambda s: s.human["job"].append(s.human["job"][0] | {"trap_question_passed": 0}),
            "either passed or failed",
        ),
    ],
)
def test_a_spoilt_study_is_refused(small, tmp_path, spoil, message):
    spoil(small)
    with pytest.raises(DaltError, match=f"(?s){message}"):
        load(small.write_databases(tmp_path))


@pytest.mark.parametrize("name", ["human_ratings.db", "ASR_ratings.db"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + b"\xff" * 4096 + data[12288:],
        lambda data: b"version 1\noid sha256:0123\nsize 12345\n" * 9,
    ],
    ids=["empty", "truncated", "overwritten", "text"],
)
def test_a_damaged_database_is_named(small, tmp_path, name, damage):
    path = small.write_databases(tmp_path) / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DaltError, match=name):
        load(tmp_path)


def test_a_foreign_database_is_refused_and_its_views_are_never_run(small, tmp_path):
    path = write_database(tmp_path / "human_ratings.db", {"customers": [{"name": "a"}]})
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE VIEW ratingsession AS SELECT * FROM customers")
    with pytest.raises(DaltError, match=r"no table ratingsession\. Its tables are: customers"):
        read_listening(tmp_path)


def test_a_newer_run_eval_database_is_refused(small, tmp_path):
    path = write_database(tmp_path / "run_eval.db", as_run_eval({"m": small.asr[FIRST]}))
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(DaltError, match="newer dalt-eval"):
        read_answers(path)


def test_too_many_rows_are_refused(small, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_ROWS", 100)
    with pytest.raises(DaltError, match="over 100 rows"):
        load(small.write_databases(tmp_path))


def test_exports_need_the_table_of_sessions_and_one_file_a_table(small, tmp_path):
    ratings = write_rows(tmp_path / "ratingsession.csv", small.human["ratingsession"])
    with pytest.raises(DaltError, match=r"no job\.csv"):
        read_listening(tmp_path)
    with pytest.raises(DaltError, match="does not say which sessions passed"):
        read_listening_file(ratings)
    shutil.copy(ratings, ratings.with_suffix(".tsv"))
    with pytest.raises(DaltError, match="the same table"):
        read_listening(tmp_path)


def test_a_file_of_ratings_may_carry_its_checks(small, tmp_path):
    jobs = {job["session_id"]: job for job in small.human["job"]}
    rows = [jobs[row["session_id"]] | row for row in small.human["ratingsession"]]
    ratings = read_listening_file(write_rows(tmp_path / "own.csv", rows)).ratings
    assert ratings["score"].tolist() == list(map(plain.sign, plain.kept_ratings(small)))


def test_run_eval_gives_its_models_its_rule_and_its_exact_log_odds(small, tmp_path):
    tables = as_run_eval({"me/it's a model": small.asr[FIRST]}, "posterior")
    first, second = tables[table_name("me/it's a model", False)][:2]
    first.update(vote=0, log_odds=None, predicted_word="", probability_generated_text=None)
    second.update(vote=-1, log_odds=40.0, probability_generated_text=1.0)
    path = write_database(tmp_path / "run_eval.db", tables)
    answers = read_answers(path)
    assert (answers.models, answers.scoring) == (("me/it's a model",), Scoring.POSTERIOR)
    assert answers.table[["vote", "log_odds"]][:2].to_numpy().tolist() == [[0, 0], [-1, 40]]
    assert read_answers(path, ["ME/It's a model"]).models == answers.models
    with pytest.raises(DaltError, match=r"is by me/it's a model, not by me/it-s\.a-model"):
        read_answers(path, ["me/it-s.a-model"])
    with pytest.raises(DaltError, match="cannot be pooled"):
        read_answers([path, small.write_databases(tmp_path)], ["me/it's a model", MODELS[0]])
    with pytest.raises(DaltError, match="name the same table"):
        read_answers(tmp_path, [MODELS[0], MODELS[0].replace("-", ".")])


@given(st.integers(0, 3_599_999), st.sampled_from(".,"))
def test_a_duration_reads_the_same_in_every_spelling(milliseconds, mark):
    minutes, seconds = divmod(milliseconds / 1000, 60)
    short = f"{minutes:02.0f}:{seconds:06.3f}"
    spellings = [f"00:{short}000", f"0:{short}", short, f"{milliseconds / 1000}", f"1:{short}"]
    table = pd.DataFrame({"time": [text.replace(".", mark) for text in spellings]})
    expected = [milliseconds / 1000] * 4 + [3600 + milliseconds / 1000]
    assert cells.seconds(table, "time").tolist() == pytest.approx(expected)


@pytest.mark.parametrize("form", ["{:g}", "{:.3f}", "{:e}", "{:.4E}", "{:+}"])
@pytest.mark.parametrize("mark", ".,")
def test_every_column_takes_a_number_in_every_spelling(form, mark):
    table = pd.DataFrame({"n": [form.format(n).replace(".", mark) for n in (1, 0)]})
    for read in (cells.flags, cells.counts, cells.seconds):
        assert read(table, "n").tolist() == [1, 0]
