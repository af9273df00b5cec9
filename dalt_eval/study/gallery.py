"""The figures of `img/`, all from real data."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from dalt_eval.base.choices import CarrierPhrase, Level, Metric
from dalt_eval.base.ensembles import short_names
from dalt_eval.plots.bars import bar_figure
from dalt_eval.plots.correlation import levels_figure, scatter_figure
from dalt_eval.plots.reliability import by_model_figure
from dalt_eval.scores.study_lines import published_points
from dalt_eval.stats.bootstrap import MIN_PAIRS
from dalt_eval.study import rhyme
from dalt_eval.study.confidence import calibrate

CREDIT = "Points of Ménestrel et al."
SCORE_LABEL = f"Hard voting (95% interval, from {MIN_PAIRS} pairs up)"


def published_figures() -> Iterator[tuple[str, Figure]]:
    points = {}
    for level in Level:
        name = f"By {level.columns[-1].replace('_', ' ')}"
        points[name], title = published_points(level), f"{CREDIT}, {name.lower()}"
        yield f"published_{level}", scatter_figure(points[name], Metric.SOFT_VOTING, title)
    yield "published_levels", levels_figure(points, Metric.SOFT_VOTING, f"{CREDIT}, three levels")


def rhyme_figures(table: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    """From a table of `study.rhyme`."""
    answers = rhyme.to_answers(table.set_axis(short_names(table.columns), axis=1))
    title = f"Rhyme set, {len(table) // table['system'].nunique():,} trials"
    by_model = [rhyme.hard_voting(a, "model") for a in (answers, answers.assign(model="ensemble"))]
    for name, scores, heading in (
        ("rhyme_by_model", pd.concat(by_model), title),
        ("rhyme_by_feature", rhyme.hard_voting(answers, "feature"), f"{title}: the ensemble"),
    ):
        ends = scores["low"], scores["high"]
        yield name, bar_figure(scores["score"], SCORE_LABEL, title=heading, intervals=ends)
    bins = []
    for system, rows in answers.assign(carrier_phrase=CarrierPhrase.WITHOUT).groupby("system"):
        own = calibrate(rows).bins
        bins.append(own.assign(model=f"{system}: " + own["model"]))
    yield "rhyme_calibration", by_model_figure(pd.concat(bins), title)
