"""Reading tested systems as answers to set against listeners, with each system as a condition."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.choices import CarrierPhrase, Metric
from dalt_eval.base.errors import DaltError, listing
from dalt_eval.scores.comparable import NOT_ALIKE, differences_in_testing
from dalt_eval.scores.estimate import conditions_of
from dalt_eval.scores.exports import answer_table
from dalt_eval.scores.loading import load_systems
from dalt_eval.study import cells
from dalt_eval.study.layout import RUN_EVAL_TABLES
from dalt_eval.study.reading import NO_TALKER, ModelAnswers
from dalt_eval.study.storage import Database


def is_store(path: Path) -> bool:
    """Whether a file is a store that `take-the-test` wrote, rather than `dalt run-eval`."""
    if not path.is_file():
        return False
    database = Database(path)
    return database.is_ours and RUN_EVAL_TABLES not in database


def answers_of(run: Run) -> ModelAnswers:
    known, table = conditions_of(run.plan, Metric.HARD_VOTING), answer_table(run)
    table["talker"] = table["talker"].replace("", NO_TALKER)
    table.attrs["source"] = run.plan.name
    table = table[["model", "vote", "log_odds"]].assign(
        item=cells.item_keys(table),
        recording=run.answers["recording"],
        carrier_phrase=str(known.carrier_phrase),
    )
    return ModelAnswers(table, known.models, known.carrier_phrase, known.scoring, runs=(known,))


def pooled(parts: Sequence[ModelAnswers]) -> ModelAnswers:
    """Pool the answers of several systems, models or carrier settings that share a scoring rule."""
    settings = {part.carrier_phrase for part in parts}
    return replace(
        parts[0],
        table=pd.concat([part.table for part in parts], ignore_index=True),
        models=tuple(dict.fromkeys(model for part in parts for model in part.models)),
        carrier_phrase=settings.pop() if len(settings) == 1 else CarrierPhrase.BOTH,
        notes=tuple(note for part in parts for note in part.notes),
        runs=tuple(run for part in parts for run in part.runs),
    )


def read_stores(paths: Sequence[Path], models: Sequence[str] = ()) -> ModelAnswers:
    """Read the latest answers from each system's store. The systems must be tested alike."""
    runs = load_systems(paths, models=models)
    names = [run.plan.name for run in runs]
    if len({name.casefold() for name in names}) < len(names):
        raise DaltError(listing("Each system needs a file name of its own", names))
    parts = [answers_of(run) for run in runs]
    differences = differences_in_testing(runs)
    word_pairs = [_word_pairs(run) for run in runs]
    for name, own in zip(names, word_pairs, strict=True):
        if own != word_pairs[0]:
            differences.append(f"{name} has other word pairs than {names[0]}")
    if differences:
        advice = "Run `take-the-test` on each with the same options."
        raise DaltError(listing(NOT_ALIKE, differences, advice))
    return replace(pooled(parts), are_systems=True)


def _word_pairs(run: Run) -> set[frozenset[str]]:
    trials = run.plan.trials
    return {frozenset(words) for words in zip(trials["target"], trials["alternative"], strict=True)}
