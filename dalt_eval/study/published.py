"""The numbers that the study published, and the same numbers computed from its databases."""

from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.base.choices import CarrierPhrase, Level, Metric
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.scores.mapping import published_mapping
from dalt_eval.scores.study_lines import published_points
from dalt_eval.stats.regression import regress
from dalt_eval.study.joining import Study, join
from dalt_eval.study.layout import ITEM_COLUMNS
from dalt_eval.study.listeners import listener_tables
from dalt_eval.study.reading import read_answers, read_listening

LINE_TOLERANCE = 1e-6  # the lines are published to six decimals
POOLED_GROUPINGS = {
    "test_type and feature": ("condition", "test_type", "feature"),
    "item": ITEM_COLUMNS,
}


def published_values() -> pd.DataFrame:
    """`quantity`, `published`, and the `tolerance` that its rounding allows."""
    lines = [
        (f"hard voting by {level}: {part}", getattr(line, part), LINE_TOLERANCE)
        for level, line in published_mapping().lines.items()
        for part in ("slope", "intercept")
    ]
    values = pd.read_csv(Path(__file__).with_name("published_values.csv"))
    return pd.concat([values, pd.DataFrame(lines, columns=values.columns)], ignore_index=True)


def check_study(folder: Path) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The published values beside `ours`, with a `verdict` each; and what the reader left out."""
    listening = read_listening(folder, behaviour=True)
    answers = read_answers(folder, PUBLISHED, CarrierPhrase.BOTH)
    study = join(listening, answers, partial_items=True)
    table = published_values()
    ours = _listener_values(listening.ratings) | _model_values(study)
    table.insert(2, "ours", table["quantity"].map(ours).astype(float))
    gap = (table["ours"] - table["published"]).abs().round(12)
    table["verdict"] = np.where(gap <= table["tolerance"], "ok", "MISMATCH")
    return table, study.notes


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
    without, fits, gaps = study.only(CarrierPhrase.WITHOUT), {}, []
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
    return {
        f"largest gap to the published points: {axis}": gap for axis, gap in largest.items()
    } | {
        f"{name}: {part}": value
        for name, points in fits.items()
        for part, value in vars(regress(points["asr"], points["human"])).items()
    }
