"""What 0.1.0 stored opens, with the numbers that 0.1.0 printed for it."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from dalt_eval.answers.plan import Plan
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.api import DaltError, compare, load_run, summarise, write_report
from dalt_eval.scores.mapping import read_mapping
from dalt_eval.study.reading import read_answers


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "data/version_1", tmp_path / "stored")


def test_a_finished_store(stored):
    result = summarise(load_run(stored / "finished.db"))
    overall = result.estimates.loc[0, ["ASR_score", "ASR_low", "ASR_high"]]
    assert overall.tolist() == pytest.approx([0.537, 0.328, 0.718], abs=5e-4)
    assert result.model_scores.tolist() == pytest.approx([22 / 36, 16 / 36, 20 / 36])
    assert "design:demo_design.csv#2270bc22|trials:36" in result.signature


def test_a_fast_store(stored):
    overall = compare([stored / "fast.db"]).overall.iloc[0]
    assert (overall["score"], overall["approximate"]) == (pytest.approx(28 / 36), True)


def test_an_interrupted_store_keeps_its_answers_and_gives_no_score(stored):
    with pytest.raises(DaltError, match="28 answers of 36 to go"):
        load_run(stored / "interrupted.db")


def test_a_run_keeps_its_own_method_and_is_compared_with_the_difference_named(stored):
    old = load_run(stored / "finished.db")
    later = replace(old.plan, models=tuple(replace(m, method=99) for m in old.plan.models))
    assert not later.keys & old.plan.keys
    comparison = compare({"old": old, "new": replace(old, plan=later)}, shared=True)
    assert "method differs: 1 for old; 99 for new" in " ".join(comparison.warnings)
    write_report(comparison, stored / "report.html")
    assert "method differs" in (stored / "report.html").read_text()


def test_a_writer_upgrades_a_store_and_takes_in_a_dead_ranks_shard(stored):
    (stored / ".finished.db.writers").mkdir()
    (stored / "interrupted.db").rename(stored / ".finished.db.writers/rank-1-of-2.db")
    with open_workspace(stored / "finished.db") as workspace:
        workspace.begin()
        assert len(workspace.answers) == 108 + 8
        workspace.finish(workspace.earlier[0])
    assert summarise(load_run(stored / "finished.db")).score == pytest.approx(58 / 108)


def test_a_plan_is_stored_under_the_same_keys_as_ever(stored):
    with closing(sqlite3.connect(stored / "finished.db")) as connection:
        (text,) = connection.execute("SELECT plan FROM plans").fetchone()
    old, new = json.loads(text), json.loads(Plan.from_json(text).to_json())
    for model in new["models"]:
        del model["method"], model["libraries"], model["null_sound"]
        model["spellings"] = {phrase: text for phrase, (text,) in model["spellings"].items()}
    del new["condition"], new["notes"], new["command"]
    new["trials"] = {column: new["trials"][column] for column in old["trials"]}
    assert new == old


def test_a_database_of_run_eval(stored):
    assert sorted(read_answers(stored / "run_eval.db").table["vote"]) == [-1] + [1] * 15
    votes = load_run(stored / "run_eval.db").answers.groupby("condition")["vote"].sum()
    assert votes.to_dict() == {"B2_mcadams": 6, "B4_nac": 8}


def test_a_mapping(stored):
    mapping = read_mapping(stored / "mapping.json")
    slopes = [mapping.lines[level].slope for level in ("all", "test_type", "feature")]
    assert slopes == pytest.approx([0.7741, 0.7292, 0.6754], abs=5e-5)
    assert mapping.holds_for.models == ("openai/whisper-large-v3-turbo", "Qwen/Qwen3-ASR-0.6B-hf")
