"""Scores and the two tables."""

import math

import pytest

from dalt_eval.base.choices import Metric
from simulators.stand_ins import write_empty_model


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
