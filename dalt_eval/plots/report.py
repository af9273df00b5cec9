"""Figures of systems, at a paper's column width. Each holds the names that it needs."""

import colorsys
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

from dalt_eval.base.arguments import forgiving
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import write_text
from dalt_eval.plots import style
from dalt_eval.plots.inline import svg_with_text
from dalt_eval.plots.lettering import find_fonts, width_inches, wrap

# Neither yellow nor black, which would vanish on a light or a dark page.
PALETTE = [colour for colour in style.COLOURS if colour not in (style.YELLOW, style.BLACK)]
PALETTE += ["#8A63D2", "#8C6D31", "#E7298A", "#7FB800", "#708090", "#B22222"]
GOLDEN_TURN = 0.381966  # steps of it keep any number of hues apart
POINTS = 7.5
# In inches.
WIDTH = style.COLUMN_INCHES
LINE = POINTS * 1.25 / 72
MARGIN = 0.12
MAX_LABEL = 1.45
DOT_ROW = 0.065
MAX_DOT_ROWS = 5.5  # dots close up rather than outgrow a page
PANEL = 1.9
TICK = 0.36
LEGEND: dict[str, Any] = {"fontsize": POINTS, "labelspacing": 0.25, "columnspacing": 1}
LEGEND |= {"handlelength": 1, "handletextpad": 0.3, "borderpad": 0, "borderaxespad": 0.3}

type Look = dict[str, Any]  # a colour and a marker, as keywords of `plot`
FOR_SCALE: Look = {"color": style.GREY, "marker": "o", "markerfacecolor": "white"}


class PaperFigure(Figure):
    """Shows itself in a notebook, and keeps its style wherever it is saved."""

    @style.styled
    def savefig(self, *args: Any, **options: Any) -> None:
        super().savefig(*args, **options)

    def _repr_svg_(self) -> str:
        return svg_with_text(self)


def looks(names: Sequence[str]) -> dict[str, Look]:
    """A system's place in the list gives it a colour of its own."""
    hues = (colorsys.hls_to_rgb(i * GOLDEN_TURN % 1, 0.5, 0.55) for i in range(len(names)))
    colours = [*PALETTE, *map(to_hex, hues)]
    return {
        name: {"color": colours[i].lower(), "marker": style.MARKERS[i % len(style.MARKERS)]}
        for i, name in enumerate(names)
    }


@forgiving
def save(figure: Figure, path: Path) -> None:
    """An SVG is the same file that the report offers."""
    if path.suffix.lower() == ".svg":
        write_text(path, svg_with_text(figure))
    elif lacking := find_fonts(figure):
        raise DaltError(
            f"Cannot draw {path}: matplotlib knows no font with the letters {lacking[:10]}. "
            "Save the figure as .svg, which leaves the font to the viewer."
        )
    else:
        style.save(figure, path)


@style.styled
def dot_figure(
    dots: pd.DataFrame,
    labels: Mapping[str, str],
    series: Mapping[str, Look],
    x_label: str,
    *,
    legend: bool = True,
    is_share: bool = False,
) -> Figure:
    """A row for each of `labels`. `dots` has the columns `row`, `series`, `value`, `low`, `high`.

    With a legend, every series has a place of its own within each row.
    """
    texts = [wrap(label, MAX_LABEL, POINTS) for label in labels.values()]
    n_places = len(series) if legend else 1
    for_dots = min(n_places * DOT_ROW, MAX_DOT_ROWS / max(len(texts), 1))
    heights = np.array([max(_height(text), for_dots) + 0.09 for text in texts])
    edges = np.concatenate([[0], heights.cumsum()])
    centres = pd.Series(edges[:-1] + heights / 2, index=list(labels))
    left = max(width_inches(text, POINTS) for text in texts) + MARGIN
    figure, axes = _frame(left, edges[-1], x_label, series if legend else {})

    for index, (name, look) in enumerate(series.items()):
        own = dots[(dots["series"] == name) & dots["row"].isin(labels)]
        y = own["row"].map(centres) + ((index % n_places + 0.5) / n_places - 0.5) * for_dots
        axes.hlines(y, own["low"], own["high"], color=look["color"], linewidth=1)
        axes.plot(own["value"], y, linestyle="", markersize=3.8, clip_on=False, **look)
    for top, bottom in zip(edges[::2], edges[1::2], strict=False) if n_places > 1 else ():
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
    """A point for each series. `scores` has three columns: the score, and its interval's ends."""
    figure, axes = _panel(x_label, y_label, series)
    for x, (y, low, high), look in zip(values, scores.to_numpy(), series.values(), strict=True):
        axes.vlines(x, low, high, color=look["color"], linewidth=1)
        axes.plot(x, y, **look)
    return figure


@style.styled
def curve_figure(
    values: Sequence[float] | Sequence[str], scores: pd.DataFrame, x_label: str, y_label: str
) -> Figure:
    """`scores`, as for `scatter_figure`, along numbers in their order or along words as given."""
    figure, axes = _panel(x_label, y_label, {})
    is_numeric = not any(isinstance(value, str) for value in values)
    x = np.array(values, dtype=float) if is_numeric else np.arange(len(values))
    order = np.argsort(x)
    y, low, high = scores.to_numpy(float)[order].T
    axes.vlines(x[order], low, high, linewidth=1)
    axes.plot(x[order], y, "o-" if is_numeric else "o")
    if is_numeric:
        texts = [f"{value:.12g}" for value in x]
        share = max(width_inches(f" {text} ", POINTS) for text in texts) / (WIDTH - 1.2)
        if (np.diff(x[order]) >= share * np.ptp(x)).all():  # else the labels would collide
            axes.set_xticks(x, texts)
    else:
        room = (WIDTH - 1) / len(values)
        axes.set_xticks(x, [wrap(str(value), max(room, 0.3), POINTS) for value in values])
        axes.set_xlim(-0.5, len(values) - 0.5)
    figure.set_layout_engine("constrained")
    return figure


@style.styled
def calibration_figure(
    bins: Sequence[pd.DataFrame], series: Mapping[str, Look], x_label: str
) -> Figure:
    """A line of `reliability_bins` for each series. A marker's area is its share of the answers."""
    figure, axes = _panel(x_label, "Share correct", series)
    axes.plot([0.5, 1], [0.5, 1], **style.REFERENCE_LINE)
    for own, look in zip(bins, series.values(), strict=True):
        axes.plot(own["confidence"], own["outcome"], color=look["color"], linewidth=0.9)
        areas = 4 + 60 * own["n"] / own["n"].sum()
        axes.scatter(own["confidence"], own["outcome"], areas, linewidth=0, zorder=3, **look)
    return figure


def _panel(x_label: str, y_label: str, series: Mapping[str, Look]) -> tuple[Figure, Axes]:
    y_label = wrap(y_label, PANEL, POINTS)
    figure, axes = _frame(0.55 + _height(y_label), PANEL, x_label, series)
    axes.set_ylabel(y_label, fontsize=POINTS)
    axes.locator_params(nbins=5)
    return figure, axes


def _frame(
    left: float, height: float, x_label: str, series: Mapping[str, Look]
) -> tuple[Figure, Axes]:
    """Axes of this height, over their label and a legend. The margins follow from the text, since
    a layout engine would squeeze the axes to fit, and draw everything twice.
    """
    width = WIDTH - left - 1.5 * MARGIN
    x_label = wrap(x_label, width, POINTS)
    names = [wrap(name, WIDTH - 0.35, POINTS) for name in series]
    widest = max((width_inches(name, POINTS) for name in names), default=0)
    n_columns = max(1, int((WIDTH - MARGIN) / (widest + 0.3)))
    first_column = names[: -(-len(names) // n_columns)]
    below = 0.3 + _height(x_label) + sum(_height(name) + 0.02 for name in first_column)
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
