"""A finished run: its plan and a table of its answers. Reading one needs no audio or torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dalt_backends.families import FAMILIES
from dalt_eval.answers.decision import CHANCE, Answer
from dalt_eval.answers.plan import ModelUse, Plan
from dalt_eval.answers.store import open_store
from dalt_eval.base.arguments import user_facing
from dalt_eval.base.audio import Samples
from dalt_eval.base.choices import Dtype, Missing
from dalt_eval.base.ensembles import expand
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.base.settings import Settings
from dalt_eval.trials.columns import ABSENT, SAME_AUDIO


@dataclass
class Effort:
    """How many of a run's answers this process computed, and how long that took."""

    n_new: int
    n_reused: int
    loading_seconds: float = 0.0
    scoring_seconds: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A finished test of one system.

    `answers` has a row for each model and each trial that counts. It has the columns of
    `plan.trials`, and also `model`, `vote`, `log_odds`, `pair` (the two words in alphabetical
    order) and `item` (a name for the trial that is the same in every run of the design).
    """

    plan: Plan
    answers: pd.DataFrame
    effort: Effort
    # A run on audio in memory keeps its clips, by `audio_digest`, since no file holds them.
    samples: Mapping[str, Samples] | None = None

    def __repr__(self) -> str:
        sizes = counted(len(self.plan.trials), "trial"), counted(len(self.plan.models), "model")
        return f"<Run of {self.plan.name}: {', '.join(sizes)}>"


def assemble(
    plan: Plan,
    stored: Mapping[bytes, Answer],
    effort: Effort,
    samples: Mapping[str, Samples] | None = None,
) -> Run:
    """Join a plan's trials with their stored answers. A trial with no sound counts as chance."""
    target, alternative = plan.trials["target"], plan.trials["alternative"]
    trials = plan.trials.assign(
        item=plan.trials["recording"] + " " + alternative,
        pair=(target + "/" + alternative).where(target < alternative, alternative + "/" + target),
    )
    found = [stored[q.key] if q else CHANCE for asked in plan.questions.values() for q in asked]
    answers = pd.concat([trials] * len(plan.models), ignore_index=True).assign(
        model=np.repeat([model.name for model in plan.models], len(trials)),
        vote=[answer.vote for answer in found],
        log_odds=[answer.log_odds for answer in found],
    )
    if plan.settings.missing == Missing.SKIP:
        answers = answers[~answers["status"].isin(ABSENT)].reset_index(drop=True)
    return Run(plan, answers, effort, samples)


@user_facing
def load_run(
    path: Path | str,
    *,
    models: Sequence[str] = (),
    dtype: Dtype | str = Dtype.AUTO,
    settings: Mapping[str, Any] | None = None,
) -> Run:
    """The latest run in a store. While one is unfinished, there is none.

    Given `settings`, it is the latest run on the same audio that has them. `models` may come from
    several such runs.
    """
    path, dtype = Path(path), Dtype(dtype)
    with open_store(path) as store, store.connection:
        # Read the store in one transaction, in case another run starts writing meanwhile.
        store.connection.execute("BEGIN")
        stored, plans = store.answers(), store.plans()
        is_unfinished = store.is_unfinished()
    if not plans or (is_unfinished and plans[0].keys <= stored.keys()):
        raise DaltError(
            f"The latest run in {path} has not finished. Run `take-the-test` on the audio again; "
            "the answers so far are kept."
        )
    _check_complete(path, plans[0], stored)
    plans = [plan for plan in plans if plan.trials[SAME_AUDIO].equals(plans[0].trials[SAME_AUDIO])]
    plan = _with_settings(path, plans, settings) if settings else plans[0]
    if models or dtype != Dtype.AUTO:
        names = expand(models) or [model.name for model in plan.models]
        if plan.settings.language != "en":
            # An ensemble's models that lack the language sat the test out, so do not ask for them.
            heard = {model.name for other in plans for model in other.models}
            names = [n for n in names if n in heard or n in models] or names
        plan = replace(plan, models=tuple(_find_model(path, plan, plans, n, dtype) for n in names))
    _check_complete(path, plan, stored)
    return assemble(plan, stored, Effort(n_new=0, n_reused=len(plan.keys)))


def _check_complete(path: Path, plan: Plan, stored: Mapping[bytes, Answer]) -> None:
    if n_left := len(plan.keys - stored.keys()):
        raise DaltError(
            f"The run in {path} is incomplete: {counted(n_left, 'answer')} of {len(plan.keys):,} "
            "to go. Run `take-the-test` on the audio again to finish it."
        )


def _with_settings(path: Path, plans: Sequence[Plan], given: Mapping[str, Any]) -> Plan:
    wanted = Settings.parse(**given)
    # `missing` changes only how answers are counted, so any run can be reported under any value.
    names = [name for name in given if name != "missing"]
    for plan in plans:
        if all(getattr(plan.settings, name) == getattr(wanted, name) for name in names):
            break
    else:
        has = ", ".join(f"{name} = {getattr(plans[0].settings, name)}" for name in names)
        raise DaltError(f"{path} has no run with those settings; its latest has {has}.")
    if "missing" not in given:
        return plan
    if wanted.missing == Missing.STOP and plan.trials["status"].isin(ABSENT).any():
        raise DaltError(f"The run in {path} lacks recordings. Pass `--missing chance` or `skip`.")
    return replace(plan, settings=replace(plan.settings, missing=wanted.missing))


def _find_model(path: Path, plan: Plan, plans: Sequence[Plan], name: str, dtype: Dtype) -> ModelUse:
    names = (name, str(Path(name).expanduser().resolve()))
    alike = [
        p for p in plans if replace(p.settings, missing=plan.settings.missing) == plan.settings
    ]
    uses = [model for other in alike for model in other.models]
    for model in uses:
        family = FAMILIES[model.family]
        had_no_choice = family.needs_float32 or (family.is_ctc and model.method == 1)
        if model.name in names and (dtype in (Dtype.AUTO, model.dtype) or had_no_choice):
            return model
    has = ", ".join(dict.fromkeys(f"{model.name} ({model.dtype})" for model in uses))
    raise DaltError(f"{path} has no such answers of {name}. It has those of: {has}.")
