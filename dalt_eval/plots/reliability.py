"""Reliability diagrams, from `stats.calibration.reliability_bins`."""

import math
from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dalt_eval.plots import style
from dalt_eval.stats.calibration import calibration_error

MAX_COLUMNS = 4


def draw_reliability(
    axes: Axes, bins: pd.DataFrame, *, error_name: str = "ECE", lowest: float = 0.0
) -> None:
    """The outcome against the confidence, over bars that show each bin's share of the answers."""
    share, width = bins["n"] / bins["n"].sum(), bins["high"] - bins["low"]
    bar_style = {"color": style.SKY, "alpha": 0.45, "edgecolor": "white", "linewidth": 0.5}
    axes.bar(bins["low"], share, width, align="edge", label="Share of answers", **bar_style)  # type: ignore[arg-type]
    axes.plot([lowest, 1], [lowest, 1], label="Perfect calibration", **style.REFERENCE_LINE)
    axes.plot(bins["confidence"], bins["outcome"], "o-", markersize=3, label="Observed")
    error = f"{error_name} {calibration_error(bins):.3f}"
    axes.text(0.04, 0.98, error, transform=axes.transAxes, va="top", fontsize=7)
    margin = 0.03 * (1 - lowest)
    axes.set(xlim=(lowest - margin, 1 + margin), ylim=(0, 1.04))


@style.styled
def reliability_figure(
    panels: Mapping[str, pd.DataFrame],
    *,
    title: str = "",
    x_label: str = "Confidence",
    y_label: str = "Accuracy",
    error_name: str = "ECE",
    lowest: float = 0.0,
) -> Figure:
    """A diagram for each title and its bins."""
    n_columns = min(len(panels), MAX_COLUMNS)
    n_rows = math.ceil(len(panels) / n_columns)
    if len(panels) == 1:
        figure = style.new_figure(style.COLUMN_INCHES, 3.2)
    else:
        figure = style.new_figure(style.PAGE_INCHES, 0.8 + n_rows * (2.4 - 0.2 * n_columns))
    for index, (name, bins) in enumerate(panels.items()):
        axes = figure.add_subplot(n_rows, n_columns, index + 1)
        draw_reliability(axes, bins, error_name=error_name, lowest=lowest)
        axes.set_title(name, fontsize=7.5)
        axes.set_xlabel(x_label if index + n_columns >= len(panels) else "")
        axes.set_ylabel("" if index % n_columns else y_label)
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        columnspacing=0.8,
        handlelength=1.4,
        handletextpad=0.4,
    )
    if title:
        figure.suptitle(title)
    return figure
