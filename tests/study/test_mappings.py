import itertools
import statistics

import pandas as pd
import pytest
from pytest import approx

from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED
from dalt_eval.scores.mapping import Conditions, read_mapping
from dalt_eval.scores.study_lines import median_rmse
from dalt_eval.study import published
from dalt_eval.study.layout import table_name
from scripts import rank_ensembles
from simulators import plain_study as plain
from simulators.study import as_run_eval, write_database, write_rows

LEVELS = {
    "all": ["condition"],
    "test_type": ["condition", "test_type"],
    "feature": ["condition", "feature"],
}


def plain_points(study, models, metric, by, carrier="without"):
    human = plain.human_scores(study, by)
    asr = plain.asr_scores(study, models, metric, carrier, by)
    return [(key[0], asr[key], human[key]) for key in human]


def ranking(folder, *options):
    arguments = [*options, "--csv", folder / "rank.csv"]
    rank_ensembles.app([str(argument) for argument in arguments], standalone_mode=False)
    return pd.read_csv(folder / "rank.csv")


def plain_line(points):
    _, x, y = zip(*points, strict=True)
    slope, intercept = statistics.linear_regression(x, y)
    return {
        "slope": slope,
        "intercept": intercept,
        "lowest_score": min(x),
        "highest_score": max(x),
        "n_points": len(x),
        "left_out_rmse": plain.left_out_rmse(points),
    }


@pytest.mark.parametrize(
    ("metric", "carrier"), [*zip(Metric, ["without", "with", "both"], strict=True)]
)
def test_fit_mapping_writes_the_lines_and_what_they_hold_for(
    dalt, simulated, study_folder, tmp_path, metric, carrier
):
    models = PUBLISHED[8:11]
    options = ("--models", *models, "--metric", metric, "--carrier-phrase", carrier)
    outcome = dalt("fit-mapping", "--study", study_folder, *options, "--csv", "lines.csv")
    (path,) = (tmp_path / "data" / "mappings").iterdir()
    mapping = read_mapping(path)
    assert path.name in outcome.out
    assert mapping.holds_for == Conditions(models=models, metric=metric, carrier_phrase=carrier)
    for level, by in LEVELS.items():
        expected = approx(
            plain_line(plain_points(simulated, models, metric, by, carrier)), abs=1e-6
        )
        line, shown = mapping.lines[level], pd.read_csv("lines.csv", index_col="level").loc[level]
        assert line.model_dump(exclude={"median_rmse"}) == expected
        assert dict(shown.drop(["median_rmse", "twelve_rmse"])) == expected
        assert line.median_rmse == median_rmse(3, Level(level))


def test_ones_own_models_and_listening_test(dalt, small, tmp_path):
    rows = [{c: row[c] for c in (*plain.ITEM, "answer")} for row in plain.kept_ratings(small)]
    own = {f"me/{m[-2:]}": small.asr[table_name(m, False)] for m in PUBLISHED[3:5]}
    database = write_database(tmp_path / "run_eval.db", as_run_eval(own, "posterior"))
    options = ("--ratings", write_rows(tmp_path / "ratings.csv", rows), "--database", database)
    assert dalt("fit-mapping", *options, "--language", "DE", "--output", "own.json").code == 0
    mapping = read_mapping(tmp_path / "own.json")
    holds = mapping.holds_for
    assert (holds.models, holds.scoring, holds.language) == (tuple(own), "posterior", "de")
    assert set(holds.pairs) == {tuple(sorted((r["present_word"], r["absent_word"]))) for r in rows}
    points = plain_points(small, PUBLISHED[3:5], "HARD_VOTING", LEVELS["feature"])
    assert dict(mapping.lines["feature"]) == approx(plain_line(points) | {"median_rmse": None})
    assert ranking(tmp_path, *options)["gflop_per_trial"].isna().all()

    write_rows(tmp_path / "ratings.csv", [row for row in rows if row["condition"] < "B4"])
    assert "at least 3 conditions" in dalt("fit-mapping", *options).err


@pytest.mark.parametrize("metric", Metric)
def test_ranking_finds_the_ensembles_that_beat_every_cheaper_one(
    tmp_path, simulated, study_folder, metric
):
    models = PUBLISHED[6:11]
    options = ("--study", study_folder, "--max-models", 2, "--metric", metric, "--models", *models)
    human, candidates = plain.human_scores(simulated, LEVELS["feature"]), []
    for chosen in [*itertools.combinations(models, 1), *itertools.combinations(models, 2)]:
        asr = plain.asr_scores(simulated, chosen, metric, "without", LEVELS["feature"])
        error = plain.left_out_rmse([(key[0], asr[key], human[key]) for key in human])
        cost = sum(KNOWN_MODELS[model].gflop_per_trial for model in chosen)
        candidates.append((cost, error, " ".join(chosen)))
    best = [
        c for c in sorted(candidates) if c[1] <= min(e for cost, e, _ in candidates if cost <= c[0])
    ]
    ours = ranking(tmp_path, *options)[["gflop_per_trial", "rmse_as_chosen", "models"]]
    assert list(ours.itertuples(index=False, name=None)) == [approx(row) for row in best]


def test_check_study_fails_on_other_data(dalt, study_folder):
    outcome = dalt("check-study", "--study", study_folder, "--csv", "check.csv")
    table = pd.read_csv("check.csv", index_col="quantity")
    assert outcome.code == 1 and "published numbers differ" in outcome.err
    assert table["ours"].notna().all()
    assert table.loc["items", "verdict"] == "ok"
    assert table.loc["hard voting by all: slope", "published"] == 0.733863
    assert table.loc["hard voting by all: slope", "verdict"] == "MISMATCH"


def test_check_study_passes_on_numbers_published_from_the_same_data(
    dalt, simulated, study_folder, monkeypatch
):
    values, points = {}, {}
    for level, by in LEVELS.items():
        hard, soft = (plain_points(simulated, PUBLISHED, m, by) for m in list(Metric)[:2])
        values[f"hard voting by {level}: slope"] = plain_line(hard)["slope"]
        values[f"hard voting by {level}: intercept"] = plain_line(hard)["intercept"]
        values[f"soft voting by {level}: r"] = statistics.correlation(
            *list(zip(*soft, strict=True))[1:]
        )
        rows = [
            (*key, *p[1:]) for key, p in zip(plain.human_scores(simulated, by), soft, strict=True)
        ]
        points[level] = pd.DataFrame(rows[::-1], columns=[*by, "asr", "human"])
    _, x, y = zip(
        *plain_points(simulated, PUBLISHED, "SOFT_VOTING", plain.ITEM, "both"), strict=True
    )
    values["soft voting by item with both carriers: r2"] = statistics.correlation(x, y) ** 2
    clean = [row for row in plain.kept_ratings(simulated) if row["condition"] == "clean"]
    values["error rate: clean"] = statistics.fmean(plain.sign(row) < 0 for row in clean)
    values |= {f"largest gap to the published points: {axis}": 0 for axis in ("asr", "human")}
    values |= {f"{published.OTHER_COUNTS} {model}": 0 for model in PUBLISHED}
    counts = pd.DataFrame(
        (model, *cell, len(rows), sum(1 - row["is_correct"] for row in rows))
        for model in PUBLISHED
        for cell, rows in plain.grouped(
            plain.model_rows(simulated, [model], "without"), published.CELL
        ).items()
    ).set_axis(["model", *published.CELL, "n_items", "n_wrong"], axis=1)
    monkeypatch.setattr(published, "study_errors", counts.copy)
    stand_in = pd.DataFrame(values.items(), columns=["quantity", "published"]).assign(
        tolerance=1e-6
    )
    monkeypatch.setattr(published, "published_values", stand_in.copy)
    monkeypatch.setattr(published, "published_points", points.get)
    outcome = dalt("check-study", "--study", study_folder)
    assert outcome.code == 0 and "All 25 published numbers are reproduced" in outcome.out

    points["feature"].loc[0, "feature"] = "Absent"
    counts.loc[100, "n_wrong"] += 1
    assert "3 of the 25" in dalt("check-study", "--study", study_folder).err
