"""What the listeners got wrong, how far they agreed, and how they behaved."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dalt_eval.scores.phonetics import to_ipa
from dalt_eval.stats.columns import CONSTANT_WITHIN
from dalt_eval.trials.design import english_pairs

ERROR_GROUPINGS = (
    ("condition",),
    ("condition", "feature"),
    ("condition", "consonants"),
    ("condition", "test_type"),
    ("condition", "gender"),
    ("feature", "gender"),
)
# An item reaches a level of agreement according to the share of its listeners who gave the same
# answer.
AGREEMENT_LEVELS = {"unanimous": 1.0, "high": 0.85, "moderate": 0.7, "low": 0.5}
LABELS = ("table", "condition", "feature", "consonants", "test_type", "gender", "against")
BEHAVIOURS = ("seconds", "replays")


def listener_tables(ratings: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Tables of the listeners' errors, agreement and behaviour, by name.

    The table `items` holds the scatter plots' data. A table without any data is left out.
    """
    ratings = ratings.assign(consonants=_consonants(ratings))
    tables = {f"errors_by_{'_and_'.join(by)}": error_rates(ratings, by) for by in ERROR_GROUPINGS}
    behaviours = [name for name in BEHAVIOURS if name in ratings and ratings[name].notna().any()]
    items = _items(ratings, behaviours)
    tables["agreement_by_condition"] = _agreement(items)
    if "replays" in behaviours:
        replays = ratings.groupby("condition")["replays"]
        per_trial = replays.agg(n_answers="count", replays_per_trial="mean")
        tables["replays_by_condition"] = per_trial.reset_index()
    tables["variance_correlations"] = _variance_correlations(items, behaviours)
    tables["items"] = items
    return {name: table for name, table in tables.items() if len(table)}


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Stack named tables into one, with each row's table name and its labels in front."""
    parts = [table.assign(table=name).astype(object) for name, table in tables.items()]
    whole = pd.concat(parts, ignore_index=True)
    labels = [label for label in LABELS if label in whole]
    return whole[[*labels, *whole.columns.drop(labels)]]


def error_rates(ratings: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """The share of wrong answers in each group. Groups by gender omit synthetic talkers."""
    if "gender" in by:
        ratings = ratings[ratings["gender"] != "none"]
    is_wrong = (ratings["score"] < 0).groupby([ratings[column] for column in by])
    return is_wrong.agg(n_answers="size", n_errors="sum", error_rate="mean").reset_index()


def _consonants(ratings: pd.DataFrame) -> list[str]:
    """The consonant contrast that each answer tests, such as `f/θ`.

    A word pair outside the English DALT gets `other`.
    """
    contrasts = {}
    for pair in english_pairs().itertuples():
        sounds = to_ipa(f"{pair.consonant_a_sampa}/{pair.consonant_b_sampa}")
        contrasts[pair.word_a, pair.word_b] = contrasts[pair.word_b, pair.word_a] = sounds
    spoken, offered = ratings["present_word"].str.casefold(), ratings["absent_word"].str.casefold()
    return [contrasts.get(pair, "other") for pair in zip(spoken, offered, strict=True)]


def _items(ratings: pd.DataFrame, behaviours: Sequence[str]) -> pd.DataFrame:
    items = ratings.groupby("item").agg(
        condition=("condition", "first"),
        n_answers=("score", "size"),
        score=("score", "mean"),
        **{name: (name, "mean") for name in behaviours},
    )
    # Answers that are each +1 or -1 have a variance of 1 minus their squared mean.
    items["variance"] = 1 - items["score"] ** 2
    return items.reset_index()


def _agreement(items: pd.DataFrame) -> pd.DataFrame:
    """Each condition's share of items at each level of agreement, omitting those rated once."""
    items = items[items["n_answers"] > 1]
    majority = ((1 + items["score"].abs()) / 2).round(12)
    reached = [majority >= least for least in AGREEMENT_LEVELS.values()]
    level = np.select(reached, list(AGREEMENT_LEVELS), default="")
    is_level = pd.DataFrame({name: level == name for name in AGREEMENT_LEVELS}, index=items.index)
    groups = is_level.groupby(items["condition"])
    return pd.concat([groups.size().rename("n_items"), groups.mean()], axis=1).reset_index()


def _variance_correlations(items: pd.DataFrame, behaviours: Sequence[str]) -> pd.DataFrame:
    rows = []
    for name in behaviours:
        pairs = items[[name, "variance"]].dropna()
        if len(pairs) > 2 and (pairs.max() - pairs.min() > CONSTANT_WITHIN).all():
            rows.append({"against": name, "n_items": len(pairs), "r": pairs.corr().iat[0, 1]})
    return pd.DataFrame(rows)
