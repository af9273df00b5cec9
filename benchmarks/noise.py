"""From which signal-to-noise ratio the models fall away from listeners.

    python -m benchmarks.noise RHYME_FOLDER --cache DIR

Listeners lose next to nothing down to 12 dB (Miller and Nicely 1955; Phatak et al. 2008), so up to
there, all that a model's score drops is error in the human estimate.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from dalt_eval.api import Panel, compare, take_the_test
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.scores.mapping import run_snr_db
from simulators.damage import in_white_noise

MODELS = ["facebook/wav2vec2-base-960h", "openai/whisper-base", "openai/whisper-small"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rhyme", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--snr", nargs="+", type=int, default=[30, 24, 18, 12], help="In dB.")
    parser.add_argument("--cache", type=Path, help="Keeps the answers, for a rerun.")
    options = parser.parse_args()

    design = pd.read_csv(options.rhyme / "test_design.csv")
    talkers = sorted(design["speaker_id"].unique())
    turn = pd.factorize(design["target"])[0] % len(talkers)
    # Each word is taken from one talker only, to save time.
    design = design[design["speaker_id"] == np.array(talkers)[turn]]
    clean = {
        name: soundfile.read(options.rhyme / "words" / name, dtype="float32")[0]
        for name in design["filename"].unique()
    }
    systems = {"clean": clean}
    for snr_db in options.snr:
        generator = np.random.default_rng(0)
        systems[f"{snr_db} dB"] = {
            n: in_white_noise(x, snr_db, generator) for n, x in clean.items()
        }

    panel = Panel(options.models)
    shared = {"design": design, "output_folder": options.cache, "sample_rate": SAMPLE_RATE}
    results = [take_the_test(a, panel, name=n, fast=True, **shared) for n, a in systems.items()]
    for model in panel.names:
        rows = compare(results, models=[model]).overall
        rows.insert(1, "measured_db", [run_snr_db(result.run.plan.trials) for result in results])
        columns = ["system", "measured_db", "n_trials", "score", "difference", "low", "high"]
        print(model, rows[columns].round(3).to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
