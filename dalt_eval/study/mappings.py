"""Fitting a mapping for any ensemble, and finding the ensembles that are worth their cost."""

import hashlib
import itertools
import math

import numpy as np
import pandas as pd

from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.ensembles import KNOWN_MODELS
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.scores.mapping import Conditions, HumanMapping, Line, Pair, unordered
from dalt_eval.stats.regression import Floats
from dalt_eval.stats.selection import best_for_cost
from dalt_eval.stats.voting import terms
from dalt_eval.study.joining import Study

MIN_CONDITIONS = 3
MAX_ENSEMBLES = 20_000
WHOLE_SHARE = 0.9  # a listening test may lose a few pairs or items and still be the same test


def fit_mapping(study: Study, metric: Metric, language: str) -> HumanMapping:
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
    lines = {level: Line.fit(study.points(metric, level.columns)) for level in Level}
    # Two mappings share a name, and so a default file, only if they are the same.
    digest = hashlib.sha256(repr((conditions, lines)).encode()).hexdigest()[:8]
    name = f"{metric.lower()}_{len(answers.models)}_models_{digest}"
    return HumanMapping(name=name, source=source, holds_for=conditions, lines=lines)


def lines_table(mapping: HumanMapping) -> pd.DataFrame:
    return pd.DataFrame([{"level": level, **dict(line)} for level, line in mapping.lines.items()])


def rank_ensembles(study: Study, metric: Metric, level: Level, max_models: int) -> pd.DataFrame:
    """The ensembles that beat every cheaper one, with the errors of `best_for_cost`.

    The cost is arithmetic for a trial or, if that is unknown for some model, the number of models.
    """
    models, by = study.answers.models, level.columns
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


def _other_pairs(items: pd.DataFrame) -> tuple[Pair, ...]:
    """The word pairs of the items, or none if they are those of the English DALT."""
    own = unordered(zip(items["present_word"], items["absent_word"], strict=True))
    english = unordered("english-dalt")
    is_english = own <= english and len(own) >= WHOLE_SHARE * len(english)
    return () if is_english else tuple(sorted(own))
