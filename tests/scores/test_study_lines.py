"""The bundled counts, against the published lines and the plain way."""

import csv
import itertools
import statistics
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.ensembles import ENSEMBLES, PUBLISHED
from dalt_eval.resources import RESOURCES
from dalt_eval.scores.study_lines import Bundled, study_errors, study_mapping
from scripts import rank_ensembles
from simulators import plain_study as plain

TURBO = "openai/whisper-large-v3-turbo"
LINES = {
    Level.ALL: (0.733863, 0.254060),
    Level.TEST_TYPE: (0.756790, 0.236537),
    Level.FEATURE: (0.788272, 0.212755),
}
COUNTS, POINTS = (
    list(csv.DictReader((RESOURCES / name).read_text().splitlines()))
    for name in ("study_errors.csv", "published_points.csv")
)


def plain_points(models, level):
    n_items, n_wrong = Counter(), Counter()
    for row in (row for row in COUNTS if row["model"] in models):
        key = tuple(row[column] for column in level.columns)
        n_items[key] += int(row["n_items"])
        n_wrong[key] += int(row["n_wrong"])
    human = {
        tuple(row[column] for column in level.columns): float(row["human_intelligibility"])
        for row in POINTS
        if row["level"] == level
    }
    return [(key[0], 1 - 2 * n_wrong[key] / n_items[key], human[key]) for key in sorted(human)]


@pytest.mark.parametrize("level", Level)
def test_the_counts_give_the_published_lines(level):
    _, x, y = zip(*plain_points(PUBLISHED, level), strict=True)
    assert statistics.linear_regression(x, y) == approx(LINES[level], abs=2e-6)
    line = study_mapping(PUBLISHED).lines[level]
    assert (line.slope, line.intercept) == LINES[level]
    assert (line.lowest_score, line.highest_score) == approx((min(x), max(x)))


def test_every_model_answered_every_item():
    sizes = study_errors().pivot(index=["condition", "test_type", "feature"], columns="model")
    assert set(sizes["n_items"]) == set(PUBLISHED)
    assert (sizes["n_items"].nunique(axis=1) == 1).all()
    assert sizes["n_items"].sum().tolist() == [2006] * 12


@pytest.mark.parametrize("level", Level)
@pytest.mark.parametrize("models", [(TURBO,), ENSEMBLES["lean"], PUBLISHED[1:]])
def test_a_lines_error_is_its_own_or_the_median_of_its_size(models, level):
    line, points = study_mapping(models).lines[level], plain_points(models, level)
    alike = itertools.combinations(PUBLISHED, len(models))
    median = statistics.median(plain.left_out_rmse(plain_points(m, level)) for m in alike)
    _, x, y = zip(*points, strict=True)
    assert (line.slope, line.intercept) == approx(statistics.linear_regression(x, y))
    assert line.error == approx(max(plain.left_out_rmse(points), median))


def test_soft_voting_by_the_twelve_gives_its_published_line():
    line = study_mapping(PUBLISHED, Metric.SOFT_VOTING).lines[Level.FEATURE]
    assert (line.slope, line.intercept) == approx((0.8175, 0.1766), abs=5e-5)


def test_coarser_points_weigh_their_cells_by_items():
    by_feature = Bundled(PUBLISHED).points(Metric.HARD_VOTING, ["feature"])
    by_condition = Bundled(PUBLISHED).points(Metric.HARD_VOTING, ["condition"])
    for side in ("asr", "human"):
        totals = [(points[side] * points["n_items"]).sum() for points in (by_feature, by_condition)]
        assert totals[0] == approx(totals[1], rel=1e-5)


def test_the_table_of_ensembles(dalt):
    assert dalt("ensembles", "--csv", "table.csv").code == 0
    table = pd.read_csv("table.csv", index_col="ensemble").filter(like="rmse")
    for name, errors in {
        "published": [0.0156, 0.0208, 0.0533],
        "open": [0.0161, 0.0210, 0.0537],
        "lean": [0.0145, 0.0211, 0.0643],
        TURBO: [0.0124, 0.0788, 0.0818],
        "median of 1": [0.0307, 0.0465, 0.0800],
        "median of 3": [0.0216, 0.0315, 0.0627],
    }.items():
        assert table.loc[name].tolist() == approx(errors, abs=5e-5)


def test_the_commands_need_neither_network_nor_study(dalt, monkeypatch, tmp_path):
    monkeypatch.delattr("dalt_eval.sources.study.fetch_study")
    outcome = dalt("correlate", "--merge", "condition", "--csv", "line.csv")
    assert outcome.code == 0 and "bundled counts" in outcome.err
    assert pd.read_csv("line.csv").loc[0, "slope"] == approx(0.733863, abs=2e-6)
    assert len(list(tmp_path.glob("data/analysis/*.png"))) == 2

    outcome = dalt("fit-mapping", "--models", "LEAN", "--csv", "lines.csv")
    assert "take-the-test --models lean --mapping data/mappings/" in outcome.out
    errors = pd.read_csv("lines.csv").loc[0, ["left_out_rmse", "median_rmse", "twelve_rmse"]]
    assert errors.tolist() == approx([0.0145, 0.0264, 0.0156], abs=5e-5)

    rank_ensembles.app(["--csv", "rank.csv"], standalone_mode=False)
    for row in pd.read_csv("rank.csv").itertuples():
        points = plain_points(row.models.split(), Level.FEATURE)
        assert row.rmse_as_chosen == approx(plain.left_out_rmse(points))


def test_the_overall_score_and_usual_difficulties_predict_features_as_well_as_their_line():
    """The claim of docs/claims.md, with each condition left out."""
    twelve, errors = Bundled(PUBLISHED), []
    points = twelve.points(Metric.HARD_VOTING, Level.FEATURE.columns)
    overall = points["condition"].map(
        twelve.points(Metric.HARD_VOTING, ["condition"]).set_index("condition")["asr"]
    )
    x, y = np.column_stack([overall, pd.get_dummies(points["feature"])]), points["human"]
    for is_out in pd.get_dummies(points["condition"]).to_numpy().T:
        errors += [*(y[is_out] - x[is_out] @ np.linalg.lstsq(x[~is_out], y[~is_out])[0])]
    line = study_mapping(PUBLISHED).lines[Level.FEATURE]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(line.left_out_rmse, abs=0.001)
