"""Choose what gives a run its human estimate, or say why nothing does."""

import math
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

import pandas as pd

from dalt_eval.answers.plan import METHOD_VERSION, ModelUse, Plan
from dalt_eval.base.choices import CarrierPhrase, Level, Metric, Missing
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED, short_names
from dalt_eval.scores.mapping import (
    MIN_SNR_DB,
    Conditions,
    HumanMapping,
    has_masking_measure,
    run_snr_db,
)
from dalt_eval.scores.study_lines import Bundled, study_mapping
from dalt_eval.stats import voting
from dalt_eval.stats.intervals import Interval
from dalt_eval.trials.columns import ABSENT, Status
from dalt_eval.trials.design import ANY_WORDS

# The share of Whisper's answers that --fast changes: see docs/performance.md.
FAST_DISAGREEMENT = 0.012  # the upper end of its 95% interval
FIRST_FAST_DISAGREEMENT = 0.04  # the same for method 1, which 0.1.0's stores hold
STUDY = "the study's regressions"
ASK_LISTENERS = "Ask listeners: `dalt listening-test make NAME --listeners 12 --output-folder DIR`."
# A new regression on the study's own audio overcomes these objections, but no others.
FITTABLE = {"models", "revision", "scoring", "carrier_phrase", "metric", "fast"}


@dataclass(frozen=True)
class Estimator:
    """Gives a run's human estimates. This base class gives none, and its note says why."""

    note: str
    source: str = ""  # whose estimate it is, in words that can follow "from"
    mapping: HumanMapping | None = None  # only if the estimate comes from regressions

    def estimate_group(
        self, level: Level, answers: pd.DataFrame, score: Interval, metric: Metric
    ) -> tuple[Interval, str]:
        """The estimate for the answers behind one row of the results, and a note on it."""
        return Interval(), ""


@dataclass(frozen=True)
class RegressionEstimator(Estimator):
    """Estimates from the whole ensemble's score, by the study's regressions or the user's own."""

    slack: float = 0.0  # the most that --fast may have moved the score

    def estimate_group(
        self, level: Level, answers: pd.DataFrame, score: Interval, metric: Metric
    ) -> tuple[Interval, str]:
        """Trials without sound count as 0, since a regression would give them its intercept."""
        if not self.mapping or level not in self.mapping.lines:
            return Interval(), ""
        is_heard = answers["status"] == Status.OK
        weights = voting.terms(answers, metric)["denominator"]
        heard_share = weights[is_heard].sum() / weights.sum() or 1
        value, low, high = (end / heard_share for end in score)
        line = self.mapping.lines[level]
        estimate, note = line.estimate(value, low - self.slack, high + self.slack)
        return Interval(*(end * is_heard.mean() for end in estimate)), note


def conditions_of(plan: Plan, metric: Metric) -> Conditions:
    snr_db = run_snr_db(plan.trials)
    return Conditions(
        models=tuple(model.name for model in plan.models),
        metric=metric,
        scoring=plan.settings.scoring,
        carrier_phrase=CarrierPhrase.WITH if plan.settings.carrier else CarrierPhrase.WITHOUT,
        language=plan.settings.language,
        pairs=tuple(set(zip(plan.trials["target"], plan.trials["alternative"], strict=True))),
        fast=any(model.is_approximate for model in plan.models),
        snr_db=MIN_SNR_DB if math.isnan(snr_db) else snr_db,
    )


def estimator_for(plan: Plan, metric: Metric, own: HumanMapping | None) -> Estimator:
    """The user's own mapping if there is one, and otherwise the study's regressions."""
    run = conditions_of(plan, metric)
    study, against_study = _study_regressions(plan, run)
    objections = _objections(own, plan, run) if own else against_study
    if not objections:
        return _by_regression(own or study, f"the mapping {own.name}" if own else STUDY, plan)
    subject = f"the mapping {own.name} holds" if own else f"{STUDY} hold"
    first_objection = next(iter(objections.values()))
    advice = _advice(run, against_study)
    return Estimator(f"No human estimate: {subject} only for {first_objection}. {advice}".strip())


def _study_regressions(plan: Plan, run: Conditions) -> tuple[HumanMapping, dict[str, str]]:
    """The study's regressions that come nearest to a run, and the objections to using them."""
    strangers = [model for model in run.models if model not in PUBLISHED]
    models = PUBLISHED if strangers else run.models
    metric = run.metric if Bundled(models).suffices(run.metric) else Metric.HARD_VOTING
    study = study_mapping(models, metric)
    objections = _objections(study, plan, run)
    if strangers:
        names = ", ".join(short_names(strangers))
        objections["models"] = f"the study's own models, and not for {names}"
    elif changed := [m.name for m in plan.models if m.revision != KNOWN_MODELS[m.name].revision]:
        objections["revision"] = f"the pinned revision of {', '.join(short_names(changed))}"
    return study, objections


def _by_regression(mapping: HumanMapping, source: str, plan: Plan) -> Estimator:
    slack = _slack(plan.models, mapping.holds_for.fast)
    note = f"Human estimate: from {source}"
    if line := mapping.lines.get(Level.ALL):
        note += f", fitted on ASR scores of {line.lowest_score:.2f} to {line.highest_score:.2f}"
    note += "."
    if slack > 0:
        note += " --fast gives it a wider interval."
    if not has_masking_measure(plan.trials):
        note += " Background voices and noise would make it too low: run the test again to check."
    is_from_study = any(line.median_rmse for line in mapping.lines.values())
    if plan.design == ANY_WORDS and is_from_study:
        note += " For synthetic speech it is rough, since the study had only one such voice."
    return RegressionEstimator(note, source, mapping, slack)


def _objections(mapping: HumanMapping, plan: Plan, run: Conditions) -> dict[str, str]:
    """What a mapping needs and a run lacks. Those that a new fit cannot overcome come first."""
    objections = mapping.holds_for.objections(run)
    if _has_skipped_trials(plan):
        objections["skipped"] = "a run with no trial skipped"
    asked = set(run.pairs)
    if len(plan.trials) < plan.n_whole:
        objections.pop("pairs", None)  # a subset has other pairs too, which needs no saying
        objections["subset"] = "a whole design, and this is a subset"
    elif any((alternative, target) not in asked for target, alternative in asked):
        objections["sides"] = "a design that asks every pair both ways"
    return dict(sorted(objections.items(), key=lambda objection: objection[0] in FITTABLE))


def _has_skipped_trials(plan: Plan) -> bool:
    return plan.settings.missing == Missing.SKIP and bool(plan.trials["status"].isin(ABSENT).any())


def _advice(run: Conditions, against_study: Collection[str]) -> str:
    """One sentence on how to get an estimate for this audio."""
    if not against_study:
        return f"Leave out --mapping to use {STUDY}."
    if set(against_study) == {"skipped"}:
        return "Pass `--missing chance` to get one."
    if set(against_study) == {"revision"}:
        return "Run the test again to get one."
    if set(against_study) <= FITTABLE:
        command = ["dalt", "fit-mapping", *run.options()]
        if run.carrier_phrase == CarrierPhrase.WITH:
            command += ["--carrier-phrase", "with"]
        return f"Fit a mapping for this run with `{shlex.join(command)}`."
    return ASK_LISTENERS


def _slack(models: Collection[ModelUse], is_fitted_fast: bool) -> float:
    """The most that the answers changed by --fast can move a voting score, which spans 2."""
    changed = [disagreement(model.method) if model.is_approximate else 0 for model in models]
    if is_fitted_fast:
        return 2 * abs(max(changed) - disagreement(METHOD_VERSION))
    return 2 * fmean(changed)


def disagreement(method: int) -> float:
    """The share of answers that --fast may change, in that version of the method."""
    return FIRST_FAST_DISAGREEMENT if method == 1 else FAST_DISAGREEMENT
