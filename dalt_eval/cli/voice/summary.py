"""What `dalt voice predict`, `change` and `train` print."""

from pathlib import Path

import pandas as pd

from dalt_eval.base.errors import listing
from dalt_eval.cli.printing import remark, say, show
from dalt_eval.cli.voice.predicting import SHIPPED
from dalt_eval.stats.intervals import with_intervals
from dalt_eval.voice.model.voice_model import CHANCE_COLUMNS, VoiceModel
from dalt_eval.voice.model_file import read_model
from dalt_eval.voice.scales import CAPEV, GRBAS, SCALES, SEVERITY

DIGITS = {CAPEV: 0, GRBAS: 1}


def load(model: Path) -> VoiceModel:
    return read_model() if model == SHIPPED else read_model(model)


def show_ratings(table: pd.DataFrame, model: VoiceModel) -> None:
    rated = table.dropna(subset=model.scales[0])
    if rated.empty:
        return
    for instrument, reach in ((CAPEV, 100), (GRBAS, 3)):
        columns = {
            SCALES[scale].quality: with_intervals(
                rated[[scale, f"{scale}_low", f"{scale}_high"]], DIGITS[instrument]
            )
            for scale in model.scales
            if SCALES[scale].instrument == instrument
        }
        if columns:
            title = f"{instrument}, from 0 to {reach}: the raters' mean [90% interval]"
            show(rated[["file"]].assign(**columns), title=title)
    details = ["severity_band", *CHANCE_COLUMNS, "expected_rater_sd"] * (SEVERITY in model.scales)
    title = "The chance of each band of severity, and the SD to expect among clinicians"
    show(rated[["file", *details, "basis"]], title=title if details else "", digits=2)
    if len(mixed := rated[rated["left_out"] != ""]):
        remark(
            listing(
                "Another voice or sound was left out",
                list(mixed["file"] + ": " + mixed["left_out"]),
            )
        )
    for warning, files in rated[rated["warning"] != ""].groupby("warning")["file"]:
        remark(listing(f"Warning: {warning}", list(files)))
    _credit(model)


def show_change(table: pd.DataFrame, model: VoiceModel) -> None:
    instruments = table["scale"].map(lambda scale: SCALES[scale].instrument)
    for instrument, rows in table.groupby(instruments, sort=False):
        digits = DIGITS[str(instrument)] + 1
        verdicts = rows["difference"].map(lambda points: "better" if points < 0 else "worse")
        shown = rows[["scale", "before", "after"]].assign(
            difference=with_intervals(rows[["difference", "low", "high"]], digits, "+"),
            smallest_change=rows["smallest_change"],
            verdict=verdicts.where(rows["exceeds_noise"], "within noise"),
        )
        show(shown, title=f"{instrument}: after minus before [95% interval]", digits=digits)
    say(
        f"Basis: {table['basis'][0]}. The noise is that of rooms, microphones, pace and the words "
        "said. It leaves out how a voice varies from day to day."
    )
    if warning := table["warning"][0]:
        remark(f"Warning: {warning}")
    _credit(model)


def show_errors(errors: pd.DataFrame) -> None:
    """`errors` has `scale`, and a column for each model: shipped, adapted and perhaps new."""
    show(
        errors, title="Mean absolute error on your ratings, each speaker left out in turn", digits=2
    )
    if len(errors) and {"new", "adapted"} <= set(errors):
        first = errors.iloc[0]
        if first["adapted"] < first["new"]:
            remark(
                f"Warning: on {first['scale']}, this model's error is {first['new']:.1f}, and that "
                f"of the shipped one fitted to your ratings {first['adapted']:.1f}. Run this again "
                "with --adapt --overwrite, unless these are the shipped model's own recordings."
            )


def _credit(model: VoiceModel) -> None:
    if model.is_old:
        remark("Echo and noise raise the ratings of a model from 0.1.0. Train it again.")
    say(f"A research tool, not a diagnosis. Trained on {model.trained_on}.")
