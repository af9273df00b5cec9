"""How often `--fast` and bfloat16 give the exact answers, on real speech that is also damaged.

    uv run python -m benchmarks.agreement RHYME_FOLDER --model openai/whisper-base --trials 600

The folder holds test_design.csv, words/ and sentences/. `--fast` and the use of bfloat16 were tuned
on one talker, who is left out.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy.stats import binomtest

from dalt_backends import families
from dalt_backends.checkpoint import download, locate
from dalt_backends.contract import Checkpoint, Options, Samples
from dalt_backends.hardware import pick_dtype
from dalt_backends.spelling import spell
from dalt_eval.answers.plan import Question
from dalt_eval.asr.batches import ask, longest_first
from dalt_eval.asr.panel import CPU_BATCH_SIZE
from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, active_level_dbfs
from dalt_eval.base.choices import Scoring
from dalt_eval.cli.printing import show
from dalt_eval.systems.mcadams import ALPHA_RANGE, anonymize
from simulators.damage import in_white_noise, through_opus

TUNING_TALKER = "F1"
CARRIERS = {"words": "", "sentences": "please select the word"}
DAMAGES: dict[str, Callable[[Samples, np.random.Generator], Samples]] = {
    "clean": lambda samples, _: samples,
    "McAdams": lambda samples, draw: anonymize(samples, draw.uniform(*ALPHA_RANGE)),
    "Opus": lambda samples, _: through_opus(samples, 6),
    "noise": lambda samples, draw: in_white_noise(samples, draw.uniform(0, 12), draw),
}


@dataclass(frozen=True, eq=False)
class DamagedClip:
    damage: str
    carrier: str
    samples: Samples
    target: str
    alternatives: list[str]  # the clip serves one trial for each of these words


def recordings(rhyme: Path, n_trials: int, *, tuning: bool = False) -> Iterator[DamagedClip]:
    """Random clips for at least `n_trials` trials: four kinds of damage, with and without carrier.

    A larger `n_trials` gives the same clips and then more. The time goes into encoding a clip, so
    only recordings that serve several trials are drawn.
    """
    design = pd.read_csv(rhyme / "test_design.csv", keep_default_na=False)
    design = design[(design["speaker_id"] == TUNING_TALKER) == tuning]
    files = [group for group in design.groupby("filename") if len(group[1]) > 1]
    conditions = list(product(CARRIERS, DAMAGES))
    draws = [np.random.default_rng(seed) for seed in range(len(conditions))]
    for indices in zip(*(draw.permutation(len(files)) for draw in draws), strict=True):
        for index, (kind, damage), draw in zip(indices, conditions, draws, strict=True):
            filename, trials = files[index]
            samples, _ = soundfile.read(rhyme / kind / str(filename), dtype="float32")
            samples = DAMAGES[damage](samples, draw)
            samples *= 10 ** ((DEFAULT_LEVEL_DBFS - active_level_dbfs(samples)) / 20)
            target, alternatives = trials["target"].iloc[0], trials["alternative"].tolist()
            yield DamagedClip(damage, CARRIERS[kind], samples, target, alternatives)
            n_trials -= len(alternatives)
        if n_trials <= 0:
            return


def answers(checkpoint: Checkpoint, options: Options, heard: Sequence[DamagedClip]) -> pd.DataFrame:
    """A model's vote on each trial under the published rule, and whether it was scored exactly."""
    rows, questions = [], []
    for index, recording in enumerate(heard):
        phrases = [(recording.carrier, w) for w in (recording.target, *recording.alternatives)]
        target, *others = spell(checkpoint, phrases, language="en", as_published=True)
        for other in others:
            questions.append(Question(len(rows).to_bytes(4), str(index), (target,), (other,)))
            rows.append({"damage": recording.damage, "carrier": bool(recording.carrier)})
    samples = {str(index): recording.samples for index, recording in enumerate(heard)}
    ordered = longest_first(questions, {digest: len(clip) for digest, clip in samples.items()})
    backend = families.load(checkpoint, options)
    batches = ask(
        backend,
        checkpoint.name,
        ordered,
        samples,
        scoring=Scoring.PUBLISHED,
        batch_size=CPU_BATCH_SIZE,
    )
    found = {key: answer for batch in batches for key, answer in batch.items()}
    return pd.DataFrame(rows).assign(
        vote=[found[q.key].vote for q in questions],
        is_exact=[not any(s and s.error for s in found[q.key].scores) for q in questions],
    )


def against(exact: pd.DataFrame, other: pd.DataFrame) -> dict[str, float]:
    same = other["vote"] == exact["vote"]
    return {
        "trials": len(same),
        "changed": (~same).sum(),
        "same": same.mean(),
        "same, 95% low": binomtest(same.sum(), len(same)).proportion_ci().low,
        "exact score": exact["vote"].mean(),
        "shift": (other["vote"] - exact["vote"]).mean(),
        "on the exact path": other["is_exact"].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rhyme", type=Path)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--trials", type=int, default=600)
    parser.add_argument("--bfloat16", action="store_true", help="against float32, not --fast")
    parser.add_argument("--tuning", action="store_true", help=f"on talker {TUNING_TALKER}")
    given = parser.parse_args()
    checkpoint = download(locate(given.model))
    heard = list(recordings(given.rhyme, given.trials, tuning=given.tuning))
    options = Options(dtype="float32" if given.bfloat16 else pick_dtype("cpu"))
    changed = replace(options, dtype="bfloat16") if given.bfloat16 else replace(options, fast=True)
    exact, other = answers(checkpoint, options, heard), answers(checkpoint, changed, heard)
    rows = []
    for (has_carrier, damage), trials in exact.groupby(["carrier", "damage"]).groups.items():
        speech = f"{damage}, in a carrier" if has_carrier else damage
        rows.append({"speech": speech} | against(exact.loc[trials], other.loc[trials]))
    rows.append({"speech": "all"} | against(exact, other))
    show(pd.DataFrame(rows), title=f"{given.model} on {len(heard)} recordings")


if __name__ == "__main__":
    main()
