"""Systems side by side, with paired differences from the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.scores.comparable import Systems, align, load_systems
from dalt_eval.scores.mapping import read_mapping
from dalt_eval.scores.result import Result, is_approximate, summarise
from dalt_eval.stats import bootstrap, voting

LEVELS = (*map(str, Level), "gender", "consonants")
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
    if isinstance(systems, Mapping):
        names, systems = names or list(systems), systems.values()
    systems = [systems] if isinstance(systems, Path | str | Run | Result) else list(systems)
    given = [system for system in systems if isinstance(system, Result)]
    metrics = {Metric(metric)} if metric else {result.metric for result in given}
    if len(metrics) > 1:
        raise DaltError(f"These results mix {' and '.join(sorted(metrics))}. Choose a `metric`.")
    metric = metrics.pop() if metrics else Metric.HARD_VOTING
    lines = read_mapping(Path(mapping)) if mapping else next((r.own_mapping for r in given), None)

    models = [models] if isinstance(models, str) else models or ()
    runs, warnings = align(load_systems(systems, names or (), models), shared=shared)
    results = [summarise(run, metric, lines) for run in runs]
    if any(is_approximate(run.plan) for run in runs):
        warnings.append("Approximate: Whisper answered on the fast path (--fast).")
    trials = _label_trials(runs)
    totals = [_pair_totals(run, trials, metric) for run in runs]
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


def _pair_totals(run: Run, trials: pd.DataFrame, metric: Metric) -> _Totals:
    labels = trials.loc[run.answers["item"]].set_axis(run.answers.index)
    return {
        (level, group): totals
        for level in LEVELS
        if (trials[level] != UNKNOWN).any()
        for group, totals in voting.pair_totals(run.answers, metric, labels[level]).items()
    }


def _table(result: Result, own: _Totals, baseline: _Totals, baseline_name: str) -> pd.DataFrame:
    records = []
    for (level, group), totals in own.items():
        score, gap = bootstrap.score(totals), bootstrap.difference(totals, baseline[level, group])
        records.append(
            {"system": result.name, "level": level, "group": group, "score": score.value}
            | {"difference": gap.value, "low": gap.low, "high": gap.high}
            | {"score_low": score.low, "score_high": score.high}
            | {"n_trials": int(totals["n_trials"].sum()), "n_pairs": len(totals)}
        )
    found = result.estimates
    group = found["test_type"].where(found["level"] == "test_type", found["feature"])
    estimates = found.set_index(["level", group])[ESTIMATES]
    rows = (
        pd.DataFrame(records).join(estimates, on=["level", "group"]).fillna({"estimate_note": ""})
    )
    return rows.assign(
        baseline=baseline_name,
        metric=str(result.metric),
        approximate=is_approximate(result.run.plan),
        signature=result.signature,
    )
