"""A voice model: a predictor for each kind of recording, and how it rates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from dalt_eval.base.errors import DaltError
from dalt_eval.stats.bca import Floats
from dalt_eval.voice.acoustics.tasks import SENTENCES, TASKS, VOWELS, Mask
from dalt_eval.voice.model.measuring import Measuring, Voices
from dalt_eval.voice.model.predictor import Inputs, Predictor
from dalt_eval.voice.scales import BAND_CUTS, BANDS, SCALES, SEVERITY, band_index

CHANCE_COLUMNS = [f"p_{band}" for band in BANDS]


@dataclass(frozen=True)
class PredictorInput:
    """Which tasks a predictor needs, and which of their measurements it takes."""

    # The tasks that a recording must hold. The length of the last one sets the interval's width.
    needs: tuple[str, ...]
    source: str  # the field of `Voices` that holds the measurements
    # Which tasks' measurements are taken: a slice of the second axis of the measurements.
    parts: slice

    @property
    def uses_encoder(self) -> bool:
        return self.source != "features"

    def suits(self, voices: Voices) -> Mask:
        has = {VOWELS: voices.has_vowels, SENTENCES: voices.has_sentences}
        return np.all([has[task] for task in self.needs], axis=0)

    def inputs(self, voices: Voices, rows: Mask) -> Inputs:
        inputs = getattr(voices, self.source)[rows, self.parts]
        return inputs.reshape(len(inputs), np.prod(inputs.shape[1:]))

    def seconds(self, voices: Voices, rows: Mask) -> Floats:
        return voices.seconds[rows, TASKS.index(self.needs[-1])]


# A basis is a kind of predictor. A recording is rated on the first one that the model has and
# whose tasks it holds. These names are stored in model files.
BASES = {
    "encoder": PredictorInput(TASKS, "embeddings", slice(0, 2)),
    "encoder, sentences": PredictorInput((SENTENCES,), "embeddings", slice(1, 2)),
    "encoder, vowels": PredictorInput((VOWELS,), "embeddings", slice(0, 1)),
    "acoustic": PredictorInput(TASKS, "features", slice(0, 3)),
    "acoustic, sentences": PredictorInput((SENTENCES,), "features", slice(2, 3)),
    "acoustic, vowels": PredictorInput((VOWELS,), "features", slice(1, 2)),
}
# A model stored by 0.1.0 takes one embedding of both tasks together.
OLD_BASES = BASES | {
    "encoder": PredictorInput((SENTENCES,), "whole_embeddings", slice(None)),
    "encoder, vowels": PredictorInput((VOWELS,), "whole_embeddings", slice(None)),
}


@dataclass(frozen=True, eq=False)
class VoiceModel:
    scales: Sequence[str]
    # A predictor for each kind of input, such as "encoder, vowels".
    predictors: dict[str, Predictor]
    highest_pitch_hz: float  # a voice that is pitched higher gets no rating
    trained_on: str = ""
    # Whether 0.1.0 stored the model, which then takes other embeddings and does not know its noise.
    is_old: bool = False

    @property
    def bases(self) -> dict[str, PredictorInput]:
        known = OLD_BASES if self.is_old else BASES
        return {name: basis for name, basis in known.items() if name in self.predictors}

    @property
    def uses_encoder(self) -> bool:
        return any(basis.uses_encoder for basis in self.bases.values())

    def only(self, names: Sequence[str]) -> Self:
        return replace(self, predictors={name: self.predictors[name] for name in names})

    def acoustic_only(self) -> Self:
        return self.only([name for name, basis in self.bases.items() if not basis.uses_encoder])

    def set_up(self, settings: Measuring) -> tuple[Self, Measuring]:
        """Keep the predictors that the settings allow, and set what must be measured for them."""
        model = self.acoustic_only() if settings.acoustic_only else self
        if not model.predictors:
            raise DaltError("This model rates only with the encoder. Leave out --acoustic-only.")
        return model, replace(
            settings,
            takes_descriptors=model.is_old or not model.uses_encoder,
            takes_embeddings=model.uses_encoder,
            is_for_old_model=model.is_old,
        )

    def assign(self, voices: Voices) -> Iterator[tuple[str, Mask]]:
        """Yield the name of each predictor, with a mask of the recordings that it is to rate."""
        is_open = np.ones(len(voices), bool)
        for name, basis in self.bases.items():
            if (rows := is_open & basis.suits(voices)).any():
                is_open &= ~rows
                yield name, rows

    def rate(self, voices: Voices) -> pd.DataFrame:
        """Rate each recording that holds the tasks for one of the model's predictors."""
        parts = [self._rate(name, voices, rows) for name, rows in self.assign(voices)]
        return pd.concat(parts).sort_index() if parts else pd.DataFrame()

    def middle_intervals(self) -> pd.DataFrame:
        """How precise each predictor is: its interval around the middle of each scale."""
        rows, middle = [], np.full((1, len(self.scales)), 0.5)
        for basis, predictor in self.predictors.items():
            lows, highs = predictor.interval(middle, seconds=np.array([np.inf]))
            for scale, highest, low, high in zip(
                self.scales, self.highest, lows[0], highs[0], strict=True
            ):
                rows.append((basis, scale, highest * low, highest * high))
        return pd.DataFrame(rows, columns=["basis", "scale", "low", "high"])

    @property
    def highest(self) -> Floats:
        return np.array([SCALES[scale].highest for scale in self.scales])

    def _rate(self, name: str, voices: Voices, rows: Mask) -> pd.DataFrame:
        basis, predictor, highest = self.bases[name], self.predictors[name], self.highest
        inputs, seconds = basis.inputs(voices, rows), basis.seconds(voices, rows)
        ratings = predictor.ratings(inputs)
        low, high = predictor.interval(ratings, seconds)
        columns = dict(zip(self.scales, (highest * ratings).T, strict=True))
        for at, scale in enumerate(self.scales):
            columns[f"{scale}_low"] = highest[at] * low[:, at]
            columns[f"{scale}_high"] = highest[at] * high[:, at]
        if SEVERITY in self.scales:
            at = self.scales.index(SEVERITY)
            cuts = np.divide(BAND_CUTS, highest[at])
            chances = predictor.chances(ratings[:, at], seconds, at, cuts)
            columns["severity_band"] = np.take(BANDS, band_index(columns[SEVERITY]))
            columns |= dict(zip(CHANCE_COLUMNS, chances.T, strict=True))
            columns["expected_rater_sd"] = highest[at] * predictor.expected_sd(ratings[:, at], at)
        columns["distance"] = predictor.distance(inputs)
        columns["unmeasured"] = np.mean(np.isnan(inputs) & np.isfinite(predictor.spread), axis=1)
        columns["vowel_excess"] = self._vowel_excess(name, voices, rows)
        return pd.DataFrame(columns, np.flatnonzero(rows)).assign(basis=name)

    def _vowel_excess(self, name: str, voices: Voices, rows: Mask) -> Floats:
        """How much worse the vowels alone are rated than the speech, as a share of a scale."""
        parts = [f"{name}, {task}" for task in TASKS]
        if self.is_old or not self.predictors.keys() >= set(parts):
            return np.zeros(rows.sum())
        vowels, speech = [self.predictors[p].ratings(BASES[p].inputs(voices, rows)) for p in parts]
        return (vowels - speech)[:, 0]
