"""Figures that compare systems. Each is as wide as a paper's column, and names its systems."""

import colorsys
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dalt_eval.base.arguments import user_facing
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import write_text
from dalt_eval.plots import style
from dalt_eval.plots.inline import svg_with_text
from dalt_eval.plots.lettering import find_fonts, width_inches, wrap

# The systems' colours leave out yellow and black, which vanish on a light or on a dark page.
PALETTE = [colour for colour in style.COLOURS if colour not in (style.YELLOW, style.BLACK)]
PALETTE += ["#8A63D2", "#8C6D31", "#E7298A", "#7FB800", "#708090", "#B22222"]
# Stepping round the colour wheel by the golden angle, given as a share of a turn, keeps all hues
# apart.
GOLDEN_TURN = 0.381966
# The text in a comparison's figures is set in 7.5 points.
POINTS = 7.5
# All lengths in a comparison's figures are in inches.
WIDTH = style.COLUMN_INCHES
# A line of text is a quarter higher than its font size.
LINE = POINTS * 1.25 / 72
MARGIN = 0.12
# A row's label is wrapped when it is wider than 1.45 inches.
MAX_LABEL = 1.45
# In a dot plot, each dot takes 0.065 inches of its row's height.
DOT_ROW = 0.065
# If a dot plot's rows would together be higher than 5.5 inches, the dots move closer.
MAX_DOT_ROWS = 5.5
# The axes of a curve or scatter plot are 1.9 inches high.
PANEL = 1.9
# The ticks of an axis are at least 0.36 inches apart.
TICK = 0.36
LEGEND: dict[str, Any] = {"fontsize": POINTS, "labelspacing": 0.25, "columnspacing": 1}
LEGEND |= {"handlelength": 1, "handletextpad": 0.3, "borderpad": 0, "borderaxespad": 0.3}

# A look is the colour and marker of a series, as keyword arguments of matplotlib's `plot`.
type Look = dict[str, Any]
FOR_SCALE: Look = {"color": style.GREY, "marker": "o", "markerfacecolor": "white"}


class PaperFigure(Figure):
    """A figure that shows itself in a notebook, and keeps our style when a user saves it."""

    @style.styled
    def savefig(self, *args: Any, **options: Any) -> None:
        super().savefig(*args, **options)

    def _repr_svg_(self) -> str:
        return svg_with_text(self)


def looks(names: Sequence[str]) -> dict[str, Look]:
    """Give each plotted series its own colour, and a marker, by its place in the list."""
    hues = (colorsys.hls_to_rgb(i * GOLDEN_TURN % 1, 0.5, 0.55) for i in range(len(names)))
    colours = [*PALETTE, *(to_hex(hue) for hue in hues)]
    return {
        name: {"color": colours[i].lower(), "marker": style.MARKERS[i % len(style.MARKERS)]}
        for i, name in enumerate(names)
    }


@user_facing
def save(figure: Figure, path: Path) -> None:
    """Save a figure as PDF, PNG or SVG. An SVG keeps its text as text, as in the HTML report."""
    if path.suffix.lower() == ".svg":
        write_text(path, svg_with_text(figure))
        return
    lacking = find_fonts(figure)
    if lacking:
        raise DaltError(
            f"Cannot draw {path}: matplotlib knows no font with the letters {lacking[:10]}. "
            "Save the figure as .svg, which leaves the font to the viewer."
        )
    style.save(figure, path)


@style.styled
def dot_figure(
    dots: pd.DataFrame,
    labels: Mapping[Any, str],
    series: Mapping[str, Look],
    x_label: str,
    *,
    legend: bool = True,
    is_share: bool = False,
    lines: Mapping[str, int] | None = None,
) -> Figure:
    """Draw a dot plot: values with their intervals, in a row for each label.

    `dots` has the columns `row`, `series`, `value`, `low` and `high`. With a legend, each series
    gets a line of its own within a row, unless `lines` numbers them otherwise.
    """
    if lines is None:
        lines = {name: index if legend else 0 for index, name in enumerate(series)}
    texts = [wrap(label, MAX_LABEL, POINTS) for label in labels.values()]
    n_places = max(lines.values()) + 1
    for_dots = min(n_places * DOT_ROW, MAX_DOT_ROWS / max(len(texts), 1))
    heights = np.array([max(_height(text), for_dots) + 0.09 for text in texts])
    edges = np.concatenate([[0], heights.cumsum()])
    centres = pd.Series(edges[:-1] + heights / 2, index=list(labels))
    left = max(width_inches(text, POINTS) for text in texts) + MARGIN
    figure, axes = _frame(left, edges[-1], x_label, series if legend else {})

    for name, look in series.items():
        own = dots[(dots["series"] == name) & dots["row"].isin(labels)]
        y = own["row"].map(centres) + ((lines[name] + 0.5) / n_places - 0.5) * for_dots
        axes.hlines(y, own["low"], own["high"], color=look["color"], linewidth=1)
        axes.plot(own["value"], y, linestyle="", markersize=3.8, clip_on=False, **look)
    # Shade every other row of a dot plot, to show which dots belong together.
    if n_places > 1:
        for top, bottom in zip(edges[::2], edges[1::2], strict=False):
            axes.axhspan(top, bottom, color=style.GREY, alpha=0.09, linewidth=0, zorder=0)
    axes.set_yticks(centres, texts)
    axes.set_ylim(edges[-1], 0)
    axes.tick_params(axis="y", length=0, grid_alpha=0)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(int((WIDTH - left) / TICK), steps=[1, 2, 5, 10]))
    if is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_xlim(-0.02, max(axes.get_xlim()[1], 0.1))
    return figure


@style.styled
def scatter_figure(
    values: Sequence[float],
    scores: pd.DataFrame,
    series: Mapping[str, Look],
    x_label: str,
    y_label: str,
) -> Figure:
    """Plot each system's score, with its interval, against another measure of the system.

    `scores` has three columns: the score, and its interval's ends.
    """
    figure, axes = _panel(x_label, y_label, series)
    for x, (y, low, high), look in zip(values, scores.to_numpy(), series.values(), strict=True):
        axes.vlines(x, low, high, color=look["color"], linewidth=1)
        axes.plot(x, y, **look)
    return figure


@style.styled
def calibration_figure(
    bins: Sequence[pd.DataFrame], series: Mapping[str, Look], x_label: str
) -> Figure:
    """Draw each system's accuracy against the models' confidence, from `reliability_bins`.

    A marker's area shows its bin's share of the answers.
    """
    figure, axes = _panel(x_label, "Share correct", series)
    axes.plot([0.5, 1], [0.5, 1], **style.REFERENCE_LINE)
    for own, look in zip(bins, series.values(), strict=True):
        axes.plot(own["confidence"], own["outcome"], color=look["color"], linewidth=0.9)
        areas = 4 + 60 * own["n"] / own["n"].sum()
        axes.scatter(own["confidence"], own["outcome"], areas, linewidth=0, zorder=3, **look)
    return figure


def legend_layout(series: Mapping[str, Look], handle: float = 0.3) -> tuple[list[str], int, float]:
    """A legend's wrapped names, its number of columns, and its height in inches.

    `handle` is the width that each entry needs beside its name.
    """
    names = [wrap(name, WIDTH - handle - 0.05, POINTS) for name in series]
    widest = max((width_inches(name, POINTS) for name in names), default=0)
    n_columns = max(1, int((WIDTH - MARGIN) / (widest + handle)))
    first_column = names[: math.ceil(len(names) / n_columns)]
    return names, n_columns, sum(_height(name) + 0.02 for name in first_column)


def _panel(x_label: str, y_label: str, series: Mapping[str, Look]) -> tuple[Figure, Axes]:
    y_label = wrap(y_label, PANEL, POINTS)
    figure, axes = _frame(0.55 + _height(y_label), PANEL, x_label, series)
    axes.set_ylabel(y_label, fontsize=POINTS)
    axes.locator_params(nbins=5)
    return figure, axes


def _frame(
    left: float, height: float, x_label: str, series: Mapping[str, Look]
) -> tuple[Figure, Axes]:
    """Make a figure whose axes have a given height, with their label and a legend below.

    The margins are computed from the text, because matplotlib's layout engines would squeeze the
    axes to fit, and would draw everything twice.
    """
    width = WIDTH - left - 1.5 * MARGIN
    x_label = wrap(x_label, width, POINTS)
    names, n_columns, legend_inches = legend_layout(series)
    below = 0.3 + _height(x_label) + legend_inches
    whole = below + height + MARGIN / 2
    figure = PaperFigure(figsize=(WIDTH, whole))
    axes = figure.add_subplot()
    figure.subplots_adjust(left / WIDTH, below / whole, (left + width) / WIDTH, 1 - 0.06 / whole)
    axes.set_xlabel(x_label, fontsize=POINTS)
    axes.tick_params(labelsize=POINTS)
    if series:
        handles = [Line2D([], [], linestyle="", **look) for look in series.values()]
        figure.legend(handles, names, loc="lower center", ncols=n_columns, **LEGEND)
    return figure, axes


def _height(text: str) -> float:
    return (text.count("\n") + 1) * LINE
