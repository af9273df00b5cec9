"""Search all small ensembles for those that predict the listeners best for their cost.

    python -m scripts.rank_ensembles                  # the study's twelve, from the bundled counts
    python -m scripts.rank_ensembles --database run_eval.db --ratings own.csv

This is how a named ensemble such as `lean` is chosen. `dalt ensembles` lists the named ones.
"""

import itertools
import math
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from numpy.typing import ArrayLike

from dalt_eval.base.choices import CarrierPhrase, Level, Metric
from dalt_eval.base.ensembles import KNOWN_MODELS
from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import App, CsvOption, MetricOption, ModelsOption
from dalt_eval.cli.printing import say, show
from dalt_eval.cli.study.options import (
    DatabaseOption,
    RatingsOption,
    StudyOption,
    bundled_study,
    load_answers,
    load_study,
)
from dalt_eval.scores.study_lines import Bundled, membership
from dalt_eval.stats.regression import Floats, left_out_errors
from dalt_eval.stats.voting import terms
from dalt_eval.study.joining import Study

MAX_ENSEMBLES = 20_000
MIN_FOLDS = 4  # one condition to test on, one to choose by, and two to fit a regression

app = App()


@app.command()
def main(
    study: StudyOption = None,
    models: ModelsOption = None,
    metric: MetricOption = Metric.HARD_VOTING,
    database: DatabaseOption = None,
    ratings: RatingsOption = None,
    max_models: Annotated[int, typer.Option(min=1, help="The largest ensemble to try.")] = 3,
    level: Annotated[
        Level, typer.Option(case_sensitive=False, help="The regression whose error ranks them.")
    ] = Level.FEATURE,
    csv: CsvOption = None,
) -> None:
    """List the ensembles that beat every cheaper one."""
    evidence: Study | Bundled | None = None
    if metric == Metric.HARD_VOTING and not (study or database or ratings):
        evidence = bundled_study(models, CarrierPhrase.WITHOUT, metric, level.columns)
    if evidence is None:
        answers = load_answers(study, database, models, CarrierPhrase.WITHOUT)
        evidence = load_study(study, ratings, answers)
    title = f"Ensembles that beat every cheaper one ({metric}, level {level})"
    show(rank_ensembles(evidence, metric, level, max_models), title=title, csv=csv, digits=4)
    say("Expect rmse_left_out: there, each condition is kept out of the choice too.")


def rank_ensembles(
    evidence: Study | Bundled, metric: Metric, level: Level, max_models: int
) -> pd.DataFrame:
    """The ensembles that beat every cheaper one, with the errors of `best_for_cost`.

    The cost is the arithmetic for one trial or, if that is unknown, the number of models.
    """
    models = evidence.models
    sizes = range(1, min(max_models, len(models)) + 1)
    n_ensembles = sum(math.comb(len(models), size) for size in sizes)
    if n_ensembles > MAX_ENSEMBLES:
        raise DaltError(
            f"That makes {n_ensembles:,} ensembles; the limit is {MAX_ENSEMBLES:,}. "
            "Lower --max-models."
        )
    ensembles = [chosen for size in sizes for chosen in itertools.combinations(models, size)]
    members = membership(ensembles, models)
    has_costs = all(model in KNOWN_MODELS for model in models)
    costs = members @ [KNOWN_MODELS[m].gflop_per_trial if has_costs else 1.0 for m in models]

    points = evidence.points(metric, level.columns)
    if isinstance(evidence, Bundled):
        scores = evidence.ensemble_scores(metric, level.columns, ensembles)
    else:
        scores = _ensemble_scores(evidence, metric, level.columns, members)
    ranking = best_for_cost(scores, costs, points["human"].to_numpy(), points["condition"])
    ranking.insert(0, "n_models", [len(ensembles[index]) for index in ranking.index])
    ranking.insert(1, "gflop_per_trial", costs[ranking.index].astype(int) if has_costs else None)
    ranking["models"] = [" ".join(ensembles[index]) for index in ranking.index]
    return ranking.reset_index(drop=True)


def _ensemble_scores(study: Study, metric: Metric, by: list[str], members: Floats) -> Floats:
    """The score of each ensemble (a row of `members`) at each of the study's points."""
    answers = study.with_columns(by)
    sums = terms(answers, metric).groupby([answers[column] for column in (*by, "model")]).sum()
    by_model = sums.unstack(fill_value=0)
    numerators = by_model["numerator"][list(study.models)].to_numpy().T
    denominators = by_model["denominator"][list(study.models)].to_numpy().T
    if metric == Metric.LOG_LIKELIHOOD_RATIO:  # this metric is a mean over items, not answers
        return members @ numerators / denominators.sum(axis=0)
    return (members @ numerators) / (members @ denominators)


def best_for_cost(
    candidates: Floats, costs: Floats, y: ArrayLike, folds: ArrayLike
) -> pd.DataFrame:
    """The candidates (rows of scores) whose cross-validated error beats every cheaper one's.

    Indexed by candidate, cheapest first. `rmse_as_chosen` is that error, which flatters the winner.
    `rmse_left_out` does not: for each fold, the best candidate at that cost or less is chosen and
    fitted on the other folds alone. `folds_agreeing` counts the folds that chose this one.
    """
    y = np.asarray(y)
    names, folds = np.unique(np.asarray(folds), return_inverse=True)
    if len(names) < MIN_FOLDS:
        raise DaltError(f"Ranking needs at least {MIN_FOLDS} conditions, and has {len(names)}.")
    outer_errors = left_out_errors(candidates, y, folds) ** 2
    inner_errors = np.empty((len(names), len(candidates)))
    for fold in range(len(names)):
        rest = folds != fold
        squares = left_out_errors(candidates[:, rest], y[rest], folds[rest]) ** 2
        inner_errors[fold] = squares.sum(axis=1)

    errors = outer_errors.mean(axis=-1)
    rows, best = {}, np.inf
    for candidate in np.lexsort((errors, costs)):
        if errors[candidate] < best:
            best = errors[candidate]
            affordable = np.flatnonzero(costs <= costs[candidate])
            chosen = affordable[inner_errors[:, affordable].argmin(axis=1)]
            rows[candidate] = {
                "rmse_left_out": np.sqrt(outer_errors[chosen[folds], np.arange(len(y))].mean()),
                "rmse_as_chosen": np.sqrt(best),
                "folds_agreeing": np.sum(chosen == candidate),
            }
    if not rows:
        raise DaltError("No ensemble can be ranked: their scores do not vary between conditions.")
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    try:
        app()
    except DaltError as error:
        raise SystemExit(f"Error: {error}") from None
