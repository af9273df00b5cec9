"""Results on the same trials, group by group, against the first of them: the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.scores.phonetics import to_ipa
from dalt_eval.stats import bootstrap, voting
from dalt_eval.stats.intervals import Interval
from dalt_eval.trials.columns import Status

if TYPE_CHECKING:
    from dalt_eval.scores.result import Result

LEVELS = (*map(str, Level), "gender", "talker", "consonants", "confusions")
UNKNOWN = "unknown"
ESTIMATES = ["estimated_human_intelligibility", "estimate_low", "estimate_high", "estimate_note"]
# A group's loss is averaged as if it had this many more trials, in which nothing was lost.
PRIOR_TRIALS = 10

type _Totals = dict[tuple[str, str], pd.DataFrame]  # by level and group


@dataclass(frozen=True, eq=False)
class Breakdown:
    """`table` has a row for each system and group, a system's overall row first.

    Its `low` and `high` bound the `difference` from the baseline.
    """

    results: tuple["Result", ...]
    tallies: dict[str, pd.DataFrame]  # by system; see `_tally`
    table: pd.DataFrame
    joined: tuple[str, ...] = ()  # the columns of `table` that are the user's own

    @classmethod
    def of(cls, results: Sequence["Result"]) -> Self:
        tallies = _tallies([result.run for result in results])
        totals = [_pair_totals(result, tallies[result.name]) for result in results]
        tables = [
            _scores(result.name, own, totals[0])
            .join(_estimates(result), on=["level", "group"])
            .fillna({"estimate_note": ""})
            .assign(
                baseline=results[0].name,
                metric=str(result.metric),
                approximate=result.estimates["approximate"].iloc[0],
                signature=result.signature,
            )
            .join(_losses(tallies[result.name]), on=["level", "group"])
            for result, own in zip(results, totals, strict=True)
        ]
        return cls(tuple(results), tallies, pd.concat(tables, ignore_index=True))

    @property
    def names(self) -> list[str]:
        return [result.name for result in self.results]

    @property
    def tested(self) -> list[str]:
        """The systems whose losses are of interest: all but the baseline, unless it is alone."""
        return self.names[1:] or self.names

    @property
    def metric(self) -> Metric:
        return self.results[0].metric

    @property
    def is_approximate(self) -> bool:
        return bool(self.table["approximate"].any())

    @property
    def overall(self) -> pd.DataFrame:
        """A row for each system."""
        return self.rows("all").reset_index(drop=True)

    @property
    def divided_levels(self) -> list[str]:
        """Those with more than one group."""
        n_groups = self.table.groupby("level", sort=False)["group"].nunique()
        return list(n_groups.index[n_groups > 1])

    @property
    def measures(self) -> list[str]:
        """The joined columns that hold numbers."""
        own = self.overall[list(self.joined)]
        return list(own.select_dtypes("number").dropna(axis=1, how="all"))

    def rows(self, level: str) -> pd.DataFrame:
        return self.table[self.table["level"] == level]

    def groups(self, level: str) -> pd.DataFrame:
        """A row for each group, in the order in which to show them.

        Confusions come by `loss`, each system's worst before any system's second worst, and a
        confusion's row is that of the system which ranks it highest.
        """
        rows = self.rows(level)
        if level != "confusions":
            return rows.drop_duplicates("group")
        rows = rows.assign(loss=rows["loss"].where(rows["system"].isin(self.tested)))
        place = rows.groupby("system")["loss"].rank(method="first", ascending=False)
        keys = pd.DataFrame({"lost": rows["loss"] > 0, "place": -place, "loss": rows["loss"]})
        return rows.loc[keys.sort_values(list(keys), ascending=False).index].drop_duplicates(
            "group"
        )


def parse_levels(by: str | Sequence[str]) -> list[str]:
    """In any letter case, each once."""
    names = [by] if isinstance(by, str) else by
    levels = [str(name).lower().replace("-", "_") for name in names]
    if unknown := [level for level in levels if level not in LEVELS]:
        raise DaltError(f"Cannot group by {unknown[0]!r}. Choose from {', '.join(LEVELS)}.")
    return list(dict.fromkeys(levels))


def _tallies(runs: Sequence[Run]) -> dict[str, pd.DataFrame]:
    # One design may know a talker's gender or a word's consonant where another does not.
    optional = ["talker", "gender", "target_consonant", "alternative_consonant"]
    firsts = [run.answers.drop_duplicates("item").set_index("item").sort_index() for run in runs]
    labels = [trials[optional].mask(trials[optional] == "") for trials in firsts]
    known = pd.concat(labels).groupby("item").first()
    tallies = [
        _tally(trials.assign(**own.fillna(known).fillna("")), run.answers)
        for run, trials, own in zip(runs, firsts, labels, strict=True)
    ]
    baseline = tallies[0] if len(runs) > 1 else tallies[0].assign(share_wrong=0.0)
    return {run.plan.name: _against(own, baseline) for run, own in zip(runs, tallies, strict=True)}


def _tally(trials: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """By `item`: the trial's own columns, its group at each level, and the models' answers."""
    vote = answers["vote"]
    terms = {"n_answers": vote != 0, "n_wrong": vote < 0, "evidence": vote * answers["log_odds"]}
    sums = pd.DataFrame(terms).groupby(answers["item"]).sum()
    spoken, offered = trials["target_consonant"], trials["alternative_consonant"]
    sides = [sorted(two) for two in zip(spoken, offered, strict=True)]
    differs = (spoken != "") & (offered != "") & (spoken != offered)  # not so in a tonal pair
    words = trials["target"] + " → " + trials["alternative"]
    cause = trials["status"].replace(Status.OK, "too short or a tie for every model")
    return trials.join(sums).assign(
        failure=cause.where(sums["n_answers"] == 0),
        share_wrong=sums["n_wrong"] / sums["n_answers"],
        words=words,
        all="all",
        test_type=trials["location"],
        gender=trials["gender"].replace("", UNKNOWN),
        talker=trials["talker"].replace("", UNKNOWN),
        consonants=["/".join(two) if all(two) else UNKNOWN for two in sides],
        consonants_label=["/".join(map(to_ipa, two)) if all(two) else UNKNOWN for two in sides],
        confusions=spoken.where(differs, trials["target"])
        + " heard as "
        + offered.where(differs, trials["alternative"]),
        confusions_label=(spoken.map(to_ipa) + " → " + offered.map(to_ipa)).where(differs, words),
    )


def _against(own: pd.DataFrame, baseline: pd.DataFrame) -> pd.DataFrame:
    """Adds the baseline's `counterpart` of each trial, and the share of answers `lost` against it.

    Systems with voices of their own have only the words in common.
    """
    key = "item" if own.index.equals(baseline.index) else "words"
    baseline = baseline.fillna({"share_wrong": 1})  # a trial without an answer is lost whole
    theirs, keys = baseline.reset_index().groupby(key), own.reset_index()[key].set_axis(own.index)
    return own.assign(
        counterpart=keys.map(theirs["item"].first()),
        lost=own["share_wrong"].fillna(1) - keys.map(theirs["share_wrong"].mean()),
    )


def _pair_totals(result: "Result", tally: pd.DataFrame) -> _Totals:
    answers = result.run.answers
    labels = tally[list(LEVELS)].loc[answers["item"]].set_axis(answers.index)
    return {
        (level, group): totals
        for level in LEVELS
        if (tally[level] != UNKNOWN).any()
        for group, totals in voting.pair_totals(answers, result.metric, labels[level]).items()
    }


def _scores(system: str, own: _Totals, baseline: _Totals) -> pd.DataFrame:
    records = []
    for (level, group), totals in own.items():
        score, theirs = bootstrap.score(totals), baseline.get((level, group))
        is_paired = theirs is not None and theirs.index.equals(totals.index)
        gap = bootstrap.difference(totals, theirs) if is_paired else Interval()
        records.append(
            {"system": system, "level": level, "group": group, "score": score.value}
            | {"difference": gap.value, "low": gap.low, "high": gap.high}
            | {"score_low": score.low, "score_high": score.high}
            | {"n_trials": int(totals["n_trials"].sum()), "n_pairs": len(totals)}
        )
    return pd.DataFrame(records)


def _estimates(result: "Result") -> pd.DataFrame:
    found = result.estimates
    group = found["test_type"].where(found["level"] == "test_type", found["feature"])
    return found.set_index(["level", group.rename("group")])[ESTIMATES]


def _losses(tally: pd.DataFrame) -> pd.DataFrame:
    counts = tally[["n_wrong", "n_answers", "lost"]].assign(n_unanswered=tally["failure"].notna())
    rows = pd.concat(
        counts.assign(
            level=level,
            group=tally[level],
            label=tally.get(f"{level}_label", tally[level]),
            example=tally["words" if level == "confusions" else "pair"],
        )
        for level in LEVELS
    )
    by_words = rows.groupby(["level", "group", "label", "example"])["lost"].sum().reset_index()
    most_lost = by_words.sort_values("lost", ascending=False, kind="stable")
    groups = rows.groupby(["level", "group"])
    sums = groups[list(counts)].sum()
    return (
        most_lost.groupby(["level", "group"])[["label", "example"]]
        .first()
        .assign(
            n_unanswered=sums["n_unanswered"],
            share_wrong=sums["n_wrong"] / sums["n_answers"],
            # Rounded, so that gains and losses which cancel are no loss.
            loss=(sums["lost"] / (groups["lost"].count() + PRIOR_TRIALS)).round(12),
        )
    )
