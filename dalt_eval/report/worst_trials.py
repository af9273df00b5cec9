"""The trials in which a system lost most, with the audio that the models heard."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.audio import encoded
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.report.originals import OriginalVoices
from dalt_eval.scores.breakdown import Breakdown
from dalt_eval.scores.tallies import UNKNOWN
from dalt_eval.trials.clips import read_scored_clip
from dalt_eval.trials.columns import Status


@dataclass(frozen=True)
class TrialVersion:
    """One system's version of a trial: how the models answered it, and its audio."""

    system: str
    filename: str
    outcome: str
    wav: bytes | None = None
    # A recording is private if it is an original voice that is not from a public corpus.
    is_private: bool = False
    # A reason is given if the report should play the recording, but the file is no longer the audio
    # that was scored.
    why_unplayable: str = ""


@dataclass(frozen=True)
class WorstTrial:
    target: str
    alternative: str
    description: str
    # A trial is unanswered if no model chose either word.
    is_unanswered: bool
    # A trial is misheard if most of the models that answered chose the wrong word.
    is_misheard: bool
    # The tested system's version of the trial comes first, and then the baseline's.
    versions: tuple[TrialVersion, ...]


def worst_trials(
    found: Breakdown, n_worst: int, audio: bool, originals: bool = False
) -> dict[str, list[WorstTrial]]:
    """For each system, up to `n_worst` unanswered trials, and as many with the most wrong answers.

    The two kinds are counted apart, so that a few silent files do not hide every confusion.
    The audio of private original voices is included only with `originals`.
    """
    voices = OriginalVoices(found)

    def version(system: str, trial: pd.Series) -> TrialVersion:
        run = found.runs[system]
        silent = TrialVersion(system, Path(trial["file_path"]).name, _outcome(run, trial))
        if not audio or trial["status"] != Status.OK:
            return silent
        silent = replace(silent, is_private=voices.is_private(trial))
        return silent if silent.is_private and not originals else _with_audio(silent, run, trial)

    worst = {}
    for name in dict.fromkeys([*found.tested, *found.names]):
        baseline, trials = found.baseline_of[name], []
        for _, trial in _choose(found, name, baseline, n_worst).iterrows():
            versions = [version(name, trial)]
            if name != baseline:
                versions.append(
                    version(baseline, found.tallies[baseline].loc[trial["counterpart"]])
                )
            trials.append(
                WorstTrial(
                    target=trial["target"],
                    alternative=trial["alternative"],
                    description=_description(trial),
                    is_unanswered=trial["n_answers"] == 0,
                    is_misheard=trial["share_wrong"] > 0.5,
                    versions=tuple(versions),
                )
            )
        if trials or name in found.tested:
            worst[name] = trials
    return worst


def unplayable(versions: list[TrialVersion]) -> list[str]:
    """Say, for each system, why some recordings could not be put into the report."""
    reasons = Counter(
        (one.system, one.why_unplayable) for one in set(versions) if one.why_unplayable
    )
    return [
        f"{system}: no audio for {counted(number, 'trial')}: {why}."
        for (system, why), number in sorted(reasons.items())
    ]


def _choose(found: Breakdown, name: str, baseline: str, n_worst: int) -> pd.DataFrame:
    """Choose a system's worst trials: the unanswered ones, and then those that lost most.

    Among equals, the trials that the baseline got most right come first, and then those in which
    the evidence for the spoken word fell most. A baseline shows only its unanswered trials.
    """
    tally = found.tallies[name]
    counterparts = found.tallies[baseline].loc[tally["counterpart"]].set_axis(tally.index)
    tally = tally.assign(baseline_wrong=counterparts["share_wrong"], margin=tally["evidence"])
    if name != baseline:
        tally["margin"] -= counterparts["evidence"]
    is_unanswered = tally["n_answers"] == 0
    kinds = [tally[is_unanswered].sort_values(["baseline_wrong", "margin", "item"])]
    if name in found.tested:
        lost = tally[~is_unanswered & (tally["lost"] > 0)]
        order = {"lost": False, "baseline_wrong": True, "margin": True}
        kinds.append(lost.sort_values(list(order), ascending=list(order.values())))
    return pd.concat(rows.drop_duplicates("recording").head(n_worst) for rows in kinds)


def _description(trial: pd.Series) -> str:
    parts = []
    if trial["confusions_label"] != trial["words"]:
        parts.append(trial["confusions_label"])
    parts += [trial["feature"], trial["location"]]
    if trial["talker"] != UNKNOWN:
        parts.append(f"talker {trial['talker']}")
    return ", ".join(parts)


def _outcome(run: Run, trial: pd.Series) -> str:
    n_models, n_answers = len(run.plan.models), trial["n_answers"]
    if not n_answers:
        return f"no answer ({trial['failure']})"
    outcome = f"{trial['n_wrong']} of {n_answers} wrong"
    if n_answers < n_models:
        outcome += f", and {n_models - n_answers} without an answer"
    return outcome


def _with_audio(version: TrialVersion, run: Run, trial: pd.Series) -> TrialVersion:
    try:
        samples = read_scored_clip(trial, run.plan.settings.level_dbfs, run.samples)
    except DaltError as error:
        return replace(version, why_unplayable=str(error))
    return replace(version, wav=encoded(samples, "WAV"))
