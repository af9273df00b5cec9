"""Choose what gives a run its human estimate, or say why nothing does."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

import pandas as pd

from dalt_backends.families.ear import EAR
from dalt_eval.answers.plan import METHOD_VERSION, ModelUse, Plan
from dalt_eval.answers.runs import Run
from dalt_eval.base.choices import CarrierPhrase, Level, Metric, Missing
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED, short_names
from dalt_eval.scores.ear_mapping import MAX_ERROR, UNMASKED_DB, expected_votes, shipped_mapping
from dalt_eval.scores.mapping import (
    MIN_SNR_DB,
    Conditions,
    HumanMapping,
    has_masking_measure,
    run_snr_db,
    unordered,
)
from dalt_eval.scores.study_lines import Bundled, study_mapping
from dalt_eval.stats import bootstrap, voting
from dalt_eval.stats.intervals import Interval
from dalt_eval.trials.columns import ABSENT, Status
from dalt_eval.trials.design import ANY_WORDS, english_pairs

# --fast changes at most this share of Whisper's answers, with 95% confidence.
FAST_DISAGREEMENT = 0.014
# In 0.1.0, whose answers have method version 1, --fast changed more answers.
FIRST_FAST_DISAGREEMENT = 0.04
STUDY = "the study's regressions"
MIN_EAR_PAIRS = 24
# For an estimate from `ear`, this share of a run's trials must be on the DALT's contrasts, and be
# asked both ways.
MIN_EAR_SHARE = 0.8
ASK_LISTENERS = "Ask listeners: `dalt listening-test make NAME --listeners 12 --output-folder DIR`."
# An objection to one of a run's settings is easier to overcome than one to its audio or words.
SETTINGS = {"models", "revision", "scoring", "carrier_phrase", "metric", "fast"}


@dataclass(frozen=True)
class Estimator:
    """Gives a run's human estimates. This base class gives none, and its note says why."""

    note: str
    # The source names whose estimate it is, in words that can follow "from".
    source: str = ""
    # The mapping is set only if the estimate comes from regressions.
    mapping: HumanMapping | None = None

    def estimate_group(
        self, level: Level, answers: pd.DataFrame, score: Interval, metric: Metric
    ) -> tuple[Interval, str]:
        """The estimate for the answers behind one row of the results, and a note on it."""
        return Interval(), ""


@dataclass(frozen=True)
class RegressionEstimator(Estimator):
    """Estimates from the whole ensemble's score, by the study's regressions or the user's own."""

    # The slack is the most that --fast may have moved the score.
    slack: float = 0.0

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


@dataclass(frozen=True)
class EarEstimator(Estimator):
    """Estimates from the answers of `ear` alone, whatever the other models and the metric."""

    snr_db: float = math.nan

    def estimate_group(
        self, level: Level, answers: pd.DataFrame, score: Interval, metric: Metric
    ) -> tuple[Interval, str]:
        """Trials without sound count as 0, since the mapping would credit them for the noise."""
        own = answers[answers["model"] == EAR]
        heard = own[own["status"] == Status.OK]
        by_pair = expected_votes(heard).groupby([heard["feature"], heard["pair"]])
        if by_pair.ngroups < bootstrap.MIN_PAIRS:
            return Interval(), "too few pairs"
        expected = bootstrap.score(by_pair.agg(numerator="sum", denominator="size"))
        estimate, note = shipped_mapping().estimate(level, expected, self.snr_db)
        return Interval(*(end * len(heard) / len(own) for end in estimate)), note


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


def estimator_for(finished: Run, metric: Metric, own: HumanMapping | None) -> Estimator:
    """The user's own mapping if one is given, else that of `ear`, else the study's regressions."""
    plan = finished.plan
    run = conditions_of(plan, metric)
    if EAR in run.models and not own:
        return _by_ear(finished, run)
    study, against_study = _study_regressions(plan, run)
    objections = _objections(own, plan, run) if own else against_study
    if not objections:
        return _by_regression(own or study, f"the mapping {own.name}" if own else STUDY, plan)
    subject = f"the mapping {own.name} holds" if own else f"{STUDY} hold"
    first_objection = next(iter(objections.values()))
    advice = _advice(plan, run, against_study)
    return Estimator(f"No human estimate: {subject} only for {first_objection}. {advice}".strip())


def _by_ear(finished: Run, run: Conditions) -> Estimator:
    plan = finished.plan
    if objection := _objection_to_ear(plan, run):
        return Estimator(f"No human estimate: {EAR} gives one only for {objection}.")
    revision = next(model.revision for model in plan.models if model.name == EAR)
    if revision != shipped_mapping().revision:
        return Estimator(f"No human estimate: this run had an older {EAR}. Run the test again.")

    snr_db = run_snr_db(plan.trials)
    note = f"Human estimate: from {EAR}, whose mapping rests on listeners who heard other words."
    if snr_db < UNMASKED_DB:
        note += (
            " It includes an allowance for noise, up to the estimate for clean speech. Those "
            "listeners heard no enhanced speech, so rank systems by the ASR score."
        )
    estimator = EarEstimator(note, EAR, snr_db=snr_db)
    overall, remark = estimator.estimate_group(Level.ALL, finished.answers, Interval(), run.metric)
    if math.isnan(snr_db) or remark == "too few pairs":
        return Estimator("No human estimate: too few of the recordings have speech in them.")
    if math.isnan(overall.value):
        return Estimator(
            f"No human estimate: {EAR} understands so little here that its estimate would be off "
            f"by over {MAX_ERROR}. {ASK_LISTENERS}"
        )
    return estimator


def _objection_to_ear(plan: Plan, run: Conditions) -> str:
    """What the mapping of `ear` needs and a run's design lacks; empty if it lacks nothing."""
    if run.language != "en":
        return "English"
    if _has_skipped_trials(plan):
        return "a run with no trial skipped. Pass `--missing chance`"
    pairs, asked = unordered(run.pairs), set(run.pairs)
    if len(pairs) < MIN_EAR_PAIRS:
        return f"{MIN_EAR_PAIRS} word pairs or more, and this run has {len(pairs)}"
    if fmean((alternative, target) in asked for target, alternative in asked) < MIN_EAR_SHARE:
        return "word pairs that are asked both ways"
    contrasts = _contrasts(plan.trials[["target_consonant", "alternative_consonant"]])
    of_dalt = set(_contrasts(english_pairs()[["consonant_a_sampa", "consonant_b_sampa"]]))
    if fmean(contrast in of_dalt for contrast in contrasts) < MIN_EAR_SHARE:
        return "word pairs that differ by one of the DALT's consonant contrasts"
    return ""


def _contrasts(consonants: pd.DataFrame) -> list[frozenset[str]]:
    """The two consonants of each row, in no order."""
    return [frozenset(row) for row in consonants.to_numpy()]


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
    """What a mapping needs and a run lacks. The hardest to overcome comes first."""
    objections = mapping.holds_for.objections(run)
    if _has_skipped_trials(plan):
        objections["skipped"] = "a run with no trial skipped"
    asked = set(run.pairs)
    if len(plan.trials) < plan.n_whole:
        # A subset also lacks some word pairs, but one objection is enough.
        objections.pop("pairs", None)
        objections["subset"] = "a whole design, and this is a subset"
    elif any((alternative, target) not in asked for target, alternative in asked):
        objections["sides"] = "a design that asks every pair both ways"
    return dict(sorted(objections.items(), key=lambda objection: objection[0] in SETTINGS))


def _has_skipped_trials(plan: Plan) -> bool:
    return plan.settings.missing == Missing.SKIP and bool(plan.trials["status"].isin(ABSENT).any())


def _advice(plan: Plan, run: Conditions, against_study: Collection[str]) -> str:
    """One sentence on how to get an estimate for this audio, or none if nothing would help."""
    suits_ear = not _objection_to_ear(plan, run)
    if EAR in run.models:
        return f"Leave out --mapping to use that of {EAR}." if suits_ear else ""
    if not against_study:
        return f"Leave out --mapping to use {STUDY}."
    if "skipped" in against_study:
        return "Pass `--missing chance` to count skipped trials as guesses."
    if set(against_study) == {"revision"}:
        return "Run the test again to get one."
    if suits_ear:
        return f"`--models {EAR}` gives one."
    if "language" in against_study:
        return ASK_LISTENERS
    return ""


def _slack(models: Collection[ModelUse], is_fitted_fast: bool) -> float:
    """The most that the answers changed by --fast can move a voting score, which spans 2."""
    changed = [disagreement(model.method) if model.is_approximate else 0 for model in models]
    if is_fitted_fast:
        return 2 * abs(max(changed) - disagreement(METHOD_VERSION))
    return 2 * fmean(changed)


def disagreement(method: int) -> float:
    """The share of answers that --fast may change, in that version of the method."""
    return FIRST_FAST_DISAGREEMENT if method == 1 else FAST_DISAGREEMENT
