"""Which mapping gives a run its human estimate; or why none does, and what would."""

import math
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

from dalt_eval.answers.plan import METHOD_VERSION, ModelUse, Plan
from dalt_eval.base.choices import CarrierPhrase, Level, Metric, Missing
from dalt_eval.base.ensembles import PUBLISHED, contract, short_names
from dalt_eval.scores.mapping import MIN_SNR_DB, Conditions, HumanMapping, run_snr_db
from dalt_eval.scores.study_lines import Bundled, study_mapping
from dalt_eval.stats.intervals import Interval
from dalt_eval.trials.columns import ABSENT
from dalt_eval.trials.design import ANY_WORDS

# The share of Whisper's answers that --fast changes: see docs/performance.md.
FAST_DISAGREEMENT = 0.012  # the upper end of its 95% interval
FIRST_FAST_DISAGREEMENT = 0.04  # the same for method 1, which 0.1.0's stores hold
LISTENING_TEST = "dalt listening-test make NAME --listeners 12 --output-folder DIR"
FITTABLE = {"models", "scoring", "carrier_phrase", "metric", "fast"}  # on the study's own audio


@dataclass(frozen=True)
class Estimator:
    mapping: HumanMapping | None
    note: str  # which mapping it is, or why there is none
    slack: float = 0.0  # the most that --fast may have moved the score

    def estimate(self, level: Level, score: Interval) -> tuple[Interval, str]:
        if not self.mapping or level not in self.mapping.lines:
            return Interval(), ""
        line = self.mapping.lines[level]
        return line.estimate(score.value, score.low - self.slack, score.high + self.slack)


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
    """By one's own mapping, or else by the study's lines for these models."""
    run = conditions_of(plan, metric)
    is_known = set(run.models) <= set(PUBLISHED)
    models = run.models if is_known else PUBLISHED
    study = study_mapping(
        models, metric if Bundled(models).suffices(metric) else Metric.HARD_VOTING
    )
    against_study = _objections(study, plan, run)
    if not is_known:
        others = short_names(model for model in run.models if model not in PUBLISHED)
        against_study["models"] = f"the study's own models, and not for {', '.join(others)}"

    if reasons := (_objections(own, plan, run) if own else against_study):
        subject = f"the mapping {own.name} holds" if own else "the study's lines hold"
        why, way = next(iter(reasons.values())), _way_on(run, against_study)
        return Estimator(None, f"No human estimate: {subject} only for {why}. {way}")
    mapping = own or study
    slack = _slack(plan.models, mapping.holds_for.fast)
    note = f"the mapping {own.name}" if own else "the study's lines for these models"
    note += ", with a wider interval for --fast" * (slack > 0)
    if line := mapping.lines.get(Level.ALL):
        span = f"{line.lowest_score:.2f} to {line.highest_score:.2f}"
        note += f". Each kind of row has its own line; the first is fitted on ASR scores of {span}"
    if math.isnan(run_snr_db(plan.trials)):
        note += ". Noise was not measured in this run, and would make it too low"
    is_from_study = any(line.median_rmse for line in mapping.lines.values())
    if plan.design == ANY_WORDS and is_from_study:
        note += ". For synthetic speech it is rough, since the study had only one such voice"
    return Estimator(mapping, f"Human estimate: from {note}.", slack)


def _objections(mapping: HumanMapping, plan: Plan, run: Conditions) -> dict[str, str]:
    reasons, trials, sides = mapping.holds_for.objections(run), plan.trials, set(run.pairs)
    if plan.settings.missing == Missing.SKIP and trials["status"].isin(ABSENT).any():
        reasons["skipped"] = "a run with no trial skipped"
    if len(trials) < plan.n_whole:
        reasons.pop("pairs", None)  # they follow from the subset
        reasons["subset"] = "a whole design, and this is a subset"
    elif any((second, first) not in sides for first, second in sides):
        reasons["sides"] = "a design that asks every pair both ways"
    return dict(sorted(reasons.items(), key=lambda reason: reason[0] in FITTABLE))


def _way_on(run: Conditions, against_study: Collection[str]) -> str:
    """The one command that overcomes every objection of the study's lines."""
    if not against_study:
        return "Leave out --mapping, and the study's lines will give one."
    if {"language", "snr_db"} & set(against_study):
        return f"Ask listeners instead: `{LISTENING_TEST}`."
    if set(against_study) <= FITTABLE:
        command = ["dalt", "fit-mapping", *run.options()]
        command += ["--carrier-phrase", "with"] * (run.carrier_phrase == CarrierPhrase.WITH)
        return f"Fit lines for this run with `{shlex.join(command)}`."
    command = ["take-the-test", "--models"]
    command += contract(run.models) if "models" not in against_study else ["lean"]
    command += ["--fast"] * (run.fast and "models" not in against_study)
    command += ["--missing", "chance"] * ("skipped" in against_study)
    return f"Test the whole English DALT: `{shlex.join(command)} --audio-folder DIR`."


def _slack(models: Collection[ModelUse], is_fitted_fast: bool) -> float:
    """Each changed answer moves a voting score by 2 / n, and all may go the same way."""
    changed = [disagreement(model.method) if model.is_approximate else 0 for model in models]
    return 2 * (
        abs(max(changed) - disagreement(METHOD_VERSION)) if is_fitted_fast else fmean(changed)
    )


def disagreement(method: int) -> float:
    return FIRST_FAST_DISAGREEMENT if method == 1 else FAST_DISAGREEMENT
