"""Systems in noise, and sweeps: which are paired, and their tables and curves. All simulated."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_eval.answers.plan import Condition
from dalt_eval.base.ensembles import ENSEMBLES
from dalt_eval.base.errors import DaltError
from dalt_eval.base.places import RESULTS
from dalt_eval.report.comparison import compare
from dalt_eval.report.methods import paragraph
from dalt_eval.report.page import write_report
from dalt_eval.report.sweep import Sweep
from dalt_eval.scores.groups import ESTIMATE
from dalt_eval.scores.loading import find_systems
from dalt_eval.scores.result import summarise
from dalt_eval.scores.series import choose_baselines
from simulators.stores import dalt_trials, simulate, simulate_series

TRIALS = dalt_trials()
SMALL = {"trials": TRIALS[TRIALS["talker"] == "EN_01"], "models": ENSEMBLES["lean"]}


def save(*systems, folder=RESULTS):
    folder.mkdir(parents=True, exist_ok=True)
    for system in systems:
        system.save(folder / f"{system.plan.name}.db")
    return {system.plan.name: system.run.answers["vote"].mean() for system in systems}


def sweep_of(name, skill=1.0, **places):
    return Sweep.of([summarise(own.run) for own in simulate_series(name, skill, **places, **SMALL)])


@pytest.fixture(scope="module")
def in_noise():
    return [sweep_of("plain", 2.0, snrs=(-6, 0, 12)), sweep_of("gate", 1.0, snrs=(-6, 0, 12))]


def test_systems_are_paired_within_each_snr(dalt):
    scores = save(
        *simulate_series("plain", 2.0, snrs=(12, -6, 0), **SMALL),
        *simulate_series("gate", 1.0, snrs=(0, 12, -6), **SMALL),
    )
    outcome = dalt("compare", "plain", "gate", "--csv", "t.csv", "--latex", "t.tex")
    rows = pd.read_csv("t.csv").query("level == 'all'")
    assert list(rows["snr_db"]) == [-6, 0, 12] * 2 and set(rows["noise"]) == {"white"}
    assert scores["gate-12dB"] > scores["plain--6dB"]
    for row in rows.query("series == 'gate'").itertuples():
        control = f"plain-{row.snr_db:g}dB"
        assert row.baseline == control
        assert row.difference == pytest.approx(scores[row.system] - scores[control])
        assert f"|noise:white|snr:{row.snr_db:g}dB|" in row.signature
        assert f"{row.system} scores {row.score:.3f}, significantly below {control}" in outcome.out
    assert "significantly above" not in outcome.out
    assert "from plain at the same SNR" in outcome.out
    lines = [line for line in Path("t.tex").read_text().splitlines() if " & " in line]
    assert lines[0] == r"SNR (dB) & $-6$ & $0$ & $12$ \\"
    assert lines[1].count("mathbf") == 3 and f"{scores['plain-0dB']:.3f}" in lines[1].split("&")[2]
    assert lines[2].startswith("gate & ") and lines[2].count("*") == 3


@pytest.mark.parametrize("other", [{"snrs": (10,)}, {"snrs": (0,), "noise": "babble"}])
def test_systems_in_different_noise_are_never_set_against_each_other(dalt, other):
    names = save(
        *simulate_series("a", 0, snrs=(0,), **SMALL), *simulate_series("b", **other, **SMALL)
    )
    out = dalt("compare", *names, "--csv", "t.csv").out
    assert "significantly" not in out and "Not paired" in out
    assert pd.read_csv("t.csv")[["difference", "low", "high"]].isna().all(axis=None)
    rows = json.loads(dalt("compare", *names, "--json").out)["rows"]
    assert all(row["baseline"] == row["system"] for row in rows)


def test_clean_speech_stands_beside_systems_in_noise_as_a_reference(in_noise, tmp_path):
    clean = summarise(simulate("clean", 4, **SMALL).run)
    found = compare([clean, *in_noise])
    assert found.pairings["clean"] == [] and found.baseline_of["gate-0dB"] == "plain-0dB"
    assert found.warnings[0].endswith(": clean.")
    assert list(found.plot().axes[0].lines[-1].get_ydata()) == [clean.score] * 2
    text = paragraph(found)
    assert (
        "white noise at SNRs of −6, 0 and 12 dB" in text and "No noise was added for clean" in text
    )
    write_report(found, tmp_path / "r.html", audio=False)
    assert "significantly below plain-0dB" in (tmp_path / "r.html").read_text()


def test_the_curves_are_the_tables_scores_and_estimates(in_noise):
    found = compare(in_noise, names=["Baseline", "Ours"])
    figure = found.plot()
    assert [text.get_text() for text in figure.legends[0].texts] == ["Baseline", "Ours"]
    assert found.names[-1] == "Ours-12dB"
    ours = found.overall.query("series == 'Ours'")
    scores, estimates = figure.axes
    assert scores.lines[1].get_xydata() == pytest.approx(ours[["snr_db", "score"]].to_numpy())
    bars = np.array(scores.collections[1].get_segments())[:, :, 1]
    assert bars == pytest.approx(ours[["score_low", "score_high"]].to_numpy())
    expected = ours["estimated_human_intelligibility"].to_numpy()
    assert np.isfinite(expected).any()
    assert estimates.lines[1].get_ydata() == pytest.approx(expected, nan_ok=True)
    assert scores.get_ylim()[0] < bars.min() and scores.get_xlim()[0] < -6


def test_a_colour_means_the_same_series_in_every_figure(in_noise):
    found = compare(in_noise)
    plain, gate = (line.get_color() for line in found.plot("curves").axes[0].lines)
    dots = found.plot("feature").axes[0].lines
    assert [line.get_color() for line in dots] == [plain] * 3 + [gate] * 3
    assert len({(line.get_color(), line.get_marker()) for line in dots}) == 6


def test_two_sweeps_of_one_setting_are_paired_value_by_value(dalt):
    scores = save(
        *simulate_series("opus", values=("6", "9", "12"), **SMALL),
        *simulate_series("lyra", 3, values=("3", "6.0", "9"), **SMALL),
        simulate("clean", 4, **SMALL),
    )
    found = compare(["opus", "lyra"])
    assert found.names == ["opus-6", "opus-9", "opus-12", "lyra-3", "lyra-6.0", "lyra-9"]
    assert found.baselines == ["opus-6", "opus-9"] and found.pairings["opus-6"] == ["lyra-6.0"]
    (axes, _) = found.plot().axes
    assert list(axes.lines[1].get_xdata()) == [3, 6, 9] and axes.get_xlabel() == "rate"
    assert axes.lines[0].get_ydata() == pytest.approx([scores[f"opus-{v}"] for v in (6, 9, 12)])
    assert compare(["clean", "opus", "lyra"]).baselines == ["clean"]
    assert compare(["opus-6", "lyra-9"]).baselines == compare("opus").baselines == ["opus-6"]


def test_a_sweep_in_noise_has_a_curve_for_each_value():
    sweep = sweep_of("gate", values=("soft", "hard"), snrs=(0, 6))
    table = sweep.table
    assert list(table.columns[:4]) == ["value", "noise", "snr_db", "score"]
    assert list(table["system"]) == [
        f"gate-{v}-{snr}dB" for v in ("soft", "hard") for snr in (0, 6)
    ]
    assert list(sweep.readable().iloc[1, :2]) == ["soft", "6 dB"]
    figure = sweep.plot()
    assert [text.get_text() for text in figure.legends[0].texts] == [
        "gate, rate soft",
        "gate, rate hard",
    ]
    assert figure.axes[0].lines[1].get_ydata() == pytest.approx(table["score"][2:])
    assert compare(sweep).baseline_of["gate-hard-6dB"] == "gate-soft-6dB"


@pytest.mark.parametrize(
    ("values", "x", "order"),
    [(("12", "-6", "9"), [-6, 9, 12], [1, 2, 0]), (("c", "a", "1"), [0, 1, 2], [0, 1, 2])],
)
def test_a_sweep_runs_along_its_numbers_or_along_its_words_as_given(values, x, order, tmp_path):
    sweep = sweep_of("a", values=values)
    sweep.write(tmp_path / "a.csv", tmp_path / "a.svg")
    table = pd.read_csv(tmp_path / "a.csv", dtype={"value": str})
    assert list(table["value"]) == list(values) and "snr_db" not in table
    line = sweep.plot().axes[0].lines[0]
    assert list(line.get_xdata()) == x
    assert line.get_ydata() == pytest.approx(table["score"][order])


def test_a_series_is_found_by_its_stored_condition_and_not_by_file_names(dalt):
    save(
        *simulate_series("gate", snrs=(0,), **SMALL),
        *simulate_series("gate-v2", snrs=(0,), **SMALL),
        simulate("gate-6dB", **SMALL),
    )
    save(*simulate_series("gate", snrs=(3,), **SMALL), folder=Path("old"))

    def names(*given):
        return [system.name for system in find_systems(given)]

    assert names("gate") == ["gate-0dB"]
    assert names("old/gate", RESULTS / "gate") == ["old/gate-3dB", f"{RESULTS.name}/gate-0dB"]
    save(simulate("gate", **SMALL))
    assert names("gate") == ["gate", "gate-0dB"]
    assert names(RESULTS / "gate.db") == ["gate"]
    Path("old/gate-9dB.db").write_text("damaged " * 100)
    with pytest.raises(DaltError, match=r"gate-9dB\.db is damaged"):
        names("old/gate")


def test_snrs_left_by_an_earlier_command_are_pointed_out():
    runs = [system.run for system in simulate_series("gate", snrs=(0, 6), **SMALL)]
    assert "different commands" not in repr(compare(runs))
    runs[1] = replace(runs[1], plan=replace(runs[1].plan, command="old {input} {output}"))
    assert "gate-0dB and gate-6dB have one name, but" in compare(runs).warnings[0]


def test_a_sweeps_own_table_is_named_for_what_it_is(dalt):
    sweep_of("opus", values=("6",)).table.to_csv("opus_sweep.csv")
    Path("copy.csv").write_bytes(Path("opus_sweep.csv").read_bytes())
    outcome = dalt("compare", "opus_sweep.csv")
    assert outcome.code == 1 and "damaged" not in outcome.err
    assert "a sweep's table" in outcome.err and "Give the name opus" in outcome.err
    assert "is a table, not a store" in dalt("compare", "copy.csv").err


def test_what_take_the_test_made_in_noise_is_compared_by_its_name(bench):
    for name in ("plain", "gate"):
        assert bench.take("--name", name, "--noise", "white", "--snr", "6,-3").code == 0
    outcome = bench.dalt("compare", bench.results / "plain", bench.results / "gate", "--json")
    document = json.loads(outcome.out)
    rows = [row for row in document["rows"] if row["level"] == "all"]
    assert [(row["system"], row["baseline"], row["snr_db"]) for row in rows[2:]] == [
        ("gate--3dB", "plain--3dB", -3),
        ("gate-6dB", "plain-6dB", 6),
    ]
    assert [row["difference"] for row in rows] == [0] * 4 and not document["warnings"]


CONDITIONS = st.builds(
    lambda series, value, noise: Condition(series, "rate" if value else "", value, *noise),
    st.sampled_from(["a", "b"]),
    st.sampled_from(["", "6", "9"]),
    st.sampled_from([("", None), ("white", 0.0), ("white", 6.0), ("babble", 0.0)]),
)


@given(st.lists(CONDITIONS, min_size=1, max_size=8))
def test_a_baseline_always_comes_earlier_and_in_the_same_noise(listed):
    conditions = {str(index): condition for index, condition in enumerate(listed)}
    baselines = choose_baselines(conditions)
    for name, baseline in baselines.items():
        own, theirs = conditions[name], conditions[baseline]
        assert (own.noise, own.snr_db) == (theirs.noise, theirs.snr_db)
        assert baseline <= name and baselines[baseline] == baseline


def test_a_missing_estimate_keeps_its_place_and_no_estimate_is_bold(in_noise):
    found = compare(in_noise)
    table = found.table.copy()
    table.loc[table["snr_db"] == -6, ESTIMATE] = np.nan
    found = replace(found, table=table)
    scores, estimates = found.plot().axes
    assert estimates.get_xlim() == pytest.approx(scores.get_xlim())
    above, below = found.to_latex().split("emph{Human estimate}")
    assert "mathbf" in above and "mathbf" not in below
    assert "A dash" in above and "plain & --" in below


def test_compare_prints_the_label_that_the_table_has(dalt):
    save(*simulate_series("plain", 2.0, snrs=(0, 6), **SMALL))
    said = dalt("compare", "plain", "--latex", "paper figs/in noise.tex").err
    label = re.search(r"ref\{(.+)\}", said)[1]
    assert rf"\label{{{label}}}" in Path("paper figs/in noise.tex").read_text()
