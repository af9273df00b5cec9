"""The mapping from the answers of `ear` to a human estimate, and the errors that it makes.

`python -m benchmarks.listeners --mapping PATH` fits it on published listening tests.
"""

import math
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field

from dalt_eval.base.choices import Level
from dalt_eval.base.records import Record
from dalt_eval.resources import RESOURCES
from dalt_eval.scores.mapping import MIN_SNR_DB
from dalt_eval.stats.bootstrap import Floats, t_quantile
from dalt_eval.stats.intervals import Interval

SHIPPED_MAPPING = RESOURCES / "ear_mapping.json"
# From this signal-to-noise ratio up, noise costs `ear` no more than it costs listeners.
UNMASKED_DB = 25.0
# `ear` gives no estimate where the RMS error of its mapping is larger than this.
MAX_ERROR = 0.12


class Region(Record):
    """A range of expected scores and SNRs in which the mapping of `ear` is about equally good."""

    lowest_score: float
    # A quiet region holds only runs that are at least MIN_SNR_DB above their noise.
    is_quiet: bool = False

    def holds(self, score: float, snr_db: float) -> bool:
        return score >= self.lowest_score and (snr_db >= MIN_SNR_DB or not self.is_quiet)


# A run belongs to the first region that holds it.
REGIONS = (
    Region(lowest_score=0.6, is_quiet=True),
    Region(lowest_score=0.45),
    Region(lowest_score=0.15),
    Region(lowest_score=-1),
)


class RegionError(Record):
    """The mapping's error in one region, with each kind of condition left out of the fit."""

    rmse: float = Field(ge=0)
    n_points: int = Field(ge=2)


class EarMapping(Record):
    # The revision is that of the weights that the mapping was fitted for.
    revision: str
    # `clean_score` is the expected score of `ear` on clean speech.
    clean_score: float
    # Without noise, listeners score this share of what `ear` does.
    slope: float
    # Listeners lose this much less than `ear` does, for each dB of noise below UNMASKED_DB.
    lift_per_db: float
    # Each level has an error for each of REGIONS, or None if too few conditions lay there.
    errors: dict[Level, tuple[RegionError | None, ...]]

    def estimate(self, level: Level, score: Interval, snr_db: float) -> tuple[Interval, str]:
        """The human estimate, and a note. The score's error and the fit's add as independent."""
        # No listeners' scores by test type are known, so test types take the error of features.
        errors = self.errors[Level.ALL if level == Level.ALL else Level.FEATURE]
        region = region_number(score.value, snr_db)
        error = errors[region]
        # A score that may be chance gets no estimate, or noise without any word would be credited.
        may_be_chance = score.low <= 0
        if error is None or error.rmse > MAX_ERROR or may_be_chance:
            return Interval(), "too uncertain"
        value, low, high = predict(score, snr_db, self.clean_score, self.slope, self.lift_per_db)
        reach = t_quantile(error.n_points - 1) * error.rmse
        value = min(value, 1)
        low = max(value - math.hypot(value - low, reach), -1)
        high = min(value + math.hypot(high - value, reach), 1)
        is_untested = snr_db >= MIN_SNR_DB and not REGIONS[region].is_quiet
        return Interval(float(value), low, high), "outside the fitted range" if is_untested else ""


def expected_votes(answers: pd.DataFrame) -> pd.Series:
    """For each answer, the probability that `ear` gave the target minus that of the alternative.

    Their mean, the expected score, is steadier than the share of right answers.
    """
    return answers["vote"] * np.tanh(answers["log_odds"] / 2)


def predict(
    score: ArrayLike,
    snr_db: ArrayLike,
    clean_score: ArrayLike,
    slope: float,
    lift_per_db: float,
    unmasked_db: float = UNMASKED_DB,
) -> Floats:
    """What listeners would score, from the expected score and the measure of masking.

    Noise hurts `ear` more than people, so it earns an allowance. That makes up only for what the
    noise can have cost, and so never lifts a score above that of clean speech.
    """
    score = np.asarray(score)
    allowance = lift_per_db * np.maximum(unmasked_db - np.asarray(snr_db), 0)
    shortfall = np.maximum(np.asarray(clean_score) - score, 0)
    return slope * (score + np.minimum(allowance, shortfall))


def region_number(score: float, snr_db: float) -> int:
    return next(number for number, region in enumerate(REGIONS) if region.holds(score, snr_db))


@cache
def shipped_mapping() -> EarMapping:
    return EarMapping.model_validate_json(SHIPPED_MAPPING.read_bytes())
