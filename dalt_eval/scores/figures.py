"""The figures of a result or a comparison, for `.plot()`, `compare --plot` and the report."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.base.tables import column_name
from dalt_eval.plots import report as plots
from dalt_eval.plots import style
from dalt_eval.plots.curves import CurvePanel, curve_figure
from dalt_eval.scores import series
from dalt_eval.scores.breakdown import Breakdown
from dalt_eval.scores.groups import ESTIMATE, ESTIMATES, SCORES
from dalt_eval.stats import voting
from dalt_eval.stats.calibration import calibration_error, reliability_bins

# The figure of consonant confusions shows the twelve worst.
N_CONFUSIONS = 12
OTHER_NAMES = {"all": "scores", "features": "feature", "talkers": "talker", "models": "model"}
SCALES = {
    Metric.HARD_VOTING: "ASR intelligibility",
    Metric.SOFT_VOTING: "ASR intelligibility, by soft voting",
    Metric.LOG_LIKELIHOOD_RATIO: "Log-likelihood ratio, in nats",
}
INTERVAL = ["value", "low", "high"]


def available(found: Breakdown) -> dict[str, Callable[[], Figure]]:
    """The figures that a comparison has data for, as a drawing function for each name."""
    overall = found.overall
    figures: dict[str, Callable[[], Figure]] = {"scores": partial(_scores, found)}
    if series.has_curves(found.conditions):
        figures["curves"] = partial(curves, overall, found.conditions)
    if overall[ESTIMATE[0]].notna().any():
        figures["human"] = partial(_human, found)
    if len(found.published) and (_has_scores_like_listeners(found) or "human" in figures):
        figures["baselines"] = partial(_baselines, found)
    for level in found.table["level"].unique():
        if level not in ("all", "confusions"):
            figures[level] = partial(_profile, found, level)
    if len(worst_confusions(found)):
        figures["confusions"] = partial(_confusions, found)
    if overall["share_wrong"].notna().any():
        figures["calibration"] = partial(_calibration, found)
    for column in found.measures:
        figures[column] = partial(_against, found, column)
    return figures


def default_figure(found: Breakdown) -> str:
    """The name of the figure to draw when none is asked for."""
    figures = available(found)
    return next(n for n in (*found.measures, "curves", "baselines", "scores") if n in figures)


def draw(found: Breakdown, name: str, path: Path | str | None = None) -> Figure:
    """Draw a figure by its name in any spelling, and save it if there is a `path`."""
    figures, key = available(found), column_name(str(name))
    by_key = {column_name(own): drawing for own, drawing in figures.items()}
    drawing = by_key.get(key) or by_key.get(OTHER_NAMES.get(key, ""))
    if drawing is None:
        message = f"These results have no figure {str(name)!r}."
        if key == "confusions":
            message += " No contrast was lost."
        elif key in [column_name(column) for column in found.joined]:
            message += " That column does not hold numbers."
        raise DaltError(f"{message} Choose from {', '.join(figures)}.")
    figure = drawing()
    if path is not None:
        plots.save(figure, Path(path))
    return figure


def curves(overall: pd.DataFrame, conditions: series.ConditionsBySystem) -> Figure:
    """Plot scores against the SNR or a swept value, with any human estimates below.

    `overall` has a row for each system, with the columns of a `Breakdown`'s table.
    """
    points = overall.join(series.curve_points(conditions), on="system")
    score_label = SCALES[Metric(points["metric"].iloc[0])]
    measures = {_marked(points, score_label): SCORES}
    if points[ESTIMATE[0]].notna().any():
        measures[_estimate_label(points)] = ESTIMATE
    panels = []
    for axis in points["axis"][points["axis"] != ""].unique():
        rows = points[points["axis"].isin([axis, ""])]
        x = series.as_axis(rows["x"])
        for y_label, columns in measures.items():
            values = rows[columns].set_axis(INTERVAL, axis=1).assign(series=rows["curve"], x=x)
            panels.append(CurvePanel(values, x_label=axis, y_label=y_label))
    return curve_figure(panels, plots.looks(points["curve"].unique()))


def system_looks(found: Breakdown) -> dict[str, plots.Look]:
    """Each system's colour and marker, which are the same in every figure.

    Where there are several curves, a system has its curve's colour, and a marker for its place.
    """
    points = series.curve_points(found.conditions)
    if not series.has_curves(found.conditions) or points["curve"].nunique() == 1:
        return plots.looks(found.names)
    by_curve = plots.looks(points["curve"].unique())
    by_place = plots.looks(points["x"].unique())
    return {
        row.Index: {"color": by_curve[row.curve]["color"], "marker": by_place[row.x]["marker"]}
        for row in points.itertuples()
    }


def worst_confusions(found: Breakdown) -> pd.DataFrame:
    """The consonant confusions that cost most, with at least one for each system that has any."""
    ranked = found.groups("confusions")
    return ranked[ranked["loss"] > 0].head(max(N_CONFUSIONS, len(found.tested)))


def beside_the_study(found: Breakdown) -> pd.DataFrame:
    """The human estimates and the study's listeners' scores, in one table from best to worst."""
    rows = found.overall.dropna(subset=ESTIMATE[0])[["system", *ESTIMATES]]
    rows = rows.set_axis(["name", *INTERVAL, "note"], axis=1).assign(is_study=False)
    if len(found.published):
        study = found.published.assign(value=found.published["listeners"], is_study=True)
        rows = pd.concat([rows, study[["name", "value", "is_study"]]], ignore_index=True)
    return rows.sort_values("value", ascending=False)


def calibration(found: Breakdown) -> dict[str, pd.DataFrame]:
    """Bin each system's answers by the models' confidence, for a reliability diagram.

    The models are pooled. A system without any answer is left out.
    """
    bins = {}
    for name, run in found.runs.items():
        given = run.answers.loc[run.answers["vote"] != 0, ["vote", "log_odds"]]
        if len(given):
            confidence = voting.to_probability(given["log_odds"])
            bins[name] = reliability_bins(confidence, given["vote"] > 0)
    return bins


def _marked(rows: pd.DataFrame, axis_label: str) -> str:
    """Add "(approximate)" to an axis label if any plotted score was computed with `--fast`."""
    return f"{axis_label} (approximate)" if rows["approximate"].any() else axis_label


def _score_label(found: Breakdown) -> str:
    return _marked(found.table, SCALES[found.metric])


def _estimate_label(rows: pd.DataFrame) -> str:
    sources = [source for source in rows["estimate_source"].unique() if source]
    return f"Human estimate\n(from {' or '.join(sources)})"


def _has_scores_like_listeners(found: Breakdown) -> bool:
    """Whether the ASR scores are on the listeners' scale, which a log-likelihood ratio is not."""
    return found.metric != Metric.LOG_LIKELIHOOD_RATIO


def _dots(rows: pd.DataFrame, row: str, columns: list[str] = SCORES) -> pd.DataFrame:
    """Arrange scores and their intervals for a dot plot, with a series for each system."""
    return rows[[row, "system", *columns]].set_axis(["row", "series", *INTERVAL], axis=1)


def _scores(found: Breakdown) -> Figure:
    dots = _dots(found.overall, "system")
    labels = {name: name for name in found.names}
    looks = system_looks(found)
    return plots.dot_figure(dots, labels, looks, _score_label(found), legend=False)


def _human(found: Breakdown) -> Figure:
    rows = beside_the_study(found)
    dots = rows.assign(row=rows.index, series=rows["name"].mask(rows["is_study"], ""))
    labels = rows["name"].mask(rows["is_study"], rows["name"] + ", in the study")
    looks = system_looks(found) | {"": plots.FOR_SCALE}
    x_label = _marked(found.table, _estimate_label(found.table))
    if rows["is_study"].any():
        x_label += "\nHollow: published, unpaired"
    return plots.dot_figure(dots, labels.to_dict(), looks, x_label, legend=False)


def _baselines(found: Breakdown) -> Figure:
    """Plot the systems' scores above the study's for the VoicePrivacy anonymizers B2 to B5."""
    overall, published = found.overall, found.published
    published = published.set_axis(published.index + len(overall))
    by_models = {"color": style.BLUE, "marker": "o"}
    by_listeners = {"color": style.RED, "marker": "D"}
    hollow = {"markerfacecolor": "white"}
    # Each kind of dot has a name in the legend, a colour and marker, a line within its row, and its
    # values.
    kinds = [
        (_score_label(found), by_models, 0, overall[SCORES]),
        (_estimate_label(overall).replace("\n", " "), by_listeners, 1, overall[ESTIMATE]),
        ("Same models (published, unpaired)", by_models | hollow, 0, published[["score"]]),
        ("Listeners (published, unpaired)", by_listeners | hollow, 1, published[["listeners"]]),
    ]
    if not _has_scores_like_listeners(found):
        del kinds[0]
    dots, looks, lines = [], {}, {}
    for name, look, line, values in kinds:
        if values.notna().any(axis=None):
            values = values.set_axis(INTERVAL[: values.shape[1]], axis=1)
            dots.append(values.assign(row=values.index, series=name))
            looks[name], lines[name] = look, line
    labels = overall["system"].to_dict() | (published["name"] + " (published)").to_dict()
    return plots.dot_figure(pd.concat(dots), labels, looks, "Intelligibility", lines=lines)


def _profile(found: Breakdown, level: str) -> Figure:
    labels = found.groups(level).set_index("group")["label"].to_dict()
    dots = _dots(found.rows(level), "group")
    return plots.dot_figure(dots, labels, system_looks(found), _score_label(found))


def _confusions(found: Breakdown) -> Figure:
    labels = {}
    for row in worst_confusions(found).itertuples():
        example = "" if row.example == row.label else f"{row.example}, "
        labels[row.group] = f"{row.label}\n{example}n = {row.n_trials:,}"
    rows = found.rows("confusions")
    rows = rows[rows["group"].isin(labels)]
    unanswered = rows["n_unanswered"] / rows["n_trials"]
    share = unanswered + (1 - unanswered) * rows["share_wrong"].fillna(0)
    dots = _dots(rows.assign(score=share, score_low=None, score_high=None), "group")
    subject = "Wrong or unanswered" if unanswered.any() else "Wrong answers"
    x_label = _marked(rows, f"{subject} in n trials")
    return plots.dot_figure(dots, labels, system_looks(found), x_label, is_share=True)


def _calibration(found: Breakdown) -> Figure:
    bins, looks = calibration(found), system_looks(found)
    legend = {
        f"{name} (ECE={calibration_error(own):.3f})": looks[name] for name, own in bins.items()
    }
    return plots.calibration_figure(list(bins.values()), legend, _marked(found.table, "Confidence"))


def _against(found: Breakdown, column: str) -> Figure:
    rows, looks = found.overall.dropna(subset=column), system_looks(found)
    legend = {name: looks[name] for name in rows["system"]}
    return plots.scatter_figure(rows[column], rows[SCORES], legend, column, _score_label(found))
