import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dalt_eval.api import load_run, make_listening_test, score_listening_test, summarise
from dalt_eval.base.files import write_csv
from dalt_eval.listening.formats import Role, read_key
from dalt_eval.study.joining import join
from dalt_eval.study.reading import read_listening_file
from dalt_eval.study.stores import read_stores
from simulators.listeners import respond
from simulators.stores import simulate

CHANCES = {"clean-voice": 0.97, "secret-codec": 0.85, "secret-vocoder": 0.65}


def careful(slot):
    return CHANCES[slot.system] if slot.role == Role.TEST else 1


@pytest.fixture(scope="module")
def folder(stores, tmp_path_factory):
    return make_listening_test(stores, 12, tmp_path_factory.mktemp("test")).key.parent


@pytest.fixture(scope="module")
def pages(folder):
    return read_key(folder / "key.json").pages


@pytest.fixture
def files(pages, tmp_path):
    generator = np.random.default_rng(0)
    return [
        respond(page, tmp_path / f"returned/{number:02}.json", careful, generator)
        for number, page in enumerate(pages[:9], start=1)
    ]


@pytest.fixture
def score(dalt, folder, files):
    return lambda *more: dalt("listening-test", "score", folder, "returned", *more)


def test_scores_stand_beside_the_models(score, stores, folder):
    outcome = score("--csv", "scores.csv")
    assert "No file yet: listeners 10, 11, 12." in outcome.out
    table, ratings = pd.read_csv("scores.csv"), pd.read_csv(folder / "ratings.csv")
    assert list(table)[:5] == ["system", "n_listeners", "score", "low", "high"]
    assert table["system"].tolist() == list(CHANCES) and set(table["n_listeners"]) == {9}
    is_right = ratings["answer"] == ratings["present_word"]
    plain = 2 * is_right.groupby(ratings["condition"]).mean() - 1
    np.testing.assert_allclose(table["score"], plain[table["system"]])
    truth = 2 * pd.Series(list(CHANCES.values())) - 1
    assert truth.between(table["low"], table["high"]).all()
    np.testing.assert_allclose(table["difference"][1:], table["score"][1:] - table["score"][0])
    assert table["difference_high"][2] < 0
    np.testing.assert_allclose(table["ASR_score"], [summarise(load_run(s)).score for s in stores])


def test_the_ratings_go_straight_into_a_mapping(dalt, score, stores, folder):
    score("--csv", "scores.csv", "--output", "own.csv")
    fitted = dalt(
        "fit-mapping", "--ratings", "own.csv", "--database", *stores, "--output", "m.json"
    )
    assert fitted.code == 0, fitted.err
    line, table = json.loads(Path("m.json").read_text())["lines"]["all"], pd.read_csv("scores.csv")
    expected = np.polyfit(table["ASR_score"], table["score"], 1)
    assert (line["slope"], line["intercept"]) == pytest.approx(expected, abs=0.15)
    compared = dalt("compare", *stores, "--mapping", "m.json", "--csv", "compared.csv")
    assert compared.code == 0, compared.err
    assert pd.read_csv("compared.csv")["estimated_human_intelligibility"].notna().any()


def test_a_system_keeps_the_name_of_its_file_all_the_way(dalt, stores):
    copies, generator = ["a/out.db", "b/out.db", "+6dB.db"], np.random.default_rng(0)
    for store, copy in zip(stores, map(Path, copies), strict=True):
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(store, copy)
    for page in read_key(make_listening_test(copies, 3, "test").key).pages:
        respond(page, Path(f"{page.id}.json"), lambda slot: slot.system != "+6dB", generator)
    assert dalt("listening-test", "score", "test", ".").code == 0
    joined = dalt("fit-mapping", "--ratings", "test/ratings.csv", "--database", *copies)
    assert joined.code == 0 and "Joined 90 items" in joined.err


def test_a_recording_named_like_a_formula_keeps_its_answers(trials, tmp_path):
    renamed = trials.assign(recording="-6dB/" + trials["recording"])
    store = simulate("a", 4, trials=renamed).save(tmp_path / "a.db")
    page = read_key(make_listening_test(store, 1, tmp_path).key).pages[0]
    respond(page, tmp_path / "1.json", lambda slot: 1, np.random.default_rng(0))
    ratings = score_listening_test(tmp_path, tmp_path).ratings
    write_csv(tmp_path / "r.csv", ratings)
    study = join(read_listening_file(tmp_path / "r.csv"), read_stores([store]))
    assert len(study.items) == len(ratings)


@pytest.mark.parametrize(
    "returned", ["version_1/answers-002.json", "version_2/answers-002.json", "version_2/code.txt"]
)
def test_the_files_of_every_version_stay_readable(returned):
    """Each was written by a page in a browser. The key, of version 1, was written by 0.2.0."""
    here = Path(__file__).parent
    table = score_listening_test(here / "version_1", here / returned).table
    assert table[["system", "score"]].to_numpy().tolist() == [
        ["clean-voice", 1],
        ["secret-codec", 1],
    ]


def test_guessers_are_screened_out_and_careful_listeners_kept(folder, pages, tmp_path):
    generator = np.random.default_rng(0)
    kinds = {
        "guesser": lambda slot: 0.5,
        "left": lambda slot: slot.is_target_left,
        "muted": lambda slot: 1 if slot.role == Role.TRAP else 0.5,
        "careful": lambda slot: 0.97 if slot.role == Role.GOLDEN else careful(slot),
    }
    for kind, chance in kinds.items():
        for number, page in enumerate(pages):
            respond(page, tmp_path / kind / f"{number}.json", chance, generator)
    found = score_listening_test(folder, tmp_path)
    kept = found.listeners.query("is_counted")["file"]
    assert [Path(file).parent.name for file in kept] == ["careful"] * 12
    assert found.table.equals(score_listening_test(folder, tmp_path / "careful").table)


@pytest.mark.parametrize(
    ("role", "n_wrong", "verdict"),
    [
        (Role.GOLDEN, 2, "counted"),
        (Role.GOLDEN, 3, "failed the golden trials"),
        (Role.TRAP, 1, "failed the trap trials"),
        (Role.PRACTICE, 4, "counted"),
    ],
)
def test_it_says_who_was_left_out(score, pages, role, n_wrong, verdict):
    wrong = [slot for slot in pages[9].slots if slot.role == role][:n_wrong]
    respond(pages[9], Path("dora.json"), lambda slot: slot not in wrong, np.random.default_rng(0))
    printed = score("dora.json").out
    assert re.search(f"dora.json .* {verdict}", printed)
    assert ("Left out for failing the checks: listener 10." in printed) == (verdict != "counted")
    assert ("Left out" in score("dora.json", "--min-golden", 9).out) == (role == Role.TRAP)


def test_a_page_counts_once(folder, pages, files, tmp_path):
    copy = tmp_path / "resaved.json"
    copy.write_text(json.dumps(json.loads(files[0].read_text()), indent=1), "utf-16")
    generator = np.random.default_rng(1)
    again = respond(pages[1], tmp_path / "again.json", careful, generator, "2027-02-01T00:00:00Z")
    found = score_listening_test(folder, [again, *files, copy, files[2], folder])
    assert found.table.equals(score_listening_test(folder, files).table)
    assert found.listeners.query("not is_counted")["verdict"].tolist() == [
        f"repeats {files[0]}",
        f"the page was taken earlier, in {files[1]}",
        f"repeats {files[2]}",
    ]


def test_one_persons_two_pages_count_once(dalt, folder, pages, tmp_path):
    generator = np.random.default_rng(0)
    for number, day, participant in [(1, 9, "ann"), (2, 3, "ann"), (3, 5, "ben"), (4, 5, "")]:
        finished = f"2027-01-0{day}T12:00:00Z"
        respond(
            pages[number - 1], Path(f"{number}.json"), careful, generator, finished, participant
        )
    respond(pages[4], Path("5.json"), careful, generator)
    found = score_listening_test(folder, tmp_path)
    assert found.listeners["verdict"][0] == "the participant took page 2 earlier"
    assert sorted(set(found.ratings["listener"])) == [2, 3, 4, 5]
    printed = dalt("listening-test", "score", folder, ".").out
    assert "participant's second page: listener 1." in printed and "failing" not in printed
    assert re.search("2.json .* counted +ann", printed)


def test_another_tests_file_is_named_and_the_rest_are_scored(score, stores, tmp_path):
    other = read_key(make_listening_test(stores, 1, tmp_path / "other").key)
    respond(other.pages[0], Path("other.json"), careful, np.random.default_rng(0))
    outcome = score("other.json", "--output", "ratings.csv")
    assert outcome.code == 0 and "Not used: other.json answers another test" in outcome.out
    assert pd.read_csv("ratings.csv")["listener"].nunique() == 9


CHANGED = "holds answers that are cut short or changed"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], CHANGED),
        (lambda text: "", "holds no listener's answers"),
        (lambda text: '{"a": 1}', "holds no listener's answers"),
        (lambda text: "[" * 10**5, "holds no listener's answers"),
        (lambda text: text + " " * 2**26, "holds over 64 MB"),
        (lambda text: text.replace('ys": 0', f'ys": {10**30}'), CHANGED),
        (lambda text: text.replace('"version": 2', '"version": 3'), "is from a newer"),
        (lambda text: text.replace('"word": "', '"word": "x', 1), CHANGED),
        (lambda text: text.rpartition(", {")[0] + "]}", CHANGED),
    ],
)
def test_a_damaged_file_is_named_and_the_rest_are_scored(folder, files, damage, message):
    files[3].write_text(damage(files[3].read_text()))
    found = score_listening_test(folder, files[2:5])
    assert f"Not used: {files[3]} {message}" in found.notes[-1]
    assert found.listeners.query("is_counted")["listener"].tolist() == [3, 5]


def test_no_returned_file_is_passed_over_in_silence(score, files):
    files[0].rename("returned/ANSWERS.JSON")
    files[1].rename("returned/.pasted")
    others = [Path(f"returned/{n}{suffix}") for n in range(8) for suffix in ("", ".csv", ".html")]
    for path in others:
        path.write_bytes(b"\xff\xd8 nothing here")
    Path("returned/gone").symlink_to("nowhere")
    printed = score().out
    assert "No file yet: listeners 10, 11, 12." in printed
    assert all(f"Not used: {path} holds no listener's answers." in printed for path in others)
    assert "Not used: returned/gone cannot be read" in printed


def test_a_table_among_the_returned_files_can_be_written_again(score):
    assert [score("--csv", "returned/scores.csv").code for _ in range(2)] == [0, 0]


def test_a_system_renamed_in_part_of_the_key_does_not_lose_its_answers(dalt, folder, files):
    Path("key.json").write_text((folder / "key.json").read_text().replace("secret-codec", "A", 1))
    outcome = dalt("listening-test", "score", ".", "returned")
    assert outcome.code == 1 and "must name those of the pages" in outcome.err


def test_approximate_asr_scores_are_marked(trials, tmp_path):
    key = make_listening_test(simulate("a", trials=trials, fast=True).run, 1, tmp_path).key
    respond(read_key(key).pages[0], tmp_path / "1.json", lambda slot: 1, np.random.default_rng(0))
    assert score_listening_test(tmp_path, tmp_path).notes[0].startswith("Approximate")


def test_mistaken_arguments_cost_nothing(dalt, score, folder, files, pages):
    before = files[0].read_text()
    assert "Will not write" in dalt("listening-test", "score", folder, "--csv", *files).err
    assert files[0].read_text() == before
    Path("mail.txt").write_text(before)
    assert "Will not write" in score("--csv", "mail.txt").err
    assert "There is no file or folder retruned" in score("retruned").err
    assert "Give the folder that" in dalt("listening-test", "score", *files).err
    shutil.rmtree("returned")
    Path("returned").mkdir()
    assert "No listener's answers" in score().err
    respond(pages[0], files[0], lambda slot: 0, np.random.default_rng(0))
    assert "01.json: failed the golden and trap trials" in score().err


def test_what_a_system_lost_is_not_played_and_counts_as_chance(trials, tmp_path):
    lossy = trials.assign(status=np.resize(["ok", "ok", "silent", "missing"], len(trials)))
    runs = [simulate(n, trials=t, missing="chance").run for n, t in (("a", trials), ("b", lossy))]
    pages = read_key(make_listening_test(runs, 16, tmp_path, trials=6).key).pages
    for page in pages:
        respond(page, tmp_path / f"{page.id}.json", lambda slot: 1, np.random.default_rng(0))
    found = score_listening_test(tmp_path, tmp_path)
    assert found.table["score"].tolist() == [1, 0.5]
    assert found.ratings["condition"].value_counts().to_dict() == {"a": 48, "b": 24}
    assert "b: 24 trials had no sound, and counted as chance." in found.notes
