"""Mappings: lines from an ASR score to human intelligibility, and what they hold for."""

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

FORMAT_VERSION = 2  # 1 lacks `median_rmse`, `fast` and `snr_db`
MAX_BELOW_RANGE = 0.2  # a line says nothing about chance: the published one maps it to 0.25
MAX_MAPPING_BYTES = 2**20
MIN_SNR_DB = 20.0  # under it, the models fall away from listeners: see docs/human-estimate.md
NOISIEST_SHARE = 1 / 3  # so that a few poor microphones do not make a whole run noisy

type Pair = tuple[str, str]


class Line(Record):
    slope: float
    intercept: float
    lowest_score: float  # the range of ASR scores that it was fitted on
    highest_score: float
    n_points: int = Field(ge=3)
    left_out_rmse: float = Field(ge=0)  # with each condition left out in turn
    median_rmse: float | None = Field(None, ge=0)  # the same for the study's ensembles of this size

    @classmethod
    def fit(cls, points: pd.DataFrame, median_rmse: float | None) -> "Line":
        """From the columns `asr`, `human` and `condition`."""
        x, y = points["asr"], points["human"]
        fit, error = regress(x, y), left_out_rmse(x, y, points["condition"])
        if error is None:
            raise DaltError("The line has no error: all conditions but one have one ASR score.")
        span = {"lowest_score": x.min(), "highest_score": x.max(), "n_points": fit.n}
        line = {"slope": fit.slope, "intercept": fit.intercept}
        return cls.model_validate(
            line | span | {"left_out_rmse": error, "median_rmse": median_rmse}
        )

    @property
    def error(self) -> float:
        """Six conditions cannot tell a good ensemble from a lucky one, so luck does not count."""
        return max(self.left_out_rmse, self.median_rmse or 0)

    def estimate(self, score: float, low: float, high: float) -> tuple[Interval, str]:
        """The human estimate, and a note. The score's error and the line's add as independent."""
        # A log-likelihood ratio is not on the scale of 0 to 1, so the allowance grows with it.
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
    """What a mapping was fitted on, or what a run was."""

    models: tuple[str, ...] = Field(min_length=1)
    metric: Metric
    scoring: Scoring = Scoring.PUBLISHED
    carrier_phrase: CarrierPhrase = CarrierPhrase.WITHOUT
    language: str = "en"
    pairs: Literal["english-dalt"] | tuple[Pair, ...] = "english-dalt"
    fast: bool = False
    snr_db: float = MIN_SNR_DB  # a mapping's lowest; a run's `run_snr_db`

    @property
    def is_english_dalt(self) -> bool:
        return self.language == "en" and unordered(self.pairs) == unordered("english-dalt")

    def options(self) -> list[str]:
        """As both `take-the-test` and `dalt fit-mapping` take them; so without the carrier."""
        options = ["--models", *contract(self.models)]
        options += ["--scoring", self.scoring] * (self.scoring != Scoring.PUBLISHED)
        options += ["--metric", self.metric] * (self.metric != Metric.HARD_VOTING)
        options += ["--language", self.language] * (self.language != "en")
        return options + ["--fast"] * self.fast

    def objections(self, run: "Conditions") -> dict[str, str]:
        """What a mapping needs and a run lacks, by field. The hardest to change come first."""
        pairs = "the 96 English DALT pairs" if self.is_english_dalt else "its own word pairs"
        noise = (
            f"speech at least {self.snr_db:.0f} dB above the noise, and a third of these "
            f"recordings are at {math.floor(run.snr_db)} dB or less"
        )
        needs = {
            "language": run.language != self.language and f"the language {self.language}",
            "snr_db": run.snr_db < self.snr_db and noise,
            "pairs": unordered(run.pairs) != unordered(self.pairs) and pairs,
            "models": set(run.models) != set(self.models) and ", ".join(short_names(self.models)),
            "scoring": run.scoring != self.scoring and f"the {self.scoring} rule",
            "carrier_phrase": run.carrier_phrase != self.carrier_phrase
            and f"trials {self.carrier_phrase} a carrier phrase",
            "metric": run.metric != self.metric and f"{self.metric}",
            # Other metrics are bounded, so the estimate is widened instead.
            "fast": run.fast != self.fast
            and run.metric == Metric.LOG_LIKELIHOOD_RATIO
            and f"runs {'with' if self.fast else 'without'} --fast",
        }
        return {field: wording for field, wording in needs.items() if wording}


class HumanMapping(Record):
    format: Literal["dalt-mapping"] = "dalt-mapping"
    version: int = Field(default=FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    name: str
    source: str  # the data behind it
    holds_for: Conditions
    lines: dict[Level, Line] = Field(min_length=1)


def run_snr_db(trials: pd.DataFrame) -> float:
    """The SNR that the noisiest third of the recordings reach at most; NaN if none was measured."""
    return float(trials.drop_duplicates("recording")["snr_db"].quantile(NOISIEST_SHARE))


def read_mapping(path: Path) -> HumanMapping:
    advice = "Write one with `dalt fit-mapping`."
    return read_record(path, HumanMapping, "mapping", advice, MAX_MAPPING_BYTES)


def write_mapping(path: Path, mapping: HumanMapping) -> None:
    write_text(path, mapping.model_dump_json(indent=2) + "\n")


def unordered(pairs: str | Iterable[Pair]) -> set[Pair]:
    if isinstance(pairs, str):
        pairs = english_pairs()[["word_a", "word_b"]].to_numpy().tolist()
    return {(min(a, b), max(a, b)) for a, b in (map(str.lower, pair) for pair in pairs)}
