"""Each scoring rule and model beside real listeners, ESTOI and free transcription.

    uv run --group peers python -m benchmarks.listeners DATA_FOLDER --csv listeners.csv

The folder holds rhyme/ (test_design.csv, words/) and listeners/ (consonant_confusions.csv,
opus_drt.csv, confusions/). Scores are kept in the work folder, so a run resumes.
"""

import argparse
import os
from pathlib import Path

import pandas as pd

from benchmarks.listeners import judges, measures
from benchmarks.listeners.material import Corpus, of_kind, read_trials, subset
from dalt_eval.base import places
from dalt_eval.base.choices import Scoring
from dalt_eval.base.files import write_csv
from dalt_eval.cli.printing import progress_bars, show
from dalt_eval.stats.intervals import Interval, with_intervals

# With the pairs of each feature that it hears beside the clean rhyme set; None is all of them.
MODELS = {
    "openai/whisper-tiny": 3,
    "openai/whisper-base": None,
    "openai/whisper-small": 6,
    "openai/whisper-large-v3-turbo": 2,
    "facebook/wav2vec2-base-960h": 2,
}
TRANSCRIBER, TRANSCRIBED_PAIRS = "openai/whisper-base", 2


def run(data: Path, models: list[str], memory: judges.Memory, *, whole: bool) -> pd.DataFrame:
    """A row for each judge, rule and measure."""
    everything = read_trials(data.resolve())
    rhyme = everything[~of_kind(everything, Corpus)]
    transcribed = everything if whole else subset(rhyme, TRANSCRIBED_PAIRS, all_clean=False)
    words = transcribed.assign(score=judges.transcription(transcribed, TRANSCRIBER, memory))
    estoi = everything.assign(score=judges.estoi(everything, memory)).dropna(subset="score")

    found: dict[tuple[str, str], dict[str, Interval]] = {}
    for model in models:
        trials = subset(everything, None if whole else MODELS[model])
        for rule, votes in judges.forced_choice(trials, model, not whole, memory).items():
            scored = trials.assign(score=votes)
            own = found[Path(model).name, rule] = measures.measure(scored)
            if rule == Scoring.ACOUSTIC:
                for name, peer in {"ESTOI": estoi, "transcription": words}.items():
                    own |= {
                        f"lead on {name}, {r}": x for r, x in measures.lead(scored, peer).items()
                    }
    found[Path(TRANSCRIBER).name, "transcription"] = measures.measure(words)
    found["ESTOI", ""] = measures.measure(estoi, hears_words=False)
    heard = everything.assign(score=everything["listeners"])
    found["listeners", ""] = {
        name: Interval(drop.value) for name, drop in measures.drops(heard).items()
    }
    rows = [(*judge, name, *x) for judge, own in found.items() for name, x in own.items()]
    return pd.DataFrame(rows, columns=["judge", "rule", "measure", "value", "low", "high"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="?", default=os.getenv("DALT_TEST_DATA", "."))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--whole", action="store_true", help="no subsets and no fast path")
    parser.add_argument("--work", type=Path, default=places.DATA / "benchmarks/listeners")
    parser.add_argument("--csv", type=Path)
    given = parser.parse_args()
    if not all((given.data / part).is_dir() for part in ("rhyme", "listeners")):
        parser.error(f"{given.data} does not hold rhyme/ and listeners/. Give the data's folder.")
    with progress_bars() as progress:
        memory = judges.Memory(given.work, progress)
        table = run(given.data, given.models, memory, whole=given.whole)
    if given.csv:
        write_csv(given.csv, table.round(4))
    table["text"] = with_intervals(table[["value", "low", "high"]])
    for _, part in table.groupby(table["measure"].str.startswith("lead")):
        cells = part.groupby(["judge", "rule", "measure"], sort=False)["text"].first()
        show(cells.unstack(sort=False).reset_index())


if __name__ == "__main__":
    main()
