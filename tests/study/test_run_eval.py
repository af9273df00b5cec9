import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from dalt_eval.base.choices import CarrierPhrase
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.cli.study.mapping import show_against_study
from dalt_eval.scores.exports import ASR_COLUMNS
from dalt_eval.scores.study_lines import study_errors
from dalt_eval.study.layout import CARRIER_AUDIO, table_name
from dalt_eval.study.reading import read_answers
from simulators.stand_ins import noise, write_clip, write_empty_model

# Each item's condition and talker, its plain audio, and its audio with a carrier.
ITEMS = [
    (
        "clean",
        "f1",
        "samples/clean/English/test-data/duke_1.wav",
        f"{CARRIER_AUDIO}/clean/English/test-data/cop_cap_duke.wav",
    ),
    ("B4_nac", "f1", "samples/B4_nac/duke_1.wav", f"{CARRIER_AUDIO}/B4_nac/cop_cap_duke.wav"),
    ("TTS_Qwen", "TTS_Ryan", "samples/TTS_Qwen/duke_Ryan.wav", "TTS_Qwen/duke_Ryan.wav"),
]


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "data/study"
    (folder / "samples").mkdir(parents=True)
    header = "audio_path,present_word,absent_word,feature,test_type,talker,condition,hash\n"
    for number, (condition, talker, plain, _) in enumerate(ITEMS):
        write_clip(folder / "audio" / plain, noise(number) * 0.1)
        row = f"data/audio/{plain},duke,dupe,Compactness,final,{talker},{condition},h{number}\n"
        (folder / f"samples/{condition}.csv").write_text(header + row)
    (folder / "ASR_ratings.db").write_bytes(b"the study's")
    return folder


@pytest.fixture
def run_eval(dalt, fake, tmp_path):
    model = write_empty_model(tmp_path / "model")
    return lambda *options: dalt("run-eval", "--models", model, *options)


def table(study, with_carrier):
    name = table_name(str(study.parents[1] / "model"), with_carrier)
    with closing(sqlite3.connect(study / "run_eval.db")) as connection:
        return pd.read_sql(f"SELECT * FROM {name}", connection)


def test_the_table_is_the_studys_and_the_levels_are_kept(study, run_eval, fake):
    assert run_eval().code == 0
    rows = table(study, with_carrier=False)
    assert tuple(rows.columns[:11]) == ASR_COLUMNS
    assert sorted(rows["hash"]) == ["h0", "h1", "h2"]
    assert set(zip(rows["feature"], rows["test_type"], strict=True)) == {("Compactness", "final")}
    assert (rows["is_correct"] == (rows["predicted_word"] == "duke")).all()
    assert fake.batches[0][0].samples.std() == pytest.approx(0.005, rel=0.1)
    assert read_answers(study / "run_eval.db").table["vote"].tolist() == rows["vote"].tolist()
    assert "reused 3 stored answers" in run_eval().err
    assert (study / "ASR_ratings.db").read_bytes() == b"the study's"


def test_each_item_has_its_own_carrier(study, run_eval, fake):
    run_eval()
    assert "fetch study --carrier-audio" in run_eval("--carrier-phrase").err
    for number, item in enumerate(ITEMS):
        write_clip(study / "audio" / item[3], noise(10 + number))
    (study / "audio" / ITEMS[0][3]).with_name("concat_metadata.csv").write_text(
        "output_filename,target_original_filename\ncop_cap_duke.wav,duke_1.wav\nlater_duke.wav,duke_1.wav\n"
    )
    assert run_eval("--carrier-phrase").code == 0
    texts = sorted(request.texts[0] for request in fake.batches[-1])
    assert texts == ["cop cap duke", "cop cap duke", "please select the word duke"]
    assert "reused 3" in run_eval("--carrier-phrase", "with").err
    assert len(read_answers(study / "run_eval.db", None, CarrierPhrase.BOTH).table) == 6


def test_a_missing_item_stops_the_run_and_no_table_is_written(study, run_eval):
    (study / "audio" / ITEMS[1][2]).unlink()
    assert "B4_nac/duke_1.wav" in run_eval().err
    with pytest.raises(pd.errors.DatabaseError):
        table(study, with_carrier=False)


def test_a_later_run_takes_nothing_out_of_a_table(study, run_eval):
    for name in ("clean", "B4_nac", "clean"):
        run_eval("--samples", study / f"samples/{name}.csv")
    assert "another rule" in run_eval("--scoring", "posterior").err
    assert sorted(table(study, with_carrier=False)["hash"]) == ["h0", "h1"]
    run_eval("--scoring", "posterior", "--overwrite", "--samples", study / "samples/clean.csv")
    assert table(study, with_carrier=False)["hash"].tolist() == ["h0"]


def test_the_studys_own_database_is_never_written(study, run_eval):
    assert "study's own" in run_eval("--database", study / "ASR_ratings.db").err


def test_the_paths_are_those_of_the_studys_real_tables(shared_data, study, run_eval):
    formats = shared_data / "dalt/formats"
    real = pd.read_csv(next(formats.glob("results_*without_carrier_phrase.csv")))
    real.rename(columns={"file_path": "audio_path"}).to_csv("items.csv")
    for number, path in enumerate(real["file_path"]):
        write_clip(study / path.removeprefix("data/"), noise(number))
    assert run_eval("--samples", "items.csv").code == 0
    same = ["present_word", "absent_word", "feature", "test_type", "talker", "condition", "hash"]
    assert table(study, with_carrier=False)[same].equals(real[same])


def test_one_of_the_twelve_is_set_against_the_studys_counts(capsys):
    counts = study_errors().query("model == @PUBLISHED[4] and condition == 'clean'")
    answers = counts.loc[counts.index.repeat(counts["n_items"])].rename(
        columns={"test_type": "location"}
    )
    answers["vote"] = np.where(answers.groupby(level=0).cumcount() < answers["n_wrong"], -1, 1)
    answers = answers.reset_index(drop=True).assign(feature=lambda t: t["feature"].str.lower())
    answers.loc[answers.index[-1], "vote"] = -1  # one more error in the last cell
    both = pd.concat([answers[1:], answers.assign(model="not/theirs")])  # the first cell in part
    show_against_study(SimpleNamespace(answers=both))
    n_items, n_wrong = counts[["n_items", "n_wrong"]][1:].sum()
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "/" in line]
    assert rows == [[PUBLISHED[4], *map(str, (n_items, n_wrong + 1, n_wrong, 11, 10))]]


@pytest.mark.parametrize("command", ["compare", "report"])
def test_its_database_is_named_for_what_it_is_where_a_system_is_wanted(
    study, run_eval, dalt, command
):
    run_eval()
    outcome = dalt(command, study / "run_eval.db")
    assert outcome.code == 1
    assert "run-eval" in outcome.err and "correlate" in outcome.err
