"""Fitting a mapping for any ensemble, and finding the ensembles that are worth their cost."""

import hashlib
import itertools
import math
from collections.abc import Iterable

import pandas as pd

from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.scores.mapping import MIN_SNR_DB, Conditions, HumanMapping, Line, Pair, unordered
from dalt_eval.scores.study_lines import Bundled, median_rmse, membership, study_mapping
from dalt_eval.stats.selection import best_for_cost
from dalt_eval.study.joining import Study

MIN_CONDITIONS = 3
MAX_ENSEMBLES = 20_000
WHOLE_SHARE = 0.9  # a listening test may lose a few pairs or items and still be the same test


def fit_mapping(
    study: Study, metric: Metric, language: str | None, *, is_own_test: bool
) -> HumanMapping:
    """The three lines, each with its range and its error with a condition left out."""
    answers, n_conditions = study.answers, study.items["condition"].nunique()
    if n_conditions < MIN_CONDITIONS:
        raise DaltError(
            f"A mapping needs at least {MIN_CONDITIONS} conditions that listeners and models "
            f"both answered, and there are {n_conditions}."
        )
    runs = answers.runs
    if runs and language not in (None, runs[0].language):
        raise DaltError(f"These runs are in the language {runs[0].language}, not {language}.")
    words = zip(study.items["present_word"], study.items["absent_word"], strict=True)
    conditions = Conditions(
        models=answers.models,
        metric=metric,
        scoring=answers.scoring,
        carrier_phrase=answers.carrier_phrase,
        language=runs[0].language if runs else language or "en",
        pairs=_other_pairs(runs[0].pairs if runs else words) or "english-dalt",
        fast=any(run.fast for run in runs),
        # Listeners who heard noise vouch for it, and for a little more.
        snr_db=min([MIN_SNR_DB, *(run.snr_db - 1 for run in runs if run.snr_db < MIN_SNR_DB)]),
    )
    lines = {
        level: Line.fit(
            study.points(metric, level.columns),
            None if is_own_test else median_rmse(len(answers.models), level),
        )
        for level in Level
    }
    if lines[Level.ALL].slope <= 0:
        raise DaltError(
            "Listeners did not score higher where these models did, so a mapping would rank "
            "systems backwards. Use other models, or systems that differ more."
        )
    source = f"A listening test of {counted(len(study.items), 'item')} in {n_conditions} conditions"
    return named(HumanMapping(name="", source=source, holds_for=conditions, lines=lines))


def named(mapping: HumanMapping) -> HumanMapping:
    """Two mappings share a name, and so a default file, only if they are the same."""
    digest = hashlib.sha256(mapping.model_dump_json(exclude={"name"}).encode()).hexdigest()[:8]
    name = f"{mapping.holds_for.metric.lower()}_{len(mapping.holds_for.models)}_models_{digest}"
    return mapping.model_copy(update={"name": name})


def lines_table(mapping: HumanMapping) -> pd.DataFrame:
    """A row a line. One that rests on the study has the error of the study's twelve beside it."""
    table = pd.DataFrame([{"level": level, **dict(line)} for level, line in mapping.lines.items()])
    if table["median_rmse"].isna().all():
        return table.drop(columns="median_rmse")
    twelve = study_mapping(PUBLISHED).lines
    return table.assign(twelve_rmse=[twelve[level].left_out_rmse for level in mapping.lines])


def rank_ensembles(
    study: Study | Bundled, metric: Metric, level: Level, max_models: int
) -> pd.DataFrame:
    """The ensembles that beat every cheaper one, with the errors of `best_for_cost`.

    The cost is arithmetic for a trial or, if that is unknown for some model, the number of models.
    """
    models, by = study.models, level.columns
    sizes = range(1, min(max_models, len(models)) + 1)
    if (count := sum(math.comb(len(models), size) for size in sizes)) > MAX_ENSEMBLES:
        raise DaltError(
            f"That makes {count:,} ensembles; the limit is {MAX_ENSEMBLES:,}. Lower --max-models."
        )
    ensembles = [chosen for size in sizes for chosen in itertools.combinations(models, size)]
    has_costs = all(model in KNOWN_MODELS for model in models)
    costs = membership(ensembles, models) @ [
        KNOWN_MODELS[m].gflop_per_trial if has_costs else 1.0 for m in models
    ]

    points = study.points(metric, by)
    scores = study.ensemble_scores(metric, by, ensembles)
    ranking = best_for_cost(scores, costs, points["human"].to_numpy(), points["condition"])
    ranking.insert(0, "n_models", [len(ensembles[index]) for index in ranking.index])
    ranking.insert(1, "gflop_per_trial", costs[ranking.index].astype(int) if has_costs else None)
    ranking["models"] = [" ".join(ensembles[index]) for index in ranking.index]
    return ranking.reset_index(drop=True)


def _other_pairs(pairs: str | Iterable[Pair]) -> tuple[Pair, ...]:
    """These word pairs, or none if they are those of the English DALT."""
    own, english = unordered(pairs), unordered("english-dalt")
    is_english = own <= english and len(own) >= WHOLE_SHARE * len(english)
    return () if is_english else tuple(sorted(own))
