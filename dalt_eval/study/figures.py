"""The study's plots of listeners against its twelve models, drawn from the bundled data."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.plots.correlation import levels_figure, scatter_figure
from dalt_eval.scores.study_lines import Bundled


def published_figures() -> Iterator[tuple[str, Figure]]:
    """Yield the study's plots of listeners against models, each with its name.

    Soft and hard voting each get a figure for each of three groupings, and one of all three.
    """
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
