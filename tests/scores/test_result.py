"""Scores, the two tables, and when a human estimate is given."""

import math
from dataclasses import replace

import pandas as pd
import pytest
from scipy import stats

from dalt_eval.base.choices import Level, Metric, Missing, Scoring
from dalt_eval.base.ensembles import ENSEMBLES, PUBLISHED
from dalt_eval.base.errors import DaltError
from dalt_eval.scores.mapping import Conditions, published_mapping, read_mapping, write_mapping
from dalt_eval.scores.result import summarise
from dalt_eval.take import take_the_test
from simulators.stand_ins import WORDS, FakeBackend, hex_id, noise, write_empty_model

LINES = {
    "all": (0.733863, 0.254060),
    "test_type": (0.756790, 0.236537),
    "feature": (0.788272, 0.212755),
}


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    """A run of the English DALT under the twelve models' names, with 87.5% of the answers right."""
    folder = tmp_path_factory.mktemp("twelve")
    audio = {f"{word}_{hex_id(word, n)}": noise(n, 99) for word in WORDS for n in range(6)}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("backends.families.load", FakeBackend().load)
        run = take_the_test(audio, str(write_empty_model(folder / "model"))).run
    models = tuple(replace(run.plan.models[0], name=name) for name in PUBLISHED)
    answers = pd.concat([run.answers.assign(model=name) for name in PUBLISHED], ignore_index=True)
    answers["vote"] = [-1 if row % 8 == 0 else 1 for row in answers.index]
    return replace(run, plan=replace(run.plan, models=models), answers=answers)


def test_the_published_lines_apply_to_the_twelve_models(twelve):
    rows = summarise(twelve).estimates
    assert rows["ASR_hard_voting"].tolist() == [0.75] * 9
    for row in rows.itertuples():
        slope, intercept = LINES[row.level]
        assert row.estimated_human_intelligibility == pytest.approx(slope * 0.75 + intercept)
    first = rows.iloc[0]
    own_error = 0.733863 * (first["ASR_high"] - 0.75)
    reach = math.hypot(own_error, stats.t.ppf(0.975, 4) * 0.0158)
    assert first["estimate_high"] - first["estimated_human_intelligibility"] == pytest.approx(reach)


def with_settings(plan, **changes):
    return replace(plan, settings=replace(plan.settings, **changes))


def with_one_missing(plan, missing):
    trials = plan.trials.assign(status=["missing"] + ["ok"] * 1_151)
    return with_settings(replace(plan, trials=trials), missing=missing)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            lambda p: replace(p, models=(*p.models, replace(p.models[0], name="x/y"))),
            "twelve models",
        ),
        (
            lambda p: replace(p, models=tuple(replace(m, is_approximate=True) for m in p.models)),
            "exact",
        ),
        (lambda p: with_settings(p, scoring=Scoring.POSTERIOR), "published rule"),
        (lambda p: with_settings(p, carrier="say"), "without a carrier"),
        (lambda p: with_settings(p, language="de"), "language en"),
        (lambda p: with_one_missing(p, Missing.SKIP), "no trial skipped"),
        (lambda p: replace(p, trials=p.trials[1:]), "whole design"),
        (lambda p: replace(p, trials=p.trials[6:], n_whole=1_146), "both ways"),
        (lambda p: replace(p, trials=p.trials[12:], n_whole=1_140), "96 English"),
    ],
)
def test_and_to_nothing_else(twelve, change, reason, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    result = summarise(replace(twelve, plan=change(twelve.plan)))
    assert (
        result.estimates[["estimated_human_intelligibility", "estimate_low"]].isna().all(axis=None)
    )
    assert reason in result.notes[-1]


def test_a_trial_counted_as_chance_keeps_the_estimate(twelve):
    assert summarise(replace(twelve, plan=with_one_missing(twelve.plan, Missing.CHANCE))).mapping


def test_some_of_the_twelve_get_lines_of_their_own(twelve):
    assert "dalt fit-mapping" in summarise(twelve, Metric.SOFT_VOTING).notes[-1]
    models = tuple(model for model in twelve.plan.models if model.name in ENSEMBLES["open"])
    result = summarise(replace(twelve, plan=replace(twelve.plan, models=models)))
    assert set(result.mapping.holds_for.models) == set(ENSEMBLES["open"])
    assert result.estimates["estimated_human_intelligibility"].notna().all()


@pytest.mark.parametrize(
    ("level", "score", "value", "note"),
    [
        ("all", 0.8, 0.8411504, ""),
        ("all", 0.5, 0.6209915, "outside the fitted range"),
        ("feature", 1.0, 1.0, "outside the fitted range"),
        ("all", 0.4, math.nan, "far below the fitted range"),
    ],
)
def test_estimates_at_and_beyond_the_fitted_range(level, score, value, note):
    estimate, said = published_mapping().lines[level].estimate(score, score - 0.02, score + 0.02)
    assert (estimate.value, said) == (pytest.approx(value, nan_ok=True), note)
    assert not estimate.high > 1


def test_ones_own_mapping_is_checked(bench, tmp_path):
    design = pd.read_csv(bench.design)
    pairs = tuple(zip(design["target"], design["alternative"], strict=True))
    line = published_mapping().lines["all"].model_copy(update={"lowest_score": -1})
    conditions = Conditions(models=(str(bench.model),), metric=Metric.HARD_VOTING, pairs=pairs)
    own = published_mapping().model_copy(
        update={"holds_for": conditions, "lines": {Level.ALL: line}}
    )
    write_mapping(tmp_path / "own.json", own)
    result = bench.json("--mapping", "own.json")
    estimate = result["estimates"][0]["estimated_human_intelligibility"]
    assert estimate == pytest.approx(0.733863 * result["score"] + 0.254060)
    assert bench.json("--mapping", "own.json", "--carrier", "say")["mapping"] is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer"),
        ('"slope"', '"slop"', "lines.all.slope"),
        ("{", "", "JSON"),
    ],
)
def test_a_bad_mapping_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "m.json").write_text(
        published_mapping().model_dump_json(indent=1).replace(old, new)
    )
    with pytest.raises(DaltError, match=message):
        read_mapping(tmp_path / "m.json")


@pytest.mark.parametrize("metric", Metric)
def test_a_models_own_score_is_what_it_scores_alone(bench, tmp_path, metric):
    other = write_empty_model(tmp_path / "other", b"other")
    together = bench.json("--metric", metric, "--models", other)
    assert together["models"][0]["score"] == pytest.approx(bench.json("--metric", metric)["score"])


def test_the_tables_have_the_fixed_columns_and_agree_with_each_other(bench):
    bench.take("--metric", "soft_voting", "--fast")
    estimates, answers = bench.table("estimates"), bench.table("answers")
    assert " ".join(estimates.columns[:13]) == (
        "system level test_type feature n_trials ASR_hard_voting estimated_human_intelligibility "
        "metric ASR_score ASR_low ASR_high estimate_low estimate_high"
    )
    assert " ".join(answers.columns[:12]) == (
        "model file_path present_word absent_word predicted_word probability_generated_text "
        "is_correct feature test_type talker condition hash"
    )
    assert estimates["approximate"].all() and answers["approximate"].all()
    assert "fast:approximate" in estimates["signature"][0]
    for row in estimates.itertuples():
        is_in = [
            (answers[c] == v) | (v == "all")
            for c, v in (("test_type", row.test_type), ("feature", row.feature))
        ]
        group = answers[is_in[0] & is_in[1]]
        sign = (group["predicted_word"] == group["present_word"]) * 2 - 1
        p = group["probability_generated_text"]
        assert (row.n_trials, row.ASR_hard_voting) == (len(group), pytest.approx(sign.mean()))
        assert row.ASR_score == pytest.approx((sign * p).sum() / p.sum())
        assert math.isnan(row.ASR_low) == (row.n_pairs < 8)
