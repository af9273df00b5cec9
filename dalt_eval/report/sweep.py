"""One system at several values of a setting, as a table and a curve."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from dalt_eval.base.files import write_csv
from dalt_eval.scores.result import Result, is_approximate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = {"ASR_score": "score", "ASR_low": "low", "ASR_high": "high"}
KEPT = ["system", "estimated_human_intelligibility", "estimate_low", "estimate_high", "signature"]


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    setting: str
    values: tuple[str, ...]
    results: tuple[Result, ...]

    def __repr__(self) -> str:
        return self.table[["value", *COLUMNS.values()]].to_string(index=False, float_format="%.3f")

    @property
    def table(self) -> pd.DataFrame:
        """A row for each value, which is a number if all are."""
        overall = pd.concat([result.estimates[:1] for result in self.results], ignore_index=True)
        table = overall[[*COLUMNS, *KEPT]].rename(columns=COLUMNS)
        numbers = pd.to_numeric(pd.Series(self.values), errors="coerce")
        table.insert(0, "value", numbers if (numbers.abs() < float("inf")).all() else self.values)
        return table

    def plot(self, path: Path | str | None = None) -> "Figure":
        """The curve with its intervals, also saved if `path` ends in .pdf, .svg or .png."""
        from dalt_eval.plots import report
        from dalt_eval.scores.figures import SCALES

        table, first = self.table, self.results[0]
        label = SCALES[first.metric] + " (approximate)" * is_approximate(first.run.plan)
        scores = table[list(COLUMNS.values())]
        figure = report.curve_figure(table["value"].tolist(), scores, self.setting, label)
        if path:
            report.save(figure, Path(path))
        return figure

    def write(self, table: Path, figure: Path) -> None:
        write_csv(table, self.table)
        self.plot(figure)
