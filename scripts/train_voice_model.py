"""Rebuild the two files of dalt_eval/resources/voice from PVQD.

    python -m scripts.train_voice_model [PVQD] [--cache DIR] [--only voiceprints|model]

PVQD is a folder with the audio and the ratings, as `dalt fetch pvqd` leaves it.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from scipy import linalg

from dalt_eval.base import places
from dalt_eval.cli.printing import progress_bars
from dalt_eval.voice.acoustics import find_recordings, read_voice
from dalt_eval.voice.model import second_voice
from dalt_eval.voice.model.dataset import load_rated_voices, with_copies
from dalt_eval.voice.model.hearing import Hearing
from dalt_eval.voice.model.measuring import Measuring, load_embedder
from dalt_eval.voice.model.visits import find_visits
from dalt_eval.voice.model_file import SHIPPED_MODEL, write_model
from dalt_eval.voice.ratings import Ratings, read_ratings
from dalt_eval.voice.training import train_model

CREDIT = (
    "the Perceptual Voice Qualities Database (Walden, 2022; doi 10.17632/9dz247gnyb.4; CC BY 4.0)"
)
MISALIGNED = "all_PVQD_mode.xlsx"
VOICEPRINT_SHAPES = {"encoder": (48, 0.2), "acoustic": (24, 0.003)}  # size, and shrinkage


def pvqd_ratings(pvqd: Path) -> Ratings:
    """One public export of the GRBAS means has its strain column in the order of the sorted ids."""
    if not (export := next(pvqd.rglob(MISALIGNED), None)):
        return read_ratings([pvqd])
    table = pd.read_excel(export)
    table["Average_S"] = table["Average_S"].set_axis(table["File"].str.strip().sort_values().index)
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(mended := Path(scratch, "grbas_means.csv"), index=False)
        return read_ratings([*sorted(export.parent.glob("*.csv")), mended])


def pvqd_audio(pvqd: Path) -> list[Path]:
    return find_recordings([pvqd / "audio" if (pvqd / "audio").is_dir() else pvqd])


def fit_voiceprint(speakers: list[second_voice.Pieces], size: int, shrinkage: float) -> np.ndarray:
    """Fisher's discriminant, with the offset as its last row. A second of a voice varies by 1."""
    means = np.array([np.average(own.traits, 0, own.seconds) for own in speakers])
    within = np.concatenate(
        [
            (own.traits - mean) * own.seconds[:, None] ** 0.5
            for own, mean in zip(speakers, means, strict=True)
        ]
    )
    sd, centre = within.std(axis=0), means.mean(axis=0)
    spread, between = (np.cov(rows / sd, rowvar=False) for rows in (within, means))
    best = (len(sd) - size, len(sd) - 1)
    axes = linalg.eigh(between, spread + shrinkage * np.eye(len(sd)), subset_by_index=best)[1]
    axes /= np.sqrt(np.trace(axes.T @ spread @ axes)) * sd[:, None]
    return np.ascontiguousarray(np.vstack([axes, -centre @ axes]), np.float32)


def fit_voiceprints(files: list[Path]) -> dict[str, np.ndarray]:
    embedders = {"encoder": load_embedder(Measuring(), second_voice.DEPTH), "acoustic": None}
    pieces = {name: [] for name in embedders}
    for file in files:
        hearing = Hearing.of(read_voice(file).samples, None)
        for name, embedder in embedders.items():
            pieces[name].append(second_voice.pieces_of(hearing, embedder))
    return {name: fit_voiceprint(own, *VOICEPRINT_SHAPES[name]) for name, own in pieces.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pvqd", nargs="?", type=Path, default=places.PVQD)
    parser.add_argument("--cache", type=Path, default=places.CACHE / "voice")
    parser.add_argument("--only", choices=["voiceprints", "model"])
    options = parser.parse_args()
    files, settings = pvqd_audio(options.pvqd), Measuring(cache=options.cache)
    if options.only != "model":
        safetensors.numpy.save_file(fit_voiceprints(files), second_voice.VOICEPRINTS)
    if options.only != "voiceprints":
        with progress_bars() as progress:
            ratings = pvqd_ratings(options.pvqd)
            data = load_rated_voices(find_visits(files), ratings, settings, progress=progress)
            trained = train_model(with_copies(data, settings, progress), CREDIT)
        print(*data.remarks, sep="\n")
        write_model(SHIPPED_MODEL, trained.model)


if __name__ == "__main__":
    main()
