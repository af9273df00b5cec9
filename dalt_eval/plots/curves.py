"""Scores against an SNR or a setting's value, with a curve for each system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from dalt_eval.plots import style
from dalt_eval.plots.lettering import width_inches, wrap
from dalt_eval.plots.report import LINE, PANEL, POINTS, WIDTH, Look, PaperFigure, legend_layout

# A panel's tick labels and axis label together take 0.45 inches of height.
LABELS_INCHES = 0.45
# Curves are drawn slightly apart sideways, so that their intervals do not hide each other.
SHIFT_POINTS = 2.2
# Curves that are shifted sideways lie at most 9 points apart, from the first to the last.
MAX_SHIFT_POINTS = 9.0


@dataclass(frozen=True, eq=False)
class CurvePanel:
    """The data and axis labels for one panel of a figure of curves.

    `points` has the columns `series`, `x`, `value`, `low` and `high`. `x` holds numbers, or else
    words that are shown in their order. A row without an `x` is drawn as a horizontal line for
    reference.
    """

    points: pd.DataFrame
    x_label: str
    y_label: str


@style.styled
def curve_figure(panels: Sequence[CurvePanel], series: Mapping[str, Look]) -> Figure:
    """Draw panels of curves one under another, with a legend if there are several series."""
    names, n_columns, legend_inches = legend_layout(series if len(series) > 1 else {}, handle=0.45)
    height = len(panels) * (PANEL + LABELS_INCHES) + legend_inches + LINE
    figure = PaperFigure(figsize=(WIDTH, height), layout="constrained")
    for axes, panel in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        _draw_panel(figure, axes, panel, series)
    figure.align_ylabels()
    if names:
        points = pd.concat([panel.points for panel in panels])
        references = set(points["series"][points["x"].isna()])
        handles = [
            Line2D([], [], color=look["color"], linestyle="--")
            if name in references
            else Line2D([], [], **look)
            for name, look in series.items()
        ]
        figure.legend(
            handles,
            names,
            loc="outside lower center",
            ncols=n_columns,
            fontsize=POINTS,
            handlelength=2,
            columnspacing=1,
        )
    return figure


def _draw_panel(figure: Figure, axes: Axes, panel: CurvePanel, series: Mapping[str, Look]) -> None:
    on_curves = panel.points.dropna(subset="x")
    values = list(on_curves["x"].unique())
    is_numeric = not any(isinstance(value, str) for value in values)
    places = {value: value if is_numeric else index for index, value in enumerate(values)}
    curves = on_curves.assign(x=on_curves["x"].map(places)).groupby("series", sort=False)
    step = min(SHIFT_POINTS, MAX_SHIFT_POINTS / len(curves))
    for index, (name, own) in enumerate(curves):
        own, look = own.sort_values("x"), series[str(name)]
        shift = (index - (len(curves) - 1) / 2) * step
        shifted = offset_copy(axes.transData, figure, x=shift, units="points")
        axes.plot(own["x"], own["value"], "-" if is_numeric else " ", transform=shifted, **look)
        axes.vlines(own["x"], own["low"], own["high"], look["color"], lw=1, transform=shifted)
    for row in panel.points[panel.points["x"].isna()].dropna(subset="value").itertuples():
        axes.axhline(row.value, color=series[row.series]["color"], linestyle="--", linewidth=1)

    # matplotlib ignores lines that were shifted sideways when it sets the axis limits, so add their
    # points by hand.
    for end in ("value", "low", "high"):
        axes.update_datalim(np.column_stack([on_curves["x"].map(places), on_curves[end]]))
    # A value at which no system has a point, as where none gets an estimate, stays on the axis.
    axes.update_datalim([(place, 0) for place in places.values()], updatey=False)
    axes.margins(x=0.08)
    axes.autoscale_view()
    axes.locator_params(nbins=5)
    if is_numeric:
        _mark_numbers(axes, sorted(values))
    else:
        room = max((WIDTH - 1) / len(values), 0.3)
        axes.set_xticks(range(len(values)), [wrap(value, room, POINTS) for value in values])
        axes.set_xlim(-0.5, len(values) - 0.5)
    axes.set_xlabel(wrap(panel.x_label, WIDTH - 1, POINTS), fontsize=POINTS)
    axes.set_ylabel(wrap(panel.y_label, PANEL, POINTS), fontsize=POINTS)
    axes.tick_params(labelsize=POINTS)


def _mark_numbers(axes: Axes, values: Sequence[float]) -> None:
    """Put the ticks at the values that were tested, unless their labels would collide."""
    texts = [f"{value:z.12g}".replace("-", "−") for value in values]
    share = max(width_inches(f" {text} ", POINTS) for text in texts) / (WIDTH - 1.2)
    if (np.diff(values) >= share * np.ptp(values)).all():
        axes.set_xticks(values, texts)
