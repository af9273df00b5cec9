"""Several systems on the same trials, group by group, each against its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from dalt_eval.answers.plan import Condition
from dalt_eval.answers.runs import Run
from dalt_eval.base.choices import Metric
from dalt_eval.base.ensembles import short_names
from dalt_eval.base.errors import DaltError
from dalt_eval.scores import groups, series
from dalt_eval.scores.estimate import Estimator
from dalt_eval.scores.groups import GROUP, MODEL
from dalt_eval.scores.published_systems import published_scores
from dalt_eval.scores.tallies import TRIAL_LEVELS, UNKNOWN, group_losses, tally_runs
from dalt_eval.stats import bootstrap

LEVELS = (*TRIAL_LEVELS, MODEL)
DIFFERENCES = ["difference", "low", "high", "n_pairs_differing", "smallest_detectable"]
COLUMNS = [
    *("system", "level", "group", "score", "difference", "low", "high", "score_low", "score_high"),
    *("n_trials", "n_pairs", *groups.ESTIMATES, "baseline", "metric", "approximate"),
    *("label", "example", "n_unanswered", "share_wrong", "loss"),
    *("n_pairs_differing", "smallest_detectable", "estimate_source"),
]


@dataclass(frozen=True, eq=False)
class Breakdown:
    """Several systems' scores for each group of trials, and their differences from a baseline.

    `table` has a row for each system and group, with each system's overall row first. Its columns
    `low` and `high` are the interval of the `difference` from the system's baseline.
    """

    # The runs are keyed by the names of their systems.
    runs: dict[str, Run]
    metric: Metric
    # `baseline_of` names each system's baseline. A baseline is its own baseline.
    baseline_of: dict[str, str]
    # A system's tally is a table of its trials, with how the models answered each.
    tallies: dict[str, pd.DataFrame]
    table: pd.DataFrame
    # `joined` names the columns of the user's own measures, which were added with `--join`.
    joined: tuple[str, ...] = ()

    @classmethod
    def of(cls, runs: Sequence[Run], metric: Metric, estimators: Sequence[Estimator]) -> Self:
        """Score and compare differently named systems that were tested on the same trials.

        `estimators` gives each system's way to its human estimate.
        """
        by_name = {run.plan.name: run for run in runs}
        conditions = {name: run.plan.condition for name, run in by_name.items()}
        baseline_of = series.choose_baselines(conditions)
        tallies = tally_runs(by_name, baseline_of)
        totals = {name: _totals(run, metric, tallies[name]) for name, run in by_name.items()}
        scores = {name: groups.score_groups(own) for name, own in totals.items()}

        tables = []
        for (name, run), estimator in zip(by_name.items(), estimators, strict=True):
            baseline = baseline_of[name]
            differences = _differences(
                totals[name], totals[baseline], scores[name], scores[baseline], metric
            )
            if len(runs) > 1 and list(baseline_of.values()).count(baseline) == 1:
                # A system has no differences to show if no other was tested in the same condition.
                differences = differences.iloc[:0]
            estimates = groups.estimate_groups(run, metric, estimator, scores[name])
            errors = pd.concat([group_losses(tallies[name]), _model_errors(run)])
            rows = scores[name].join(differences).join(estimates).join(errors).reset_index()
            rows = rows.fillna({"estimate_note": ""}).assign(
                system=name,
                baseline=baseline,
                metric=str(metric),
                approximate=any(model.is_approximate for model in run.plan.models),
                estimate_source=estimator.source,
            )
            tables.append(rows[COLUMNS])
        table = pd.concat(tables, ignore_index=True)
        table = table.join(series.condition_columns(conditions), on="system")
        return cls(by_name, metric, baseline_of, tallies, table)

    @property
    def names(self) -> list[str]:
        return list(self.runs)

    @property
    def conditions(self) -> dict[str, Condition]:
        return {name: run.plan.condition for name, run in self.runs.items()}

    @property
    def pairings(self) -> dict[str, list[str]]:
        """For each baseline, the systems that are compared with it. There may be none."""
        pairings: dict[str, list[str]] = {}
        for name, baseline in self.baseline_of.items():
            pairings.setdefault(baseline, [])
            if name != baseline:
                pairings[baseline].append(name)
        return pairings

    @property
    def names_by_pairing(self) -> list[str]:
        """The systems' names, with each baseline followed by the systems compared with it."""
        return [name for baseline, others in self.pairings.items() for name in (baseline, *others)]

    @property
    def baselines(self) -> list[str]:
        """The names of the systems that serve as the baseline of at least one other system."""
        return [baseline for baseline, others in self.pairings.items() if others]

    @property
    def tested(self) -> list[str]:
        """The names of the systems under test, which are all those that are not baselines."""
        baselines = self.baselines
        return [name for name in self.names if name not in baselines]

    @property
    def models(self) -> list[str]:
        """The names of the models, which all the systems share."""
        return [model.name for model in self.runs[self.names[0]].plan.models]

    @property
    def is_approximate(self) -> bool:
        return bool(self.table["approximate"].any())

    @property
    def overall(self) -> pd.DataFrame:
        """The table of scores over all trials, with a row for each system."""
        return self.rows("all").reset_index(drop=True)

    @property
    def estimate_sources(self) -> list[str]:
        """The sources of the systems' human estimates. The list is empty if no system has one."""
        return [source for source in self.table["estimate_source"].unique() if source]

    @cached_property
    def published(self) -> pd.DataFrame:
        """The study's scores for clean speech and the VoicePrivacy anonymizers B2 to B5.

        The table is empty unless the compared systems took the same test as the study's.
        """
        return published_scores([run.plan for run in self.runs.values()], self.metric)

    @property
    def divided_levels(self) -> list[str]:
        """The ways of grouping trials, such as by talker, that give more than one group."""
        n_groups = self.table.groupby("level", sort=False)["group"].nunique()
        return list(n_groups.index[n_groups > 1])

    @property
    def measures(self) -> list[str]:
        """The names of the user's own columns, added with `--join`, that hold numbers."""
        own = self.overall[list(self.joined)]
        return list(own.select_dtypes("number").dropna(axis=1, how="all"))

    def rows(self, level: str) -> pd.DataFrame:
        return self.table[self.table["level"] == level]

    def groups(self, level: str) -> pd.DataFrame:
        """A row for each group of trials in one grouping, such as each feature, in display order.

        Confusions are ordered by `loss`: first each system's worst, then each one's second worst,
        and so on. A confusion's row is that of the system which ranks it highest.
        """
        rows = self.rows(level)
        if level != "confusions":
            return rows.drop_duplicates("group")
        rows = rows.assign(loss=rows["loss"].where(rows["system"].isin(self.tested)))
        place = rows.groupby("system")["loss"].rank(method="first", ascending=False)
        keys = pd.DataFrame({"lost": rows["loss"] > 0, "place": -place, "loss": rows["loss"]})
        order = keys.sort_values(list(keys), ascending=False).index
        return rows.loc[order].drop_duplicates("group")


def parse_levels(by: str | Sequence[str]) -> list[str]:
    """Check the groupings that `--by` names, in any letter case, and return each once."""
    names = [by] if isinstance(by, str) else by
    levels = [str(name).lower().replace("-", "_") for name in names]
    for level in levels:
        if level not in LEVELS:
            raise DaltError(f"Cannot group by {level!r}. Choose from {', '.join(LEVELS)}.")
    return list(dict.fromkeys(levels))


def _totals(run: Run, metric: Metric, tally: pd.DataFrame) -> pd.DataFrame:
    """Sum a run's answers for each word pair, within each model and each group of trials."""
    levels = [level for level in TRIAL_LEVELS if (tally[level] != UNKNOWN).any()]
    by_trials = groups.trial_totals(run, metric, tally[levels])
    return pd.concat([by_trials, groups.model_totals(run, metric)])


def _differences(
    totals: pd.DataFrame,
    baseline_totals: pd.DataFrame,
    scores: pd.DataFrame,
    baseline_scores: pd.DataFrame,
    metric: Metric,
) -> pd.DataFrame:
    """A system's score minus its baseline's, with an interval, for each group of trials.

    A group is left out unless both systems have the same word pairs in it.
    """
    own_pairs, baseline_pairs = groups.ratio(totals), groups.ratio(baseline_totals)
    own_pairs, baseline_pairs = own_pairs.align(baseline_pairs, join="inner")
    counts = (own_pairs != baseline_pairs).groupby(GROUP).agg(["size", "sum"])
    own, theirs = scores.loc[counts.index], baseline_scores.loc[counts.index]
    is_paired = (counts["size"] == own["n_pairs"]) & (counts["size"] == theirs["n_pairs"])

    is_voting = metric != Metric.LOG_LIKELIHOOD_RATIO
    baseline_groups = dict(groups.large_groups(baseline_totals))
    intervals = {}
    for group, pairs in groups.large_groups(totals):
        if is_paired.get(group, False):
            interval = bootstrap.difference(pairs, baseline_groups[group], is_voting=is_voting)
            detectable = bootstrap.smallest_detectable(interval, pairs, is_voting=is_voting)
            intervals[group] = (interval.low, interval.high, detectable)
    unknown = (float("nan"),) * 3
    table = pd.DataFrame(
        [intervals.get(group, unknown) for group in counts.index],
        index=counts.index,
        columns=["low", "high", "smallest_detectable"],
    )
    table["difference"] = own["score"] - theirs["score"]
    table["n_pairs_differing"] = counts["sum"].astype(float)
    if totals is baseline_totals:
        table["smallest_detectable"] = float("nan")
    return table.loc[is_paired, DIFFERENCES]


def _model_errors(run: Run) -> pd.DataFrame:
    """A table of each model's short name, unanswered trials and share of wrong answers."""
    vote = run.answers["vote"]
    kinds = pd.DataFrame({"unanswered": vote == 0, "given": vote != 0, "wrong": vote < 0})
    counts = kinds.groupby(run.answers["model"].rename("group")).sum()
    errors = pd.DataFrame(
        {
            "label": short_names(counts.index),
            "n_unanswered": counts["unanswered"],
            "share_wrong": counts["wrong"] / counts["given"],
        }
    )
    return pd.concat({MODEL: errors}, names=["level"])
