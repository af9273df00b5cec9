"""Systems side by side, with paired differences from the first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from dalt_eval.base.arguments import forgiving
from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import DaltError, attributed
from dalt_eval.report import latex, tables
from dalt_eval.report.joining import join_columns
from dalt_eval.scores.breakdown import Breakdown
from dalt_eval.scores.comparable import Systems, align, listed, load_systems, own_name
from dalt_eval.scores.mapping import HumanMapping
from dalt_eval.scores.result import Result, summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Breakdown):
    """Its `results` are on the trials and models that were compared."""

    warnings: tuple[str, ...] = ()  # what must be said wherever the numbers go

    def __repr__(self) -> str:
        overall = tables.overall_table(self).to_string(index=False)
        return "\n".join([tables.describe(self), overall, *self.warnings])

    @property
    def notes(self) -> list[str]:
        return attributed({result.name: result.notes for result in self.results})

    @property
    def signatures(self) -> list[str]:
        return attributed({result.name: [result.signature] for result in self.results})

    def plot(self, figure: str = "scores", path: Path | str | None = None) -> "Figure":
        """A figure of the report by its name, also saved if `path` ends in .pdf, .svg or .png."""
        from dalt_eval.scores.figures import draw

        return draw(self, figure, path)

    def to_markdown(self, by: str | Sequence[str] | None = None) -> str:
        return tables.to_markdown(self, by)

    def to_latex(self, by: str | Sequence[str] | None = None, *, label: str = "dalt") -> str:
        r"""Refer to the table as `\ref{tab:<label>}`."""
        return latex.to_latex(self, by, label)


@forgiving
def compare(
    systems: Systems,
    *,
    names: str | Sequence[str] | None = None,
    models: str | Sequence[str] | None = None,
    metric: Metric | str | None = None,
    mapping: HumanMapping | Path | str | None = None,
    shared: bool = False,
    join: pd.DataFrame | Path | str | None = None,
) -> Comparison:
    """Compare stores, runs or results, in a list or by name. The first is the baseline.

    Systems that were not tested alike are refused, or with `shared` compared on the trials and
    models that all have. Results keep their metric; otherwise the default is hard voting.
    `join` is a table of one's own, with the column `system`.
    """
    systems, names = listed(systems, names)
    given = [system for system in systems if isinstance(system, Result)]
    metrics = {result.metric for result in given} if metric is None else {Metric(metric)}
    if len(metrics) > 1:
        raise DaltError(f"These results mix {' and '.join(sorted(metrics))}. Choose a `metric`.")
    metric = metrics.pop() if metrics else Metric.HARD_VOTING
    mapping = mapping or next((r.own_mapping for r in given if r.own_mapping), None)

    runs, warnings = align(load_systems(systems, names, models), shared=shared)
    found = Comparison.of([summarise(run, metric, mapping) for run in runs])
    found = replace(found, warnings=tuple(warnings))
    if join is None:
        return found
    own_names = dict(zip(found.names, map(own_name, systems), strict=True))
    table, notes = join_columns(found.table, join, own_names)
    results = tuple(replace(r, notes=(*r.notes, *notes.get(r.name, ()))) for r in found.results)
    joined = tuple(table.columns.difference(found.table.columns, sort=False))
    return replace(found, table=table, results=results, joined=joined)
