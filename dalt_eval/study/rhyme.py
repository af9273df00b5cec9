"""Real answers of the `small` ensemble on the rhyme set, kept so that `img/` redraws at once."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.answers.runs import load_run
from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.stats import bootstrap, voting

BUNDLED = Path(__file__).with_name("rhyme_answers.csv")
LABELS = ["system", "feature", "pair"]


def table_from_stores(stores: Sequence[Path]) -> pd.DataFrame:
    """A row for each system and trial, with a column a model: the log-odds, signed by the vote.

    A trial that counts as chance is empty.
    """
    tables = []
    for run in map(load_run, stores):
        answers = run.answers.assign(system=run.plan.name)
        signed = np.copysign(answers["log_odds"].round(4), answers["vote"])
        answers["signed"] = signed.mask(answers["vote"] == 0)
        tables.append(answers.pivot(index=[*LABELS, "item"], columns="model", values="signed"))
    table = pd.concat(tables)
    if table.index.has_duplicates or any(
        t.shape != (len(tables[0]), table.shape[1]) for t in tables
    ):
        raise DaltError("The stores should be differently named runs of one ensemble and design.")
    return table.droplevel("item").reset_index()


def to_answers(table: pd.DataFrame) -> pd.DataFrame:
    """The table of answers that `stats.voting` reads."""
    answers = table.reset_index(names="item").melt(["item", *LABELS], var_name="model")
    signed = answers.pop("value")
    vote = np.copysign(1, signed).mask(signed.isna(), 0)
    return answers.assign(vote=vote, log_odds=signed.abs().fillna(0))


def hard_voting(answers: pd.DataFrame, by: str) -> pd.DataFrame:
    """A `row` for each value of `by` and a `series` for each system, as `dot_figure` takes them."""
    rows = [
        (name, system, *bootstrap.score(totals))
        for system, own in answers.groupby("system")
        for name, totals in voting.pair_totals(own, Metric.HARD_VOTING, own[by]).items()
    ]
    return pd.DataFrame(rows, columns=["row", "series", "value", "low", "high"])
