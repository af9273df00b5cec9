"""Is the win real? Errors of a known kind are planted in flawless simulated runs."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from dalt_eval.base.choices import Metric
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.report.comparison import compare
from dalt_eval.report.tables import overall_table
from dalt_eval.report.verdict import verdict
from simulators.stores import dalt_trials, simulate

TRIALS = dalt_trials()
FIRST, SECOND = PUBLISHED[3:5]
NEVER = "target == ''"


def planted(name, wrong, trials=TRIALS):
    run = simulate(name, trials=trials, models=(FIRST, SECOND)).run
    vote = 1 - 2 * run.answers.eval(wrong).astype(int)
    return replace(run, answers=run.answers.assign(vote=vote))


def headline(baseline_wrong, own_wrong, trials=TRIALS):
    runs = [planted("B2", baseline_wrong, trials), planted("mine", own_wrong, trials)]
    return verdict(compare(runs), "mine")


@pytest.mark.parametrize("metric", Metric)
def test_by_model_gives_what_each_model_alone_would(dalt, metric):
    few = {"trials": TRIALS[::9], "models": (FIRST, SECOND)}
    stores = [simulate(n, skill, **few).save(Path(f"{n}.db")) for n, skill in (("a", 3), ("b", 1))]
    out = dalt("compare", *stores, "--by", "model", "--metric", metric, "--csv", "t.csv").out
    rows = pd.read_csv("t.csv").query("system == 'b' and level == 'model'").set_index("group")
    columns = ["score", "score_low", "score_high", "difference", "low", "high"]
    for model in (FIRST, SECOND):
        alone = compare(stores, models=model, metric=metric).overall.iloc[1]
        assert list(rows.loc[model, columns]) == pytest.approx(list(alone[columns]))
        (line,) = [line for line in out.splitlines() if line.startswith(Path(model).name + " ")]
        assert f"{alone['score']:.3f}" in line and f"{alone['difference']:+.3f}" in line


def test_a_win_that_all_models_and_talkers_show_is_not_qualified():
    text = headline("feature == 'voicing'", NEVER)
    assert text.startswith("scores 1.000, significantly above B2") and text.count(". ") == 0


def test_a_win_that_only_one_model_shows_is_qualified():
    text = headline(f"(feature == 'voicing' and model == '{FIRST}') or target == 'gin'", NEVER)
    assert "significantly above B2" in text and "The models disagree" in text
    assert f"from +0.010 ({Path(SECOND).name}) to +0.333 ({Path(FIRST).name})" in text
    assert "1 of the 2 shows less than half" in text and "talkers" not in text


def test_a_talker_who_goes_the_other_way_is_named():
    text = headline("feature == 'voicing' and talker != 'EN_06'", "pair == 'bean/peen'")
    assert "significantly above B2" in text
    assert "The talkers disagree: the difference ranges from −0.021 (EN_06)" in text
    assert "1 of the 6 goes the other way" in text


def test_models_that_cancel_each_other_are_not_passed_off_as_no_difference():
    errors = "feature == 'voicing' and model == '{}'"
    text = headline(errors.format(FIRST), errors.format(SECOND))
    assert "not significantly different" in text and "The models disagree" in text


def test_a_difference_that_is_not_significant_comes_with_the_smallest_that_would_be():
    found = compare([simulate(name, seed=seed).run for seed, name in enumerate("ab")])
    row, text = found.overall.iloc[1], verdict(found, "b")
    assert row["low"] < 0 < row["high"] and "disagree" not in text
    assert f"could have shown is about {row['smallest_detectable']:.3f}" in text


def test_an_interval_stays_possible_and_says_why_it_ends_at_zero():
    eight_pairs = TRIALS[TRIALS["feature"] == "voicing"][:96].reset_index(drop=True)
    three = list(eight_pairs["target"].unique()[:6])
    text = headline(NEVER, f"target in {three}", eight_pairs)
    assert "the difference is −0.750 (95% interval −1.000 to +0.000)" in text
    assert "ends at exactly 0 because the two differ on only 3 of 8 word pairs" in text
    same = headline("target == 'gin'", "target == 'gin'")
    assert "exactly 0 because the two score alike" in same
    assert f"about {6 * 2 / (1152 * 2):.3f}" in same


def test_an_end_that_is_not_zero_is_never_printed_as_zero():
    found = compare([planted("B2", "feature == 'voicing'"), planted("mine", NEVER)])
    found = replace(found, table=found.table.assign(low=0.0002))
    assert "+0.0002 to" in verdict(found, "mine")
    assert "[+0.0002," in overall_table(found)["difference"][1]
