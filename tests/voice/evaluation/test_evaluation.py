"""Cross-validation: nothing leaks, and the metrics are the usual ones. The voices are simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference

from dalt_eval.base.errors import DaltError
from dalt_eval.voice.evaluation import learners, metrics, saving, splits
from dalt_eval.voice.evaluation.evaluate import (
    TABLES,
    Validation,
    evaluate,
    evaluate_model,
    labels_of,
)
from dalt_eval.voice.evaluation.one_split import predict_split
from dalt_eval.voice.model.voice_model import CHANCE_COLUMNS
from dalt_eval.voice.scales import BANDS
from dalt_eval.voice.training import train_model
from simulators.voices import simulated_data, with_simulated_copies

FROM_LABELS = ["truth", "rater_sd", "band", "disagreement", "rmse"]


@pytest.fixture(scope="module", autouse=True)
def small_learners():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learners, "N_TREES", 8)
        patch.setattr(learners, "N_BOOSTING_ROUNDS", 8)
        patch.setattr(learners, "SHORTLIST", 3)
        yield


@pytest.fixture(scope="module")
def data():
    return with_simulated_copies(simulated_data())


@pytest.fixture(scope="module")
def evaluation(data):
    return evaluate(data, Validation(n_shuffles=1, n_random_splits=2), jobs=1)


def value(table, metric, **keys):
    rows = table[(table[list(keys)] == pd.Series(keys)).all(axis=1) & (table["metric"] == metric)]
    return rows["value"].item()


@pytest.mark.parametrize("scheme", [splits.FOLDS, splits.SITES, splits.RANDOM])
def test_changing_a_test_folds_labels_changes_none_of_its_predictions(data, scheme):
    split = splits.Split(scheme, 0, "1", np.arange(12, 60), np.arange(12))
    scores = data.ratings.scores.copy()
    is_test = scores["recording"].isin(data.ratings.recordings.index[split.test])
    highest = scores["scale"].map({"severity": 100, "grbas_grade": 3})
    scores.loc[is_test, "score"] = (highest * (scores["rater"] == "1"))[is_test]
    changed = replace(data, ratings=replace(data.ratings, scores=scores))
    labels = {d: labels_of(d, Validation(), d.ratings.scales) for d in (data, changed)}
    before, after = (predict_split(d, own, split) for d, own in labels.items())
    assert (before["predictions"]["truth"] != after["predictions"]["truth"]).all()
    assert before.keys() == after.keys()
    for name in before:
        one, other = (t[name].drop(columns=FROM_LABELS, errors="ignore") for t in (before, after))
        pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_a_speaker_stays_on_one_side():
    speakers, random = np.arange(120) // 3, np.random.default_rng(0)
    sites = np.take(
        np.array(["A", "B", "C", ""], object), random.choice(4, 120, p=[0.05] * 3 + [0.85])
    )
    folds = splits.fold_splits(speakers, random.integers(4, size=120), 2)
    for split in folds + splits.site_splits(speakers, sites) + splits.random_splits(speakers, 3):
        assert not set(speakers[split.train]) & set(speakers[split.test])
    assert sorted(np.concatenate([split.test for split in folds[:5]])) == list(range(120))
    assert list(folds[0].test) != list(folds[5].test)


def test_regression_metrics_are_the_usual_ones(evaluation):
    keys = {"scheme": splits.FOLDS, "scale": "severity", "model": "dalt encoder"}
    rows = evaluation.tables["predictions"].merge(pd.DataFrame([keys]))
    truth, prediction = rows["truth"], rows["prediction"]
    expected = {
        "MAE": reference.mean_absolute_error(truth, prediction),
        "RMSE": reference.root_mean_squared_error(truth, prediction),
        "Pearson r": stats.pearsonr(truth, prediction).statistic,
        "Spearman rho": stats.spearmanr(truth, prediction).statistic,
        "coverage": truth.between(rows["low"], rows["high"]).mean(),
    }
    found = {metric: value(evaluation.tables["regression"], metric, **keys) for metric in expected}
    assert found == pytest.approx(expected)
    assert len(rows) == 60
    assert found["MAE"] < 10  # the constant errs by 25


def test_a_finished_model_is_scored_on_what_it_rates_and_grbas_is_pooled():
    data = simulated_data(scales=("severity", "grbas_grade", "grbas_strain"))
    model = train_model(data).model
    data.voices.pitch_hz[0] = np.nan
    found = evaluate_model(model, data)
    errors = (model.rate(data.voices)[list(model.scales)] - data.consensus(model.scales))[1:]
    table, keys = found.tables["regression"], {"scheme": splits.FINISHED, "model": "dalt encoder"}
    assert value(table, "MAE", scale="severity", **keys) == pytest.approx(
        errors["severity"].abs().mean()
    )
    pooled = np.sqrt(np.mean(errors[["grbas_grade", "grbas_strain"]].to_numpy() ** 2))
    assert value(table, "RMSE", scale="grbas_pooled", **keys) == pytest.approx(pooled)
    assert {"predicted", "confusion"} <= dict(saving.draw(found)).keys()


def test_classification_metrics_are_the_usual_ones(evaluation):
    keys = {"scheme": splits.FOLDS, "model": "random forest"}
    rows = evaluation.tables["bands"].merge(pd.DataFrame([keys]))
    truth, chosen = rows["band"], rows["predicted"]
    expected = {
        "accuracy": reference.accuracy_score(truth, chosen),
        "macro F1": reference.f1_score(truth, chosen, average="macro"),
        "weighted F1": reference.f1_score(truth, chosen, average="weighted"),
        "F1, mild": reference.f1_score(truth == "mild", chosen == "mild"),
        "recall, mild": reference.recall_score(truth == "mild", chosen == "mild"),
        "precision, mild": reference.precision_score(truth == "mild", chosen == "mild"),
        "Brier": sum(reference.brier_score_loss(truth == b, rows[f"p_{b}"]) for b in BANDS),
    }
    table = evaluation.tables["classification"]
    assert {metric: value(table, metric, **keys) for metric in expected} == pytest.approx(expected)


def test_confidence_against_consensus_by_hand():
    """c* is 1, 1, 0.2 and 0.2, against agreements of 0.9, 0.3, 0.6 and 0.4."""
    chances = [[1, 0, 0, 0]] * 2 + [[0.4, 0.2, 0.2, 0.2]] * 2
    bands = pd.DataFrame(chances, columns=CHANCE_COLUMNS).assign(
        band=["normal", "mild", "normal", "normal"], disagreement=[0.1, 0.7, 0.4, 0.6]
    )
    found = metrics.classification(
        metrics.with_confidence(bands), np.ones((1, 4)), metrics.Thresholds()
    )
    expected = {"ECE": 0.55, "P-ECE": 0.35, "signed gap": 0.05, "HCHD rate": 0.25}
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)


def test_a_model_and_a_clinician_meet_the_same_targets(data, evaluation):
    keys = {"scheme": splits.FOLDS, "scale": "severity"}
    scores = data.ratings.by_rater("severity").to_numpy()
    others = (scores.sum(axis=1, keepdims=True) - scores) / 2
    rows = evaluation.tables["predictions"].merge(pd.DataFrame([keys | {"model": "SVR"}]))
    predictions = rows.sort_values("recording")[["prediction"]].to_numpy()
    for model, answers in (("one clinician", scores), ("SVR", predictions)):
        found = value(evaluation.tables["clinicians"], "MAE", model=model, **keys)
        assert found == pytest.approx(np.abs(answers - others).mean())


def test_svr_dw_without_weights_is_svr(evaluation):
    plain = value(evaluation.tables["regression"], "MAE", scheme=splits.FOLDS, model="SVR")
    assert value(evaluation.tables["gamma"], "MAE", gamma=0.0) == pytest.approx(plain)


def test_with_shuffled_labels_no_model_beats_the_constant(data):
    no_sites = replace(data.ratings, recordings=data.ratings.recordings.assign(site=""))
    validation = Validation(n_shuffles=1, n_random_splits=1, shuffle_labels=True)
    table = evaluate(replace(data, ratings=no_sites), validation, jobs=1).tables["regression"]
    gains = table[(table["metric"] == "MAE gain") & (table["scheme"] == splits.FOLDS)]
    assert gains["model"].nunique() == 7
    assert (gains["low"] <= 0).all()


def test_every_table_and_figure_is_made(evaluation):
    assert tuple(evaluation.tables) == TABLES
    assert sorted(dict(saving.draw(evaluation))) == sorted(saving.FIGURES)


def test_saving_replaces_an_earlier_run_and_spares_the_users_files(
    evaluation, tmp_path, monkeypatch
):
    monkeypatch.setattr(saving, "draw", lambda _: [])
    saving.save_evaluation(evaluation, tmp_path / "out")
    fewer = replace(evaluation, tables={"regression": evaluation.tables["regression"]})
    saving.save_evaluation(fewer, tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").glob("*.csv")] == ["regression.csv"]
    (tmp_path / "features.csv").write_text("mine")
    with pytest.raises(DaltError, match=r"features\.csv is not from an evaluation"):
        saving.save_evaluation(evaluation, tmp_path)
    assert (tmp_path / "features.csv").read_text() == "mine"


def test_means_alone_and_gaps_are_enough():
    data = simulated_data(n=40)
    means = data.ratings.scores.groupby(["recording", "scale"], as_index=False)["score"].mean()
    recordings = data.ratings.recordings.assign(site="")
    ratings = replace(
        data.ratings, scores=data.ratings.scores[:0], means=means[5:], recordings=recordings
    )
    found = evaluate(replace(data, ratings=ratings), Validation(1, 1), jobs=1)
    assert not {"clinicians", "gamma", "disagreement"} & found.tables.keys()
    assert set(found.tables["regression"].query("scheme == '5 folds'")["n"]) == {37, 38}
    assert "grbas_errors" in dict(saving.draw(found))
