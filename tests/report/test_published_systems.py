"""The study's figures for clean speech and B2 to B5, beside simulated runs."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from dalt_eval.base.ensembles import ENSEMBLES, PUBLISHED
from dalt_eval.report.comparison import compare
from dalt_eval.resources import RESOURCES
from simulators.stores import dalt_trials, simulate, simulate_series

TRIALS = dalt_trials().query("talker == 'EN_01'")
LEAN = ENSEMBLES["lean"]
# From the error rates in the study's paper: 4.1%, 13.9%, 14.8%, 7.4% and 10.9%.
LISTENERS = {"clean": 0.918, "B2_mcadams": 0.722, "B3_sttts": 0.704, "B4_nac": 0.852}
LISTENERS |= {"B5_asr_bn": 0.782}


def run(models=LEAN, trials=TRIALS, **options):
    return simulate("mine", models=models, trials=trials, **options).run


def test_every_format_has_the_listeners_and_the_same_models_scores(dalt):
    simulate("mine", models=LEAN, trials=TRIALS).save(Path("mine.db"))
    published = json.loads(dalt("compare", "mine", "--json").out)["published"]
    assert {row["condition"]: round(row["listeners"], 3) for row in published} == LISTENERS
    errors = pd.read_csv(RESOURCES / "study_errors.csv").query("model in @LEAN")
    for row in published:
        own = errors[errors["condition"] == row["condition"]]
        assert row["score"] == pytest.approx(1 - 2 * own["n_wrong"].sum() / own["n_items"].sum())

    outputs = ("--latex", "t.tex", "--markdown", "t.md", "--plot", "t.svg", "--csv", "t.csv")
    out = dalt("compare", "mine", *outputs).out
    for text in (out, Path("t.tex").read_text(), Path("t.md").read_text()):
        (line,) = [line for line in text.splitlines() if "B4: NAC" in line]
        assert f"{published[3]['score']:.3f}" in line and "0.852" in line
        assert "not paired" in text
    assert "Listeners (published, unpaired)" in Path("t.svg").read_text()
    assert set(pd.read_csv("t.csv")["system"]) == {"mine"}


def test_the_figure_sets_the_estimate_beside_the_listeners():
    found = compare(run())
    score, estimate, same_models, listeners = found.plot().axes[0].lines
    assert list(score.get_xdata()) == list(found.overall["score"])
    assert list(estimate.get_xdata()) == list(found.overall["estimated_human_intelligibility"])
    assert list(same_models.get_xdata()) == list(found.published["score"])
    assert listeners.get_xdata() == pytest.approx(list(LISTENERS.values()), abs=5e-4)


def test_the_twelves_soft_voting_is_the_published_one():
    published = compare(run(PUBLISHED), metric="soft_voting").published
    assert published.set_index("condition").at["B2_mcadams", "score"] == pytest.approx(0.653193)


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ({"models": [*LEAN, "me/mine"]}, "hard_voting"),
        ({"scoring": "posterior"}, "hard_voting"),
        ({"carrier": "say"}, "hard_voting"),
        ({"revision": "f" * 40}, "hard_voting"),
        ({}, "soft_voting"),
        ({}, "log_likelihood_ratio"),
    ],
)
def test_scores_of_other_models_or_settings_are_not_called_the_same(options, metric):
    found = compare(run(**options), metric=metric)
    assert found.published["score"].isna().all() and len(found.published) == 5
    assert "same models" not in found.to_markdown()


def test_they_are_left_out_beside_other_words_a_subset_or_noise():
    whole = run()
    for other in (
        run(trials=TRIALS[2:]),
        run(language="de"),
        replace(whole, plan=replace(whole.plan, n_whole=1152)),
        simulate_series("mine", snrs=(0,), trials=TRIALS)[0].run,
    ):
        found = compare(other)
        assert found.published.empty and "B2" not in found.to_latex()
