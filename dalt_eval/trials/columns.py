"""The columns of a table of trials. Stores hold them under these names, so none is ever renamed.

A trial is a recording and the two words that are offered for it. Beside the columns listed here,
each trial has `recording` (the file's 32-hex id, or else its plain name), `carrier` (the words
spoken around the target) and `input_path` (the file that we gave to the system, if we ran it).
The study's items also have `condition` and `hash`.
"""

import math
from enum import StrEnum
from typing import Any

import pandas as pd

# The columns that every design has, as text.
REQUIRED = ("filename", "target", "alternative", "feature", "location")
# The columns that a design may have, with the headers that its table may use. Unknown is "".
OPTIONAL = {
    "talker": ("speaker_id", "talker", "speaker"),
    "gender": ("gender",),
    "target_consonant": ("target_consonant_sampa",),
    "alternative_consonant": ("alternative_consonant_sampa",),
}
# What is measured of a recording's sound, with the values for a recording that is missing.
MEASURED: dict[str, Any] = {
    "status": "missing",
    "audio_digest": "",  # a hash of the decoded samples, whatever the file's name or format
    "source_rate": 0,
    "n_samples": 0,  # the clip's length as the models hear it
    "peak": 0.0,  # the largest sample, where 1 is full scale
    # The share of the non-silent samples that lie at the peak, which shows clipping.
    "clipped_share": 0.0,
    # The clip's estimated signal-to-noise ratio, from `base.noise`.
    "masking_snr_db": math.nan,
}
# All the columns that reading the recordings adds to a design's trials.
HEARD: dict[str, Any] = {
    "file_path": "",
    # Only runs stored by 0.2.0 have this older estimate of the SNR, which missed background voices.
    "snr_db": math.nan,
    "file_digest": "",  # a hash of the file's bytes, by which a rerun skips decoding it
    "start_s": math.nan,  # start and end are set where only a segment of the file is played
    "end_s": math.nan,
    **MEASURED,
}
# Two runs are of the same audio if they agree in these columns.
SAME_AUDIO = ["recording", "target", "alternative", "status", "audio_digest"]


class Status(StrEnum):
    OK = "ok"
    SILENT = "silent"  # a silent or empty clip is the system's failure, and counts as chance
    MISSING = "missing"
    UNREADABLE = "unreadable"


ABSENT = (Status.MISSING, Status.UNREADABLE)  # the statuses that `--missing` applies to


def trials_from_columns(columns: dict[str, list[Any]]) -> pd.DataFrame:
    """Rebuild stored trials. A column that an earlier format lacked gets its default."""
    numbers = {name: float for name, default in HEARD.items() if isinstance(default, float)}
    return pd.DataFrame(HEARD | {"input_path": ""} | columns).astype(numbers)
