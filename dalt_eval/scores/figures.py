"""The figures of a result or a comparison: for `.plot()`, `compare --plot` and the report alike."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.base.tables import column_name
from dalt_eval.plots import report as plots
from dalt_eval.scores.breakdown import ESTIMATES, Breakdown
from dalt_eval.scores.study_lines import published_points
from dalt_eval.stats import voting
from dalt_eval.stats.calibration import calibration_error, reliability_bins

N_CONFUSIONS = 12
SCORES = ["score", "score_low", "score_high"]
OTHER_NAMES = {"all": "scores", "features": "feature", "talkers": "talker"}
SCALES = {
    Metric.HARD_VOTING: "ASR intelligibility",
    Metric.SOFT_VOTING: "ASR intelligibility, by soft voting",
    Metric.LOG_LIKELIHOOD_RATIO: "Log-likelihood ratio, in nats",
}
CONDITIONS = {
    "clean": "Original speech",
    "TTS_Qwen": "Text to speech (Qwen)",
    "B2_mcadams": "B2: McAdams",
    "B3_sttts": "B3: speech to text to speech",
    "B4_nac": "B4: neural audio codec",
    "B5_asr_bn": "B5: ASR bottleneck",
}


def available(found: Breakdown) -> dict[str, Callable[[], Figure]]:
    """By name, the figures that have something to show."""
    overall = found.overall
    figures: dict[str, Callable[[], Figure]] = {"scores": partial(_scores, found)}
    if overall[ESTIMATES[0]].notna().any():
        figures["human"] = partial(_human, found)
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


def draw(found: Breakdown, name: str, path: Path | str | None = None) -> Figure:
    figures, key = available(found), column_name(str(name))
    by_key = {column_name(own): draw_it for own, draw_it in figures.items()}
    if not (draw_it := by_key.get(key) or by_key.get(OTHER_NAMES.get(key, ""))):
        why = " No contrast was lost." * (key == "confusions")
        why += " That column does not hold numbers." * (key in map(column_name, found.joined))
        raise DaltError(
            f"These results have no figure {str(name)!r}.{why} Choose from {', '.join(figures)}."
        )
    figure = draw_it()
    if path is not None:
        plots.save(figure, Path(path))
    return figure


def worst_confusions(found: Breakdown) -> pd.DataFrame:
    ranked = found.groups("confusions")
    return ranked[ranked["loss"] > 0].head(max(N_CONFUSIONS, len(found.tested)))


def beside_the_study(found: Breakdown) -> pd.DataFrame:
    """The human estimates, among what the study's listeners scored if it used the same words."""
    rows = found.overall.dropna(subset=ESTIMATES[0])[["system", *ESTIMATES]]
    rows = rows.set_axis(["name", "value", "low", "high", "note"], axis=1).assign(is_study=False)
    if any(r.mapping and r.mapping.holds_for.is_english_dalt for r in found.results):
        study = published_points(Level.ALL).rename(columns={"human": "value"})
        study = study.assign(name=study["condition"].map(CONDITIONS), is_study=True)
        rows = pd.concat([rows, study[["name", "value", "is_study"]]], ignore_index=True)
    return rows.sort_values("value", ascending=False)


def calibration(found: Breakdown) -> dict[str, pd.DataFrame]:
    """Reliability bins, pooled over the models, for each system that has an answer."""
    bins = {}
    for result in found.results:
        answers = result.run.answers[["vote", "log_odds"]]
        if len(given := answers[answers["vote"] != 0]):
            confidence = voting.to_probability(given["log_odds"])
            bins[result.name] = reliability_bins(confidence, given["vote"] > 0)
    return bins


def _marked(found: Breakdown, axis_label: str = "") -> str:
    return (axis_label or SCALES[found.metric]) + " (approximate)" * found.is_approximate


def _dots(rows: pd.DataFrame, row: str) -> pd.DataFrame:
    return rows[[row, "system", *SCORES]].set_axis(
        ["row", "series", "value", "low", "high"], axis=1
    )


def _scores(found: Breakdown) -> Figure:
    dots, labels = _dots(found.overall, "system"), {name: name for name in found.names}
    return plots.dot_figure(dots, labels, plots.looks(found.names), _marked(found), legend=False)


def _human(found: Breakdown) -> Figure:
    rows = beside_the_study(found)
    dots = rows.assign(row=rows.index, series=rows["name"].mask(rows["is_study"], ""))
    labels = rows["name"].mask(rows["is_study"], rows["name"] + ", in the study")
    series = plots.looks(found.names) | {"": plots.FOR_SCALE}
    key = "filled: estimated; hollow: measured" if rows["is_study"].any() else "estimated"
    x_label = _marked(found, f"Listeners' score ({key})")
    return plots.dot_figure(dots, labels.to_dict(), series, x_label, legend=False)


def _profile(found: Breakdown, level: str) -> Figure:
    labels = found.groups(level).set_index("group")["label"].to_dict()
    dots = _dots(found.rows(level), "group")
    return plots.dot_figure(dots, labels, plots.looks(found.names), _marked(found))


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
    x_label = _marked(found, f"{subject} in n trials")
    return plots.dot_figure(dots, labels, plots.looks(found.names), x_label, is_share=True)


def _calibration(found: Breakdown) -> Figure:
    bins, looks = calibration(found), plots.looks(found.names)
    series = {
        f"{name} (ECE={calibration_error(own):.3f})": looks[name] for name, own in bins.items()
    }
    return plots.calibration_figure(list(bins.values()), series, _marked(found, "Confidence"))


def _against(found: Breakdown, column: str) -> Figure:
    rows, looks = found.overall.dropna(subset=column), plots.looks(found.names)
    series = {name: looks[name] for name in rows["system"]}
    return plots.scatter_figure(rows[column], rows[SCORES], series, column, _marked(found))
