"""Train the shipped voice model, dalt_eval/resources/voice/pvqd.safetensors, on PVQD.

    python -m scripts.train_voice_model [PVQD] [--cache DIR]

PVQD is a folder with the audio and the ratings, as `dalt fetch pvqd` leaves it.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from dalt_eval.base import places
from dalt_eval.cli.printing import progress_bars
from dalt_eval.voice.model.dataset import load_rated_voices, with_copies
from dalt_eval.voice.model.measuring import Measuring
from dalt_eval.voice.model_file import SHIPPED_MODEL, write_model
from dalt_eval.voice.ratings import Ratings, read_ratings
from dalt_eval.voice.ratings.identifiers import match_audio
from dalt_eval.voice.recordings.files import find_recordings
from dalt_eval.voice.recordings.visits import find_visits
from dalt_eval.voice.scales import SEVERITY
from dalt_eval.voice.training import train_model

CREDIT = (
    "the Perceptual Voice Qualities Database (Walden, 2022; doi 10.17632/9dz247gnyb.4; CC BY 4.0)"
)
MISALIGNED = "all_PVQD_mode.xlsx"


def pvqd_ratings(pvqd: Path) -> Ratings:
    """Read PVQD's ratings. One public export has its strain column misaligned; mend that."""
    if not (export := next(pvqd.rglob(MISALIGNED), None)):
        return read_ratings([pvqd])
    table = pd.read_excel(export)
    table["Average_S"] = table["Average_S"].set_axis(table["File"].str.strip().sort_values().index)
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(mended := Path(scratch, "grbas_means.csv"), index=False)
        return read_ratings([*sorted(export.parent.glob("*.csv")), mended])


def pvqd_audio(pvqd: Path) -> list[Path]:
    return find_recordings([pvqd / "audio" if (pvqd / "audio").is_dir() else pvqd])


def pvqd_severity(pvqd: Path) -> pd.Series:
    """The raters' mean severity of each audio file; NaN where it was not rated."""
    ratings, files = pvqd_ratings(pvqd), pvqd_audio(pvqd)
    matched = match_audio(ratings.recordings["cell"].to_dict(), files).files
    return ratings.consensus(SEVERITY)[list(matched)].rename(matched).reindex(files)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pvqd", nargs="?", type=Path, default=places.PVQD)
    parser.add_argument("--cache", type=Path, default=places.CACHE / "voice")
    options = parser.parse_args()
    visits, settings = find_visits(pvqd_audio(options.pvqd)), Measuring(cache=options.cache)
    with progress_bars() as progress:
        data = load_rated_voices(visits, pvqd_ratings(options.pvqd), settings, progress=progress)
        trained = train_model(with_copies(data, settings, progress), CREDIT)
    print(*data.remarks, sep="\n")
    write_model(SHIPPED_MODEL, trained.model)


if __name__ == "__main__":
    main()
