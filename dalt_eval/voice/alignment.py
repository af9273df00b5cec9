"""Columns of ratings that were pasted beside the wrong ids."""

import hashlib
from pathlib import Path

import pandas as pd

from dalt_eval.voice.scales import SCALES

# A public export of PVQD's GRBAS means, all_PVQD_mode.xlsx. Its strain column follows the sorted
# ids and not its own: so read, its correlation with CAPE-V strain rises from 0.46 to 0.98.
MISALIGNED_SHA256 = "9f650e36fd1f13cb1007edf46ac9ca32da23db9db0811b1746b31efd74a826ea"
TWINS = {"severity": "grbas_grade"} | {
    name: f"grbas_{name}" for name in SCALES if f"grbas_{name}" in SCALES
}
MIN_TWIN_CORRELATION = 0.6  # on PVQD, each pair reaches 0.96
MIN_TWIN_RECORDINGS = 30


def mended(table: pd.DataFrame, file: Path, remarks: list[str]) -> pd.DataFrame:
    """The table as it is, unless it comes from the one file that is known to be misaligned."""
    if "average_s" not in table:
        return table
    if hashlib.sha256(file.read_bytes()).hexdigest() != MISALIGNED_SHA256:
        return table
    remarks.append(f"{file}: this export's strain column is out of order, and was put right.")
    strain = table["average_s"].set_axis(table["file"].sort_values().index)
    return table.assign(average_s=strain)


def suspicions(consensus: pd.DataFrame) -> list[str]:
    """The same quality on both instruments should rank the recordings alike."""
    found = []
    for capev, grbas in TWINS.items():
        both = consensus.reindex(columns=[capev, grbas]).dropna()
        if len(both) < MIN_TWIN_RECORDINGS or not both.std().all():
            continue
        if (r := both[capev].corr(both[grbas])) < MIN_TWIN_CORRELATION:
            found.append(
                f"Warning: {capev} and {grbas} rate the same quality, but correlate at only "
                f"{r:.2f}. Check that each score stands beside the right id."
            )
    return found
