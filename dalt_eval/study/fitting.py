"""Fitting a mapping for any ensemble, and finding the ensembles that are worth their cost."""

import hashlib
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.base.choices import Metric
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED, expand
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.scores.mapping import Conditions, Level, Line, Mapping, Pair, english_pairs
from dalt_eval.stats.regression import Floats, left_out_rmse, regress
from dalt_eval.stats.selection import best_for_cost
from dalt_eval.stats.voting import terms
from dalt_eval.study.joining import Study, join
from dalt_eval.study.layout import ASR_DATABASE, HUMAN_DATABASE
from dalt_eval.study.reading import read_answers, read_ratings
from dalt_eval.study.storage import find_tables

LEVELS: dict[Level, list[str]] = {
    "all": ["condition"],
    "test_type": ["condition", "test_type"],
    "feature": ["condition", "feature"],
}
MIN_CONDITIONS = 3
MAX_ENSEMBLES = 20_000
WHOLE_SHARE = 0.9  # a listening test may lose a few pairs or items and still be the same test


def fit_mapping(
    study: Study,
    metric: Metric = Metric.HARD_VOTING,
    *,
    language: str = "en",
) -> Mapping:
    """The three lines, each with its range and its error with a condition left out."""
    answers, n_conditions = study.answers, study.items["condition"].nunique()
    if n_conditions < MIN_CONDITIONS:
        raise DaltError(
            f"A mapping needs at least {MIN_CONDITIONS} conditions that listeners and models "
            f"both answered, and there are {n_conditions}."
        )
    conditions = Conditions(
        models=answers.models,
        metric=metric,
        scoring=answers.scoring,
        carrier_phrase=answers.carrier_phrase,
        language=language,
        pairs=_other_pairs(study.items) or "english-dalt",
    )
    source = f"A listening test of {counted(len(study.items), 'item')} in {n_conditions} conditions"
    lines = {level: _line(study.points(metric, by)) for level, by in LEVELS.items()}
    # Two mappings share a name, and so a default file, only if they are the same.
    digest = hashlib.sha256(repr((conditions, lines)).encode()).hexdigest()[:8]
    name = f"{metric.lower()}_{len(answers.models)}_models_{digest}"
    return Mapping(name=name, source=source, holds_for=conditions, lines=lines)


def lines_table(mapping: Mapping) -> pd.DataFrame:
    return pd.DataFrame([{"level": level, **dict(line)} for level, line in mapping.lines.items()])


def mapping_from_disk(folder: Path, models: Sequence[str], metric: Metric) -> Mapping | None:
    """The mapping for some of the published models, if the study is in `folder`. No download."""
    if not set(expand(models)) <= set(PUBLISHED):
        return None
    if not all(find_tables(folder, name) for name in (HUMAN_DATABASE, ASR_DATABASE)):
        return None
    listening = read_ratings(folder)
    study, n_rated = (
        join(listening, read_answers(folder, models)),
        listening.ratings["item"].nunique(),
    )
    if len(study.items) < WHOLE_SHARE * n_rated:  # nobody sees the notes here
        raise DaltError(
            f"In {folder}, these models answered only {len(study.items):,} of {n_rated:,} items. "
            "`dalt fit-mapping` shows what is missing."
        )
    return fit_mapping(study, metric).model_copy(update={"name": "fitted on the study"})


def rank_ensembles(
    study: Study, metric: Metric = Metric.HARD_VOTING, level: Level = "feature", max_models: int = 3
) -> pd.DataFrame:
    """The ensembles that beat every cheaper one, with the errors of `best_for_cost`.

    The cost is arithmetic for a trial or, if that is unknown for some model, the number of models.
    """
    models, by = study.answers.models, LEVELS[level]
    sizes = range(1, min(max_models, len(models)) + 1)
    if (count := sum(math.comb(len(models), size) for size in sizes)) > MAX_ENSEMBLES:
        raise DaltError(
            f"That makes {count:,} ensembles; the limit is {MAX_ENSEMBLES:,}. Lower --max-models."
        )
    ensembles = [chosen for size in sizes for chosen in itertools.combinations(models, size)]
    members = np.array([[model in chosen for model in models] for chosen in ensembles], dtype=float)
    has_costs = all(model in KNOWN_MODELS for model in models)
    costs = members @ [KNOWN_MODELS[m].gflop_per_trial if has_costs else 1.0 for m in models]

    points = study.points(metric, by)
    scores = _ensemble_scores(study, metric, by, members)
    ranking = best_for_cost(scores, costs, points["human"].to_numpy(), points["condition"])
    ranking.insert(0, "n_models", [len(ensembles[index]) for index in ranking.index])
    ranking.insert(1, "gflop_per_trial", costs[ranking.index].astype(int) if has_costs else None)
    ranking["models"] = [" ".join(ensembles[index]) for index in ranking.index]
    return ranking.reset_index(drop=True)


def _ensemble_scores(study: Study, metric: Metric, by: list[str], members: Floats) -> Floats:
    """The score of each ensemble (a row of 0 and 1 over the models) at each point."""
    answers = study.with_columns(by)
    sums = terms(answers, metric).groupby([answers[column] for column in (*by, "model")]).sum()
    numerators, denominators = (
        sums[part].unstack(fill_value=0)[list(study.answers.models)].to_numpy().T for part in sums
    )
    if metric == Metric.LOG_LIKELIHOOD_RATIO:  # a mean over the items, however many models vote
        return members @ numerators / denominators.sum(axis=0)
    return (members @ numerators) / (members @ denominators)


def _line(points: pd.DataFrame) -> Line:
    x, y = points["asr"], points["human"]
    fit, error = regress(x, y), left_out_rmse(x, y, points["condition"])
    if error is None:
        raise DaltError(
            "The mapping's error is undefined: all conditions but one have the same ASR score."
        )
    return Line(
        slope=fit.slope,
        intercept=fit.intercept,
        lowest_score=x.min(),
        highest_score=x.max(),
        n_points=fit.n,
        left_out_rmse=error,
    )


def _other_pairs(items: pd.DataFrame) -> tuple[Pair, ...]:
    """The word pairs of the items, or none if they are those of the English DALT."""

    def pairs(a: pd.Series, b: pd.Series) -> set[Pair]:
        return {(min(p), max(p)) for p in zip(a.str.lower(), b.str.lower(), strict=True)}

    own, listed = pairs(items["present_word"], items["absent_word"]), english_pairs()
    english = pairs(listed["word_a"], listed["word_b"])
    is_english = own <= english and len(own) >= WHOLE_SHARE * len(english)
    return () if is_english else tuple(sorted(own))
