"""The numbers that the study published, and the same numbers computed from its databases."""

from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.base.choices import CarrierPhrase, Level, Metric
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.scores.study_lines import PUBLISHED_LINES, published_points, study_errors
from dalt_eval.stats.regression import regress
from dalt_eval.study.cells import folded
from dalt_eval.study.joining import Study, join
from dalt_eval.study.layout import ITEM_COLUMNS
from dalt_eval.study.listeners import listener_tables
from dalt_eval.study.reading import read_answers, read_listening

# The study's regression coefficients are published to six decimals.
LINE_TOLERANCE = 1e-6
CELL = ["condition", "test_type", "feature"]
OTHER_COUNTS = "cells unlike the bundled counts:"
POOLED_GROUPINGS = {
    "test_type and feature": CELL,
    "item": ITEM_COLUMNS,
}


def published_values() -> pd.DataFrame:
    """A row for each published number, with the `tolerance` that its rounding allows."""
    lines = [
        (f"hard voting by {level}: {part}", value, LINE_TOLERANCE)
        for level, line in PUBLISHED_LINES.items()
        for part, value in line.items()
    ]
    lines += [(f"{OTHER_COUNTS} {model}", 0, 0) for model in PUBLISHED]
    values = pd.read_csv(Path(__file__).with_name("published_values.csv"))
    return pd.concat([values, pd.DataFrame(lines, columns=values.columns)], ignore_index=True)


def check_study(folder: Path) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """A table of the published numbers beside ours, and notes on any data that was left out."""
    listening = read_listening(folder, behaviour=True)
    answers = read_answers(folder, PUBLISHED, CarrierPhrase.BOTH)
    study = join(listening, answers, partial_items=True)
    table = published_values()
    ours = _listener_values(listening.ratings) | _model_values(study)
    counts = against_counts(study.only(CarrierPhrase.WITHOUT).with_columns(CELL))
    n_cells = len(study_errors()) // len(PUBLISHED)
    ours |= {
        f"{OTHER_COUNTS} {row.model}": n_cells - row.n_cells_alike for row in counts.itertuples()
    }
    table.insert(2, "ours", table["quantity"].map(ours).astype(float))
    gap = (table["ours"] - table["published"]).abs().round(12)
    table["verdict"] = np.where(gap <= table["tolerance"], "ok", "MISMATCH")
    return table, study.notes


def against_counts(answers: pd.DataFrame) -> pd.DataFrame:
    """Count each model's wrong answers to the study's items, beside the study's own count.

    A cell is one condition, test type and feature, and counts only if all its items were answered.
    `answers` has those three columns, `model` and `vote`.
    """

    def cells(table: pd.DataFrame) -> list[pd.Series]:
        return [table["model"], *(folded(table[column]) for column in CELL)]

    theirs = study_errors().groupby(cells(study_errors()))[["n_items", "n_wrong"]].sum()
    ours = (answers["vote"] <= 0).groupby(cells(answers)).agg(n_items="size", n_wrong="sum")
    both = ours.join(theirs.add_suffix("_in_study"), how="inner")
    both = both[both["n_items"] == both.pop("n_items_in_study")]
    is_alike = both["n_wrong"] == both["n_wrong_in_study"]
    sums = both.assign(n_cells=1, n_cells_alike=is_alike).groupby("model").sum()
    known = [model for model in answers["model"].unique() if model in PUBLISHED]
    return sums.reindex(known, fill_value=0).reset_index()


def _listener_values(ratings: pd.DataFrame) -> dict[str, float]:
    tables = listener_tables(ratings)
    n_answers = tables["items"]["n_answers"]
    values = {
        "items": len(n_answers),
        "fewest listeners of an item": n_answers.min(),
        "most listeners of an item": n_answers.max(),
    }
    for wording, name, label, column in (
        ("error rate:", "errors_by_condition", "condition", "error_rate"),
        ("unanimous items:", "agreement_by_condition", "condition", "unanimous"),
        ("replays a trial:", "replays_by_condition", "condition", "replays_per_trial"),
        ("r of answer variance with", "variance_correlations", "against", "r"),
    ):
        if name in tables:
            rows = tables[name].set_index(label)[column]
            values |= {f"{wording} {key}": value for key, value in rows.items()}
    return values


def _model_values(study: Study) -> dict[str, float]:
    without = study.only(CarrierPhrase.WITHOUT)
    fits, gaps = {}, []
    for level in Level:
        by = level.columns
        soft = without.points(Metric.SOFT_VOTING, by)
        fits[f"soft voting by {level}"] = soft
        fits[f"hard voting by {level}"] = without.points(Metric.HARD_VOTING, by)
        gaps.append(published_points(level).set_index(by) - soft.set_index(by)[["asr", "human"]])
    for name, columns in POOLED_GROUPINGS.items():
        fits[f"soft voting by {name} with both carriers"] = study.points(
            Metric.SOFT_VOTING, columns
        )
    largest = pd.concat(gaps, ignore_index=True).abs().max(skipna=False)
    values = {f"largest gap to the published points: {axis}": gap for axis, gap in largest.items()}
    for name, points in fits.items():
        for part, value in vars(regress(points["asr"], points["human"])).items():
            values[f"{name}: {part}"] = value
    return values
