"""Which recordings may be people's original voices, which a page that is sent on must not hold."""

import filecmp
from pathlib import Path

import pandas as pd

from dalt_eval.resources import RHYME_AUDIO
from dalt_eval.scores.breakdown import Breakdown
from dalt_eval.sources.corpus import is_corpus_file


class OriginalVoices:
    """Finds the recordings that hold a talker's own voice and may not be public."""

    def __init__(self, found: Breakdown) -> None:
        plans = [run.plan for run in found.runs.values()]
        inputs = {path for plan in plans for path in plan.trials.get("input_path", ()) if path}
        self._digests = set[str]()
        for plan in plans:
            trials = plan.trials
            has_only_noise_added = plan.condition.noise and not plan.command
            is_baseline = found.baseline_of[plan.name] == plan.name
            if not (is_baseline or has_only_noise_added):
                trials = trials[trials["file_path"].isin(inputs)]
            self._digests.update(trials["audio_digest"])

    def is_private(self, trial: pd.Series) -> bool:
        """Whether a trial's recording is an original that is not certain to be public.

        The originals are a baseline's recordings, those that another system was given as its
        input, and those to which only noise was added. They are known by their audio's digest, so
        a recording that a system passed on unchanged is one too.
        """
        if trial["audio_digest"] not in self._digests:
            return False
        return not _is_public(Path(trial.get("input_path") or trial["file_path"]))


def _is_public(path: Path) -> bool:
    """Whether a file is, byte for byte, one of the bundled or the public corpus's recordings."""
    # Audio that was given as an array in memory has only a name, and no file to check.
    if not (path.is_absolute() and path.is_file()):
        return False
    bundled = RHYME_AUDIO / path.name
    return (bundled.is_file() and filecmp.cmp(path, bundled, shallow=False)) or is_corpus_file(path)
