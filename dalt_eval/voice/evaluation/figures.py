"""The figures of `dalt voice evaluate`. Each takes the table that it draws."""

import math

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from dalt_eval.plots import style
from dalt_eval.voice.scales import BAND_CUTS, BANDS, SCALES

DOTS = {"s": 7, "alpha": 0.6, "linewidths": 0}
MAX_RATERS_DRAWN = 8
CONSENSUS = "Consensus severity"


def _grid(n: int, per_row: int, row_inches: float, **shared: bool) -> tuple[Figure, list[Axes]]:
    n_rows = math.ceil(n / per_row)
    n_columns = math.ceil(n / n_rows)
    width = style.PAGE_INCHES if n_columns > 1 else style.COLUMN_INCHES
    figure = style.new_figure(width, 0.5 + n_rows * row_inches)
    grid = list(figure.subplots(n_rows, n_columns, squeeze=False, **shared).ravel())  # type: ignore[call-overload]
    for spare in grid[n:]:
        spare.remove()
    return figure, grid[:n]


@style.styled
def distributions(consensus: pd.DataFrame) -> Figure:
    """A histogram of the raters' mean for each scale, which is a column of `consensus`."""
    figure, grid = _grid(len(consensus.columns), 4, 1.4)
    for axes, (scale, values) in zip(grid, consensus.items(), strict=True):
        highest = SCALES[str(scale)].highest
        # GRBAS means are multiples of 1/6, so the histogram's edges are placed between those.
        edges = np.linspace(0, 100, 21) if highest == 100 else np.arange(-1, 40, 4) / 12
        axes.hist(values.dropna(), edges.tolist(), edgecolor="white", linewidth=0.3)
        axes.set_title(str(scale))
        axes.text(1, 0.98, f"n = {values.count()}", ha="right", va="top", transform=axes.transAxes)
    figure.supxlabel("The raters' mean rating")
    figure.supylabel("Recordings")
    return figure


@style.styled
def disagreement_by_severity(severity: pd.Series, rater_sd: pd.Series) -> Figure:
    figure = style.new_figure()
    axes = figure.add_subplot()
    axes.scatter(severity, rater_sd, label="Recording", **DOTS)  # type: ignore[arg-type]
    edges = [0, *BAND_CUTS, 100]
    means = rater_sd.groupby(np.digitize(severity, BAND_CUTS)).mean().reindex(range(len(BANDS)))
    axes.hlines(means, edges[:-1], edges[1:], color=style.RED, label="Mean of the band")
    for band, start, end in zip(BANDS, edges, edges[1:], strict=False):
        axes.axvline(start, **style.REFERENCE_LINE)
        axes.text((start + end) / 200, 1.01, band, ha="center", size=7, transform=axes.transAxes)
    axes.set(xlabel=CONSENSUS, ylabel="SD among raters", xlim=(0, 100))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


@style.styled
def predicted_against_consensus(predictions: pd.DataFrame) -> Figure:
    groups = predictions.groupby("model", sort=False)
    figure, grid = _grid(len(groups), 3, 2.2, sharex=True, sharey=True)
    for axes, (model, part) in zip(grid, groups, strict=True):
        axes.plot([0, 100], [0, 100], **style.REFERENCE_LINE)
        axes.scatter(part["truth"], part["prediction"], **DOTS)  # type: ignore[arg-type]
        error = (part["prediction"] - part["truth"]).abs().mean()
        axes.set(title=f"{model}: MAE {error:.1f}", xlim=(-3, 103), ylim=(-3, 103))
    figure.supxlabel(CONSENSUS)
    figure.supylabel("Predicted")
    return figure


@style.styled
def confusion_matrices(bands: pd.DataFrame) -> Figure:
    groups = bands.groupby("model", sort=False)
    figure, grid = _grid(len(groups), 3, 2.2, sharey=True)
    for axes, (model, part) in zip(grid, groups, strict=True):
        counts = pd.crosstab(part["band"], part["predicted"])
        counts = counts.reindex(index=BANDS, columns=BANDS, fill_value=0).to_numpy()
        shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
        axes.set_xticks(range(len(BANDS)), BANDS, fontsize=6)
        axes.set_yticks(range(len(BANDS)), BANDS, fontsize=6)
        axes.set_title(str(model))
        axes.grid(visible=False)
    figure.supxlabel("Predicted band (shaded by the share of the row)")
    figure.supylabel("The raters' band")
    return figure


@style.styled
def confidence_against_agreement(
    bands: pd.DataFrame, min_confidence: float, min_disagreement: float
) -> Figure:
    groups = bands.groupby("model", sort=False)
    figure, grid = _grid(len(groups), 3, 2.1, sharex=True, sharey=True)
    for axes, (model, part) in zip(grid, groups, strict=True):
        size = (1 - min_disagreement, 1 - min_confidence)
        region = Rectangle((0, min_confidence), *size, color=style.RED, alpha=0.15, linewidth=0)
        axes.add_patch(region)
        axes.plot([0, 1], [0, 1], **style.REFERENCE_LINE)
        axes.scatter(part["agreement"], part["rescaled_confidence"], **DOTS)  # type: ignore[arg-type]
        axes.set_title(f"{model}: HCHD {part['is_hchd'].mean():.1%}")
    label = f"HCHD: c* ≥ {min_confidence:g} and D ≥ {min_disagreement:g}"
    figure.legend([region], [label], loc="outside upper center")
    figure.supxlabel("Agreement among raters, A = 1 − D")
    figure.supylabel("Rescaled confidence c*")
    return figure


@style.styled
def error_against_disagreement(predictions: pd.DataFrame) -> Figure:
    groups = predictions.groupby("model", sort=False)
    figure, grid = _grid(len(groups), 3, 2.0, sharex=True, sharey=True)
    for axes, (model, part) in zip(grid, groups, strict=True):
        sd, error = part["rater_sd"], (part["prediction"] - part["truth"]).abs()
        axes.scatter(sd, error, label="Recording", **DOTS)  # type: ignore[arg-type]
        fifth = np.searchsorted(sd.quantile([0.2, 0.4, 0.6, 0.8]), sd)
        means = [values.groupby(fifth).mean() for values in (sd, error)]
        axes.plot(*means, "o-", color=style.RED, label="Mean of each fifth")
        axes.set_title(str(model))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.supxlabel("SD among raters")
    figure.supylabel("Absolute error in severity")
    return figure


@style.styled
def error_by_setting(errors: pd.DataFrame, setting: str, label: str) -> Figure:
    """Plot each model's mean absolute error, with its interval, for each value of a setting."""
    figure = style.new_figure()
    axes = figure.add_subplot()
    values, groups = list(errors[setting].unique()), errors.groupby("model", sort=False)
    for index, (model, part) in enumerate(groups):
        x = part[setting].map(values.index) + 0.15 * (index - (len(groups) - 1) / 2)
        axes.vlines(x, part["low"], part["high"], color=style.COLOURS[index])
        axes.plot(x, part["value"], style.MARKERS[index], color=style.COLOURS[index], label=model)
    axes.set_xticks(range(len(values)), [str(value) for value in values])
    axes.set(xlabel=label, ylabel="Severity MAE, with 95% interval", xlim=(-0.5, len(values) - 0.5))
    axes.set_ylim(0, 1.1 * errors[["value", "high"]].max(axis=None))
    figure.legend(loc="outside lower center", ncols=3, columnspacing=0.6, handletextpad=0.1)
    return figure


@style.styled
def errors_by_component(errors: pd.DataFrame) -> Figure:
    """Bars of the raters' and the models' errors on each GRBAS scale.

    `errors` has `scale`, `who`, `is_rater`, `n`, the RMSE as `value`, and `against`.
    """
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
    # The legend gives each rater's number of recordings, since some may have had only easy ones.
    n_rated = errors.groupby("who")["n"].max()
    labels = [f"{who} (n = {n_rated[who]})" if who in raters else who for who in colours]
    figure.legend([bars[who][0] for who in colours], labels, loc="outside lower center", ncols=5)
    return figure


@style.styled
def error_against_k(neighbours: pd.DataFrame) -> Figure:
    """Plot the error of nearest-neighbour regression against the number of neighbours."""
    groups = neighbours.groupby("model", sort=False)
    figure, grid = _grid(len(groups), 2, 2.4, sharey=True)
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
