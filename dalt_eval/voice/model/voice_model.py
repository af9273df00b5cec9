"""A voice model: a predictor for each kind of recording, and how it rates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dalt_eval.stats.bca import Floats
from dalt_eval.voice.acoustics.tasks import Mask
from dalt_eval.voice.model.measuring import Voices
from dalt_eval.voice.model.predictor import MIN_SPEAKERS, Inputs, Predictor, fit_predictor
from dalt_eval.voice.scales import BAND_CUTS, BANDS, SCALES, SEVERITY

CHANCE_COLUMNS = [f"p_{band}" for band in BANDS]


@dataclass(frozen=True)
class Basis:
    """What a predictor takes, and which recordings it learns from and rates."""

    suits: Callable[[Voices], Mask]
    parts: slice | None  # of the descriptors' PARTS; None for the encoder's embedding

    def inputs(self, voices: Voices, rows: Mask) -> Inputs:
        inputs = voices.embeddings if self.parts is None else voices.features[:, self.parts]
        return inputs[rows].reshape(rows.sum(), -1)


# A recording is rated on the first basis that suits it and that the model has.
BASES = {
    "encoder": Basis(lambda voices: voices.has_sentences, None),
    "encoder, vowels": Basis(lambda voices: ~voices.has_sentences, None),
    "acoustic": Basis(lambda voices: voices.has_sentences & voices.has_vowels, slice(0, 3)),
    "acoustic, sentences": Basis(lambda voices: voices.has_sentences, slice(2, 3)),
    "acoustic, vowels": Basis(lambda voices: voices.has_vowels, slice(1, 2)),
}


@dataclass(frozen=True, eq=False)
class VoiceModel:
    scales: Sequence[str]
    predictors: dict[str, Predictor]  # by basis
    trained_on: str = ""

    @property
    def uses_encoder(self) -> bool:
        return any(BASES[basis].parts is None for basis in self.predictors)

    def acoustic_only(self) -> "VoiceModel":
        kept = {name: p for name, p in self.predictors.items() if BASES[name].parts is not None}
        return VoiceModel(self.scales, kept, self.trained_on)

    def rate(self, voices: Voices) -> pd.DataFrame:
        """A row for each recording that a predictor suits, indexed by its row in `voices`."""
        parts, is_open = [], np.ones(len(voices.files), bool)
        for name, basis in BASES.items():
            if name in self.predictors and (rows := is_open & basis.suits(voices)).any():
                part = self._rate(self.predictors[name], basis.inputs(voices, rows))
                parts.append(part.assign(basis=name).set_axis(np.flatnonzero(rows)))
                is_open &= ~rows
        return pd.concat(parts).sort_index() if parts else pd.DataFrame()

    def middle_intervals(self) -> pd.DataFrame:
        """How precise each predictor is: its interval around the middle of each scale."""
        rows = []
        for basis, predictor in self.predictors.items():
            low, high = predictor.interval(np.full(len(self.scales), 0.5))
            for at, scale in enumerate(self.scales):
                rows.append((basis, scale, *(SCALES[scale].highest * np.r_[low[at], high[at]])))
        return pd.DataFrame(rows, columns=["basis", "scale", "low", "high"])

    def _rate(self, predictor: Predictor, inputs: Inputs) -> pd.DataFrame:
        highest = np.array([SCALES[scale].highest for scale in self.scales])
        ratings = predictor.ratings(inputs)
        low, high = predictor.interval(ratings)
        columns = dict(zip(self.scales, (highest * ratings).T, strict=True))
        for at, scale in enumerate(self.scales):
            columns[f"{scale}_low"] = highest[at] * low[:, at]
            columns[f"{scale}_high"] = highest[at] * high[:, at]
        if SEVERITY in self.scales:
            at = self.scales.index(SEVERITY)
            chances = predictor.chances(ratings[:, at], at, np.divide(BAND_CUTS, highest[at]))
            columns |= dict(zip(CHANCE_COLUMNS, chances.T, strict=True))
            columns["expected_rater_sd"] = highest[at] * predictor.expected_sd(ratings[:, at], at)
        columns["distance"] = predictor.distance(inputs)
        columns["unmeasured"] = np.mean(np.isnan(inputs) & np.isfinite(predictor.spread), axis=1)
        return pd.DataFrame(columns)


def fit_model(
    voices: Voices, consensus: pd.DataFrame, rater_sd: pd.DataFrame, speakers: NDArray[np.intp]
) -> VoiceModel:
    """The tables have a row a recording and a column a scale, with NaN where it was not rated.

    The model has the scales, and then the bases, for which there are enough speakers.
    """

    def has_enough(rows: Mask, scale: str) -> bool:
        return len(np.unique(speakers[rows & consensus[scale].notna().to_numpy()])) >= MIN_SPEAKERS

    scales = [scale for scale in consensus if has_enough(np.ones(len(speakers), bool), scale)]
    highest = np.array([SCALES[scale].highest for scale in scales])
    shares: list[Floats] = [t[scales].to_numpy(float) / highest for t in (consensus, rater_sd)]
    predictors = {}
    for name, basis in BASES.items():
        rows = basis.suits(voices)
        has_inputs = basis.parts is not None or voices.embeddings.size
        if scales and has_inputs and all(has_enough(rows, scale) for scale in scales):
            inputs = basis.inputs(voices, rows)
            predictors[name] = fit_predictor(
                inputs, shares[0][rows], shares[1][rows], speakers[rows]
            )
    return VoiceModel(scales, predictors)
