"""Rebuild `ear` and the measure of masking from public speech, in about 70 minutes on one core.

    python -m scripts.ear DATA_FOLDER WORK_FOLDER [--only ear|masking]

docs/ear.md lists what the data folder must hold. The work folder gets 2 GB of aligned speech and
a checkpoint, from which a run that was stopped goes on. New weights need a new mapping:

    python -m benchmarks.listeners DATA_FOLDER --mapping dalt_eval/resources/ear_mapping.json
"""

import argparse
from pathlib import Path

from dalt_backends.families import ear
from dalt_eval.base import noise
from scripts.ear import corpora, masking, training

NEEDED = ("an4", "arctic", "commands", "eccc", "eccc.csv", "kathleen", "noise")
NEEDED += ("test-clean", "train-clean-5")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", choices=["ear", "masking"])
    given = parser.parse_args()
    if missing := [name for name in NEEDED if not (given.data / name).exists()]:
        parser.error(f"{given.data} lacks {', '.join(missing)}. See docs/ear.md.")

    given.work.mkdir(parents=True, exist_ok=True)
    if not (given.work / "words.csv").exists():
        corpora.prepare(given.data, given.work)
    if given.only != "masking":
        training.train(given.data, given.work, ear.WEIGHTS)
    if given.only != "ear":
        masking.train(given.data, given.work, noise.WEIGHTS)


if __name__ == "__main__":
    main()
