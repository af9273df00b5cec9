"""A paragraph for a paper, that says what was done and no more."""

from collections.abc import Iterable, Iterator, Sequence

from dalt_eval import __version__
from dalt_eval.answers.plan import Plan
from dalt_eval.base.choices import Metric, Missing, Scoring
from dalt_eval.base.ensembles import short_names
from dalt_eval.base.errors import counted
from dalt_eval.report.comparison import Comparison
from dalt_eval.stats.bootstrap import RESAMPLES
from dalt_eval.trials.columns import ABSENT, Status
from dalt_eval.trials.design import TALKER_LANGUAGES
from dalt_eval.trials.english_dalt import ENGLISH_DALT

METRICS = {
    Metric.HARD_VOTING: "The score is (right − wrong) / total over all answers (hard voting).",
    Metric.SOFT_VOTING: "The score is (right − wrong) / total over all answers, each weighted by "
    "its probability (soft voting).",
    Metric.LOG_LIKELIHOOD_RATIO: "The score is the log-likelihood ratio of the spoken word to its "
    "alternative, summed over models and averaged over trials.",
}
RULES = {
    Scoring.PUBLISHED: "the higher mean log-probability per token",
    Scoring.POSTERIOR: "the higher total log-probability",
    Scoring.ACOUSTIC: "the higher total log-probability (for a model with a decoder: over its "
    "spellings, and less the same on faint noise)",
}


def uses_corpus(comparison: Comparison) -> bool:
    has_its_talkers = comparison.trials["talker"].str.match(rf"(?:{'|'.join(TALKER_LANGUAGES)})_\d")
    designs = {result.run.plan.design for result in comparison.results}
    return ENGLISH_DALT in designs or bool(has_its_talkers.all())


def paragraph(comparison: Comparison) -> str:
    plans, trials = [result.run.plan for result in comparison.results], comparison.trials
    models = short_names([model.name for model in plans[0].models])
    material = (
        f"{counted(len(trials), 'trial')} of {counted(trials['pair'].nunique(), 'word pair')}"
    )
    if uses_corpus(comparison):
        material += " from the corpus of Lechler and Wojcicki (2024)"
    if len(trials) < (n_whole := max(plan.n_whole for plan in plans)):
        material += f", a subset of the design's {n_whole:,} trials"
    sentences = [
        "We measured phoneme intelligibility with a two-alternative rhyme test answered by speech "
        f"recognizers (Ménestrel et al., 2026), using dalt-eval {__version__}.",
        f"The material was {material}.",
        f"Every trial was put to {counted(len(models), 'model')} ({', '.join(models)}).",
        *_per_system(plans, map(_listening, plans)),
        METRICS[comparison.metric],
        *_per_system(plans, map(_failures, plans)),
        f"Intervals are 95% studentized bootstrap intervals over word pairs ({RESAMPLES:,} "
        f"resamples{'; paired for differences' * (len(plans) > 1)}) and hold for the talkers "
        "tested.",
    ]
    if mapping := next((result.mapping for result in comparison.results if result.mapping), None):
        sentences.append(
            "Human intelligibility was not measured, but estimated from the score with "
            + ("the study's linear mapping." if mapping.name == "published" else "a fitted line.")
        )
    return " ".join([*sentences, *comparison.warnings])


def _per_system(plans: Sequence[Plan], clauses: Iterable[str]) -> Iterator[str]:
    systems: dict[str, list[str]] = {}
    for plan, clause in zip(plans, clauses, strict=True):
        systems.setdefault(clause, []).append(plan.name)
    for clause, names in systems.items():
        if clause and len(systems) > 1:
            yield f"For {', '.join(names)}, {clause}."
        elif clause:
            yield f"{clause[0].upper()}{clause[1:]}."


def _listening(plan: Plan) -> str:
    settings = plan.settings
    level = "their own level" if settings.level_dbfs is None else f"{settings.level_dbfs:g} dBFS"
    carrier = (
        f"the carrier phrase “{settings.carrier}”" if settings.carrier else "no carrier phrase"
    )
    return (
        f"recordings were heard at 16 kHz and {level.replace('-', '−')}, with {carrier}, and a "
        f"model's answer was the word with {RULES[settings.scoring]}"
    )


def _failures(plan: Plan) -> str:
    status, is_skipping = plan.trials["status"], plan.settings.missing == Missing.SKIP
    n_skipped = int(status.isin(ABSENT).sum()) * is_skipping
    fates = {
        "left out": n_skipped,
        "counted as chance": int((status != Status.OK).sum()) - n_skipped,
    }
    return " and ".join(
        f"{counted(n, 'trial')} without usable audio {'was' if n == 1 else 'were'} {fate}"
        for fate, n in fates.items()
        if n
    )
