"""Mappings: regressions from an ASR score to human intelligibility, and the runs they hold for."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from dalt_eval.base.choices import CarrierPhrase, Level, Metric, Scoring
from dalt_eval.base.ensembles import contract, short_names
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import write_text
from dalt_eval.base.records import Record, read_record
from dalt_eval.stats.bootstrap import t_quantile
from dalt_eval.stats.intervals import Interval
from dalt_eval.stats.regression import left_out_rmse, regress
from dalt_eval.trials.design import english_pairs

FORMAT_VERSION = 2  # a mapping file of version 1 lacks `median_rmse`, `fast` and `snr_db`
# A regression gives no estimate for a score more than this far below those it was fitted on.
MAX_BELOW_RANGE = 0.2
MAX_MAPPING_BYTES = 2**20
# Under this signal-to-noise ratio, ordinary ASR models lose far more than listeners do.
MIN_SNR_DB = 20.0
# A run counts as noisy if this share of its recordings are noisy, and not just a few.
NOISIEST_SHARE = 1 / 3

type Pair = tuple[str, str]


class Line(Record):
    """One regression of listeners' scores on ASR scores."""

    slope: float
    intercept: float
    # The regression was fitted on ASR scores from the lowest to the highest.
    lowest_score: float
    highest_score: float
    n_points: int = Field(ge=3)
    # The left-out error is that of predicting each condition from the others.
    left_out_rmse: float = Field(ge=0)
    # The median error is over all ensembles of as many of the study's models.
    median_rmse: float | None = Field(None, ge=0)

    @classmethod
    def fit(cls, points: pd.DataFrame, median_rmse: float | None) -> "Line":
        """Fit a regression to the columns `asr`, `human` and `condition`."""
        x, y = points["asr"], points["human"]
        fit, error = regress(x, y), left_out_rmse(x, y, points["condition"])
        if error is None:
            raise DaltError(
                "The regression's error cannot be estimated, because all conditions but one have "
                "the same ASR score. Add a condition."
            )
        return cls(
            slope=fit.slope,
            intercept=fit.intercept,
            lowest_score=x.min(),
            highest_score=x.max(),
            n_points=fit.n,
            left_out_rmse=error,
            median_rmse=median_rmse,
        )

    @property
    def error(self) -> float:
        """The RMS error to expect: at least the median ensemble's, as a lower one may be luck."""
        return max(self.left_out_rmse, self.median_rmse or 0)

    def estimate(self, score: float, low: float, high: float) -> tuple[Interval, str]:
        """The human estimate, and a note. The score's error and the fit's add as independent."""
        # A log-likelihood ratio can exceed 1, so the margin below the fitted scores grows with
        # them.
        if score < self.lowest_score - MAX_BELOW_RANGE * max(self.highest_score, 1):
            return Interval(), "far below the fitted range"
        value = self.slope * score + self.intercept
        line_error = t_quantile(self.n_points - 2) * self.error
        down, up = (score - low, high - score) if self.slope >= 0 else (high - score, score - low)
        is_inside = self.lowest_score <= score <= self.highest_score
        low = value - math.hypot(self.slope * down, line_error)
        high = value + math.hypot(self.slope * up, line_error)
        note = "" if is_inside else "outside the fitted range"
        return Interval(*np.clip([value, low, high], -1, 1).tolist()), note


class Conditions(Record):
    """The settings, words and noise of a run, or those that a mapping was fitted on."""

    models: tuple[str, ...] = Field(min_length=1)
    metric: Metric
    scoring: Scoring = Scoring.PUBLISHED
    carrier_phrase: CarrierPhrase = CarrierPhrase.WITHOUT
    language: str = "en"
    pairs: Literal["english-dalt"] | tuple[Pair, ...] = "english-dalt"
    fast: bool = False
    # For a mapping, the SNR is the lowest that it holds for. For a run, it is the measured one.
    snr_db: float = MIN_SNR_DB

    @property
    def is_english_dalt(self) -> bool:
        return self.language == "en" and unordered(self.pairs) == unordered("english-dalt")

    def options(self) -> list[str]:
        """The options for these conditions that `take-the-test` and `dalt fit-mapping` share."""
        options = ["--models", *contract(self.models)]
        if self.scoring != Scoring.PUBLISHED:
            options += ["--scoring", self.scoring]
        if self.metric != Metric.HARD_VOTING:
            options += ["--metric", self.metric]
        if self.language != "en":
            options += ["--language", self.language]
        if self.fast:
            options.append("--fast")
        return options

    def objections(self, run: "Conditions") -> dict[str, str]:
        """What a mapping needs and a run lacks, by field. The hardest to change come first."""
        needs = {}
        if run.language != self.language:
            needs["language"] = f"the language {self.language}"
        if run.snr_db < self.snr_db:
            needs["snr_db"] = (
                f"speech at least {self.snr_db:.0f} dB above the noise, and a third of these "
                f"recordings are at {math.floor(run.snr_db)} dB or less"
            )
        if unordered(run.pairs) != unordered(self.pairs):
            is_dalt = self.is_english_dalt
            needs["pairs"] = "the 96 English DALT pairs" if is_dalt else "its own word pairs"
        if set(run.models) != set(self.models):
            needs["models"] = ", ".join(short_names(self.models))
        if run.scoring != self.scoring:
            needs["scoring"] = f"the {self.scoring} rule"
        if run.carrier_phrase != self.carrier_phrase:
            needs["carrier_phrase"] = f"trials {self.carrier_phrase} a carrier phrase"
        if run.metric != self.metric:
            needs["metric"] = str(self.metric)
        # With a voting metric, a run that differs in --fast only gets a wider interval.
        if run.fast != self.fast and run.metric == Metric.LOG_LIKELIHOOD_RATIO:
            needs["fast"] = "runs with --fast" if self.fast else "runs without --fast"
        return needs


class HumanMapping(Record):
    """A regression for each level of the results, as a mapping file holds them."""

    format: Literal["dalt-mapping"] = "dalt-mapping"
    version: int = Field(default=FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    name: str
    # The source names the listening test that the mapping was fitted on.
    source: str
    holds_for: Conditions
    lines: dict[Level, Line] = Field(min_length=1)


def run_snr_db(trials: pd.DataFrame) -> float:
    """The SNR that the noisiest third of the recordings reach at most; NaN if none was measured."""
    column = "masking_snr_db" if has_masking_measure(trials) else "snr_db"
    return float(trials.drop_duplicates("recording")[column].quantile(NOISIEST_SHARE))


def has_masking_measure(trials: pd.DataFrame) -> bool:
    """Whether a run has today's measure of masking. That of 0.2.0 missed background voices."""
    return bool(trials["masking_snr_db"].notna().any())


def read_mapping(path: Path) -> HumanMapping:
    advice = "Write one with `dalt fit-mapping`."
    return read_record(path, HumanMapping, "mapping", advice, MAX_MAPPING_BYTES)


def write_mapping(path: Path, mapping: HumanMapping) -> None:
    write_text(path, mapping.model_dump_json(indent=2) + "\n")


def unordered(pairs: str | Iterable[Pair]) -> set[Pair]:
    """Each pair once, in lower case and alphabetical order. A string means the English DALT."""
    if isinstance(pairs, str):
        return unordered(english_pairs()[["word_a", "word_b"]].to_numpy().tolist())
    lower_case = [(first.lower(), second.lower()) for first, second in pairs]
    return {(min(pair), max(pair)) for pair in lower_case}
