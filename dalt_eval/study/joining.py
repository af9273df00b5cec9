"""Listeners and models on the same items, and their scores at any grouping."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from dalt_eval.base.choices import CarrierPhrase, Metric
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.stats.voting import scores
from dalt_eval.study.layout import ITEM_COLUMNS
from dalt_eval.study.reading import Listening, ModelAnswers

# A note on items that were left out names three as examples.
EXAMPLES = 3


@dataclass(frozen=True)
class Study:
    """Listeners' scores and models' answers for the same items.

    `items` is indexed by item, and has its six columns, `gender`, and the mean score `human`.
    """

    items: pd.DataFrame
    answers: ModelAnswers
    notes: tuple[str, ...]

    @property
    def models(self) -> tuple[str, ...]:
        return self.answers.models

    @property
    def carrier_phrase(self) -> CarrierPhrase:
        return self.answers.carrier_phrase

    def with_columns(self, by: Sequence[str]) -> pd.DataFrame:
        """The models' answers, with the named columns of their items added, such as the feature."""
        return self.answers.table.join(self.items[list(by)], on="item")

    def points(self, metric: Metric, by: Sequence[str]) -> pd.DataFrame:
        """The points of a regression: the ASR and the listeners' score for each group of items.

        The columns are those of `by`, and `n_items`, `asr` and `human`.
        """
        by = list(dict.fromkeys(by))
        points = self.items.groupby(by)["human"].agg(n_items="size", human="mean")
        points.insert(1, "asr", scores(self.with_columns(by), metric, by))
        return points.reset_index()

    def only(self, carrier_phrase: CarrierPhrase) -> "Study":
        """Keep only the models' answers with a carrier phrase, or only those without one."""
        if carrier_phrase == self.answers.carrier_phrase:
            return self
        if self.answers.carrier_phrase != CarrierPhrase.BOTH:
            raise DaltError(f"Only the answers {self.answers.carrier_phrase} a carrier were read.")
        table = self.answers.table
        table = table[table["carrier_phrase"] == carrier_phrase]
        answers = replace(self.answers, table=table, carrier_phrase=carrier_phrase)
        return replace(self, answers=answers)


def join(listening: Listening, answers: ModelAnswers, *, partial_items: bool = False) -> Study:
    """Keep the items that listeners rated and every model answered, and note the others.

    `partial_items` also keeps those that only some models answered, as the study's scripts do.
    """
    labels = dict.fromkeys((*ITEM_COLUMNS, "gender"), "first")
    ratings, table = _by_recording(listening, answers)
    items = ratings.groupby("item").agg(labels | {"score": "mean"})
    items = items.rename(columns={"score": "human"})
    n_answers = table.groupby("item").size()
    per_table = table[table["item"].isin(items.index)].groupby(["model", "carrier_phrase"]).size()
    n_tables = len(answers.models) * (2 if answers.carrier_phrase == CarrierPhrase.BOTH else 1)

    shared = items.index.intersection(n_answers.index)
    partial = shared[:0] if partial_items else shared[n_answers[shared] < n_tables]
    short = per_table[per_table < len(shared)].index
    lacking = ", ".join(f"{model} {setting} carrier" for model, setting in short)
    notes = []
    for keys, reason in (
        (items.index.difference(shared), "no model answered"),
        (n_answers.index.difference(shared), "no listener rated"),
        (partial, f"not every model answered ({lacking or 'a whole table'})"),
    ):
        if len(keys):
            examples = "; ".join(keys[:EXAMPLES])
            if len(keys) > EXAMPLES:
                examples += "; ..."
            notes.append(f"Left out {counted(len(keys), 'item')} that {reason}: {examples}")
    kept = shared.difference(partial)
    if kept.empty:
        headline = f"The listeners and the models share no item ({' | '.join(ITEM_COLUMNS)})."
        raise DaltError("\n".join([headline, *notes]))
    answers = replace(answers, table=table[table["item"].isin(kept)])
    return Study(items.loc[kept], answers, (*listening.notes, *answers.notes, *notes))


def _by_recording(listening: Listening, answers: ModelAnswers) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add the recording to each item's key, if listeners' and models' tables both name it."""
    ratings, table = listening.ratings, answers.table
    if "recording" in ratings and "recording" in table:
        return _with_recording_in_key(ratings), _with_recording_in_key(table)
    is_twice = table.duplicated(["item", "model", "carrier_phrase"])
    if is_twice.any():
        raise DaltError(
            f"Several recordings are the item {table['item'][is_twice].iloc[0]}. "
            f"Add the column `recording` to {listening.source}."
        )
    return ratings, table


def _with_recording_in_key(table: pd.DataFrame) -> pd.DataFrame:
    # `write_csv` puts an apostrophe before a name that a spreadsheet would take for a formula.
    return table.assign(item=table["item"] + " | " + table["recording"].str.lstrip("'"))
