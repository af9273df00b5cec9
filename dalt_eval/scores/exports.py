"""A result as files: the two CSV tables, and JSON."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.files import write_csv
from dalt_eval.scores.result import Result, coverage, is_approximate
from dalt_eval.stats.voting import to_probability

JSON_VERSION = 1
# The columns of the study's tables of answers, which our table of answers begins with.
ASR_COLUMNS: tuple[str, ...] = ("file_path", "present_word", "absent_word", "predicted_word")
ASR_COLUMNS += ("probability_generated_text", "is_correct", "feature", "test_type")
ASR_COLUMNS += ("talker", "condition", "hash")


def answer_table(run: Run) -> pd.DataFrame:
    """A row for each model and trial, with the columns of the study's tables and then our own.

    A trial that counts as chance has no predicted word and is half correct.
    """
    answers = run.answers
    vote, items = answers["vote"], answers["item"].drop_duplicates()
    hashes = {item: hashlib.sha256(item.encode()).hexdigest()[:32] for item in items}
    approximate = [model.name for model in run.plan.models if model.is_approximate]
    table = answers.assign(
        present_word=answers["target"],
        absent_word=answers["alternative"],
        predicted_word=np.select(
            [vote > 0, vote < 0], [answers["target"], answers["alternative"]], ""
        ),
        probability_generated_text=to_probability(answers["log_odds"]),
        is_correct=np.array([0, 0.5, 1], dtype=object)[vote + 1],
        test_type=answers["location"],
        condition=answers.get("condition", run.plan.name),
        hash=answers.get("hash", answers["item"].map(hashes)),
        approximate=answers["model"].isin(approximate),
        present_consonant=answers.get("target_consonant", ""),
        absent_consonant=answers.get("alternative_consonant", ""),
    )
    ours = ["vote", "log_odds", "status", "approximate", "present_consonant", "absent_consonant"]
    return table[["model", *ASR_COLUMNS, *ours]]


def table_paths(folder: Path, name: str) -> tuple[Path, Path]:
    return folder / f"{name}_answers.csv", folder / f"{name}_estimates.csv"


def write_tables(result: Result, folder: Path) -> None:
    answers, estimates = table_paths(folder, result.name)
    write_csv(answers, answer_table(result.run))
    write_csv(estimates, result.estimates)


def to_json(result: Result) -> str:
    plan, scores = result.run.plan, result.model_scores
    estimates = result.estimates.drop(columns=["approximate", "signature", "estimate_source"])
    document = {
        "version": JSON_VERSION,
        "system": result.name,
        "signature": result.signature,
        "metric": result.metric,
        "score": result.score,
        "approximate": is_approximate(plan),
        "design": plan.design,
        "command": plan.command or None,
        "settings": vars(plan.settings),
        "condition": asdict(plan.condition),
        "mapping": result.mapping.name if result.mapping else None,
        "estimate_source": result.estimate_source or None,
        "coverage": coverage(plan),
        "effort": asdict(result.run.effort),
        "models": [
            {
                "model": m.name,
                "revision": m.revision,
                "dtype": m.dtype,
                "score": scores[m.name],
                "method": m.method,
                "libraries": m.libraries,
            }
            for m in plan.models
        ],
        "estimates": estimates.astype(object).where(estimates.notna(), None).to_dict("records"),
        "notes": result.notes,
    }
    return json.dumps(document, indent=2, allow_nan=False)
