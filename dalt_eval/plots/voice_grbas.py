"""The figures of `dalt voice evaluate` on GRBAS. RMSE% is 100 times the RMSE in score points."""

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from dalt_eval.plots import style
from dalt_eval.plots.voice import panels
from dalt_eval.voice.scales import SCALES

MAX_RATERS_DRAWN = 8


@style.styled
def errors_by_component(errors: pd.DataFrame) -> Figure:
    """`errors` has `scale`, `who`, `is_rater`, `n`, the RMSE as `value`, and `against`."""
    raters = list(errors.loc[errors["is_rater"], "who"].unique())[:MAX_RATERS_DRAWN]
    models = list(errors.loc[~errors["is_rater"], "who"].unique())
    greys = {who: colormaps["Greys"](0.3 + 0.6 * i / len(raters)) for i, who in enumerate(raters)}
    colours = greys | dict(zip(models, style.COLOURS, strict=False))
    groups = errors[errors["who"].isin(colours)].groupby(["scale", "against"], sort=False)
    figure = style.new_figure(style.PAGE_INCHES, 3.2)
    axes, start, ticks, bars = figure.add_subplot(), 0, {}, {}
    for (scale, against), part in groups:
        for offset, row in enumerate(part.itertuples()):
            bars[row.who] = axes.bar(start + offset, 100 * row.value, 1, color=colours[row.who])
        ticks[start + (len(part) - 1) / 2] = f"{SCALES[scale].quality}\n({against})"
        start += len(part) + 2
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(ylabel="RMSE% over random splits", xlabel="Component (and what it is scored against)")
    axes.grid(visible=False, axis="x")
    n_rated = errors.groupby("who")["n"].max()  # a rater may have heard only the easy voices
    labels = [f"{who} (n = {n_rated[who]})" if who in raters else who for who in colours]
    figure.legend([bars[who][0] for who in colours], labels, loc="outside lower center", ncols=5)
    return figure


@style.styled
def error_against_k(neighbours: pd.DataFrame) -> Figure:
    """`neighbours` has `model`, `scale`, `k` and `rmse`."""
    groups = neighbours.groupby("model", sort=False)
    figure, grid = panels(len(groups), 2, 2.4, sharey=True)
    for axes, (model, part) in zip(grid, groups, strict=True):
        for marker, (scale, line) in zip(
            style.MARKERS, part.groupby("scale", sort=False), strict=False
        ):
            label = SCALES[str(scale)].quality
            axes.plot(line["k"], 100 * line["rmse"], marker=marker, markersize=2.5, label=label)
        axes.set(title=str(model), xlabel="Neighbours, K", xticks=[1, 5, 10, 15, 20])
    grid[0].set_ylabel("RMSE% on the test rows")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure
