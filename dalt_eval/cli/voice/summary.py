"""What `dalt voice predict`, `change` and `train` print."""

from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.base.errors import listing
from dalt_eval.cli.printing import remark, say, show
from dalt_eval.cli.voice.options import SHIPPED
from dalt_eval.stats.intervals import with_intervals
from dalt_eval.voice.comparison import CPPS
from dalt_eval.voice.model.voice_model import CHANCE_COLUMNS, VoiceModel
from dalt_eval.voice.model_file import read_model
from dalt_eval.voice.scales import CAPEV, GRBAS, SCALES, SEVERITY

DIGITS = {CAPEV: 0, GRBAS: 1}
NOISE = (
    "A change counts only if it exceeds the noise that rooms, microphones, pace and the words said "
    "cause. That noise leaves out how a voice varies from day to day."
)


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
    if SEVERITY in model.scales:
        details = ["file", "severity_band", *CHANCE_COLUMNS, "expected_rater_sd", "basis"]
        title = "The rating's band, each band's chance, and the SD to expect among clinicians"
        show(rated[details], title=title, digits=2)
    else:
        show(rated[["file", "basis"]])
    cut = rated[rated["left_out"] != ""]
    if len(cut):
        lines = list(cut["file"] + ": " + cut["left_out"])
        remark(listing("A little sound that is no task was left out", lines))
    for warning, files in rated[rated["warning"] != ""].groupby("warning")["file"]:
        remark(listing(f"Warning: {warning}", list(files)))
    _credit(model)


def show_change(table: pd.DataFrame, model: VoiceModel) -> None:
    instruments = table["scale"].map(lambda scale: SCALES[scale].instrument)
    for instrument, rows in table.groupby(instruments, sort=False):
        digits = DIGITS[str(instrument)] + 1
        shown = rows[["scale", "before", "after"]].assign(
            difference=with_intervals(rows[["difference", "low", "high"]], digits, "+"),
            smallest_change=rows["smallest_change"],
            verdict=_verdicts(rows),
        )
        show(shown, title=f"{instrument}: after minus before [95% interval]", digits=digits)
    say(f"Basis: {table['basis'][0]}. {NOISE}")
    if warning := table["warning"][0]:
        remark(f"Warning: {warning}")
    _credit(model)


def show_cohort(table: pd.DataFrame, means: pd.DataFrame, model: VoiceModel) -> None:
    """Each patient's change on the model's first scale and in CPPS, and then the cohort's."""
    scale = model.scales[0]
    rows = table[table["scale"] == scale].set_index("patient")
    cpps = table[table["scale"] == CPPS].set_index("patient")
    digits = DIGITS[SCALES[scale].instrument] + 1
    shown = rows[["before", "after"]].assign(
        difference=with_intervals(rows[["difference", "low", "high"]], digits, "+"),
        verdict=_verdicts(rows),
        cpps_change_db=cpps["difference"].map("{:+z.1f}".format, na_action="ignore"),
    )
    title = f"Each patient's {scale}: after minus before [95% interval]"
    show(shown.reset_index(), title=title, digits=digits)
    shown = means[["scale", "n", "before", "after"]].assign(
        difference=with_intervals(means[["difference", "low", "high"]], 2, "+"),
        effect_size=means["effect_size"],
        improved=means["improved"].map("{:.0%}".format, na_action="ignore"),
        worsened=means["worsened"].map("{:.0%}".format, na_action="ignore"),
    )
    show(shown, title="The cohort's mean change [95% interval]", digits=2)
    say("Lower ratings and a higher CPPS are better.")
    say(NOISE)
    if warnings := [f"{patient}: {text}" for patient, text in rows["warning"].items() if text]:
        remark(listing("Warnings", warnings))
    _credit(model)


def _verdicts(rows: pd.DataFrame) -> pd.Series:
    directions = pd.Series(np.where(rows["difference"] < 0, "better", "worse"), rows.index)
    return directions.where(rows["exceeds_noise"].astype(bool), "cannot tell")


def show_errors(errors: pd.DataFrame) -> None:
    """Print the errors of the shipped, the adapted and any new model, a row for each scale."""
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
