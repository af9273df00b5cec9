"""Listeners and models on the same items, and their scores at any grouping."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from dalt_eval.base.choices import CarrierPhrase, Metric
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.scores.study_lines import Ensemble, membership
from dalt_eval.stats.regression import Floats
from dalt_eval.stats.voting import scores, terms
from dalt_eval.study.layout import ITEM_COLUMNS
from dalt_eval.study.reading import Answers, Listening

EXAMPLES = 3


@dataclass(frozen=True)
class Study:
    """`items` is indexed by item: its six columns, `gender`, and `human`, its mean score."""

    items: pd.DataFrame
    answers: Answers
    notes: tuple[str, ...]

    @property
    def models(self) -> tuple[str, ...]:
        return self.answers.models

    @property
    def carrier_phrase(self) -> CarrierPhrase:
        return self.answers.carrier_phrase

    def with_columns(self, by: Sequence[str]) -> pd.DataFrame:
        """The table of answers, with these columns of their items."""
        return self.answers.table.join(self.items[list(by)], on="item")

    def points(self, metric: Metric, by: Sequence[str]) -> pd.DataFrame:
        """A row a group, sorted: the columns `by`, `n_items`, `asr` and `human`."""
        by = list(dict.fromkeys(by))
        points = self.items.groupby(by)["human"].agg(n_items="size", human="mean")
        points.insert(1, "asr", scores(self.with_columns(by), metric, by))
        return points.reset_index()

    def ensemble_scores(
        self, metric: Metric, by: Sequence[str], ensembles: Sequence[Ensemble]
    ) -> Floats:
        """The score of each ensemble (a row) at each of the `points`."""
        answers, members = self.with_columns(by), membership(ensembles, self.models)
        sums = terms(answers, metric).groupby([answers[column] for column in (*by, "model")]).sum()
        numerators, denominators = (
            sums[part].unstack(fill_value=0)[list(self.models)].to_numpy().T for part in sums
        )
        if metric == Metric.LOG_LIKELIHOOD_RATIO:  # a mean over the items, however many vote
            return members @ numerators / denominators.sum(axis=0)
        return (members @ numerators) / (members @ denominators)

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


def _by_recording(listening: Listening, answers: Answers) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both sides' tables. Where both name the recording, it is part of the item."""
    ratings, table = listening.ratings, answers.table
    if "recording" in ratings and "recording" in table:
        ratings, table = (
            t.assign(item=t["item"] + " | " + t["recording"].str.lstrip("'"))  # see `cells.folded`
            for t in (ratings, table)
        )
    elif (is_twice := table.duplicated(["item", "model", "carrier_phrase"])).any():
        raise DaltError(
            f"Several recordings are the item {table['item'][is_twice].iloc[0]}. "
            f"Add the column `recording` to {listening.source}."
        )
    return ratings, table
