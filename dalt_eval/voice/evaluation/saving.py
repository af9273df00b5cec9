"""An evaluation on disk: tables as CSV, and figures as PNG and PDF."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import locked, write_csv, write_text
from dalt_eval.plots import style
from dalt_eval.plots.reliability import reliability_figure
from dalt_eval.voice.evaluation import figures, metrics
from dalt_eval.voice.evaluation.evaluate import CLINICIAN, POOLED, TABLES, Evaluation
from dalt_eval.voice.evaluation.one_split import CONSTANT, CPP
from dalt_eval.voice.evaluation.splits import FINISHED, FOLDS, RANDOM
from dalt_eval.voice.model.measuring import INPUTS_VERSION
from dalt_eval.voice.scales import SEVERITY

FIGURES = (
    *("ratings", "disagreement_by_severity", "predicted", "error_by_disagreement", "confusion"),
    *("reliability", "reliability_by_agreement", "confidence_by_agreement", "gamma", "tasks"),
    *("grbas_errors", "grbas_neighbours"),
)
FIGURE_SUFFIXES = (".png", ".pdf")
# This file marks a folder as an evaluation's, and records the evaluation's settings.
NOTE = "evaluation.json"
UNFINISHED = '{"finished": false}\n'


def claim_folder(folder: Path) -> None:
    """Check that the folder can be written, and that no file of the user's would be replaced."""
    if not (folder / NOTE).exists():
        if taken := next((path for path in _paths(folder) if path.exists()), None):
            advice = "Choose another --output-folder."
            raise DaltError(f"{taken} is not from an evaluation, and would be replaced. {advice}")
        write_text(folder / NOTE, UNFINISHED)


def save_evaluation(evaluation: Evaluation, folder: Path) -> None:
    """Write the tables and figures, deleting an earlier evaluation's so that none are mixed."""
    claim_folder(folder)
    with locked(folder / ".lock", wait=True):
        write_text(folder / NOTE, UNFINISHED)
        for path in _paths(folder):
            path.unlink(missing_ok=True)
        for name, table in evaluation.tables.items():
            write_csv(folder / f"{name}.csv", table)
        for name, figure in draw(evaluation):
            for suffix in FIGURE_SUFFIXES:
                style.save(figure, folder / f"{name}{suffix}")
        about = {"finished": True, "inputs": INPUTS_VERSION, "tasks": evaluation.task_split}
        about |= asdict(evaluation.validation)
        write_text(folder / NOTE, json.dumps(about, indent=2) + "\n")


def draw(evaluation: Evaluation) -> Iterator[tuple[str, Figure]]:
    """Yield each figure that an evaluation has the data for, with its file name."""
    tables, labels = evaluation.tables, evaluation.labels
    yield "ratings", figures.distributions(labels.consensus)
    if SEVERITY in labels.consensus:
        predictions = _first_shuffle(tables["predictions"])
        predictions = predictions[
            predictions["scale"].eq(SEVERITY) & predictions["model"].ne(CONSTANT)
        ]
        yield "predicted", figures.predicted_against_consensus(predictions)
        if len(sd := labels.rater_sd[SEVERITY].dropna()):
            severity = labels.consensus[SEVERITY][sd.index]
            yield "disagreement_by_severity", figures.disagreement_by_severity(severity, sd)
            disputed = predictions.dropna(subset="rater_sd")
            yield "error_by_disagreement", figures.error_against_disagreement(disputed)
    if "bands" in tables:
        yield from _band_figures(tables["bands"], evaluation.validation.thresholds)
    for name, setting, label in (("gamma", "gamma", "γ"), ("tasks", "task", "Task")):
        if name in tables:
            errors = tables[name][tables[name]["metric"] == "MAE"]
            if name == "tasks":
                label += f" ({evaluation.task_split})"
            yield name, figures.error_by_setting(errors, setting, label)
    if "neighbours" in tables:
        yield "grbas_errors", figures.errors_by_component(_grbas_errors(tables))
        yield "grbas_neighbours", figures.error_against_k(tables["neighbours"])


def _band_figures(bands: pd.DataFrame, limits: metrics.Thresholds) -> Iterator[tuple[str, Figure]]:
    bands = _first_shuffle(bands)
    title = "Bands of severity"
    yield "confusion", figures.confusion_matrices(bands)
    bins = {str(m): metrics.accuracy_bins(part) for m, part in bands.groupby("model", sort=False)}
    yield "reliability", reliability_figure(bins, title=title)
    if len(bands := bands.dropna(subset="agreement")):
        groups = bands.groupby("model", sort=False)
        bins = {str(model): metrics.agreement_bins(part) for model, part in groups}
        axes = {"x_label": "Rescaled confidence c*", "y_label": "Agreement A"}
        figure = reliability_figure(bins, title=title, error_name="P-ECE", **axes)  # type: ignore[arg-type]
        yield "reliability_by_agreement", figure
        figure = figures.confidence_against_agreement(bands, limits.confidence, limits.disagreement)
        yield "confidence_by_agreement", figure


def _first_shuffle(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["scheme"].isin([FOLDS, FINISHED]) & (table["repeat"] == 0)]


def _grbas_errors(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    sources = {"clinicians": "the other raters", "regression": "all raters"}
    errors = pd.concat(
        tables[name].assign(against=to) for name, to in sources.items() if name in tables
    )
    is_drawn = (
        errors["scheme"].eq(RANDOM) & errors["metric"].eq("RMSE") & errors["scale"].ne(POOLED)
    )
    errors = errors[is_drawn & ~errors["model"].isin([CONSTANT, CPP, CLINICIAN])]
    errors = errors.assign(who=errors["model"], is_rater=errors["model"].str.startswith("rater "))
    return errors.sort_values("is_rater", ascending=False, kind="stable")


def _paths(folder: Path) -> list[Path]:
    names = [f"{name}{suffix}" for name in FIGURES for suffix in FIGURE_SUFFIXES]
    return [folder / name for name in [*names, *(f"{table}.csv" for table in TABLES)]]
