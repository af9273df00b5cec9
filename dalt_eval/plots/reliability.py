"""Reliability diagrams, from `stats.calibration.reliability_bins`."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dalt_eval.base.ensembles import short_names
from dalt_eval.plots import style
from dalt_eval.stats.calibration import calibration_error

MAX_COLUMNS = 4
CARRIER_TITLES = {
    "without": "Without a carrier phrase",
    "with": "With a carrier phrase",
    "both": "With and without a carrier phrase",
}


def _draw(axes: Axes, bins: pd.DataFrame, error_name: str, lowest: float) -> None:
    """Draw accuracy against confidence, over bars with each bin's share of the answers."""
    share, width = bins["n"] / bins["n"].sum(), bins["high"] - bins["low"]
    bar_style = {"color": style.SKY, "alpha": 0.45, "edgecolor": "white", "linewidth": 0.5}
    axes.bar(bins["low"], share, width, align="edge", label="Share of answers", **bar_style)  # type: ignore[arg-type]
    axes.plot([lowest, 1], [lowest, 1], label="Perfect calibration", **style.REFERENCE_LINE)
    axes.plot(bins["confidence"], bins["outcome"], "o-", markersize=3, label="Observed")
    error = f"{error_name} {calibration_error(bins):.3f}"
    axes.text(0.04, 0.99, error, transform=axes.transAxes, va="top", fontsize=7)
    margin = 0.03 * (1 - lowest)
    axes.set(xlim=(lowest - margin, 1 + margin), ylim=(0, 1.16), yticks=np.linspace(0, 1, 6))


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
    """A reliability diagram for each entry of `panels`, which maps a title to its bins."""
    n_columns = min(len(panels), MAX_COLUMNS)
    n_rows = math.ceil(len(panels) / n_columns)
    if len(panels) == 1:
        figure = style.new_figure(style.COLUMN_INCHES, 3.2)
    else:
        figure = style.new_figure(style.PAGE_INCHES, 0.8 + n_rows * (2.4 - 0.2 * n_columns))
    for index, (name, bins) in enumerate(panels.items()):
        axes = figure.add_subplot(n_rows, n_columns, index + 1)
        _draw(axes, bins, error_name, lowest)
        axes.set_title(name, fontsize=7)
        axes.set_xlabel(x_label if index + n_columns >= len(panels) else "")
        axes.set_ylabel("" if index % n_columns else y_label)
    style.legend_below(figure, axes)
    if title:
        figure.suptitle(title)
    return figure


def calibration_figures(bins: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    """Yield reliability diagrams with their names, for each carrier phrase setting.

    Each setting gets one figure with the models pooled, and one with a panel for each model.
    """
    for setting, rows in bins.groupby("carrier_phrase", sort=False):
        title, is_pooled = CARRIER_TITLES[str(setting)], rows["model"] == rows["model"].iloc[-1]
        yield f"calibration_pooled_{setting}", by_model_figure(rows[is_pooled], title)
        yield f"calibration_by_model_{setting}", by_model_figure(rows[~is_pooled], title)


def by_model_figure(bins: pd.DataFrame, title: str) -> Figure:
    """Draw a reliability diagram for each model, under its short name if that is unique."""
    by_model = {str(model): rows for model, rows in bins.groupby("model", sort=False)}
    # A choice between two words has a confidence of at least 0.5, so the axis may start there.
    lowest = min(bins["low"].min(), 0.5)
    panels = dict(zip(short_names(list(by_model)), by_model.values(), strict=True))
    return reliability_figure(panels, title=title, lowest=lowest)
