"""Every model on one split. Labels are cut to the training rows before anything is fitted."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dalt_eval.stats.bca import Floats
from dalt_eval.voice.acoustics import CAPEV_FEATURES, GRBAS_FEATURES
from dalt_eval.voice.evaluation import learners
from dalt_eval.voice.evaluation.learners import BOOSTING, FOREST, Problem
from dalt_eval.voice.evaluation.splits import FINISHED, FOLDS, RANDOM, Indices, Split
from dalt_eval.voice.model.dataset import RatedVoices
from dalt_eval.voice.model.measuring import PARTS, Voices
from dalt_eval.voice.model.predictor_fit import MIN_SPEAKERS
from dalt_eval.voice.model.voice_model import CHANCE_COLUMNS, VoiceModel
from dalt_eval.voice.reference import rater_weights, weighted_reference
from dalt_eval.voice.scales import BANDS, CAPEV, GRBAS, SCALES, SEVERITY, band_index
from dalt_eval.voice.training import fit_model

CONSTANT, CPP, SVR = "constant", "smoothed CPP", "SVR"
ACOUSTIC, ENCODER = "dalt acoustic", "dalt encoder"
KNNR, MLR, SELECTED = "KNNR", "MLR", ", selected"
GAMMAS = (0.0, 0.5, 1.0, 2.0)


@dataclass(frozen=True, eq=False)
class Labels:
    """What the models are scored against, with a row for each recording and a column a scale."""

    consensus: pd.DataFrame
    rater_sd: pd.DataFrame


@dataclass(frozen=True, eq=False)
class _Fold:
    """The data that models may learn from in one cross-validation split, and their predictions."""

    voices: Voices
    speakers: Indices
    split: Split
    # The ratings to learn from. Those of the test recordings are NaN, so that none can leak.
    truth: pd.DataFrame
    rater_sd: pd.DataFrame
    largest_sd: float  # the raters' largest SD of severity, by which disagreement is divided
    tables: dict[str, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))

    def rated(self, scale: str) -> Indices:
        return np.flatnonzero(self.truth[scale].notna())

    def problem(
        self, scale: str, features: Floats, usable: Indices | None = None
    ) -> tuple[Problem, Indices]:
        train, test = self.rated(scale), self.split.test
        if usable is not None:
            train, test = np.intersect1d(train, usable), np.intersect1d(test, usable)
        truth, speakers = self.truth[scale].to_numpy()[train], self.speakers[train]
        return Problem.standardised(features[train], truth, speakers, features[test]), test

    def add(self, table: str, rows: Indices, **columns: object) -> None:
        self.tables[table].append(pd.DataFrame({"row": rows} | columns))

    def predicted(self, scale: str, model: str, values: Floats) -> None:
        within = values.clip(0, SCALES[scale].highest)
        self.add("predictions", self.split.test, scale=scale, model=model, prediction=within)


def predict_split(data: RatedVoices, labels: Labels, split: Split) -> dict[str, pd.DataFrame]:
    """Train every model on one split's training rows, and tabulate its test predictions."""
    truth = _targets(data, labels, split)
    is_training = pd.Series(np.isin(np.arange(len(truth)), split.train))
    known, known_sd = (table.where(is_training, axis=0) for table in (truth, labels.rater_sd))
    scales = [s for s in known if len(set(data.speakers[known[s].notna()])) >= MIN_SPEAKERS]
    largest_sd = known_sd[SEVERITY].max() if SEVERITY in scales else np.nan
    fold = _Fold(data.voices, data.speakers, split, known[scales], known_sd, largest_sd)
    for scale in scales:
        _baselines(fold, scale)
        if SCALES[scale].instrument == CAPEV:
            _capev(fold, scale)
        elif split.scheme != FOLDS:
            _grbas(fold, scale)
    full = fit_model(data, fold.truth, fold.rater_sd).model
    _add_model(fold, ACOUSTIC, full.acoustic_only())
    if full.uses_encoder:
        _add_model(fold, ENCODER, full)
    return _with_labels(fold, truth, labels.rater_sd) if scales else {}


def predict_finished(
    data: RatedVoices, labels: Labels, model: VoiceModel, rows: Indices
) -> dict[str, pd.DataFrame]:
    """Tables of a finished model's predictions, and of a constant at these ratings' median."""
    split, truth = Split(FINISHED, 0, "1", rows[:0], rows), labels.consensus
    largest_sd = labels.rater_sd[SEVERITY].max() if SEVERITY in truth else np.nan
    fold = _Fold(data.voices, data.speakers, split, truth, labels.rater_sd, largest_sd)
    for scale in truth:
        fold.predicted(scale, CONSTANT, np.full(len(rows), truth[scale].median()))
    _add_model(fold, ENCODER if model.uses_encoder else ACOUSTIC, model)
    return _with_labels(fold, truth, labels.rater_sd)


def _targets(data: RatedVoices, labels: Labels, split: Split) -> pd.DataFrame:
    """What to predict: the raters' mean or, for GRBAS, a reference weighted on training rows."""
    training = data.ratings.of_recordings(data.ratings.recordings.index[split.train])
    targets = {}
    for scale, mean in labels.consensus.items():
        if SCALES[str(scale)].instrument == GRBAS:
            table = data.ratings.by_rater(str(scale))
            if len(table.columns) > 1:
                reference = weighted_reference(table, rater_weights(training, str(scale)))[0]
                mean = reference.reset_index(drop=True).fillna(mean)
            targets[scale] = mean
        elif split.scheme != RANDOM:
            targets[scale] = mean
    return pd.DataFrame(targets)


def _baselines(fold: _Fold, scale: str) -> None:
    problem, test = fold.problem(scale, fold.voices.descriptors(["cpps_db_mean"]))
    fold.predicted(scale, CONSTANT, np.full(len(test), np.median(problem.truth)))
    fold.predicted(scale, CPP, learners.mlr(problem))


def _capev(fold: _Fold, scale: str) -> None:
    problem, test = fold.problem(scale, fold.voices.descriptors(CAPEV_FEATURES))
    svr = learners.tuned_svr(problem)
    fold.predicted(scale, SVR, svr(None))
    fold.predicted(scale, FOREST, learners.forest(problem))
    fold.predicted(scale, BOOSTING, learners.boosting(problem))
    if scale != SEVERITY:
        return
    banded = Problem(problem.train, band_index(problem.truth) * 1.0, problem.speakers, problem.test)
    for model, chances in learners.band_probabilities(banded).items():
        fold.add("bands", test, model=model, **dict(zip(CHANCE_COLUMNS, chances.T, strict=True)))
    if fold.split.scheme != FOLDS:
        return
    _tasks(fold)
    disagreement = _disagreement(fold.rater_sd[scale], fold.largest_sd)[fold.rated(scale)]
    for gamma in GAMMAS if np.isfinite(disagreement).any() else ():
        values = svr(learners.disagreement_weights(disagreement, gamma)).clip(0, 100)
        fold.add("gamma", test, model="SVR-DW", gamma=gamma, prediction=values)


def _tasks(fold: _Fold) -> None:
    """Predict severity from the vowels, the sentences and both, on recordings that have both."""
    usable = np.flatnonzero(fold.voices.has_vowels & fold.voices.has_sentences)
    n_speakers = len(set(fold.speakers[np.intersect1d(usable, fold.rated(SEVERITY))]))
    if n_speakers < MIN_SPEAKERS or not np.isin(fold.split.test, usable).any():
        return
    for part in (*PARTS[1:], PARTS[0]):
        features = fold.voices.descriptors(CAPEV_FEATURES, part)
        problem, test = fold.problem(SEVERITY, features, usable)
        found = {SVR: learners.tuned_svr(problem)(None), FOREST: learners.forest(problem)}
        for model, values in found.items():
            fold.add("tasks", test, model=model, task=part, prediction=values.clip(0, 100))


def _grbas(fold: _Fold, scale: str) -> None:
    problem, test = fold.problem(scale, fold.voices.descriptors(GRBAS_FEATURES))
    every = list(range(len(GRBAS_FEATURES)))
    for model, select in ((KNNR, learners.select_for_knnr), (MLR, learners.select_for_mlr)):
        for name, columns in ((model, every), (model + SELECTED, select(problem))):
            subset, k = problem.with_features(columns), None
            if model == MLR:
                fold.predicted(scale, name, learners.mlr(subset))
            else:
                by_k, best = learners.knnr(subset)
                fold.predicted(scale, name, by_k[:, best])
                k, ks = learners.NEIGHBOURS[best], np.tile(learners.NEIGHBOURS, len(test))
                rows = test.repeat(len(learners.NEIGHBOURS))
                fold.add("neighbours", rows, scale=scale, model=name, k=ks, prediction=by_k.ravel())
            features = " ".join(GRBAS_FEATURES[column] for column in sorted(columns))
            choice = {"scale": [scale], "model": name, "k": k, "features": features}
            fold.tables["choices"].append(pd.DataFrame(choice).astype({"k": "Int64"}))


def _add_model(fold: _Fold, name: str, model: VoiceModel) -> None:
    rated = model.rate(fold.voices.take(fold.split.test))
    for scale in fold.truth.columns.intersection(model.scales) if len(rated) else ():
        rows = fold.split.test[rated.index]
        names = {scale: "prediction", f"{scale}_low": "low", f"{scale}_high": "high"}
        if scale == SEVERITY:
            names["expected_rater_sd"] = "expected_sd"
        columns = rated[list(names)].rename(columns=names)
        fold.add("predictions", rows, scale=scale, model=name, **columns)
        if scale == SEVERITY:
            fold.add("bands", rows, model=name, **rated[CHANCE_COLUMNS])


def _disagreement(rater_sd: pd.Series, largest_sd: float) -> Floats:
    """The raters' SD as a share of the largest SD in training, so that it runs from 0 to 1."""
    return (rater_sd / (largest_sd or np.inf)).clip(upper=1).to_numpy(float)


def _with_labels(
    fold: _Fold, truth: pd.DataFrame, rater_sd: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    split, tables = fold.split, {}
    for name, parts in fold.tables.items():
        table = pd.concat(parts, ignore_index=True)
        if "row" in table:
            scales = table.get("scale", pd.Series(SEVERITY, table.index))
            at = table["row"], truth.columns.get_indexer(scales)
            table["truth"] = truth.to_numpy(float)[at]
            table["rater_sd"] = rater_sd[truth.columns].to_numpy(float)[at]
            table = table.dropna(subset="truth")
        if name == "bands":
            table["band"] = np.take(BANDS, band_index(table["truth"]))
            table["disagreement"] = _disagreement(table["rater_sd"], fold.largest_sd)
        if name == "neighbours":
            table["rmse"] = (table["prediction"] - table["truth"]) ** 2
            by_k = table.groupby(["model", "scale", "k"], sort=False)["rmse"].mean() ** 0.5
            table = by_k.reset_index()
        place = {"scheme": split.scheme, "repeat": split.repeat, "fold": split.fold}
        tables[name] = pd.DataFrame(place, table.index).join(table)
    return tables
