"""Mappings: lines from an ASR score to human intelligibility, and what they hold for."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dalt_eval.base.choices import CarrierPhrase, Level, Metric, Scoring
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.files import write_text
from dalt_eval.base.tables import read_text
from dalt_eval.resources import RESOURCES
from dalt_eval.stats.bootstrap import t_quantile
from dalt_eval.stats.intervals import Interval
from dalt_eval.stats.regression import left_out_rmse, regress
from dalt_eval.trials.design import english_pairs

MAX_BELOW_RANGE = 0.2  # a line says nothing about chance: the published one maps it to 0.25
MAX_MAPPING_BYTES = 2**20

type Pair = tuple[str, str]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Line(_Record):
    slope: float
    intercept: float
    lowest_score: float  # the range of ASR scores that it was fitted on
    highest_score: float
    n_points: int = Field(ge=3)
    left_out_rmse: float = Field(ge=0)  # with each condition left out in turn

    @classmethod
    def fit(cls, points: pd.DataFrame) -> "Line":
        """From the columns `asr`, `human` and `condition`."""
        x, y = points["asr"], points["human"]
        fit, error = regress(x, y), left_out_rmse(x, y, points["condition"])
        if error is None:
            raise DaltError("The line has no error: all conditions but one have one ASR score.")
        span = {"lowest_score": x.min(), "highest_score": x.max(), "n_points": fit.n}
        return cls(slope=fit.slope, intercept=fit.intercept, left_out_rmse=error, **span)

    def estimate(self, score: float, low: float, high: float) -> tuple[Interval, str]:
        """The human estimate, and a note. The score's error and the line's add as independent."""
        # A log-likelihood ratio is not on the scale of 0 to 1, so the allowance grows with it.
        if score < self.lowest_score - MAX_BELOW_RANGE * max(self.highest_score, 1):
            return Interval(), "far below the fitted range"
        value = self.slope * score + self.intercept
        line_error = t_quantile(self.n_points - 2) * self.left_out_rmse
        down, up = (score - low, high - score) if self.slope >= 0 else (high - score, score - low)
        is_inside = self.lowest_score <= score <= self.highest_score
        low = value - math.hypot(self.slope * down, line_error)
        high = value + math.hypot(self.slope * up, line_error)
        note = "" if is_inside else "outside the fitted range"
        return Interval(min(value, 1.0), min(low, 1.0), min(high, 1.0)), note


class Conditions(_Record):
    """What a mapping was fitted on, or what a run was."""

    models: tuple[str, ...] = Field(min_length=1)
    metric: Metric
    scoring: Scoring = Scoring.PUBLISHED
    carrier_phrase: CarrierPhrase = CarrierPhrase.WITHOUT
    language: str = "en"
    pairs: Literal["english-dalt"] | tuple[Pair, ...] = "english-dalt"


class HumanMapping(_Record):
    format: Literal["dalt-mapping"] = "dalt-mapping"
    version: Literal[1] = 1
    name: str
    source: str  # the data behind it
    holds_for: Conditions
    lines: dict[Level, Line] = Field(min_length=1)

    def objections(self, run: Conditions) -> dict[str, str]:
        """Why the mapping does not apply to a run, by the field of `Conditions` that differs."""
        own, reasons = self.holds_for, {}
        if set(run.models) != set(own.models):
            is_published = set(own.models) == set(PUBLISHED)
            reasons["models"] = (
                "the study's twelve models" if is_published else ", ".join(own.models)
            )
        for field, wording in (
            ("metric", f"{own.metric}"),
            ("scoring", f"the {own.scoring} rule"),
            ("carrier_phrase", f"trials {own.carrier_phrase} a carrier phrase"),
            ("language", f"the language {own.language}"),
        ):
            if getattr(run, field) != getattr(own, field):
                reasons[field] = wording
        if unordered(run.pairs) != unordered(own.pairs):
            is_english = own.pairs == "english-dalt"
            reasons["pairs"] = "the 96 English DALT pairs" if is_english else "other word pairs"
        return reasons


def published_mapping() -> HumanMapping:
    return read_mapping(RESOURCES / "published_mapping.json")


def read_mapping(path: Path) -> HumanMapping:
    try:
        if path.stat().st_size > MAX_MAPPING_BYTES:
            raise DaltError(f"{path} is over {MAX_MAPPING_BYTES >> 20} MB, so it is no mapping.")
        return HumanMapping.model_validate_json(read_text(path))
    except OSError as error:
        raise DaltError(f"Cannot read the mapping {path}: {error.strerror}.") from error
    except ValidationError as error:
        versions = [fault["input"] for fault in error.errors() if fault["loc"] == ("version",)]
        if any(isinstance(version, int) and version > 1 for version in versions):
            raise DaltError(f"{path} is from a newer dalt-eval. Upgrade to read it.") from error
        faults = [f"{'.'.join(map(str, f['loc'])) or 'file'}: {f['msg']}" for f in error.errors()]
        advice = "Write one with `dalt fit-mapping`."
        raise DaltError(listing(f"{path} is not a mapping", faults, advice)) from error


def write_mapping(path: Path, mapping: HumanMapping) -> None:
    write_text(path, mapping.model_dump_json(indent=2) + "\n")


def unordered(pairs: str | Iterable[Pair]) -> set[Pair]:
    if isinstance(pairs, str):
        pairs = english_pairs()[["word_a", "word_b"]].to_numpy().tolist()
    return {(min(a, b), max(a, b)) for a, b in (map(str.lower, pair) for pair in pairs)}
