"""How often bfloat16 and `--fast` give float32's answers, on real speech.

    uv run python -m benchmarks.agreement RHYME_FOLDER --model openai/whisper-base --trials 600

The folder holds test_design.csv, words/ and sentences/. The trials are spread over clean and
McAdams, with and without the carrier, and leave out the talker that `--fast` was tuned on.
Answers are kept, so a second run computes only what is new.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from dalt_eval.asr.panel import Panel
from dalt_eval.base import places
from dalt_eval.base.choices import Metric
from dalt_eval.base.files import write_csv
from dalt_eval.cli.printing import progress_bars, show
from dalt_eval.stats import bootstrap, voting
from dalt_eval.systems.mcadams import anonymize_files
from dalt_eval.take import take_the_test

TUNING_TALKER = "F1"
CARRIERS = {"words": "", "sentences": "please select the word"}
PATHS = {"float32": ("float32", False), "bfloat16": ("bfloat16", False), "fast": ("auto", True)}


def conditions(rhyme: Path, work: Path, n_trials: int) -> Iterator[tuple[str, Path, Path, str]]:
    """Each condition's name, audio, design and carrier. Each draws its own recordings."""
    design = pd.read_csv(rhyme / "test_design.csv", keep_default_na=False)
    design = design[design["speaker_id"] != TUNING_TALKER].set_index("filename")
    for index, (kind, carrier) in enumerate(CARRIERS.items()):
        if not (work / kind).exists():
            anonymize_files(rhyme / kind, work / kind)
        for seed, (system, root) in enumerate([("clean", rhyme), ("mcadams", work)], 2 * index):
            shuffled = design.index.unique().to_series().sample(frac=1, random_state=seed)
            path = work / f"{system}-{kind}-{n_trials}.csv"
            write_csv(path, design.loc[shuffled].head(n_trials // 4).reset_index())
            yield f"{system}-{kind}", root / kind, path, carrier


def answers(model: str, path: str, rhyme: Path, work: Path, n_trials: int) -> pd.DataFrame:
    dtype, fast = PATHS[path]
    panel, parts = Panel(model, dtype=dtype), []
    folder = work / Path(model).name / path
    with progress_bars() as progress:
        for name, audio, design, carrier in conditions(rhyme, work, n_trials):
            settings = {"design": design, "carrier": carrier, "fast": fast, "progress": progress}
            result = take_the_test(audio, panel, name=name, output_folder=folder, **settings)
            parts.append(result.run.answers.assign(condition=name))
    return pd.concat(parts, ignore_index=True)


def against(exact: pd.DataFrame, other: pd.DataFrame) -> dict[str, float]:
    totals, baseline = (
        voting.terms(run, Metric.HARD_VOTING).groupby(run["pair"]).sum() for run in (other, exact)
    )
    _, low, high = bootstrap.difference(totals, baseline)
    same = other["vote"] == exact["vote"]
    return {
        "trials": len(same),
        "same answers": same.mean(),
        **same.groupby(exact["condition"]).mean(),
        "float32 score": exact["vote"].mean(),
        "shift": (other["vote"] - exact["vote"]).mean(),
        "low": low,
        "high": high,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rhyme", type=Path)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--trials", type=int, default=600)
    parser.add_argument("--paths", nargs="*", choices=PATHS, default=["bfloat16", "fast"])
    parser.add_argument("--work", type=Path, default=places.DATA / "benchmarks")
    given = parser.parse_args()
    found = {
        path: answers(given.model, path, given.rhyme, given.work, given.trials)
        for path in ["float32", *given.paths]
    }
    rows = [{"path": path} | against(found["float32"], found[path]) for path in given.paths]
    show(pd.DataFrame(rows), title=f"{given.model}, against float32")


if __name__ == "__main__":
    main()
