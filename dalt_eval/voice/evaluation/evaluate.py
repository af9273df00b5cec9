"""The whole evaluation: fit on every split, then score the out-of-fold predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from dalt_eval.base.errors import DaltError
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.resources import RESOURCES
from dalt_eval.stats import bca
from dalt_eval.stats.agreement import others_mean
from dalt_eval.stats.bca import Floats
from dalt_eval.voice.acoustics import FEATURES
from dalt_eval.voice.agreement import MAX_NAMED_RATERS
from dalt_eval.voice.evaluation import metrics, splits
from dalt_eval.voice.evaluation.metrics import Thresholds, estimates
from dalt_eval.voice.evaluation.one_split import CONSTANT, Labels, predict_finished, predict_split
from dalt_eval.voice.evaluation.splits import FINISHED, FOLDS, RANDOM, Split
from dalt_eval.voice.model.dataset import RatedVoices
from dalt_eval.voice.model.measuring import PARTS, list_refusals
from dalt_eval.voice.model.voice_model import VoiceModel
from dalt_eval.voice.rating import rate_or_refuse
from dalt_eval.voice.ratings import Ratings
from dalt_eval.voice.reference import rater_weights, weighted_reference
from dalt_eval.voice.scales import GRBAS, SCALES, SEVERITY, band_index
from dalt_eval.voice.workers import in_workers

# Cross-validation needs 30 rated speakers, and scoring a finished model needs 5.
MIN_SPEAKERS_TESTED, MIN_SPEAKERS_SCORED = 30, 5
POOLED = "grbas_pooled"
CLINICIAN = "one clinician"
IN_PAPER = "published"
PAPER = "Iqbal et al. (2026): five other folds of all 296 PVQD recordings"
CORRELATIONS = ("Pearson r", "Spearman rho", "CCC")
KEYS = ["scheme", "scale", "model"]
TABLES = (
    *("regression", "clinicians", "classification", "disagreement", "gamma", "tasks"),
    *("neighbours", "choices", "predictions", "bands", "features"),
)


@dataclass(frozen=True)
class Validation:
    n_shuffles: int = 3  # how often the five folds are drawn
    # The GRBAS models are tested on this many random splits into training and test rows.
    n_random_splits: int = 20
    thresholds: Thresholds = field(default_factory=Thresholds)
    # If true, the raters' disagreement is the SD of all single ratings, and not of each rater's
    # mean.
    sd_over_all_ratings: bool = False
    # If true, the ratings are shuffled as a control, under which no model should beat the median.
    shuffle_labels: bool = False


@dataclass(frozen=True, eq=False)
class Evaluation:
    # The tables of results by name. A table is absent if the ratings are too few for it.
    tables: dict[str, pd.DataFrame]
    labels: Labels
    validation: Validation
    # Says whether the vowels and sentences were declared by the user or recognised automatically.
    task_split: str


def evaluate(
    data: RatedVoices,
    validation: Validation | None = None,
    *,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    validation = validation or Validation()
    data = _shuffled(data) if validation.shuffle_labels else data
    labels = labels_of(data, validation, data.scales_with(MIN_SPEAKERS_TESTED))
    calls = [(data, labels, split) for split in _plan(data, labels, validation)]
    results = list(in_workers(predict_split, calls, jobs, progress("Cross-validating", len(calls))))
    found = {
        name: pd.concat(parts, ignore_index=True)
        for name in TABLES
        if (parts := [result[name] for result in results if name in result])
    }
    return _tabulated(found | {"features": _features(data)}, data, labels, validation)


def evaluate_model(
    model: VoiceModel,
    data: RatedVoices,
    validation: Validation | None = None,
    *,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score a finished model, on the recordings that `predict` would rate with it."""
    validation = validation or Validation()
    data = _shuffled(data) if validation.shuffle_labels else data
    scales = [scale for scale in data.scales_with(MIN_SPEAKERS_SCORED) if scale in model.scales]
    rated, refusals = rate_or_refuse(model, data.voices)
    if refusals:
        headline = f"Not rated, and so not scored ({len(refusals):,})"
        progress.note(list_refusals(headline, refusals.values()))
    if not scales or len(rated) < MIN_SPEAKERS_SCORED:
        raise DaltError(
            f"Scoring needs {MIN_SPEAKERS_SCORED} recordings that the model can rate, with ratings "
            f"on one of its scales: {', '.join(model.scales)}."
        )
    labels = labels_of(data, validation, scales)
    found = predict_finished(data, labels, model, rated.index.to_numpy())
    return _tabulated(found, data, labels, validation)


def _tabulated(
    found: dict[str, pd.DataFrame], data: RatedVoices, labels: Labels, validation: Validation
) -> Evaluation:
    tables = {name: found[name] for name in found.keys() & {"features", "choices"}}
    tables |= dict(_score(found, data, validation))
    for name in tables.keys() & {"predictions", "bands"}:
        at, rows = tables[name].columns.get_loc("row"), tables[name].pop("row")
        tables[name].insert(at, "recording", data.ratings.recordings.index[rows])
    kept = {name: tables[name] for name in TABLES if len(tables.get(name, ()))}
    task_split = "recognised automatically"
    if n_marked := sum(visit.is_declared for visit in data.voices.visits):
        task_split = f"{n_marked:,} of {len(data.speakers):,} by the given segments"
    return Evaluation(kept, labels, validation, task_split)


def labels_of(data: RatedVoices, validation: Validation, scales: list[str]) -> Labels:
    rater_sd = data.rater_sd(scales, over_all_ratings=validation.sd_over_all_ratings)
    return Labels(data.consensus(scales), rater_sd)


def _shuffled(data: RatedVoices) -> RatedVoices:
    """The data with the ratings shuffled among the recordings, as a control."""
    ratings, names = data.ratings, data.ratings.recordings.index
    other = pd.Series(np.random.default_rng(0).permutation(names), names)
    moved = {"recording": lambda table: table["recording"].map(other)}
    scores, means = ratings.scores.assign(**moved), ratings.means.assign(**moved)
    return replace(data, ratings=replace(ratings, scores=scores, means=means))


def _plan(data: RatedVoices, labels: Labels, validation: Validation) -> list[Split]:
    # The folds are stratified by the first scale, which is severity if that was rated.
    leading = labels.consensus.iloc[:, 0]
    bands = band_index(100 * leading.fillna(0) / SCALES[str(leading.name)].highest)
    planned = splits.fold_splits(data.speakers, bands, validation.n_shuffles)
    planned += splits.site_splits(data.speakers, data.ratings.recordings["site"].to_numpy(object))
    if any(SCALES[scale].instrument == GRBAS for scale in labels.consensus):
        planned += splits.random_splits(data.speakers, validation.n_random_splits)
    return planned


def _score(
    found: dict[str, pd.DataFrame], data: RatedVoices, validation: Validation
) -> Iterator[tuple[str, pd.DataFrame]]:
    weights = bca.resampling_weights(data.speakers)
    predictions = found["predictions"]
    predictions = predictions.reindex(
        columns=predictions.columns.union(["low", "high", "expected_sd"], sort=False)
    )
    yield "predictions", predictions
    scored = _with_baseline(predictions, CONSTANT, ["scheme", "repeat", "scale", "row"])
    regression = estimates(scored, KEYS, metrics.regression, weights)
    grbas = scored[scored["scale"].map(lambda scale: SCALES[scale].instrument == GRBAS)]
    if grbas["scale"].nunique() > 1:
        pooled = estimates(grbas.assign(scale=POOLED), KEYS, metrics.errors, weights)
        regression = pd.concat([regression, pooled[pooled["metric"].isin(["MAE", "RMSE"])]])
    # The constant model's correlations are dropped, since it varies only from fold to fold.
    is_spurious = regression["model"].eq(CONSTANT) & regression["metric"].isin(CORRELATIONS)
    yield "regression", _with_published(regression[~is_spurious], "regression", scale=SEVERITY)
    yield "clinicians", _against_clinicians(predictions, data.ratings, weights)

    disputed = predictions[(predictions["scale"] == SEVERITY) & predictions["rater_sd"].notna()]
    yield "disagreement", estimates(disputed, KEYS, metrics.against_disagreement, weights)
    if "bands" in found:
        bands, thresholds = metrics.with_confidence(found["bands"]), validation.thresholds
        yield "bands", bands.assign(is_hchd=metrics.is_hchd(bands, thresholds))
        scorer = partial(metrics.classification, thresholds=thresholds)
        table = estimates(bands, ["scheme", "model"], scorer, weights)
        table = table.assign(hchd_confidence=thresholds.confidence)
        table = table.assign(hchd_disagreement=thresholds.disagreement)
        yield "classification", _with_published(table, "classification")
    for name, setting, usual in (("gamma", "gamma", 0.0), ("tasks", "task", PARTS[0])):
        if name in found:
            scored = _with_baseline(found[name], usual, ["model", "repeat", "row"], setting)
            yield name, estimates(scored, ["model", setting], metrics.errors, weights)
    if "neighbours" in found:
        by_k = found["neighbours"][found["neighbours"]["scheme"] == RANDOM]
        by_k = by_k.groupby(["model", "scale", "k"], sort=False, as_index=False)["rmse"].mean()
        yield "neighbours", by_k


def _with_baseline(
    table: pd.DataFrame, name: object, keys: list[str], column: str = "model"
) -> pd.DataFrame:
    """Add to each prediction the absolute error that a baseline model made on that recording."""
    own = table[table[column] == name]
    return table.merge(own[keys].assign(baseline=(own["prediction"] - own["truth"]).abs()), on=keys)


def _with_published(table: pd.DataFrame, name: str, **columns: str) -> pd.DataFrame:
    if "scale" in table and SEVERITY not in set(table["scale"]):
        return table
    published = pd.read_csv(RESOURCES / "voice" / "published.csv")
    published = published[published.pop("table") == name].assign(scheme=IN_PAPER, n=296, **columns)
    return pd.concat([table, published], ignore_index=True)


def _against_clinicians(
    predictions: pd.DataFrame, ratings: Ratings, weights: Floats
) -> pd.DataFrame:
    """Score the models and each clinician alike, against the mean of the other clinicians."""
    tables = []
    for (scheme, scale), group in predictions.groupby(["scheme", "scale"], sort=False):
        if (held_out := _held_out_raters(ratings, scale)).empty:
            continue
        models = group[[*KEYS, "repeat", "row", "prediction"]].merge(held_out, on="row")
        raters = models[models["model"] == CONSTANT].assign(prediction=lambda t: t["score"])
        parts = [raters.assign(model=CLINICIAN), models]
        if scheme in (FOLDS, RANDOM, FINISHED) and held_out["rater"].nunique() <= MAX_NAMED_RATERS:
            parts.append(raters.assign(model="rater " + raters["rater"]).sort_values("model"))
        scored = pd.concat(parts).assign(baseline=lambda t: (t["score"] - t["truth"]).abs())
        tables.append(estimates(scored, KEYS, metrics.errors, weights))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _held_out_raters(ratings: Ratings, scale: str) -> pd.DataFrame:
    """Each clinician's score of each recording, beside the other clinicians' consensus."""
    table = ratings.by_rater(scale)
    scores = table.to_numpy(float)
    others = others_mean(scores)
    if SCALES[scale].instrument == GRBAS and np.isfinite(others).any():
        weights = rater_weights(ratings, scale)
        for column, rater in enumerate(table.columns):
            own = np.isfinite(others[:, column])
            others[own, column] = weighted_reference(table[own].drop(columns=rater), weights)[0]
    rows, columns = np.nonzero(np.isfinite(others))
    values = {"score": scores[rows, columns], "truth": others[rows, columns]}
    return pd.DataFrame({"row": rows, "rater": table.columns[columns]} | values)


def _features(data: RatedVoices) -> pd.DataFrame:
    voices, parts = data.voices, []
    files = [str(visit.name) for visit in voices.visits]
    for part, seconds in zip(PARTS, [voices.seconds.sum(axis=1), *voices.seconds.T], strict=True):
        names = {"recording": data.ratings.recordings.index, "file": files}
        table = pd.DataFrame(names | {"task": part, "sound_seconds": seconds})
        parts.append(table.join(pd.DataFrame(voices.descriptors(FEATURES, part), columns=FEATURES)))
    return pd.concat(parts, ignore_index=True)
