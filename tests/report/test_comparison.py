import csv
import json
import re
import shutil
from collections import defaultdict
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dalt_eval.answers.plan import METHOD_VERSION
from dalt_eval.base.choices import Metric
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.base.errors import DaltError
from dalt_eval.base.places import RESULTS
from dalt_eval.report.comparison import compare
from dalt_eval.scores.result import summarise
from simulators.stores import HOSTILE_NAMES, dalt_trials, simulate

TRIALS = dalt_trials()
FEW = TRIALS.iloc[::9]


@pytest.fixture(scope="module")
def runs():
    return [simulate("clean", 3.8).run, simulate("anon", 2.0).run]


@pytest.fixture(scope="module")
def found(runs):
    return compare(runs)


@pytest.fixture(scope="module")
def hostile():
    trials = FEW.assign(feature=FEW["feature"].replace("voicing", "=<b>_&%"))
    return compare([simulate("", trials=trials).run] * len(HOSTILE_NAMES), names=HOSTILE_NAMES)


def small(name, skill=2.0, trials=FEW, **options):
    return simulate(name, skill, trials=trials, **options)


def plain_scores(run, metric):
    groups = defaultdict(list)
    for a in run.answers.itertuples():
        consonants = "/".join(sorted([a.target_consonant, a.alternative_consonant]))
        directed = f"{a.target_consonant} heard as {a.alternative_consonant}"
        for group in ("all", a.location, a.feature, a.gender, a.talker, consonants, directed):
            groups[group].append((a.vote, a.log_odds, a.item))
    scores = {}
    for group, answers in groups.items():
        votes, log_odds, items = map(np.array, zip(*answers, strict=True))
        scores[group] = {
            Metric.HARD_VOTING: votes.mean(),
            Metric.SOFT_VOTING: np.average(votes, weights=1 / (1 + np.exp(-log_odds))),
            Metric.LOG_LIKELIHOOD_RATIO: (votes * log_odds).sum() / len(set(items)),
        }[metric]
    return pd.Series(scores)


@pytest.mark.parametrize("metric", Metric)
def test_every_group_scores_as_a_plain_loop_does(runs, metric):
    rows = compare(runs, metric=metric).table.query("system == 'anon' and level != 'model'")
    rows = rows.set_index("group")
    clean, anon = (plain_scores(run, metric) for run in runs)
    assert rows["score"].to_dict() == pytest.approx(anon.to_dict())
    assert rows["difference"].to_dict() == pytest.approx((anon - clean).to_dict())


def test_scores_and_intervals_are_those_of_take_the_test(runs, found):
    theirs = summarise(runs[1]).estimates[["ASR_score", "ASR_low", "ASR_high", "n_trials"]]
    ours = found.table.query("system == 'anon'")[["score", "score_low", "score_high", "n_trials"]]
    assert ours.to_numpy()[: len(theirs)] == pytest.approx(theirs.to_numpy())


def test_only_groups_of_eight_pairs_get_intervals(found):
    table = found.table
    assert set(table.query("level == 'consonants' and low.notna()")["group"]) == {"d/n"}
    for column in ("low", "high", "score_low", "score_high"):
        assert table[column].notna().equals(table["n_pairs"] >= 8)


def test_differences_are_paired():
    """Two draws of one system share the pairs' difficulty, which a paired interval leaves out."""
    twins = compare([simulate("a", models=PUBLISHED, seed=seed).run for seed in (1, 2)])
    row = twins.overall.iloc[1]
    assert row["low"] < 0 < row["high"]
    assert row["high"] - row["low"] < row["score_high"] - row["score_low"]
    assert row["estimated_human_intelligibility"] == pytest.approx(
        0.733863 * row["score"] + 0.254060
    )


def test_order_prefixes_and_unknown_labels_make_no_other_design(runs, found):
    other = TRIALS.sample(frac=1, random_state=0).assign(talker="", gender="", target_consonant="")
    other["filename"] = "anon-" + other["filename"]
    shuffled = simulate("clean", 3.8, trials=other).run
    pd.testing.assert_frame_equal(compare([shuffled, runs[1]]).table, found.table)


def test_unknown_genders_are_named_or_left_out():
    some = FEW.assign(gender=FEW["gender"].replace("male", ""))
    table = compare(small("a", trials=some).run).table
    assert list(table.query("level == 'gender'")["group"]) == ["female", "unknown"]
    assert "gender" not in set(compare(small("a", trials=FEW.assign(gender="")).run).table["level"])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"trials": FEW.iloc[2:]}, "a has 2 trials of 128"),
        ({"trials": FEW.assign(feature=FEW["feature"].replace("voicing", "x"))}, "b has 21 trials"),
        ({"models": PUBLISHED[:2]}, PUBLISHED[2]),
        ({"scoring": "posterior"}, "--scoring differs: published for a; posterior for b"),
        ({"carrier": "say"}, "--carrier differs: none for a; 'say' for b"),
        ({"level_dbfs": None}, "--level differs: -26 for a; keep for b"),
        ({"method": 1}, f"method differs: {METHOD_VERSION} for a; 1 for b"),
        ({"language": "de"}, "--language"),
        ({"fast": True}, "--fast differs: off for a; on for b"),
        ({"dtype": "bfloat16"}, "--dtype differs: float32 for a; bfloat16 for b"),
    ],
)
def test_a_difference_is_refused_by_name_or_else_stated(options, named):
    systems = [small("a").run, small("b", **options).run]
    with pytest.raises(DaltError, match=re.escape(named)):
        compare(systems)
    shared = compare(systems, shared=True)
    assert shared.warnings[0] in repr(shared)


@pytest.mark.parametrize(
    ("options", "lacking"),
    [({"revision": "f" * 40}, "model"), ({"trials": TRIALS.iloc[1::9]}, "trial")],
)
def test_systems_that_share_nothing_are_always_refused(options, lacking):
    with pytest.raises(DaltError, match=f"share no {lacking}"):
        compare([small("a").run, small("b", **options).run], shared=True)


def test_shared_means_the_common_trials_and_models(runs):
    part = small("part", models=PUBLISHED[1:5]).run
    row = compare([runs[0], part], shared=True).overall.iloc[0]
    answers = runs[0].answers
    common = answers[
        answers["item"].isin(part.answers["item"]) & (answers["model"] != PUBLISHED[0])
    ]
    assert (row["score"], row["n_trials"]) == (pytest.approx(common["vote"].mean()), len(FEW))
    assert "trials:128-of-1152" in row["signature"] and "cohere" not in row["signature"]


def test_missing_files_count_against_a_system_and_skipped_ones_are_refused():
    gaps = FEW.assign(status=["missing"] * 28 + ["ok"] * 100)
    whole = small("whole").run
    row = compare([whole, small("gaps", trials=gaps, missing="chance").run]).overall.iloc[1]
    heard = whole.answers[whole.answers["filename"].isin(FEW["filename"].iloc[28:])]
    assert row["score"] == pytest.approx(heard["vote"].sum() / (128 * 3))
    assert row["n_trials"] == 128
    skipping = [whole, small("gaps", trials=gaps, missing="skip").run]
    with pytest.raises(DaltError, match="28 trials of 128"):
        compare(skipping)
    assert list(compare(skipping, shared=True).overall["n_trials"]) == [100, 100]


def test_stores_runs_and_results_are_one_to_compare(tmp_path):
    system = small("a")
    systems = {"store": system.save(tmp_path / "a.db"), "run": system.run}
    systems["result"] = summarise(system.run, Metric.SOFT_VOTING)
    overall = compare(systems, models=PUBLISHED[:2]).overall
    assert list(overall["system"]) == ["store", "run", "result"]
    assert set(overall["metric"]) == {"SOFT_VOTING"} and set(overall["difference"]) == {0}
    assert not overall["signature"].str.contains("xlsr").any()
    with pytest.raises(DaltError, match="mix HARD_VOTING and SOFT_VOTING"):
        compare([summarise(system.run), systems["result"]])
    with pytest.raises(DaltError, match="no answers of"):
        compare(system.run, models=PUBLISHED[5])


def test_systems_of_one_name_stay_apart(tmp_path):
    for folder in "xy":
        (tmp_path / folder).mkdir()
    x, y = (small("wav").save(tmp_path / folder / "wav.db") for folder in "xy")
    assert compare([x, y, x]).names == ["x/wav", "y/wav", "x/wav (2)"]
    with pytest.raises(DaltError, match="2 different names"):
        compare([x, y], names=["a", "a"])


def test_the_command_writes_every_format_and_marks_fast_runs(dalt):
    stores = [small(n, skill, fast=True).save(Path(f"{n}.db")) for n, skill in (("a", 3), ("b", 1))]
    outputs = ("--csv", "t.csv", "--markdown", "t.md", "--latex", "t.tex")
    outcome = dalt("compare", *stores, *outputs, "--details")
    table = pd.read_csv("t.csv")
    row = table.drop_duplicates("system").iloc[1]
    assert (row["level"], table["approximate"].all()) == ("all", True)
    assert row["low"] < row["difference"] < row["high"] < 0
    for text in (outcome.out, Path("t.md").read_text(), Path("t.tex").read_text()):
        assert "(approximate)" in text and "nasality" in text and "d/n" not in text
        assert f"{row['difference']:.3f}" in text and f"[{row['low']:.3f}," in text
    assert "d/n" in dalt("compare", *stores, "--by", "Consonants").out
    document = json.loads(dalt("compare", *stores, "--json").out)
    assert document["approximate"]
    assert [r["score"] for r in document["rows"]] == pytest.approx(list(table["score"]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "--latex", "a.db", "b.db"], "Will not write over a.db"),
        (["report", "--output", "a.db", "b.db"], "Will not write over a.db"),
        (["compare", "a.db", "--csv", "x", "--latex", "x"], "Will not write over x"),
        (["compare", "a.db", "none.db"], "no store none.db"),
        (["report", "a.db", "notes.txt"], "no store of answers"),
        (["compare", "a.db", "--by", "age"], "Cannot group by 'age'"),
        (["compare", "--plot", "a.db", "b.db"], "Will not write over a.db"),
        (["compare", "a.db", "--plot", "a.jpg"], "end the name in .png, .pdf or .svg"),
        (["compare", "a.db", "--plot", "a.pdf", "--figure", "x"], "Choose from scores, "),
        (["compare", "a.db", "--figure", "feature"], "Add `--plot"),
        (["compare", "a.db", "--no-intervals"], "Add `--latex"),
    ],
)
def test_slips_get_a_message_and_lose_nothing(dalt, arguments, message):
    before = small("a").save(Path("a.db")).read_bytes()
    shutil.copy("a.db", "b.db")
    Path("notes.txt").write_text("not a store\n" * 20)
    outcome = dalt(*arguments)
    assert outcome.code == 1 and message in outcome.err
    assert Path("a.db").read_bytes() == before


def test_a_spreadsheet_runs_no_name(dalt):
    trials = FEW.assign(feature=FEW["feature"].replace("voicing", "=1+1"))
    dalt("compare", small("a", trials=trials).save(Path("=SUM(1).db")), "--csv", "t.csv")
    cells = {cell for row in csv.reader(Path("t.csv").read_text().splitlines()) for cell in row}
    assert {"'=SUM(1)", "'=1+1"} <= cells
    assert not any(cell.startswith("=") for cell in cells)


def markdown_cells(comparison):
    html = MarkdownIt("gfm-like", {"linkify": False}).render(comparison.to_markdown())
    tags = {"p", "br", "table", "thead", "tbody", "tr", "th", "td", "pre", "code"}
    assert set(re.findall(r"<(\w+)", html)) <= tags
    return {unescape(cell) for cell in re.findall(r"<t[hd][^>]*>([^<]*)</t[hd]>", html)}


def test_names_stay_text_in_markdown(hostile):
    assert {*HOSTILE_NAMES, "=<b>_&%"} <= markdown_cells(hostile)


@given(st.text("a_*`[]()<>|&;#\\~!$-=", min_size=1, max_size=8))
def test_any_punctuation_survives_markdown(found, name):
    renamed = replace(found, table=found.table.replace({"label": {"voicing": name}}))
    assert name in markdown_cells(renamed)


def test_by_talker_shows_whom_a_system_fails(dalt):
    stores = [small(n, skill, TRIALS).save(Path(f"{n}.db")) for n, skill in (("a", 3), ("b", 1))]
    out = dalt("compare", *stores, "--by", "talker", "Confusions", "--csv", "t.csv").out
    rows = pd.read_csv("t.csv").query("system == 'b'").set_index("group")
    assert re.search(rf"EN_06 +96 +\S+ +{rows.at['EN_06', 'score']:.3f}", out)
    row = rows.loc["T heard as f"]
    assert re.search(rf"θ → f \({row['example']}\) .* {row['share_wrong']:.0%}", out)
    nameless = small("c", trials=FEW.assign(talker="")).save(Path("c.db"))
    assert "no groups by talker" in dalt("compare", nameless, "--by", "talker", "feature").out


def test_the_api_takes_every_spelling_or_says_why_not(runs):
    found = compare(runs[0], names="one", models=PUBLISHED[0].upper(), metric="soft_voting")
    assert (found.names, found.metric) == (["one"], Metric.SOFT_VOTING)
    assert found.to_markdown("Test-Type") == found.to_markdown(["test_type"])
    assert compare({6: runs[0], 9: runs[1]}).names == ["6", "9"]
    for options in ({"names": "ab"}, {"metric": ""}, {"mapping": "none.json"}, {"models": "x"}):
        with pytest.raises(DaltError):
            compare(runs, **options)
    for systems in (None, [], found, [runs[0], 3]):
        with pytest.raises(DaltError):
            compare(systems)


def test_a_comparison_prints_briefly(found):
    lines = repr(found).splitlines()
    assert len(lines) <= 5 and f"{found.overall['difference'][1]:.3f}" in lines[3]


def test_a_system_may_be_given_by_its_name(dalt):
    RESULTS.mkdir(parents=True)
    for name in ("clean", "alpha0.5"):
        small(name).save(RESULTS / f"{name}.db")
    Path("clean").mkdir()  # its audio
    assert compare(["clean", "alpha0.5", RESULTS / "clean"]).names[1] == "alpha0.5"
    assert dalt("compare", "clean", "alpha0.5").code == 0
    assert "Did you mean alpha0.5?" in dalt("compare", "clean", "Alfa0.5").err
    assert "Did you mean clean?" in dalt("compare", "clean.db").err
    assert "There are: alpha0.5, clean." in dalt("report", "x" * 300).err
    small("clean").save(Path("clean.db"))
    assert f"could be clean.db or {RESULTS}/clean.db" in dalt("compare", "clean").err


def test_eight_systems_print_briefly_within_the_terminals_width(dalt, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    trials = FEW[2:].assign(source_rate=8_000)
    own = {"trials": trials, "models": ["me/a"]}
    stores = [small(f"system{i}", 4 - i / 2, **own).save(Path(f"system{i}.db")) for i in range(8)]
    out = dalt("compare", *stores).out
    assert max(len(line) for line in out.splitlines()) <= 80 and out.count("\n") < 45
    assert out.count("under 16 kHz") == 1 and "system7 scores" in out
    for text in ("nasality", "Signature", "Coverage", "lean"):
        assert text not in out
    details = dalt("compare", *stores, "--details").out
    assert "nasality" in details and details.count("Signature") == details.count("Coverage") == 1
