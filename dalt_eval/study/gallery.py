"""The figures of `img/`, all from real data."""

import itertools
from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from dalt_eval.base.choices import CarrierPhrase, Level, Metric
from dalt_eval.base.ensembles import ENSEMBLES, KNOWN_MODELS, PUBLISHED, short_names
from dalt_eval.plots.correlation import cost_figure, levels_figure, scatter_figure
from dalt_eval.plots.reliability import by_model_figure
from dalt_eval.plots.report import dot_figure, looks
from dalt_eval.scores.study_lines import Bundled, left_out_rmses
from dalt_eval.stats.bootstrap import MIN_PAIRS
from dalt_eval.study import rhyme
from dalt_eval.study.confidence import calibrate

SCORE_LABEL = f"Hard voting (95% interval, from {MIN_PAIRS} pairs up)"


def published_figures() -> Iterator[tuple[str, Figure]]:
    for prefix, metric, credit in (
        ("published", Metric.SOFT_VOTING, "Points of Ménestrel et al."),
        ("hard_voting", Metric.HARD_VOTING, "The study's twelve models"),
    ):
        points = {}
        for level in Level:
            name = f"By {level.columns[-1].replace('_', ' ')}"
            points[name] = Bundled(PUBLISHED).points(metric, level.columns)
            title = f"{credit}, {name.lower()}"
            yield f"{prefix}_{level}", scatter_figure(points[name], metric, title)
        yield f"{prefix}_levels", levels_figure(points, metric, f"{credit}, three levels")
    yield "ensembles", cost_figure(_ensembles())


def _ensembles() -> pd.DataFrame:
    """Every choice among the twelve, with its cost and its error."""
    sizes = range(1, len(PUBLISHED) + 1)
    choices = [chosen for size in sizes for chosen in itertools.combinations(PUBLISHED, size)]
    names = {frozenset(ENSEMBLES[name]): name for name in ("published", "lean")}
    return pd.DataFrame(
        {
            "name": [names.get(frozenset(chosen), "") for chosen in choices],
            "cost": [sum(KNOWN_MODELS[m].gflop_per_trial for m in chosen) for chosen in choices],
            "Overall": left_out_rmses(choices, Level.ALL),
            "By feature": left_out_rmses(choices, Level.FEATURE),
        }
    )


def rhyme_figures(table: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    """From a table of `study.rhyme`."""
    answers = rhyme.to_answers(table.set_axis(short_names(table.columns), axis=1))
    title = f"Rhyme set, {len(table) // table['system'].nunique():,} trials"
    with_all = pd.concat([answers, answers.assign(model="ensemble")], ignore_index=True)
    for by, rows in (("model", with_all), ("feature", answers)):
        dots, series = rhyme.hard_voting(rows, by), looks(table["system"].unique())
        labels = {name: name for name in rows[by]}
        yield f"rhyme_by_{by}", dot_figure(dots, labels, series, f"{title}. {SCORE_LABEL}")
    bins = []
    for system, rows in answers.assign(carrier_phrase=CarrierPhrase.WITHOUT).groupby("system"):
        own = calibrate(rows).bins
        bins.append(own.assign(model=f"{system}: " + own["model"]))
    yield "rhyme_calibration", by_model_figure(pd.concat(bins), title)
