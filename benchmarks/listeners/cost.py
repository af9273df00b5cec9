"""The processor time of the acoustic rule against the published one's, in one run.

    uv run python -m benchmarks.listeners.cost RHYME_FOLDER --model openai/whisper-base --fast

As in the DALT, each recording serves one trial. Loading is left out, and the null sound is not.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from benchmarks.listeners.judges import Examinee, as_heard
from benchmarks.listeners.material import CLEAN
from dalt_eval.answers.plan import Question
from dalt_eval.asr.batches import ask, hear_prior
from dalt_eval.base.choices import Scoring
from dalt_eval.cli.printing import show

DALT_TRIALS = 1_152


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rhyme", type=Path)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--trials", type=int, default=192)
    given = parser.parse_args()
    design = pd.read_csv(given.rhyme / "test_design.csv", keep_default_na=False).assign(carrier="")
    trials = design.sample(frac=1, random_state=0).drop_duplicates("filename").head(given.trials)
    samples = {name: as_heard(CLEAN, given.rhyme / "words" / name) for name in trials["filename"]}
    model = Examinee(given.model, design, given.fast)
    backend, size = model.load(), model.panel.batch_size

    def seconds(rule: Scoring, part: pd.DataFrame, prior: dict) -> float:
        spelt = model.uses[rule].spellings
        words = part[["filename", "target", "alternative"]].to_numpy()
        asked = [Question(name.encode(), name, spelt[a], spelt[b]) for name, a, b in words]
        started = time.process_time()
        list(ask(backend, given.model, asked, samples, scoring=rule, prior=prior, batch_size=size))
        return time.process_time() - started

    seconds(Scoring.POSTERIOR, trials[-size:], {})  # warms up
    rows = {}
    for rule in (Scoring.PUBLISHED, Scoring.ACOUSTIC):
        started = time.process_time()
        prior = hear_prior(backend, model.uses[rule])
        rows[rule] = {"prior": prior, "null_s": time.process_time() - started, "trials_s": 0.0}
    # In turns, so that a busy machine slows both; of two batches, since Whisper keeps the last.
    for start in range(0, len(trials), 2 * size):
        for rule, row in rows.items():
            spent = seconds(rule, trials[start : start + 2 * size], row["prior"])
            row["trials_s"] += spent * DALT_TRIALS / len(trials)
    table = pd.DataFrame([{"rule": rule} | row for rule, row in rows.items()]).drop(columns="prior")
    total = table["null_s"] + table["trials_s"]
    show(table.assign(ratio=total / total[0]), title=f"Scaled to {DALT_TRIALS:,} trials", digits=2)


if __name__ == "__main__":
    main()
