"""When a regression gives a human estimate, and what it gives."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dalt_eval.answers.plan import METHOD_VERSION
from dalt_eval.api import compare
from dalt_eval.base.choices import Level, Metric, Missing, Scoring
from dalt_eval.base.ensembles import ENSEMBLES, KNOWN_MODELS, PUBLISHED
from dalt_eval.base.errors import DaltError
from dalt_eval.scores.estimate import disagreement
from dalt_eval.scores.mapping import Conditions, read_mapping, write_mapping
from dalt_eval.scores.result import summarise
from dalt_eval.scores.study_lines import study_mapping
from dalt_eval.trials.design import ANY_WORDS
from simulators.stores import dalt_trials, simulate

LINES = {
    "all": (0.733863, 0.254060),
    "test_type": (0.756790, 0.236537),
    "feature": (0.788272, 0.212755),
}


@pytest.fixture(scope="module")
def twelve():
    """A simulated run of the English DALT, with 87.5% of the answers right."""
    run = simulate("mine", models=PUBLISHED).run
    votes = [-1 if row % 8 == 0 else 1 for row in run.answers.index]
    return replace(run, answers=run.answers.assign(vote=votes))


def test_the_published_lines_apply_to_the_twelve_models(twelve):
    rows = summarise(twelve).estimates
    assert rows["ASR_hard_voting"].tolist() == [0.75] * 9
    for row in rows.itertuples():
        slope, intercept = LINES[row.level]
        assert row.estimated_human_intelligibility == pytest.approx(slope * 0.75 + intercept)
    first = rows.iloc[0]
    own_error = 0.733863 * (first["ASR_high"] - 0.75)
    reach = math.hypot(own_error, stats.t.ppf(0.975, 4) * 0.0156)
    up = first["estimate_high"] - first["estimated_human_intelligibility"]
    assert up == pytest.approx(reach, abs=2e-4)


@pytest.mark.parametrize("metric", [Metric.HARD_VOTING, Metric.SOFT_VOTING])
def test_listeners_get_no_credit_for_silence(metric):
    trials = dalt_trials().assign(status=np.resize(["ok", "ok", "ok", "silent"], 1_152))
    run = simulate("mine", 3.5, models=PUBLISHED, trials=trials).run
    heard = summarise(replace(run, answers=run.answers.query("status == 'ok'")), metric)
    column = "estimated_human_intelligibility"
    found = summarise(run, metric).estimates
    np.testing.assert_allclose(found[column], 0.75 * heard.estimates[column], equal_nan=False)
    assert found[column].between(found["estimate_low"], found["estimate_high"]).all()
    mute = simulate("mute", models=PUBLISHED, trials=trials.assign(status="silent")).run
    assert math.isnan(summarise(mute, metric).estimates[column][0])


def test_an_estimates_interval_stays_on_the_scale():
    line = study_mapping(PUBLISHED).lines["all"].model_copy(update={"left_out_rmse": 0.9})
    assert line.estimate(0.8, 0.7, 0.9)[0][1:] == (-1, 1)


def with_settings(plan, **changes):
    return replace(plan, settings=replace(plan.settings, **changes))


def with_one_missing(plan, missing):
    trials = plan.trials.assign(status=["missing"] + ["ok"] * 1_151)
    return with_settings(replace(plan, trials=trials), missing=missing)


def with_models(plan, *names):
    revisions = {name: getattr(KNOWN_MODELS.get(name), "revision", "0") for name in names}
    models = (replace(plan.models[0], name=name, revision=revisions[name]) for name in names)
    return replace(plan, models=tuple(models))


def with_another_revision(plan):
    return replace(plan, models=(replace(plan.models[0], revision="0" * 40), *plan.models[1:]))


def with_snr(plan, *snr_db):
    return replace(plan, trials=plan.trials.assign(masking_snr_db=np.resize(snr_db, 1_152)))


def made_fast(plan, method=METHOD_VERSION):
    fast = (replace(m, is_approximate=m.family == "whisper", method=method) for m in plan.models)
    return replace(plan, models=tuple(fast))


EAR = "--models ear"
LISTEN = "dalt listening-test make NAME"


@pytest.mark.parametrize(
    ("change", "reason", "command"),
    [
        (
            lambda p: with_models(p, PUBLISHED[0], "x/y z"),
            "not for y z",
            EAR,
        ),
        (lambda p: with_models(p, *ENSEMBLES["small"]), "not for whisper-tiny", EAR),
        (
            lambda p: with_settings(made_fast(p), scoring=Scoring.POSTERIOR, carrier="say"),
            "the published rule.",
            EAR,
        ),
        (lambda p: with_settings(p, carrier="say"), "without a carrier", EAR),
        (lambda p: with_settings(with_models(p, "x/y"), language="de"), "language en.", LISTEN),
        (lambda p: with_snr(p, 12.5, 50), "are at 12 dB or less", EAR),
        (
            lambda p: with_one_missing(p, Missing.SKIP),
            "skipped",
            "--missing chance",
        ),
        (lambda p: replace(with_models(p, "x/y"), trials=p.trials[12:]), "subset", EAR),
        (lambda p: replace(p, trials=p.trials[6:], n_whole=1_146), "both ways", EAR),
        (lambda p: replace(p, trials=p.trials[12:], n_whole=1_140), "96 English", EAR),
    ],
)
def test_where_they_do_not_there_is_one_reason_and_one_command(twelve, change, reason, command):
    plan = change(twelve.plan)
    result = summarise(replace(twelve, plan=plan))
    assert (
        result.estimates[["estimated_human_intelligibility", "estimate_low"]].isna().all(axis=None)
    )
    note = result.notes[-1]
    assert reason in note and f"`{command}" in note
    assert (note.count("only for"), note.count("`")) == (1, 2)


def test_there_is_no_advice_where_no_estimate_would_hold(twelve):
    few_words = replace(twelve.plan, trials=twelve.plan.trials[:120])
    assert summarise(replace(twelve, plan=few_words)).notes[-1].endswith("this is a subset.")


@pytest.mark.parametrize("snr_db", [(25,), (5, 30, 40, 50), (math.nan,)])
def test_a_faint_floor_a_few_noisy_rooms_or_an_old_store_keep_the_estimate(twelve, snr_db):
    result = summarise(replace(twelve, plan=with_snr(twelve.plan, *snr_db)))
    assert result.estimates["estimated_human_intelligibility"].notna().all()
    assert ("run the test again" in result.notes[-1]) == math.isnan(snr_db[0])


def test_the_measure_of_0_2_0_can_withhold_the_estimate_but_not_vouch_for_it(twelve):
    def stored_by_0_2_0(snr_db):
        trials = twelve.plan.trials.assign(snr_db=snr_db, masking_snr_db=math.nan)
        return summarise(replace(twelve, plan=replace(twelve.plan, trials=trials)))

    assert not stored_by_0_2_0(12.0).estimate_source
    assert "Background voices" in stored_by_0_2_0(30.0).notes[-1]


def test_another_revision_than_the_pinned_one_gets_no_estimate_from_the_study(twelve):
    result = summarise(replace(twelve, plan=with_another_revision(twelve.plan)))
    assert result.estimates["estimated_human_intelligibility"].isna().all()
    assert "pinned revision of cohere-transcribe-03-2026." in result.notes[-1]


def test_an_estimate_for_synthetic_speech_is_called_rough_unless_listeners_vouch_for_it(twelve):
    spoken = replace(twelve, plan=replace(twelve.plan, design=ANY_WORDS))
    study = summarise(spoken)
    assert "rough" in study.notes[-1] and "rough" not in summarise(twelve).notes[-1]
    lines = {k: v.model_copy(update={"median_rmse": None}) for k, v in study.mapping.lines.items()}
    own = study.mapping.model_copy(update={"lines": lines})
    assert "rough" not in summarise(spoken, mapping=own).notes[-1]


@pytest.mark.parametrize("method", range(1, METHOD_VERSION + 1))
def test_fast_widens_the_interval_by_the_answers_that_it_may_have_changed(twelve, method):
    exact = summarise(twelve).estimates.iloc[0]
    fast = summarise(replace(twelve, plan=made_fast(twelve.plan, method))).estimates.iloc[0]
    value, moved = exact["estimated_human_intelligibility"], 2 * disagreement(method) * 3 / 12
    own_error = 0.733863 * (0.75 - exact["ASR_low"] + moved)
    reach = math.hypot(own_error, stats.t.ppf(0.975, 4) * 0.0156)
    assert fast["estimated_human_intelligibility"] == value
    assert fast["estimate_low"] == pytest.approx(value - reach, abs=2e-4)
    assert fast["estimate_low"] < exact["estimate_low"]


def test_a_trial_counted_as_chance_keeps_the_estimate(twelve):
    assert summarise(replace(twelve, plan=with_one_missing(twelve.plan, Missing.CHANCE))).mapping


def test_any_of_the_twelve_get_lines_of_their_own(twelve):
    turbo = replace(twelve, plan=with_models(twelve.plan, "openai/whisper-large-v3-turbo"))
    estimate = summarise(turbo).estimates.loc[0, "estimated_human_intelligibility"]
    assert estimate == pytest.approx(0.648 * 0.75 + 0.368, abs=1e-3)
    assert "only for HARD_VOTING" in summarise(turbo, Metric.SOFT_VOTING).notes[-1]
    assert summarise(twelve, Metric.SOFT_VOTING).mapping


def test_a_comparison_of_fewer_models_takes_their_lines(twelve):
    (result,) = compare([summarise(twelve)], models="lean").results
    assert set(result.mapping.holds_for.models) == set(ENSEMBLES["lean"])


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
    estimate, said = (
        study_mapping(PUBLISHED).lines[level].estimate(score, score - 0.02, score + 0.02)
    )
    assert (estimate.value, said) == (pytest.approx(value, nan_ok=True), note)
    assert not estimate.high > 1


def test_ones_own_mapping_is_checked(bench, tmp_path):
    design = pd.read_csv(bench.design)
    pairs = tuple(zip(design["target"], design["alternative"], strict=True))
    line = study_mapping(PUBLISHED).lines["all"].model_copy(update={"lowest_score": -1})
    conditions = Conditions(
        models=(str(bench.model),), metric=Metric.HARD_VOTING, pairs=pairs, snr_db=-20
    )
    own = study_mapping(PUBLISHED).model_copy(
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
        ('"version": 2', '"version": 3', "newer"),
        ('"slope"', '"slop"', "lines.all.slope"),
        ("{", "", "JSON"),
    ],
)
def test_a_bad_mapping_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "m.json").write_text(
        study_mapping(PUBLISHED).model_dump_json(indent=1).replace(old, new)
    )
    with pytest.raises(DaltError, match=message):
        read_mapping(tmp_path / "m.json")
