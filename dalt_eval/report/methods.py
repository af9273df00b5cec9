"""A paragraph for a paper, that says what was done and no more."""

from collections.abc import Iterable, Iterator, Sequence

from dalt_backends.spelling import in_carrier
from dalt_eval import __version__
from dalt_eval.answers.plan import Plan
from dalt_eval.base.choices import Metric, Missing, Scoring
from dalt_eval.base.ensembles import short_names
from dalt_eval.base.errors import counted
from dalt_eval.base.pages import number
from dalt_eval.scores.breakdown import UNKNOWN, Breakdown
from dalt_eval.stats.bootstrap import RESAMPLES
from dalt_eval.trials.columns import ABSENT, Status
from dalt_eval.trials.design import ANY_WORDS, TALKER_LANGUAGES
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
LANGUAGES = {"en": "English", "de": "German", "fr": "French", "es": "Spanish", "zh": "Mandarin"}
STUDY = r"""@misc{menestrel2026asr,
  author = {M{\'e}nestrel, Victor and M{\"o}ller, Sebastian and Ouni, Slim and Kolossa, Dorothea},
  title = {{ASR} ensembling for phoneme intelligibility evaluation of speech anonymizers},
  year = {2026}, eprint = {2609.28577}, archivePrefix = {arXiv}
}"""
CORPUS = """@inproceedings{lechler2024crowdsourced,
  author = {Lechler, Laura and Wojcicki, Kamil},
  title = {Crowdsourced Multilingual Speech Intelligibility Testing},
  booktitle = {Proc. ICASSP}, year = {2024}, pages = {1441--1445},
  doi = {10.1109/ICASSP48485.2024.10447869}
}"""
SOFTWARE = f"""@misc{{dalt-eval,
  author = {{{{The dalt-eval authors}}}},
  title = {{{{dalt-eval}}: intelligibility of speech by forced-choice {{ASR}}}},
  year = {{2027}}, note = {{Software, version {__version__}}}
}}"""


def uses_corpus(found: Breakdown) -> bool:
    pattern = rf"(?:{'|'.join(TALKER_LANGUAGES)})_\d"
    return any(
        result.run.plan.design == ENGLISH_DALT
        or found.tallies[result.name]["talker"].str.match(pattern).all()
        for result in found.results
    )


def bibtex(found: Breakdown) -> str:
    return "\n\n".join([STUDY, *[CORPUS] * uses_corpus(found), SOFTWARE])


def paragraph(found: Breakdown) -> str:
    """What a terminal would warn of is said here as a method, for the systems that it concerns."""
    plans = [result.run.plan for result in found.results]
    models = short_names([model.name for model in plans[0].models])
    sentences = [
        "We measured phoneme intelligibility with a two-alternative rhyme test answered by speech "
        f"recognizers (Ménestrel et al., 2026), using dalt-eval {__version__}.",
        *_per_system(plans, (_material(found, plan) for plan in plans)),
        f"Every trial was put to {counted(len(models), 'model')} ({_joined(models)}).",
        *_per_system(plans, map(_listening, plans)),
        *_per_system(plans, map(_answering, plans)),
        *_per_system(plans, map(_approximation, plans)),
        METRICS[found.metric],
        *_per_system(plans, map(_failures, plans)),
    ]
    if found.overall["score_low"].notna().any():
        sentences.append(
            f"Intervals are 95% studentized bootstrap intervals over word pairs ({RESAMPLES:,} "
            "resamples) and hold for the talkers tested."
        )
    first = found.tallies[plans[0].name].index
    if not all(tally.index.equals(first) for tally in found.tallies.values()):
        sentences.append("The systems had recordings of their own, and were compared word by word.")
    if len(plans) > 1 and found.overall["low"].notna().any():
        sentences.append(
            f"Differences from {plans[0].name} are paired, and are called significant if their "
            "interval excludes 0, without correction for multiple comparisons."
        )
    if estimated := [result for result in found.results if result.mapping]:
        sentences.append(
            "Human intelligibility was not measured, but estimated from the score with a line "
            f"fitted to listeners' scores{' in that study' * (not estimated[0].own_mapping)}."
        )
    return " ".join(sentences)


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _per_system(plans: Sequence[Plan], clauses: Iterable[str]) -> Iterator[str]:
    systems: dict[str, list[str]] = {}
    for plan, clause in zip(plans, clauses, strict=True):
        systems.setdefault(clause, []).append(plan.name)
    for clause, names in systems.items():
        if clause and len(systems) > 1:
            yield f"For {_joined(names)}, {clause}."
        elif clause:
            yield f"{clause[0].upper()}{clause[1:]}."


def _material(found: Breakdown, plan: Plan) -> str:
    trials, language = found.tallies[plan.name], plan.settings.language
    noun = f"{LANGUAGES[language]} word pair" if language in LANGUAGES else "word pair"
    text = f"the material was {counted(len(trials), 'trial')}"
    text += f" of {counted(trials['pair'].nunique(), noun)}"
    if (trials["talker"] != UNKNOWN).all():
        text += f" spoken by {counted(trials['talker'].nunique(), 'talker')}"
    if uses_corpus(found) and plan.design != ANY_WORDS:
        text += ", from the corpus of Lechler and Wojcicki (2024)"
    if len(trials) < plan.n_whole:
        text += f", a subset of the design's {plan.n_whole:,} trials"
    return text


def _listening(plan: Plan) -> str:
    settings = plan.settings
    if settings.level_dbfs is None:
        text = "recordings were presented at 16 kHz and at their own level"
    else:
        text = f"recordings were presented at 16 kHz and {number(settings.level_dbfs, 'g')} dBFS"
        if max(model.method for model in plan.models) > 1:
            text += ", with silence at either end brought to 0.5 s where it was far from that"
    if not settings.carrier:
        return text
    carrier = in_carrier(settings.carrier, "…", settings.language)
    return f"{text}; each word stood in the carrier phrase “{carrier}”"


def _answering(plan: Plan) -> str:
    dtypes = " or ".join(sorted({model.dtype for model in plan.models}))
    rule = RULES[plan.settings.scoring]
    return f"a model's answer, computed in {dtypes}, was the word with {rule}"


def _approximation(plan: Plan) -> str:
    models = short_names([model.name for model in plan.models if model.is_approximate])
    return f"the answers of {_joined(models)} came from a faster approximation" if models else ""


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
