"""A voice model from rated recordings: a new one, or a finished one adapted to them."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.voice.acoustics.tasks import Mask
from dalt_eval.voice.model.dataset import RatedVoices
from dalt_eval.voice.model.predictor_fit import (
    MIN_SPEAKERS,
    Examples,
    Recipe,
    adapt_predictor,
    fit_predictor,
)
from dalt_eval.voice.model.voice_model import BASES, PredictorInput, VoiceModel
from dalt_eval.voice.rating import rate_or_refuse
from dalt_eval.voice.scales import SCALES

ENCODER_RECIPE = Recipe(penalty=0.22, steadiness=2, emphasis=(1,), least_spread=0.01)
ACOUSTIC_RECIPE = Recipe(penalty=0.05, steadiness=12, emphasis=(1,))
# With both tasks, the sentences weigh twelve times the vowels, since they predict far better.
RECIPES = {"encoder": replace(ENCODER_RECIPE, emphasis=(1, 12))}
PITCH_MARGIN = 1.25  # a model rates voices up to this multiple of the highest pitch it learnt from
# A clinic's ratings must correlate with the shipped model's this well, and this far beyond chance.
MIN_CORRELATION, MAX_P_VALUE = 0.3, 0.01
# A clinic's ratings are refused if the shipped model's SD is over this many times theirs.
MAX_SPREAD_RATIO = 3


@dataclass(frozen=True, eq=False)
class Trained:
    model: VoiceModel
    # Each training recording's ratings, as predicted by a fit that left its speaker out.
    held_out: pd.DataFrame


def check_ratings_fit(data: RatedVoices, shipped: VoiceModel) -> None:
    """Refuse ratings that are reversed, in other units, or beside the wrong recordings."""
    predicted, faults = rate_or_refuse(shipped, data.voices)[0], []
    consensus = data.consensus(data.scales_with(MIN_SPEAKERS))
    for scale in consensus.columns.intersection(predicted.columns):
        both = pd.DataFrame({"given": consensus[scale], "predicted": predicted[scale]}).dropna()
        if len(both) >= MIN_SPEAKERS // 2 and (
            fault := _misfit(scale, both["given"], both["predicted"])
        ):
            faults.append(f"{scale}: {fault}")
    if faults:
        headline = "These ratings do not fit their recordings, so no model was written"
        raise DaltError(listing(headline, faults, "Correct them, or remove those scales' columns."))


def _misfit(scale: str, given: pd.Series, predicted: pd.Series) -> str:
    if given.nunique() == 1:
        return f"every recording is rated {given.iloc[0]:g}"
    r, p_value = stats.pearsonr(given, predicted, alternative="greater")
    if r < -MIN_CORRELATION and p_value > 1 - MAX_P_VALUE:
        return (
            f"they fall as the shipped model's rise (r = {r:.2f}). Is the scale reversed? "
            "0 must be normal"
        )
    if r < MIN_CORRELATION or p_value > MAX_P_VALUE:
        return (
            f"they do not rise with the shipped model's (r = {r:.2f}, on {len(given)} recordings). "
            "Do the scores stand beside the wrong ids, or are the voices too alike?"
        )
    if given.std() < predicted.std() / MAX_SPREAD_RATIO:
        return (
            f"they run from {given.min():.1f} to {given.max():.1f}, and the shipped model's from "
            f"{predicted.min():.1f} to {predicted.max():.1f}. Are they in other units, such as "
            f"centimetres? The scale runs from 0 to {SCALES[scale].highest:g}"
        )
    return ""


def train_model(data: RatedVoices, credit: str = "") -> Trained:
    """Train a new voice model. `credit` names its data, and is printed with every prediction."""
    scales = data.scales_with(MIN_SPEAKERS)
    trained = fit_model(data, data.consensus(scales), data.rater_sd(scales))
    if not trained.model.predictors:
        raise DaltError(
            f"Training needs {MIN_SPEAKERS} speakers with sustained vowels, or as many with "
            "sentences, each rated on every scale."
        )
    return replace(trained, model=replace(trained.model, trained_on=_described(data, credit)))


def fit_model(data: RatedVoices, consensus: pd.DataFrame, rater_sd: pd.DataFrame) -> Trained:
    """Fit a predictor for each kind of input, given the raters' mean and SD on each scale.

    The model has the scales, and then the bases, for which there are enough speakers.
    """
    scales = [scale for scale in consensus if _has_enough(data, consensus[scale].notna())]
    is_rated, voices = consensus[scales].notna(), data.voices
    highest = pd.Series({scale: SCALES[scale].highest for scale in scales})
    targets, sds = consensus[scales] / highest, rater_sd[scales] / highest
    predictors, held_out = {}, consensus[scales] * np.nan
    for name, basis in BASES.items():
        rows = basis.suits(voices) & is_rated.any(axis=1).to_numpy()
        has_enough = all(_has_enough(data, rows & is_rated[scale]) for scale in scales)
        if scales and has_enough and getattr(voices, basis.source).size:
            recipe = RECIPES.get(name, ENCODER_RECIPE if basis.uses_encoder else ACOUSTIC_RECIPE)
            examples = _examples(data, basis, rows, targets, sds)
            predictors[name], own = fit_predictor(examples, recipe)
            held_out = held_out.fillna(pd.DataFrame(own, held_out.index[rows], scales) * highest)
    pitch_hz = np.nan_to_num(voices.pitch_hz[is_rated.any(axis=1)]).max(initial=0)
    return Trained(VoiceModel(scales, predictors, PITCH_MARGIN * float(pitch_hz)), held_out)


def adapt_model(model: VoiceModel, data: RatedVoices, credit: str = "") -> Trained:
    """Fit a finished model to a clinic's ratings. A scale with too few of them stays as it was.

    A predictor for tasks that the clinic seldom recorded is dropped: left unadapted, it would make
    a rating depend on which tasks were recorded.
    """
    scales = [scale for scale in data.scales_with(MIN_SPEAKERS) if scale in model.scales]
    consensus, predictors = data.consensus(scales), {}
    held_out = consensus * np.nan
    for name, basis in model.bases.items():
        rows = basis.suits(data.voices) & (data.voices.is_wide_band | basis.uses_encoder)
        if not all(_has_enough(data, rows & consensus[scale].notna()) for scale in scales):
            continue
        inputs, predictors[name] = basis.inputs(data.voices, rows), model.predictors[name]
        for scale in scales:
            at, highest = model.scales.index(scale), SCALES[scale].highest
            target = consensus[scale].to_numpy()[rows] / highest
            predictors[name], own = adapt_predictor(
                predictors[name], at, inputs, target, data.speakers[rows]
            )
            held_out[scale] = held_out[scale].fillna(pd.Series(highest * own, held_out.index[rows]))
    if held_out.isna().all(axis=None):
        raise DaltError(
            f"Adapting needs {MIN_SPEAKERS} rated speakers with sustained vowels, or as many with "
            "sentences, each rated on every scale; with --acoustic-only, sampled at "
            f"{SAMPLE_RATE} Hz or more."
        )
    trained_on = f"{model.trained_on}, and adapted to {_described(data, credit)}"
    return Trained(replace(model, predictors=predictors, trained_on=trained_on), held_out)


def compare_errors(data: RatedVoices, shipped: VoiceModel, new: Trained | None) -> pd.DataFrame:
    """A row a scale: each model's mean absolute error, on speakers that it was not fitted to."""
    ratings = {"shipped": rate_or_refuse(shipped, data.voices)[0]}
    # With too few recordings to adapt the shipped model, the adapted one is left out of the table.
    with suppress(DaltError):
        ratings["adapted"] = adapt_model(shipped, data).held_out
    if new:
        ratings["new"] = new.held_out
    consensus = data.consensus(data.scales_with(MIN_SPEAKERS))
    errors = {
        name: (own.reindex_like(consensus) - consensus).abs() for name, own in ratings.items()
    }
    is_shared = np.all([own.notna() for own in errors.values()], axis=0)
    means = {name: own.where(is_shared).mean() for name, own in errors.items()}
    return pd.DataFrame(means).dropna().reset_index(names="scale")


def _examples(
    data: RatedVoices,
    basis: PredictorInput,
    rows: Mask,
    targets: pd.DataFrame,
    rater_sd: pd.DataFrame,
) -> Examples:
    parts = [(data.voices, rows)]
    recordings, is_half = np.flatnonzero(rows), np.zeros(rows.sum(), bool)
    if copies := data.copies:
        kept = (basis.suits(copies.voices) | copies.is_half) & rows[copies.originals]
        # Acoustic predictors skip telephone-band copies, which lack most of their descriptors.
        kept &= basis.uses_encoder | (
            copies.voices.is_wide_band == data.voices.is_wide_band[copies.originals]
        )
        parts.append((copies.voices, kept))
        recordings = np.r_[recordings, copies.originals[kept]]
        is_half = np.r_[is_half, copies.is_half[kept]]
    return Examples(
        inputs=np.concatenate([basis.inputs(voices, own) for voices, own in parts]),
        seconds=np.concatenate([basis.seconds(voices, own) for voices, own in parts]),
        recordings=(np.cumsum(rows) - 1)[recordings],
        is_half=is_half,
        targets=targets.to_numpy(float)[recordings],
        rater_sd=rater_sd.to_numpy(float)[recordings],
        speakers=data.speakers[recordings],
        sites=pd.factorize(data.ratings.recordings["site"])[0][recordings],
    )


def _has_enough(data: RatedVoices, rows: Mask | pd.Series) -> bool:
    return len(np.unique(data.speakers[np.asarray(rows)])) >= MIN_SPEAKERS


def _described(data: RatedVoices, credit: str) -> str:
    return counted(len(data.speakers), "recording") + (f" of {credit}" if credit else "")
