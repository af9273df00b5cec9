"""A finished run: its plan and a table of its answers. Reading one needs no audio or torch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backends.families import FAMILIES
from dalt_eval.answers.decision import CHANCE, Answer
from dalt_eval.answers.plan import ModelUse, Plan
from dalt_eval.answers.store import open_store
from dalt_eval.base.choices import Dtype, Missing
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.base.settings import Settings
from dalt_eval.trials.clips import ABSENT


@dataclass(frozen=True)
class Effort:
    """What this process did to complete a run."""

    n_new: int
    n_reused: int
    loading_seconds: float = 0.0
    scoring_seconds: float = 0.0


@dataclass(frozen=True, eq=False)
class Run:
    """`answers` has a row for each model and trial that counts: the columns of `plan.trials`,
    those that `stats.voting` reads, `model`, and `pair` (its two words, in alphabetical order).
    An `item` names the same trial in every run of a design.
    """

    plan: Plan
    answers: pd.DataFrame
    effort: Effort


def count_unanswered(plan: Plan, stored: Mapping[bytes, Answer]) -> int:
    keys = {question.key for model in plan.models for question in plan.questions(model) if question}
    return len(keys - stored.keys())


def assemble(plan: Plan, stored: Mapping[bytes, Answer], effort: Effort) -> Run:
    target, alternative = plan.trials["target"], plan.trials["alternative"]
    trials = plan.trials.assign(
        item=plan.trials["recording"] + " " + alternative,
        pair=(target + "/" + alternative).where(target < alternative, alternative + "/" + target),
    )
    found = [stored[q.key] if q else CHANCE for model in plan.models for q in plan.questions(model)]
    answers = pd.concat([trials] * len(plan.models), ignore_index=True).assign(
        model=np.repeat([model.name for model in plan.models], len(trials)),
        vote=[answer.vote for answer in found],
        log_odds=[answer.log_odds for answer in found],
    )
    if plan.settings.missing == Missing.SKIP:
        answers = answers[~answers["status"].isin(ABSENT)].reset_index(drop=True)
    return Run(plan, answers, effort)


def load_run(
    path: Path | str,
    *,
    models: Sequence[str] = (),
    dtype: Dtype = Dtype.AUTO,
    settings: Mapping[str, Any] | None = None,
) -> Run:
    """The latest run in a store. An unfinished one is refused.

    Given `settings` (some fields of `Settings`, perhaps none), it is the run on the latest audio
    that those settings would make. `models` may come from several such runs.
    """
    path = Path(path)
    with open_store(path) as store:
        stored, plans = store.answers(), store.plans()
    if not plans:
        raise DaltError(f"{path} holds no finished run. Run `take-the-test` on the audio again.")
    heard = ["recording", "target", "alternative", "status", "audio_digest"]
    plans = [plan for plan in plans if plan.trials[heard].equals(plans[0].trials[heard])]
    plan = plans[0] if settings is None else _with_settings(path, plans, settings, stored)
    if models or dtype != Dtype.AUTO:
        names = models or [model.name for model in plan.models]
        plan = replace(plan, models=tuple(_find_model(path, plan, plans, n, dtype) for n in names))

    n_all = count_unanswered(plan, {})
    if n_left := count_unanswered(plan, stored):
        raise DaltError(
            f"The run in {path} is incomplete: {counted(n_left, 'answer')} of {n_all:,} to go. "
            "Run `take-the-test` on the audio again to finish it."
        )
    return assemble(plan, stored, Effort(n_new=0, n_reused=n_all))


def _with_settings(
    path: Path, plans: Sequence[Plan], given: Mapping[str, Any], stored: Mapping[bytes, Answer]
) -> Plan:
    """The latest run that fits, unless its models have a whole run with the other defaults."""
    wanted = vars(Settings.parse(**given))

    def fitting(names: Iterable[str]) -> list[Plan]:
        names = set(names) - {"missing"}  # decided when the answers are counted
        return [p for p in plans if all(vars(p.settings)[name] == wanted[name] for name in names)]

    if not (found := fitting(given)):
        has = ", ".join(f"{name} = {vars(plans[0].settings)[name]}" for name in given)
        raise DaltError(f"{path} has no run with those settings; its latest has {has}.")
    models = {model.name for model in found[0].models}
    for plain in fitting({*given, "scoring", "level_dbfs", "fast"})[:1]:
        if {model.name for model in plain.models} >= models and not count_unanswered(plain, stored):
            found = [plain]
    plan = replace(found[0], settings=replace(found[0].settings, **{n: wanted[n] for n in given}))
    if plan.settings.missing == Missing.STOP and plan.trials["status"].isin(ABSENT).any():
        raise DaltError(f"The run in {path} lacks recordings. Pass `--missing chance` or `skip`.")
    return plan


def _find_model(path: Path, plan: Plan, plans: Sequence[Plan], name: str, dtype: Dtype) -> ModelUse:
    names = (name, str(Path(name).expanduser().resolve()))
    alike = [
        p for p in plans if replace(p.settings, missing=plan.settings.missing) == plan.settings
    ]
    uses = [model for other in alike for model in other.models]
    for model in uses:
        has_dtype = dtype in (Dtype.AUTO, model.dtype) or FAMILIES[model.family].needs_float32
        if model.name in names and has_dtype:
            return model
    has = ", ".join(dict.fromkeys(f"{model.name} ({model.dtype})" for model in uses))
    raise DaltError(f"{path} has no such answers of {name}. It has those of: {has}.")
