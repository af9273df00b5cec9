"""The score of each group of a run's trials, with its interval and its human estimate.

A *level* is a way of grouping trials, such as by feature. A *group* is one of its values, such as
voicing. One system's result and a comparison of systems both take their scores from here.
"""

from collections.abc import Iterator

import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.choices import Level, Metric
from dalt_eval.scores.estimate import Estimator
from dalt_eval.stats import bootstrap, voting
from dalt_eval.stats.intervals import Interval

MODEL = "model"  # the level whose groups are the models, each scored as if it were the only one
GROUP = ["level", "group"]
SCORES = ["score", "score_low", "score_high"]
ESTIMATE = ["estimated_human_intelligibility", "estimate_low", "estimate_high"]
ESTIMATES = [*ESTIMATE, "estimate_note"]

type Group = tuple[str, str]  # the level, and the group's name


def standard_groups(answers: pd.DataFrame) -> pd.DataFrame:
    """Each row's group at the three levels that have a human estimate."""
    return pd.DataFrame(
        {"all": "all", "test_type": answers["location"], "feature": answers["feature"]}
    )


def trial_totals(run: Run, metric: Metric, groups: pd.DataFrame) -> pd.DataFrame:
    """Sum the terms of the score over each word pair of each group.

    `groups` is indexed by `item`, and names each trial's group in a column for each level.
    """
    answers = run.answers
    by_item = voting.terms(answers, metric).groupby(answers["item"]).sum()
    words = answers.drop_duplicates("item").set_index("item")[["feature", "pair"]]
    trials = by_item.join(words).loc[groups.index]
    return _by_word_pair({level: trials.assign(group=groups[level]) for level in groups})


def model_totals(run: Run, metric: Metric) -> pd.DataFrame:
    """Sum the terms of the score over each word pair, for each model on its own."""
    answers = run.answers
    terms = voting.terms(answers.assign(item=answers.index), metric)
    rows = terms.join(answers[["feature", "pair"]]).assign(group=answers["model"])
    return _by_word_pair({MODEL: rows})


def ratio(totals: pd.DataFrame) -> pd.Series:
    """The score of each row of totals."""
    return totals["numerator"] / totals["denominator"]


def score_groups(totals: pd.DataFrame) -> pd.DataFrame:
    """A row for each level and group of `totals`: the `SCORES`, `n_trials` and `n_pairs`."""
    by_group = totals.groupby(GROUP, sort=False)
    sums = by_group.sum()
    table = pd.DataFrame({"score": ratio(sums)})
    intervals = {group: bootstrap.score(pairs) for group, pairs in large_groups(totals)}
    ends = [intervals.get(group, Interval()) for group in table.index]
    return table.assign(
        score_low=[interval.low for interval in ends],
        score_high=[interval.high for interval in ends],
        n_trials=sums["n_trials"],
        n_pairs=by_group.size(),
    )


def large_groups(totals: pd.DataFrame) -> Iterator[tuple[Group, pd.DataFrame]]:
    """The totals of each group that has enough word pairs for an interval."""
    for group, rows in totals.groupby(GROUP, sort=False).indices.items():
        if len(rows) >= bootstrap.MIN_PAIRS:
            yield group, totals.take(rows)


def estimate_groups(
    run: Run, metric: Metric, estimator: Estimator, scores: pd.DataFrame
) -> pd.DataFrame:
    """The `ESTIMATES` of the groups at the three standard levels, from their `score_groups`."""
    answers = run.answers[["item", "model", "feature", "pair", "status", "vote", "log_odds"]]
    groups = standard_groups(run.answers)
    rows = {}
    for level in Level:
        for name, own in answers.groupby(groups[level]):
            score = Interval(*scores.loc[(level, name)][SCORES])
            estimate, note = estimator.estimate_group(level, own, score, metric)
            rows[str(level), name] = [estimate.value, estimate.low, estimate.high, note]
    index = pd.MultiIndex.from_tuples(rows, names=GROUP)
    return pd.DataFrame(list(rows.values()), index, ESTIMATES)


def _by_word_pair(rows_by_level: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Sum rows by level, group, feature and word pair. The levels keep their order."""
    totals = {}
    for level, rows in rows_by_level.items():
        pairs = rows.assign(n_trials=1).groupby(["group", "feature", "pair"])
        totals[level] = pairs[["numerator", "denominator", "n_trials"]].sum()
    return pd.concat(totals, names=["level"])
