"""A chart of grouped horizontal bars."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dalt_eval.plots import style

INCHES_A_BAR = 0.11
MAX_HEIGHT_INCHES = 20


@style.styled
def bar_figure(values: pd.DataFrame, label: str, number_format: str = "{:.1f}") -> Figure:
    """Draw a table as horizontal bars, with a group for each row and a colour for each column."""
    n_groups, n_series = values.shape
    height_inches = 1.2 + n_groups * (n_series + 1) * INCHES_A_BAR
    overhang = max(style.overhang_inches(values.index), style.overhang_inches(values.columns))
    figure = style.new_figure(style.COLUMN_INCHES + overhang, min(height_inches, MAX_HEIGHT_INCHES))
    axes = figure.add_subplot()
    thickness = 1 / (n_series + 0.7)
    for index, (name, column) in enumerate(values.items()):
        places = np.arange(n_groups) + (index - (n_series - 1) / 2) * thickness
        bars = axes.barh(places, column, thickness, label=str(name), edgecolor="white", lw=0.4)
        axes.bar_label(bars, fmt=number_format, fontsize=6, padding=2)
    axes.set_yticks(range(n_groups), values.index)
    axes.set(xlabel=label, ylim=(n_groups - 0.5, -0.5), xmargin=0.15)
    axes.grid(visible=False, axis="y")
    if n_series > 1:
        style.legend_below(figure, axes, 1 if style.overhang_inches(values.columns) else 3)
    return figure
