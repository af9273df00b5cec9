"""`ear` beside real listeners, whisper-base and ESTOI, and the fit of its mapping.

    uv run --group peers python -m benchmarks.listeners DATA_FOLDER --csv listeners.csv

The folder holds rhyme/ (test_design.csv, words/), noise/speech_shaped.flac and listeners/
(consonant_confusions.csv, opus_drt.csv, uiuc_two_way.csv). Every judge gets the same trials.
Scores are kept in the work folder, so a run that was stopped goes on where it was.
"""

import argparse
import hashlib
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import pandas as pd

from benchmarks.listeners import fitting, judges, measures
from benchmarks.listeners.material import (
    CLEAN,
    TALKERS,
    TUNING_TALKER,
    Condition,
    as_heard,
    read_trials,
)
from dalt_backends.families.ear import EAR
from dalt_eval.answers.plan import METHOD_VERSION
from dalt_eval.base import noise, places
from dalt_eval.base.choices import Scoring
from dalt_eval.base.files import write_csv, write_text
from dalt_eval.cli.printing import progress_bars, show

type Judge = Callable[[pd.DataFrame, judges.Clips], pd.DataFrame | pd.Series]


class Bench:
    """The trials, and each judge's scores on them, which are kept in a file for each condition."""

    def __init__(self, data: Path, work: Path, talkers: tuple[str, ...] = TALKERS) -> None:
        self.data, self.work = data, work / f"method{METHOD_VERSION}-{'-'.join(talkers)}"
        self.trials = read_trials(data, talkers)
        self.clips = cache(self._make_clips)
        self.work.mkdir(parents=True, exist_ok=True)

    def _make_clips(self, condition: Condition) -> judges.Clips:
        names = self.trials.loc[self.trials["condition"] == condition, "filename"].unique()
        return {name: as_heard(self.data, condition, name) for name in names}

    def scores(self, name: str, judge: Judge) -> pd.DataFrame | pd.Series:
        parts = []
        by_condition = self.trials.groupby("condition", sort=False)
        with progress_bars() as progress:
            advance = progress(name, by_condition.ngroups)
            for condition, trials in by_condition:
                path = self.work / f"{name} {condition.name.replace('/', '')}.pickle"
                if not path.exists():
                    judge(trials, self.clips(condition)).to_pickle(path)
                parts.append(pd.read_pickle(path).set_axis(trials.index))
                advance(1)
        return pd.concat(parts)

    def answers(self, model: str) -> pd.DataFrame:
        examinee = judges.Examinee(model, sorted(set(self.trials["target"])))
        name = f"{Path(model).name} {examinee.checkpoint.revision[:8]}"
        return self.scores(name, examinee.answers)

    def by_ear(self) -> pd.DataFrame:
        """The trials, with the `vote` of `ear`, its expected vote as `score`, and `snr_db`."""
        answers = self.answers(EAR)
        votes, expected = answers[Scoring.PUBLISHED], answers["expected"]
        return self.trials.assign(vote=votes, score=expected, snr_db=self.masking())

    def estoi(self) -> pd.Series:
        return self.scores("ESTOI", partial(judges.estoi, clean=self.clips(CLEAN)))

    def masking(self) -> pd.Series:
        digest = hashlib.sha256(noise.WEIGHTS.read_bytes()).hexdigest()
        return self.scores(f"masking {digest[:8]}", judges.masking)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="?", default=os.getenv("DALT_TEST_DATA", "."))
    parser.add_argument("--models", nargs="*", default=["openai/whisper-base"], help="beside ear")
    parser.add_argument("--work", type=Path, default=places.DATA / "benchmarks/listeners")
    parser.add_argument("--csv", type=Path, help="for each judge's figures")
    parser.add_argument("--conditions", type=Path, help="a CSV file for the scores by condition")
    parser.add_argument("--mapping", type=Path, help="a JSON file for the mapping of ear")
    given = parser.parse_args()
    if not all((given.data / part).is_dir() for part in ("rhyme", "noise", "listeners")):
        parser.error(f"{given.data} lacks rhyme/, noise/ or listeners/. Give the data's folder.")

    bench = Bench(given.data, given.work)
    trials = bench.trials.assign(snr_db=bench.masking())
    by_ear = bench.by_ear()
    peers = {"ESTOI": trials.assign(score=bench.estoi())}
    for model in given.models:
        answers = bench.answers(model)
        for rule in Scoring:
            votes = answers[rule]
            peers[f"{Path(model).name}, {rule}"] = trials.assign(vote=votes, score=votes)

    conditions, figures = measures.compare(by_ear, peers)
    show(conditions, title="By condition", digits=2)
    show(figures.set_index("judge").T.reset_index(names="measure"), title="By judge")
    if given.conditions:
        write_csv(given.conditions, conditions.round(3))
    if given.csv:
        write_csv(given.csv, figures.round(4))
    if given.mapping:
        # Talkers differ, so the mapping that ships is fitted on all that there are.
        others = Bench(given.data, given.work, (TUNING_TALKER,)).by_ear()
        everyone = pd.concat([by_ear, others], ignore_index=True)
        mapping = fitting.fit_mapping(fitting.with_clean_score(everyone))
        write_text(given.mapping, mapping.model_dump_json(indent=2) + "\n")


if __name__ == "__main__":
    main()
