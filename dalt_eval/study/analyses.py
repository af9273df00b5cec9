"""The study's comparisons of the models with the listeners."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from dalt_eval.base.choices import CarrierPhrase, Metric
from dalt_eval.stats.regression import (
    Regression,
    ResidualTests,
    left_out_rmse,
    regress,
    residual_tests,
)
from dalt_eval.stats.williams import compare_predictors
from dalt_eval.study.joining import Study
from dalt_eval.study.layout import ITEM_COLUMNS

DEFAULT_GROUPING = ("condition", "feature")

type AsrMeasure = tuple[Metric, CarrierPhrase]


@dataclass(frozen=True)
class Correlation:
    # The regression's points have an ASR score, a listeners' score and a residual each.
    points: pd.DataFrame
    line: Regression
    # The cross-validated error leaves out each condition in turn, and needs three conditions.
    rmse_left_out: float | None
    # The tests of the residuals are None if the residuals are all of one size.
    tests: ResidualTests | None

    def summary(self) -> pd.DataFrame:
        """The regression and its tests as one row, with empty cells where they are undefined."""
        tests = asdict(self.tests) if self.tests else dict.fromkeys(ResidualTests.__annotations__)
        return pd.DataFrame([asdict(self.line) | {"rmse_left_out": self.rmse_left_out} | tests])


def correlate(points: pd.DataFrame) -> Correlation:
    """Regress the listeners' score on the models', from `Study.points`."""
    x, y = points["asr"], points["human"]
    line = regress(x, y)
    points = points.assign(residual=y - line.predict(x))
    left_out = left_out_rmse(x, y, points["condition"]) if "condition" in points else None
    return Correlation(points, line, left_out, residual_tests(x, points["residual"]))


def compare_correlations(
    study: Study, a: AsrMeasure, b: AsrMeasure, by: Sequence[str] = ITEM_COLUMNS
) -> pd.DataFrame:
    """Test which of two ASR scores follows the listeners more closely, by Williams' t."""
    metric_a, carrier_a = a
    metric_b, carrier_b = b
    first = study.only(carrier_a).points(metric_a, by)
    second = study.only(carrier_b).points(metric_b, by)
    test = compare_predictors(first["human"], first["asr"], second["asr"])
    names = {"a": f"{metric_a} {carrier_a}", "b": f"{metric_b} {carrier_b}"}
    return pd.DataFrame([names | asdict(test)])
