"""The report's drawn figure. Names stay in the HTML, where the browser has a font for them."""

import pandas as pd
from matplotlib.figure import Figure

from dalt_eval.plots import style
from dalt_eval.plots.reliability import draw_reliability


@style.styled
def calibration_panel(bins: pd.DataFrame, lowest: float) -> Figure:
    figure = Figure(figsize=(2.1, 1.9))  # fixed margins: a layout engine would draw it twice
    axes = figure.add_axes((0.21, 0.2, 0.77, 0.78))
    draw_reliability(axes, bins, lowest=lowest)
    axes.set(xlabel="Confidence", ylabel="Share correct")
    return figure
