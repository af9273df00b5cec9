"""Systems side by side, with paired differences from the first."""

from collections import abc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.report.comparable import Systems, align, load_systems
from dalt_eval.scores.mapping import read_mapping
from dalt_eval.scores.result import Result, is_approximate, summarise
from dalt_eval.stats import bootstrap, voting

LEVELS = ("all", "test_type", "feature", "gender", "consonants")
UNKNOWN = "unknown"
ESTIMATES = ["estimated_human_intelligibility", "estimate_low", "estimate_high", "estimate_note"]


@dataclass(frozen=True, eq=False)
class Comparison:
    """`table` has a row for each system and group, a system's overall row first.

    Its `low` and `high` bound the `difference` from the baseline, which is the first system.
    """

    table: pd.DataFrame
    results: tuple[Result, ...]  # on the trials and models that were compared
    trials: pd.DataFrame  # by `item`: its words, and its group at each level
    warnings: tuple[str, ...]  # what must be said wherever the numbers go

    @property
    def overall(self) -> pd.DataFrame:
        """A row for each system."""
        return self.table[self.table["level"] == "all"].reset_index(drop=True)

    @property
    def names(self) -> list[str]:
        return [result.name for result in self.results]

    @property
    def metric(self) -> Metric:
        return self.results[0].metric

    @property
    def is_approximate(self) -> bool:
        return bool(self.table["approximate"].any())

    @property
    def notes(self) -> list[str]:
        return self._attributed([result.notes for result in self.results])

    @property
    def signatures(self) -> list[str]:
        return self._attributed([[result.signature] for result in self.results])

    def _attributed(self, texts: Sequence[Sequence[str]]) -> list[str]:
        """Each text once, after the names of its systems unless it is true of all."""
        owners: dict[str, list[str]] = {}
        for name, own in zip(self.names, texts, strict=True):
            for text in own:
                owners.setdefault(text, []).append(name)
        return [
            text if names == self.names else f"{', '.join(names)}: {text}"
            for text, names in owners.items()
        ]


def compare(
    systems: Systems,
    *,
    names: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    metric: Metric | str | None = None,
    mapping: Path | str | None = None,
    shared: bool = False,
) -> Comparison:
    """Compare stores, runs or results, in a list or by name. The first is the baseline.

    Systems that were not tested alike are refused, or with `shared` compared on the trials and
    models that all have. Results keep their metric; otherwise the default is hard voting.
    """
    if isinstance(systems, abc.Mapping):
        names, systems = names or list(systems), systems.values()
    systems = [systems] if isinstance(systems, Path | str | Run | Result) else list(systems)
    given = [system for system in systems if isinstance(system, Result)]
    metrics = {Metric(metric)} if metric else {result.metric for result in given}
    if len(metrics) > 1:
        raise DaltError(f"These results mix {' and '.join(sorted(metrics))}. Choose a `metric`.")
    metric = metrics.pop() if metrics else Metric.HARD_VOTING
    lines = read_mapping(Path(mapping)) if mapping else next((r.mapping for r in given), None)

    models = [models] if isinstance(models, str) else models or ()
    runs, warnings = align(load_systems(systems, names or (), models), shared=shared)
    results = []
    for run in runs:
        results.append(summarise(run, metric, lines))
        lines = lines or results[-1].mapping  # one that had to be fitted is fitted once
    if any(is_approximate(run.plan) for run in runs):
        warnings.append("Approximate: Whisper answered on the fast path (--fast).")
    trials = _label_trials(runs)
    totals = [dict(_pair_totals(run, trials, metric)) for run in runs]
    table = pd.concat(
        [_table(r, own, totals[0], results[0].name) for r, own in zip(results, totals, strict=True)]
    )
    return Comparison(table.reset_index(drop=True), tuple(results), trials, tuple(warnings))


def _label_trials(runs: Sequence[Run]) -> pd.DataFrame:
    """One design may know a talker's gender or a word's consonant where another does not."""
    columns = ["target", "alternative", "pair", "feature", "location", "talker", "gender"]
    columns += ["target_consonant", "alternative_consonant"]
    rows = pd.concat(run.answers.drop_duplicates("item").set_index("item")[columns] for run in runs)
    trials = rows.mask(rows == "").groupby("item").first().fillna("")
    sides = zip(trials["target_consonant"], trials["alternative_consonant"], strict=True)
    return trials.assign(
        all="all",
        test_type=trials["location"],
        gender=trials["gender"].replace("", UNKNOWN),
        consonants=["/".join(sorted(two)) if all(two) else UNKNOWN for two in sides],
    )


type _Totals = dict[tuple[str, str], pd.DataFrame]  # by level and group


def _pair_totals(
    run: Run, trials: pd.DataFrame, metric: Metric
) -> Iterator[tuple[tuple[str, str], pd.DataFrame]]:
    terms = voting.terms(run.answers, metric).groupby(run.answers["item"]).sum().assign(n_trials=1)
    for level in LEVELS:
        if (trials[level] != UNKNOWN).any():
            keys = [trials[level].rename("group"), trials["feature"], trials["pair"]]
            for group, totals in terms.groupby(keys).sum().groupby("group"):
                yield (level, str(group)), totals


def _table(result: Result, own: _Totals, baseline: _Totals, baseline_name: str) -> pd.DataFrame:
    rows = pd.DataFrame(
        {"system": result.name, "level": level, "group": group}
        | _row(totals, baseline[level, group])
        for (level, group), totals in own.items()
    )
    found = result.estimates
    group = found["test_type"].where(found["level"] == "test_type", found["feature"])
    estimates = found.set_index(["level", group])[ESTIMATES]
    rows = rows.join(estimates, on=["level", "group"]).fillna({"estimate_note": ""})
    return rows.assign(
        baseline=baseline_name,
        metric=str(result.metric),
        approximate=is_approximate(result.run.plan),
        signature=result.signature,
    )


def _row(totals: pd.DataFrame, baseline: pd.DataFrame) -> dict[str, Any]:
    n_pairs = len(totals)
    sums, baseline_sums = totals.to_numpy().sum(axis=0), baseline.to_numpy().sum(axis=0)
    score, of_score, of_difference = sums[0] / sums[1], (float("nan"),) * 2, (float("nan"),) * 2
    if n_pairs >= bootstrap.MIN_PAIRS:
        of_score = bootstrap.interval(bootstrap.resampled_scores(totals), n_pairs)
        of_difference = bootstrap.interval(
            bootstrap.resampled_differences(totals, baseline), n_pairs
        )
    return {
        "score": score,
        "difference": score - baseline_sums[0] / baseline_sums[1],
        "low": of_difference[0],
        "high": of_difference[1],
        "score_low": of_score[0],
        "score_high": of_score[1],
        "n_trials": int(sums[2]),
        "n_pairs": n_pairs,
    }
