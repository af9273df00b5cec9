"""Listeners and models on the same items, and their scores at any grouping."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from dalt_eval.base.choices import CarrierPhrase, Metric
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.stats.voting import scores
from dalt_eval.study.layout import ITEM_COLUMNS
from dalt_eval.study.reading import Answers, Listening

EXAMPLES = 3


@dataclass(frozen=True)
class Study:
    """`items` is indexed by item: its six columns, `gender`, and `human`, its mean score."""

    items: pd.DataFrame
    answers: Answers
    notes: tuple[str, ...]

    def with_columns(self, by: Sequence[str]) -> pd.DataFrame:
        """The table of answers, with these columns of their items."""
        return self.answers.table.join(self.items[list(by)], on="item")

    def points(self, metric: Metric, by: Sequence[str]) -> pd.DataFrame:
        """A row a group, sorted: the columns `by`, `n_items`, `asr` and `human`."""
        by = list(dict.fromkeys(by))
        points = self.items.groupby(by)["human"].agg(n_items="size", human="mean")
        points.insert(1, "asr", scores(self.with_columns(by), metric, by))
        return points.reset_index()

    def only(self, carrier_phrase: CarrierPhrase) -> "Study":
        """The same items, with the answers of one carrier setting."""
        if carrier_phrase == self.answers.carrier_phrase:
            return self
        if self.answers.carrier_phrase != CarrierPhrase.BOTH:
            raise DaltError(f"Only the answers {self.answers.carrier_phrase} a carrier were read.")
        table = self.answers.table
        table = table[table["carrier_phrase"] == carrier_phrase]
        answers = replace(self.answers, table=table, carrier_phrase=carrier_phrase)
        return replace(self, answers=answers)


def join(listening: Listening, answers: Answers, *, partial_items: bool = False) -> Study:
    """Keep the items that listeners rated and every model answered, and note the others.

    `partial_items` also keeps those that only some models answered, as the study's scripts do.
    """
    labels = dict.fromkeys((*ITEM_COLUMNS, "gender"), "first")
    items = listening.ratings.groupby("item").agg(labels | {"score": "mean"})
    items = items.rename(columns={"score": "human"})
    table = answers.table
    n_answers = table.groupby("item").size()
    per_table = table[table["item"].isin(items.index)].groupby(["model", "carrier_phrase"]).size()
    n_tables = len(answers.models) * (2 if answers.carrier_phrase == CarrierPhrase.BOTH else 1)

    shared = items.index.intersection(n_answers.index)
    partial = shared[:0] if partial_items else shared[n_answers[shared] < n_tables]
    short = per_table[per_table < len(shared)].index
    lacking = ", ".join(f"{model} {setting} carrier" for model, setting in short)
    notes = [
        f"Left out {counted(len(keys), 'item')} that {reason}: "
        + "; ".join([*keys[:EXAMPLES], *(["..."] if len(keys) > EXAMPLES else [])])
        for keys, reason in (
            (items.index.difference(shared), "no model answered"),
            (n_answers.index.difference(shared), "no listener rated"),
            (partial, f"not every model answered ({lacking or 'a whole table'})"),
        )
        if len(keys)
    ]
    kept = shared.difference(partial)
    if kept.empty:
        headline = f"The listeners and the models share no item ({' | '.join(ITEM_COLUMNS)})."
        raise DaltError("\n".join([headline, *notes]))
    answers = replace(answers, table=table[table["item"].isin(kept)])
    return Study(items.loc[kept], answers, (*listening.notes, *answers.notes, *notes))
