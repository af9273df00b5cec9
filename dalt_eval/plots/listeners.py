"""The figures of `study.listeners.listener_tables`."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dalt_eval.plots import style
from dalt_eval.plots.bars import MAX_HEIGHT_INCHES, bar_figure

ERROR_LABEL = "Wrong answers (%)"
BEHAVIOUR_LABELS = {"seconds": "Mean completion time (s)", "replays": "Mean replays"}
MAX_HEATMAP_NUMBERS = 400


def listener_figures(tables: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, Figure]]:
    """Yield a named figure for each table of the listeners' errors, agreement and behaviour."""
    for name, table in tables.items():
        if name == "errors_by_condition":
            rates = 100 * table.set_index("condition")[["error_rate"]].sort_values("error_rate")
            yield name, bar_figure(rates, ERROR_LABEL)
        elif "error_rate" in table:
            rows, columns = table.columns[:2]
            rates = 100 * table.pivot(index=rows, columns=columns, values="error_rate")
            yield name, _errors(rates.T if columns == "consonants" else rates)
            if columns == "feature":
                yield "errors_by_feature_and_condition", _errors(rates.T)
    if "agreement_by_condition" in tables:
        shares = tables["agreement_by_condition"].set_index("condition").drop(columns="n_items")
        yield "agreement_by_condition", _agreement(100 * shares.sort_values("unanimous")[::-1])
    if "replays_by_condition" in tables:
        replays = tables["replays_by_condition"].set_index("condition")[["replays_per_trial"]]
        ordered = replays.sort_values("replays_per_trial")
        yield "replays_by_condition", bar_figure(ordered, "Replays a trial", number_format="{:.3f}")
    for row in tables.get("variance_correlations", pd.DataFrame()).itertuples():
        yield f"variance_against_{row.against}", _variance(tables["items"], row.against, row.r)


def _errors(rates: pd.DataFrame) -> Figure:
    """Draw error rates as bars, or as a heat map if there are more groups than colours."""
    is_small = max(rates.shape) <= len(style.COLOURS)
    return bar_figure(rates, ERROR_LABEL) if is_small else _heatmap(rates)


@style.styled
def _heatmap(rates: pd.DataFrame) -> Figure:
    rates = rates.loc[rates.mean(axis=1).sort_values(ascending=False).index]
    n_rows, n_columns = rates.shape
    width_inches = max(style.COLUMN_INCHES, 1.5 + 0.13 * n_columns)
    width_inches += style.overhang_inches(rates.index)
    height_inches = 1.2 + 0.14 * n_rows + 0.7 * style.overhang_inches(rates.columns)
    figure = style.new_figure(
        min(width_inches, MAX_HEIGHT_INCHES), min(height_inches, MAX_HEIGHT_INCHES)
    )
    axes = figure.add_subplot()
    image = axes.imshow(rates, cmap="Blues", vmin=0, aspect="auto", interpolation="nearest")
    axes.set_xticks(
        range(n_columns), rates.columns, rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(n_rows), rates.index)
    axes.grid(visible=False)
    if rates.size <= MAX_HEATMAP_NUMBERS and n_columns <= len(style.COLOURS):
        for (row, column), rate in np.ndenumerate(rates.to_numpy()):
            colour = "white" if rate > 0.6 * image.get_clim()[1] else style.BLACK
            text = "" if np.isnan(rate) else f"{rate:.0f}"
            axes.text(column, row, text, ha="center", va="center", fontsize=6, color=colour)
    figure.colorbar(image, label=ERROR_LABEL, aspect=35)
    return figure


@style.styled
def _agreement(shares: pd.DataFrame) -> Figure:
    height_inches = min(1.1 + 0.24 * len(shares), MAX_HEIGHT_INCHES)
    figure = style.new_figure(
        style.COLUMN_INCHES + style.overhang_inches(shares.index), height_inches
    )
    axes = figure.add_subplot()
    starts = shares.cumsum(axis=1) - shares
    for level, colour in zip(shares, (style.BLUE, style.SKY, style.ORANGE, style.RED), strict=True):
        bars = axes.barh(shares.index, shares[level], left=starts[level], color=colour, label=level)
        numbers = [f"{share:.0f}" if share >= 5 else "" for share in shares[level]]
        text_colour = "white" if colour in (style.BLUE, style.RED) else style.BLACK
        axes.bar_label(bars, numbers, label_type="center", fontsize=6, color=text_colour)
    axes.set(xlabel="Items, by their listeners' agreement (%)", xlim=(0, 100))
    axes.invert_yaxis()
    axes.grid(visible=False)
    style.legend_below(figure, axes, 4)
    return figure


@style.styled
def _variance(items: pd.DataFrame, behaviour: str, r: float) -> Figure:
    items = items.dropna(subset=behaviour)
    figure = style.new_figure()
    axes = figure.add_subplot()
    axes.scatter(items["variance"], items[behaviour], s=8, alpha=0.25, linewidths=0, label="Items")
    line = np.polynomial.Polynomial.fit(items["variance"], items[behaviour], 1)
    axes.plot(*line.linspace(2), color=style.BLACK, linewidth=1, label=f"Fitted line (r = {r:.2f})")
    axes.set(
        xlabel="Variance of the item's answers (scored ±1)", ylabel=BEHAVIOUR_LABELS[behaviour]
    )
    style.legend_below(figure, axes)
    return figure
