"""The worst trials, with the audio that the models heard."""

import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from dalt_eval.base.audio import SAMPLE_RATE, read_audio
from dalt_eval.base.decoding import RefusedAudio, UnreadableAudio
from dalt_eval.base.errors import counted
from dalt_eval.report.comparison import Comparison
from dalt_eval.scores.result import Result
from dalt_eval.trials.clips import MAX_CLIP_SECONDS
from dalt_eval.trials.columns import Status


@dataclass(frozen=True)
class Hearing:
    """One system's version of a trial."""

    system: str
    n_wrong: int
    wav: bytes | None
    why_not: str = ""


@dataclass(frozen=True)
class WorstTrial:
    target: str
    alternative: str
    about: str
    filename: str
    hearings: tuple[Hearing, ...]  # the system's, then the baseline's


def worst_trials(comparison: Comparison, n_worst: int, audio: bool) -> dict[str, list[WorstTrial]]:
    """For each system, those that most models got wrong; among equals, most surely."""
    tallies = [_tally(result) for result in comparison.results]
    worst = {}
    for index, (result, tally) in enumerate(zip(comparison.results, tallies, strict=True)):
        failed = tally[tally["n_wrong"] > 0]
        ranked = failed.sort_values(["n_wrong", "evidence", "item"], ascending=[False, True, True])
        worst[result.name] = [
            WorstTrial(
                trial["target"],
                trial["alternative"],
                ", ".join(filter(None, trial[["feature", "location", "talker"]])),
                Path(tally.at[item, "file_path"]).name,
                tuple(
                    _hearing(comparison.results[i], tallies[i].loc[item], audio)
                    for i in dict.fromkeys([index, 0])
                ),
            )
            for item, trial in comparison.trials.loc[ranked.index[:n_worst]].iterrows()
        ]
    return worst


def unplayable(worst: dict[str, list[WorstTrial]]) -> list[str]:
    hearings = {(h, t.filename) for trials in worst.values() for t in trials for h in t.hearings}
    reasons = Counter((h.system, h.why_not) for h, _ in hearings if h.why_not)
    return [
        f"{system}: no audio for {counted(number, 'trial')}: {why}."
        for (system, why), number in sorted(reasons.items())
    ]


def _tally(result: Result) -> pd.DataFrame:
    answers = result.run.answers
    terms = {"n_wrong": answers["vote"] < 0, "evidence": answers["vote"] * answers["log_odds"]}
    files = answers.drop_duplicates("item").set_index("item")
    sums = pd.DataFrame(terms).groupby(answers["item"]).sum()
    return sums.join(files[["file_path", "status", "audio_digest"]])


def _hearing(result: Result, trial: pd.Series, audio: bool) -> Hearing:
    def without_audio(reason: str) -> Hearing:
        return Hearing(result.name, trial["n_wrong"], None, reason)

    if trial["status"] != Status.OK:
        return without_audio(f"the recording was {trial['status']}")
    if not audio:
        return without_audio("")
    level_dbfs = result.run.plan.settings.level_dbfs
    try:
        path = Path(trial["file_path"])
        clip = read_audio(path, level_dbfs=level_dbfs, max_seconds=MAX_CLIP_SECONDS)
    except (UnreadableAudio, RefusedAudio):
        return without_audio("no readable file is where it was scored")
    if clip.digest != trial["audio_digest"]:
        return without_audio("the file has changed since it was scored")
    wav, peak = io.BytesIO(), np.abs(clip.samples).max(initial=1)  # clipping would add a fault
    soundfile.write(wav, clip.samples / peak, SAMPLE_RATE, "PCM_16", format="WAV")
    return Hearing(result.name, trial["n_wrong"], wav.getvalue())
