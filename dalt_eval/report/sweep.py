"""One system at several values of a setting, at several SNRs, or both: a table and its curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from dalt_eval.base.files import write_csv
from dalt_eval.scores import series
from dalt_eval.scores.groups import ESTIMATE, SCORES
from dalt_eval.scores.result import Result
from dalt_eval.stats.intervals import with_intervals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ASR_SCORES = ["ASR_score", "ASR_low", "ASR_high"]
TABLE_SCORES = ["score", "low", "high"]


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    # `setting` names the system's setting that was swept. It is empty if only the SNR varies.
    setting: str
    # `values` gives the swept setting's value for each result.
    values: tuple[str, ...]
    results: tuple[Result, ...]

    @classmethod
    def of(cls, results: Sequence[Result]) -> Self:
        """Build a sweep from one command's results, which record their swept values and SNRs."""
        conditions = [result.run.plan.condition for result in results]
        values = tuple(condition.value for condition in conditions)
        return cls(conditions[0].setting, values, tuple(results))

    def __repr__(self) -> str:
        return self.readable().to_string(index=False)

    @property
    def table(self) -> pd.DataFrame:
        """A table of the sweep's scores, with a row for each swept value or SNR.

        A row begins with its `value`, or its `noise` and `snr_db`, or both. The values are numbers
        if all of them can be read as numbers.
        """
        places = series.condition_columns(self._conditions).reset_index(drop=True)
        overall = self._overall.rename(columns=dict(zip(ASR_SCORES, TABLE_SCORES, strict=True)))
        scores = overall[[*TABLE_SCORES, "system", *ESTIMATE, "signature", "estimate_source"]]
        return pd.concat([places.filter(["value", "noise", "snr_db"]), scores], axis=1)

    def readable(self) -> pd.DataFrame:
        """The sweep's scores as text for a terminal, with each interval beside its score."""
        rows, columns = self.table, []
        if self.setting:
            columns.append(pd.Series(self.values, name=self.setting))
        if "snr_db" in rows:
            columns.append(rows["snr_db"].map("{:zg} dB".format).rename("SNR"))
        columns.append(with_intervals(rows[TABLE_SCORES], sign=" ").rename("ASR score"))
        if rows["estimate_source"].any():
            columns.append(with_intervals(rows[ESTIMATE]).rename("human estimate"))
        return pd.concat(columns, axis=1)

    def plot(self, path: Path | str | None = None) -> "Figure":
        """Plot the sweep's scores with their intervals, and save the figure if given a path.

        The path ends in .pdf, .svg or .png.
        """
        from dalt_eval.plots.report import save
        from dalt_eval.scores.figures import curves

        overall = self._overall.rename(columns=dict(zip(ASR_SCORES, SCORES, strict=True)))
        figure = curves(overall, self._conditions)
        if path:
            save(figure, Path(path))
        return figure

    def write(self, table: Path, figure: Path) -> None:
        write_csv(table, self.table)
        self.plot(figure)

    @property
    def _conditions(self) -> series.ConditionsBySystem:
        return {result.name: result.run.plan.condition for result in self.results}

    @property
    def _overall(self) -> pd.DataFrame:
        return pd.concat([result.estimates[:1] for result in self.results], ignore_index=True)
