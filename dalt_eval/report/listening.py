"""The trials in which a system lost most, with the audio that the models heard."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.audio import encoded
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.scores.breakdown import UNKNOWN, Breakdown
from dalt_eval.trials.clips import read_scored_clip
from dalt_eval.trials.columns import Status


@dataclass(frozen=True)
class Hearing:
    """One system's version of a trial."""

    system: str
    filename: str
    outcome: str
    wav: bytes | None = None
    why_not: str = ""  # there was audio, but it cannot be played


@dataclass(frozen=True)
class WorstTrial:
    target: str
    alternative: str
    about: str
    is_failure: bool  # no model answered
    hearings: tuple[Hearing, ...]  # the system's, then the baseline's


def worst_trials(found: Breakdown, n_worst: int, audio: bool) -> dict[str, list[WorstTrial]]:
    """For each system, up to `n_worst` outright failures, and then as many of its worst answers.

    The two are counted apart, or a few silent files would hide every confusion.
    """
    runs = {result.name: result.run for result in found.results}
    baseline, worst = found.names[0], {}
    for name in dict.fromkeys([*found.tested, baseline]):
        tally = found.tallies[name]
        theirs = found.tallies[baseline].loc[tally["counterpart"]].set_axis(tally.index)
        tally = tally.assign(theirs=theirs["share_wrong"], margin=tally["evidence"])
        if name != baseline:
            tally["margin"] -= theirs["evidence"]
        failed = tally.dropna(subset="failure").sort_values(["theirs", "margin", "item"])
        lost = tally[(tally["lost"] > 0) & tally["failure"].isna() & (name in found.tested)]
        lost = lost.sort_values(["lost", "theirs", "margin"], ascending=[False, True, True])
        chosen = pd.concat(own.drop_duplicates("recording").head(n_worst) for own in (failed, lost))
        if len(chosen) or name in found.tested:
            worst[name] = [
                WorstTrial(
                    trial["target"],
                    trial["alternative"],
                    _about(trial),
                    trial["n_answers"] == 0,
                    tuple(
                        _hearing(runs[system], own, audio)
                        for system, own in {name: trial, baseline: theirs.loc[item]}.items()
                    ),
                )
                for item, trial in chosen.iterrows()
            ]
    return worst


def unplayable(worst: dict[str, list[WorstTrial]]) -> list[str]:
    hearings = {h for trials in worst.values() for trial in trials for h in trial.hearings}
    reasons = Counter((h.system, h.why_not) for h in hearings if h.why_not)
    return [
        f"{system}: no audio for {counted(number, 'trial')}: {why}."
        for (system, why), number in sorted(reasons.items())
    ]


def _about(trial: pd.Series) -> str:
    contrast = [trial["confusions_label"]] * (trial["confusions_label"] != trial["words"])
    talker = [f"talker {trial['talker']}"] * (trial["talker"] != UNKNOWN)
    return ", ".join([*contrast, trial["feature"], trial["location"], *talker])


def _hearing(run: Run, trial: pd.Series, audio: bool) -> Hearing:
    n_models, n_answers = len(run.plan.models), trial["n_answers"]
    if not n_answers:
        outcome = f"no answer ({trial['failure']})"
    else:
        outcome = f"{trial['n_wrong']} of {n_answers} wrong"
        outcome += f", and {n_models - n_answers} without an answer" * int(n_answers < n_models)
    known = run.plan.name, Path(trial["file_path"]).name, outcome
    if not audio or trial["status"] != Status.OK:
        return Hearing(*known)
    try:
        samples = read_scored_clip(trial, run.plan.settings.level_dbfs, run.samples)
    except DaltError as error:
        return Hearing(*known, why_not=str(error))
    return Hearing(*known, encoded(samples, "WAV"))
