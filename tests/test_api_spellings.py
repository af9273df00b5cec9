"""The API takes whatever spelling the commands take, and refuses the rest with `DaltError`."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from dalt_eval import api
from dalt_eval.base.audio import write_audio
from dalt_eval.base.ensembles import ENSEMBLES, PUBLISHED
from dalt_eval.scores.mapping import write_mapping
from dalt_eval.scores.study_lines import study_mapping
from simulators.lpc import vowel
from simulators.stores import simulate

ANY = ["hard_voting", "Soft_Voting", "LOG_LIKELIHOOD_RATIO"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return simulate("a", models=PUBLISHED).save(tmp_path_factory.mktemp("store") / "a.db")


@pytest.mark.parametrize("metric", ANY)
def test_a_metric_in_any_case(store, metric):
    run = api.load_run(str(store))
    expected = api.summarise(run, api.Metric[metric.upper()])
    assert api.summarise(run, metric).estimates.equals(expected.estimates)
    assert api.compare(store, metric=metric).overall["score"][0] == expected.score


@pytest.mark.parametrize(
    "models", ["lean", "LEAN", ["Lean"], [m.upper() for m in ENSEMBLES["lean"]]]
)
def test_models_alone_or_in_a_list_in_any_case(store, models):
    run = api.load_run(store, models=models)
    for plan in (run.plan, api.compare(store, models=models).results[0].run.plan):
        assert tuple(model.name for model in plan.models) == ENSEMBLES["lean"]
    assert tuple(api.Panel(models).names) == ENSEMBLES["lean"]


@pytest.mark.parametrize("kind", [str, Path])
def test_a_mapping_by_its_path(store, tmp_path, kind):
    write_mapping(tmp_path / "m.json", study_mapping(PUBLISHED).model_copy(update={"name": "mine"}))
    assert (
        api.summarise(api.load_run(store), mapping=kind(tmp_path / "m.json")).mapping.name == "mine"
    )
    assert api.compare(store, mapping=kind(tmp_path / "m.json")).results[0].mapping.name == "mine"


@pytest.mark.parametrize(
    ("option", "keyword", "text"),
    [
        ("--metric", "metric", "soft_voting"),
        ("--scoring", "scoring", "POSTERIOR"),
        ("--missing", "missing", "Chance"),
        ("--language", "language", "English"),
        ("--carrier", "carrier", "Say, please"),
        ("--level", "level_dbfs", "KEEP"),
        ("--level", "level_dbfs", "−30"),
    ],
)
def test_take_the_test_as_the_command(bench, option, keyword, text):
    command = bench.json(option, text, "--dtype", "FLOAT32")
    panel = api.Panel(bench.model, dtype="FLOAT32")
    result = api.take_the_test(str(bench.audio), panel, design=str(bench.design), **{keyword: text})
    assert (result.score, result.signature) == (command["score"], command["signature"])


@pytest.mark.parametrize(
    "keyword", ["metric", "scoring", "missing", "language", "level_dbfs", "mapping"]
)
def test_take_the_test_refuses_the_rest(bench, keyword):
    with pytest.raises(api.DaltError):
        api.take_the_test(bench.audio, bench.model, design=bench.design, **{keyword: "nonsense"})


@pytest.mark.parametrize(
    "call",
    [
        lambda store: api.summarise(api.load_run(store), "hard"),
        lambda store: api.summarise(api.load_run(store), mapping="absent.json"),
        lambda store: api.load_run(store, dtype="half"),
        lambda store: api.load_run(store, models="small"),
        lambda store: api.compare(store, metric="hard"),
        lambda store: api.Panel("lean", dtype="half"),
    ],
)
def test_the_others_refuse_the_rest(store, call):
    with pytest.raises(api.DaltError):
        call(store)


def test_every_path_may_begin_at_home(bench, tmp_path, monkeypatch):
    home = tmp_path / "home"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    shutil.copytree(bench.audio, home / "audio")
    shutil.copy(bench.design, home / "design.csv")
    write_mapping(home / "m.json", study_mapping(PUBLISHED))
    for name, text in {"eer.csv": "system,EER\na,4\n", "consent.txt": "Agreed?"}.items():
        (home / name).write_text(text)
    given = {"design": "~/design.csv", "subset": Path("~/audio"), "mapping": "~/m.json"}
    result = api.take_the_test("~/audio", bench.model, name="a", output_folder="~/out", **given)
    result.plot("scores", "~/a.svg")
    assert api.summarise(api.load_run("~/out/a.db"), mapping="~/m.json").score == result.score
    assert api.word_list(design="~/design.csv").equals(api.word_list(design=bench.design))
    api.write_report({"a": "~/out/a"}, "~/a.html", join="~/eer.csv", mapping="~/m.json")
    api.make_listening_test(["~/out/a"], 1, "~/test", consent="~/consent.txt")
    with pytest.raises(api.DaltError, match=f"{home}/eer.csv holds no listener's answers"):
        api.score_listening_test("~/test", ["~/eer.csv"])
    bench.dalt("compare", "~/out/a", "--csv=~/a.csv")
    assert {path.suffix for path in home.glob("a.*")} == {".svg", ".html", ".csv"}
    assert not Path("~").exists()


def test_the_voice_functions_take_one_path_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "r.csv").write_text("file,rater,severity\na,KT,10\na,MV,20\nb,KT,60\nb,MV,70\n")
    ratings = api.read_voice_ratings("~/r.csv")
    assert api.voice_reference(ratings).scores["mean"].tolist() == [15, 65]
    assert "ICC(2,1)" in set(api.voice_agreement(ratings)["statistic"])
    assert set(api.read_voice_ratings("~/r.csv", raters="KT").scores["rater"]) == {"kt"}
    write_audio(tmp_path / "a.wav", vowel(seconds=1))
    assert api.voice_features("~", jobs=1.0)["file"].tolist() == [str(tmp_path / "a.wav")]


@pytest.mark.parametrize("two", [2.0, np.int64(2), np.float32(2)])
def test_a_whole_number_may_have_any_type(bench, tmp_path, two):
    panel = api.Panel(bench.model, batch_size=two)
    result = api.take_the_test(bench.audio, panel, design=bench.design)
    test = api.make_listening_test(result, two, tmp_path / "test", trials=two, seed=two)
    assert test.pages["listener"].tolist() == [1, 2]


@pytest.mark.parametrize("wrong", [2.5, "two", None, math.nan, math.inf, [2]])
def test_any_other_number_is_refused(store, tmp_path, wrong):
    with pytest.raises(api.DaltError, match="`listeners` takes a whole number"):
        api.make_listening_test(store, wrong, tmp_path)
    with pytest.raises(api.DaltError, match="`jobs` takes a whole number"):
        api.take_the_test(tmp_path, jobs=wrong)
