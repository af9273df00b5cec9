"""The API takes whatever spelling the commands take, and refuses the rest with `DaltError`."""

from pathlib import Path

import pytest

from dalt_eval import api
from dalt_eval.base.ensembles import ENSEMBLES, PUBLISHED
from dalt_eval.scores.mapping import write_mapping
from dalt_eval.scores.study_lines import study_mapping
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
