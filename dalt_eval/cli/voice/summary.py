"""What `dalt voice predict` prints."""

import pandas as pd

from dalt_eval.base.errors import listing
from dalt_eval.cli.printing import remark, say, show
from dalt_eval.stats.intervals import with_intervals
from dalt_eval.voice.model.voice_model import CHANCE_COLUMNS, VoiceModel
from dalt_eval.voice.scales import CAPEV, GRBAS, SCALES, SEVERITY

CHECKED_ON = (
    "It has been checked only on that data: English speakers saying sustained vowels and the "
    "CAPE-V sentences. At another clinic the intervals cover less, and noise or echo raises "
    "the ratings."
)


def show_ratings(table: pd.DataFrame, model: VoiceModel, *, is_shipped: bool) -> None:
    rated = table.dropna(subset=model.scales[0])
    if rated.empty:
        return
    for instrument, reach, digits in ((CAPEV, 100, 0), (GRBAS, 3, 1)):
        columns = {
            SCALES[scale].quality: with_intervals(
                rated[[scale, f"{scale}_low", f"{scale}_high"]], digits
            )
            for scale in model.scales
            if SCALES[scale].instrument == instrument
        }
        if columns:
            title = f"{instrument}, from 0 to {reach}: the panel's mean [90% interval]"
            show(rated[["file"]].assign(**columns), title=title)
    details = ["severity_band", *CHANCE_COLUMNS, "expected_rater_sd"] * (SEVERITY in model.scales)
    title = "The chance of each band of severity, and the SD to expect among clinicians"
    show(rated[["file", *details, "basis"]], title=title if details else "", digits=2)
    for warning, files in rated[rated["warning"] != ""].groupby("warning")["file"]:
        remark(listing(f"Warning: {warning}", list(files)))
    checked = f" {CHECKED_ON}" if is_shipped else ""
    say(f"A research tool, not a diagnosis. Trained on {model.trained_on}.{checked}")
