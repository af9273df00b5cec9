"""What 0.2.0 stored opens, with the numbers that 0.2.0 printed for it."""

import shutil
from pathlib import Path

import pytest

from dalt_eval.answers.workspace import open_workspace
from dalt_eval.api import DaltError, compare, load_run, summarise, write_report
from dalt_eval.resources import RHYME_AUDIO
from dalt_eval.scores.mapping import read_mapping
from dalt_eval.trials.clips import read_clip
from dalt_eval.trials.matching import Recording

DATA = Path(__file__).parent / "data"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(DATA / "version_2", tmp_path / "stored")


def test_a_finished_store(stored):
    result = summarise(load_run(stored / "finished.db"))
    overall = result.estimates.loc[0, ["ASR_score", "ASR_low", "ASR_high"]]
    assert overall.tolist() == pytest.approx([0.528, 0.323, 0.714], abs=5e-4)
    assert result.model_scores.tolist() == pytest.approx([16 / 36, 22 / 36])
    assert "design:design.csv#2270bc22|trials:36" in result.signature
    assert result.run.plan.command.endswith("--alpha 0.7")
    assert result.run.plan.trials["snr_db"].notna().all()
    write_report(compare([result]), stored / "report.html")


def test_a_writer_upgrades_a_store_and_keeps_all_of_it(stored):
    before = load_run(stored / "finished.db").answers
    with open_workspace(stored / "finished.db") as workspace:
        workspace.begin()
        workspace.save_plan(workspace.earlier[0])
        workspace.finish(workspace.earlier[0])
    assert load_run(stored / "finished.db").answers.equals(before)


def test_a_store_on_which_a_run_had_begun_gives_no_score(stored):
    with pytest.raises(DaltError, match="has not finished"):
        load_run(stored / "begun.db")


def test_a_mapping(stored):
    mapping = read_mapping(stored / "mapping.json")
    slopes = [mapping.lines[level].slope for level in ("all", "test_type", "feature")]
    assert slopes == pytest.approx([0.8206, 0.7939, 0.7338], abs=5e-5)


def test_audio_has_the_digest_that_it_always_had_so_that_old_answers_are_reused(tmp_path):
    trials = load_run(shutil.copy(DATA / "version_1/fast.db", tmp_path)).plan.trials
    for name, digest in zip(trials["filename"], trials["audio_digest"], strict=True):
        assert read_clip(Recording(name, RHYME_AUDIO / name), -26).digest == digest
