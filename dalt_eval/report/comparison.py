"""Systems side by side, with each one's paired difference from its baseline."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from dalt_eval.base.arguments import user_facing
from dalt_eval.base.choices import Metric, Missing
from dalt_eval.base.errors import DaltError, attributed
from dalt_eval.report import latex, tables
from dalt_eval.report.joining import join_columns
from dalt_eval.scores.breakdown import Breakdown
from dalt_eval.scores.comparable import align
from dalt_eval.scores.loading import Systems, find_systems
from dalt_eval.scores.mapping import HumanMapping
from dalt_eval.scores.result import Result, coverage_note, summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JSON_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Breakdown):
    """Several systems' scores side by side, with the notes and warnings that go with them."""

    # Each system's result covers only the trials and models that were compared.
    results: tuple[Result, ...] = ()
    # A comparison's warnings are repeated in every output that holds its numbers.
    warnings: tuple[str, ...] = ()

    def __repr__(self) -> str:
        overall = tables.overall_table(self).to_string(index=False)
        return "\n".join([tables.describe(self), overall, *tables.footnotes(self), *self.warnings])

    @property
    def notes(self) -> list[str]:
        """The notes on the compared systems, each once, headed by the systems that it concerns."""
        return attributed({result.name: result.notes for result in self.results})

    @property
    def main_notes(self) -> list[str]:
        """The notes on the compared systems that belong in a short summary.

        The count of trials heard is omitted, since the findings give it. So is the reason for
        having no human estimate, unless another system has one or the user gave a mapping.
        """
        notes = {}
        for result in self.results:
            plan, omitted = result.run.plan, []
            if plan.settings.missing != Missing.SKIP:
                omitted.append(coverage_note(plan))
            if not (self.estimate_sources or result.own_mapping):
                omitted.append(result.estimator.note)
            notes[result.name] = [n for n in result.notes if n not in (*omitted, *self.warnings)]
        return attributed(notes)

    @property
    def signatures(self) -> list[str]:
        return attributed({result.name: [result.signature] for result in self.results})

    def plot(self, figure: str | None = None, path: Path | str | None = None) -> "Figure":
        """Draw a figure by its name, and save it if `path` ends in .pdf, .svg or .png.

        The default is the first that applies of: a joined column, curves, baselines and scores.
        """
        from dalt_eval.scores.figures import default_figure, draw

        return draw(self, figure or default_figure(self), path)

    def to_markdown(self, by: str | Sequence[str] | None = None) -> str:
        return tables.to_markdown(
            self, by, warnings=self.warnings, notes=self.notes, signatures=self.signatures
        )

    def to_latex(
        self, by: str | Sequence[str] | None = None, *, label: str = "dalt", intervals: bool = True
    ) -> str:
        r"""A table for a paper, which the text can refer to as `\ref{tab:<label>}`."""
        return latex.to_latex(
            self,
            by,
            label=label,
            intervals=intervals,
            warnings=self.warnings,
            comments=[*self.notes, *self.signatures],
        )

    def to_json(self) -> str:
        systems = [
            {"system": r.name, "score": score, "signature": r.signature, "notes": r.notes}
            for r, score in zip(self.results, self.overall["score"], strict=True)
        ]
        document = {
            "version": JSON_VERSION,
            "baseline": self.names[0],
            "metric": self.metric,
            "approximate": self.is_approximate,
            "warnings": self.warnings,
            "systems": systems,
            "published": _records(self.published),
            "rows": _records(self.table.drop(columns=["metric", "signature"])),
        }
        return json.dumps(document, indent=2, allow_nan=False)


@user_facing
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
    """Compare stores, runs, results or sweeps, given as a list or as a dict by name.

    The first system is the baseline. In noise, the first system at each SNR is that SNR's baseline.
    Systems that were not tested alike are refused, unless `shared` is set: then they are compared
    on the trials and models that all have. Results keep their own metric and mapping; otherwise the
    default is hard voting. `join` is a table of your own measures, with a column `system`.
    """
    named = find_systems(systems, names)
    given = [system.source for system in named if isinstance(system.source, Result)]
    metric = _common_metric(given) if metric is None else Metric(metric)
    mapping = mapping or next((r.own_mapping for r in given if r.own_mapping), None)

    runs, warnings = align([system.load(models) for system in named], shared=shared)
    results = tuple(summarise(run, metric, mapping) for run in runs)
    found = Comparison.of(runs, metric, [result.estimator for result in results])
    table = found.table.copy()
    signatures = table["system"].map({result.name: result.signature for result in results})
    table.insert(table.columns.get_loc("approximate") + 1, "signature", signatures)
    found = replace(found, table=table, results=results, warnings=(*warnings, *_unpaired(found)))
    if join is None:
        return found

    own_names = {system.name: system.own_name for system in named}
    with_own_columns, notes = join_columns(table, join, own_names)
    return replace(
        found,
        table=with_own_columns,
        joined=tuple(with_own_columns.columns.difference(table.columns, sort=False)),
        results=tuple(replace(r, notes=(*r.notes, *notes.get(r.name, ()))) for r in results),
    )


def _common_metric(results: Sequence[Result]) -> Metric:
    metrics = {result.metric for result in results}
    if len(metrics) > 1:
        raise DaltError(f"These results mix {' and '.join(sorted(metrics))}. Choose a `metric`.")
    return metrics.pop() if metrics else Metric.HARD_VOTING


def _unpaired(found: Breakdown) -> list[str]:
    """Warn of systems that have no baseline, as no other has the same noise or setting."""
    alone = [name for name, others in found.pairings.items() if not others]
    if len(found.names) == 1 or not alone:
        return []
    if not found.baselines:
        return [
            "Not paired: each of these systems was tested in a different noise, SNR or setting."
        ]
    return [f"Not paired, as no other system has the same noise and setting: {', '.join(alone)}."]


def _records(table: pd.DataFrame) -> list[dict]:
    """A table's rows for JSON, with null in place of NaN."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
