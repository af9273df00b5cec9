"""What `dalt voice evaluate` prints."""

import pandas as pd

from dalt_eval.base.errors import counted
from dalt_eval.cli.printing import say, show
from dalt_eval.stats.intervals import with_intervals
from dalt_eval.voice.evaluation.evaluate import IN_PAPER, PAPER, Evaluation
from dalt_eval.voice.evaluation.splits import FINISHED, FOLDS, RANDOM
from dalt_eval.voice.scales import BANDS, SEVERITY


def show_evaluation(evaluation: Evaluation) -> None:
    tables, validation = evaluation.tables, evaluation.validation
    if validation.shuffle_labels:
        say("A CONTROL: the ratings were shuffled among the recordings.\n")
    regression = tables["regression"]
    severity = regression[regression["scale"] == SEVERITY]
    main = FINISHED if FINISHED in set(regression["scheme"]) else FOLDS
    how = (
        f", over {counted(validation.n_shuffles, 'shuffle')} of the folds" if main == FOLDS else ""
    )
    title = f"Severity [95% interval]{how}; gain is over the constant"
    metrics = ["MAE", "MAE gain", "RMSE", "Pearson r", "Spearman rho", "CCC"]
    _by_metric(severity, ["scheme", "model"], metrics, title, n_intervals=2)
    for scheme, rows in regression.groupby("scheme", sort=False):
        if scheme == RANDOM:
            rows = rows.assign(value=100 * rows["value"])
            _by_scale(rows, "RMSE", f"GRBAS RMSE% over {validation.n_random_splits} random splits")
        elif scheme != IN_PAPER:
            _by_scale(rows, "MAE", f"MAE, {scheme}")
            _by_scale(rows, "coverage", f"Coverage of the 90% intervals, {scheme}")
    if "clinicians" in tables:
        rows = tables["clinicians"][tables["clinicians"]["scheme"] == main]
        # Single raters are left out, since they did not all hear the same recordings.
        rows = rows[~rows["model"].str.startswith("rater ")]
        _by_scale(rows, "MAE", f"MAE against the other raters, leaving out each in turn, {main}")
    if "classification" in tables:
        over = "all ratings" if validation.sd_over_all_ratings else "the raters' means"
        title = (
            f"Bands of severity. HCHD: c* ≥ {validation.thresholds.confidence:g} and "
            f"D ≥ {validation.thresholds.disagreement:g}, with D from the SD over {over}"
        )
        metrics = ["accuracy", "macro F1", "Brier", "ECE", "P-ECE", "signed gap"]
        metrics += ["rho of confidence with agreement", "HCHD rate"]
        for names, heading in ((metrics, title), ([f"F1, {band}" for band in BANDS], "By band")):
            _by_metric(tables["classification"], ["scheme", "model"], names, heading, n_intervals=0)
    for name, setting, title in (
        ("gamma", "gamma", "Severity by SVR-DW; gain is over γ = 0"),
        ("tasks", "task", f"Severity by task ({evaluation.task_split}); gain is over both"),
    ):
        if name in tables:
            _by_metric(tables[name], ["model", setting], ["MAE", "MAE gain"], title, n_intervals=2)
    if len(severity):
        say(f"Published: {PAPER}.")


def _by_metric(
    rows: pd.DataFrame, keys: list[str], metrics: list[str], title: str, *, n_intervals: int
) -> None:
    """Print a table with a column for each metric. The first `n_intervals` show their intervals."""
    if len(rows):
        table = rows.groupby(keys, sort=False)[["n"]].max()
        for index, metric in enumerate(metrics):
            own = rows[rows["metric"] == metric].set_index(keys)[["value", "low", "high"]]
            if len(own):
                table[metric] = with_intervals(own, 2) if index < n_intervals else own["value"]
        show(table.reset_index(), title=title)


def _by_scale(rows: pd.DataFrame, metric: str, title: str) -> None:
    if len(rows := rows[rows["metric"] == metric]):
        table = rows.pivot_table("value", "model", "scale", sort=False)
        show(table.reset_index(), title=title, digits=2)
