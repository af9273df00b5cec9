"""Plots of human against ASR intelligibility, and of the regression's residuals."""

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dalt_eval.base.choices import Metric
from dalt_eval.plots import style
from dalt_eval.stats.regression import regress

MANY_POINTS = 200
X_LABELS = {
    Metric.HARD_VOTING: "ASR intelligibility (hard voting)",
    Metric.SOFT_VOTING: "ASR intelligibility (soft voting)",
    Metric.LOG_LIKELIHOOD_RATIO: "ASR log-likelihood ratio (nats an item)",
}


@style.styled
def scatter_figure(points: pd.DataFrame, metric: Metric, title: str = "") -> Figure:
    """Plot listeners' scores against ASR scores, coloured by condition, with the regression."""
    figure = style.new_figure(style.COLUMN_INCHES, 3.7)
    axes = figure.add_subplot()
    if "condition" in points and points["condition"].nunique() <= len(style.MARKERS):
        for index, (condition, group) in enumerate(points.groupby("condition")):
            _scatter(axes, group, index, str(condition), len(points))
    else:
        _scatter(axes, points, 0, "Groups of items", len(points))
    line = regress(points["asr"], points["human"])
    ends = np.array([points["asr"].min(), points["asr"].max()])
    axes.plot(ends, line.predict(ends), color=style.BLACK, linewidth=1, label="Fitted line")
    sign = "−" if line.intercept < 0 else "+"
    summary = (
        f"y = {line.slope:.3g} x {sign} {abs(line.intercept):.3f}\n"
        f"R = {line.r:.3f}, R² = {line.r2:.3f}, N = {line.n:,}"
    )
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1.5}
    place = {"transform": axes.transAxes, "ha": "right", "va": "bottom"}
    axes.text(0.98, 0.02, summary, fontsize=7, bbox=backing, **place)  # type: ignore[arg-type]
    has_long_names = style.overhang_inches(points.get("condition", ())) > 0
    _finish(figure, axes, metric, title, n_columns=1 if has_long_names else 3)
    return figure


@style.styled
def levels_figure(levels: Mapping[str, pd.DataFrame], metric: Metric, title: str = "") -> Figure:
    """Plot listeners' against ASR scores at several groupings of items, with regressions.

    The first grouping is drawn on top.
    """
    figure = style.new_figure(style.COLUMN_INCHES, 3.7)
    axes = figure.add_subplot()
    for index, (name, points) in enumerate(levels.items()):
        line = regress(points["asr"], points["human"])
        _scatter(axes, points, index, f"{name} (R = {line.r:.2f})", len(points), zorder=9 - index)
        ends = np.array([points["asr"].min(), points["asr"].max()])
        axes.plot(ends, line.predict(ends), color=style.COLOURS[index], linewidth=0.9)
    _finish(figure, axes, metric, title, n_columns=2)
    return figure


@style.styled
def qq_figure(residuals: pd.Series, title: str = "") -> Figure:
    """The sorted residuals against the normal distribution's quantiles (at Blom's positions)."""
    n = len(residuals)
    quantiles = [NormalDist().inv_cdf((rank + 0.625) / (n + 0.25)) for rank in range(n)]
    figure = style.new_figure()
    axes = figure.add_subplot()
    axes.plot(quantiles, np.sort(residuals), "o", markersize=1.5 if n > MANY_POINTS else 3.5)
    axes.axline((0, 0), slope=residuals.std(), **style.REFERENCE_LINE)
    axes.set(xlabel="Normal quantile", ylabel="Residual")
    axes.set_title(title, wrap=True)
    return figure


def _scatter(
    axes: Axes, points: pd.DataFrame, index: int, label: str, n_all: int, zorder: int = 2
) -> None:
    is_crowded = n_all > MANY_POINTS
    axes.scatter(
        points["asr"],
        points["human"],
        s=7 if is_crowded else 24,
        color=style.COLOURS[index],
        marker=style.MARKERS[index],
        alpha=0.45 if is_crowded else 1,
        edgecolors="white",
        linewidths=0 if is_crowded else 0.4,
        label=label,
        zorder=zorder,
    )


def _finish(figure: Figure, axes: Axes, metric: Metric, title: str, n_columns: int) -> None:
    """Add the labels, the legend and, for a metric on the listeners' scale, the identity line."""
    if metric != Metric.LOG_LIKELIHOOD_RATIO:
        both = (*axes.get_xlim(), *axes.get_ylim())
        span = (min(both), max(both))
        axes.plot(span, span, label="Identity", **style.REFERENCE_LINE)
        axes.set(xlim=span, ylim=span)
    axes.set(xlabel=X_LABELS[metric], ylabel="Human intelligibility")
    axes.set_title(title, wrap=True)
    style.legend_below(figure, axes, n_columns)
