"""The methods paragraph for a paper, and its citations."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dalt_backends.families.ear import EAR
from dalt_backends.spelling import in_carrier
from dalt_eval import __version__
from dalt_eval.answers.plan import Plan
from dalt_eval.base.choices import Metric, Missing, Scoring
from dalt_eval.base.ensembles import short_names
from dalt_eval.base.errors import counted
from dalt_eval.base.pages import number
from dalt_eval.report.tables import describe_baselines
from dalt_eval.scores.breakdown import Breakdown
from dalt_eval.scores.series import noise_name
from dalt_eval.scores.tallies import UNKNOWN
from dalt_eval.stats.bootstrap import RESAMPLES
from dalt_eval.trials.columns import ABSENT, Status
from dalt_eval.trials.design import ANY_WORDS, RHYME, TALKER_LANGUAGES
from dalt_eval.trials.english_dalt import ENGLISH_DALT

METRICS = {
    Metric.HARD_VOTING: "The score is (right − wrong) / total over all answers (hard voting).",
    Metric.SOFT_VOTING: "The score is (right − wrong) / total over all answers, each weighted by "
    "its probability (soft voting).",
    Metric.LOG_LIKELIHOOD_RATIO: "The score is the log-likelihood ratio of the spoken word to its "
    "alternative, summed over models and averaged over trials.",
}
RULES = {  # each goes on from "answered with the word that had"
    Scoring.PUBLISHED: "the higher mean log-probability per token",
    Scoring.POSTERIOR: "the higher total log-probability",
    Scoring.ACOUSTIC: "the higher total log-probability, corrected for its own word preferences",
}
ACOUSTIC_CORRECTION = (
    "to make that correction in a model with a text decoder, we summed the probabilities of a "
    "word's spellings, and divided this sum by the corresponding sum for a clip of faint white "
    "noise"
)
EAR_DESCRIPTION = (
    "The model ear is the phone recognizer of dalt-eval, and answers with the word whose phones "
    "have the higher CTC likelihood."
)
EAR_MAPPING = (
    "the mapping of ear, which uses only that model's answers and the estimated signal-to-noise "
    "ratio, and was fitted to published scores of listeners who heard other words and talkers"
)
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
    """Whether any system's recordings come from the corpus of Lechler and Wojcicki."""
    return any(_is_from_corpus(run.plan) for run in found.runs.values())


def bibtex(found: Breakdown) -> str:
    entries = [STUDY, CORPUS, SOFTWARE] if uses_corpus(found) else [STUDY, SOFTWARE]
    return "\n\n".join(entries)


def paragraph(found: Breakdown) -> str:
    """What was done, in sentences to paste. Where systems differ, a sentence names them."""
    plans = [run.plan for run in found.runs.values()]
    models = short_names(found.models)
    sentences = [
        "We measured phoneme intelligibility with a two-alternative rhyme test answered by speech "
        f"recognizers (Ménestrel et al., 2026), using dalt-eval {__version__}.",
        *_per_system(plans, partial(_material, found)),
        *_added_noise(plans),
        f"Every trial was put to {counted(len(models), 'model')} ({_joined(models)}).",
        *_per_system(plans, _presentation),
        *_per_system(plans, _rule),
        *([EAR_DESCRIPTION] if EAR in found.models else []),
        *_per_system(plans, _correction),
        *_per_system(plans, _precision),
        *_per_system(plans, _approximation),
        METRICS[found.metric],
        *_per_system(plans, _failures),
    ]
    if found.overall["score_low"].notna().any():
        sentences.append(
            f"Intervals are 95% studentized bootstrap intervals over word pairs ({RESAMPLES:,} "
            "resamples) and hold for the talkers tested."
        )
    first = found.tallies[plans[0].name].index
    if not all(tally.index.equals(first) for tally in found.tallies.values()):
        sentences.append("The systems had recordings of their own, and were compared word by word.")
    if found.baselines and found.overall["low"].notna().any():
        sentences.append(
            f"Differences {describe_baselines(found)} are paired, and are called significant if "
            "their interval excludes 0, without correction for multiple comparisons."
        )
    if found.estimate_sources:
        sources = [EAR_MAPPING if source == EAR else source for source in found.estimate_sources]
        sentences.append(
            "Human intelligibility was not measured, but estimated from the models' answers with "
            f"{_joined(sources)}."
        )
    return " ".join(sentences)


def _joined(words: Sequence[str]) -> str:
    """The words as a list in a sentence: "a, b and c"."""
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


def _per_system(plans: Sequence[Plan], describe: Callable[[Plan], str]) -> Iterator[str]:
    """A sentence for each different clause, which names its systems unless it holds for all."""
    systems: dict[str, list[str]] = {}
    for plan in plans:
        systems.setdefault(describe(plan), []).append(plan.name)
    for clause, names in systems.items():
        if clause and len(systems) > 1:
            yield f"For {_joined(names)}, {clause}."
        elif clause:
            yield f"{clause[0].upper()}{clause[1:]}."


def _added_noise(plans: Sequence[Plan]) -> Iterator[str]:
    snrs: dict[str, set[float]] = {}
    for plan in plans:
        if plan.condition.snr_db is not None:
            snrs.setdefault(plan.condition.noise, set()).add(plan.condition.snr_db)
    for noise, values in snrs.items():
        levels = _joined([number(value, "g") for value in sorted(values)])
        yield (
            f"Before any processing, the speech was mixed with {noise_name(noise)} at "
            f"{'SNRs' if len(values) > 1 else 'an SNR'} of {levels} dB, relative to the level of "
            "the active speech; every system got the same noise samples."
        )
    in_quiet = [plan.name for plan in plans if plan.condition.snr_db is None]
    if snrs and in_quiet:
        yield f"No noise was added for {_joined(in_quiet)}."


def _is_from_corpus(plan: Plan) -> bool:
    """The corpus's other languages are known by its 32-digit ids together with its talkers' ids."""
    if plan.design in (ENGLISH_DALT, ANY_WORDS):
        return plan.design == ENGLISH_DALT
    has_its_ids = plan.trials["recording"].str.fullmatch("[0-9a-f]{32}")
    has_its_talkers = plan.trials["talker"].str.match(rf"(?:{'|'.join(TALKER_LANGUAGES)})_\d")
    return bool((has_its_ids & has_its_talkers).all())


def _material(found: Breakdown, plan: Plan) -> str:
    trials, language = found.tallies[plan.name], plan.settings.language
    noun = f"{LANGUAGES[language]} word pair" if language in LANGUAGES else "word pair"
    text = f"the material was {counted(len(trials), 'trial')}"
    text += f" of {counted(trials['pair'].nunique(), noun)}"
    if (trials["talker"] != UNKNOWN).all():
        text += f" spoken by {counted(trials['talker'].nunique(), 'talker')}"
    if _is_from_corpus(plan):
        text += ", from the corpus of Lechler and Wojcicki (2024)"
    elif plan.design == RHYME:
        text += ", from the Modified Rhyme Test recordings of NIST and NTIA"
    if len(trials) < plan.n_whole:
        text += f", a subset of the design's {plan.n_whole:,} trials"
    return text


def _presentation(plan: Plan) -> str:
    settings = plan.settings
    if settings.level_dbfs is None:
        text = "recordings were presented at 16 kHz and at their own level"
    else:
        text = f"recordings were presented at 16 kHz and {number(settings.level_dbfs, 'g')} dBFS"
        if max(model.method for model in plan.models) > 1:
            text += ", and an unusually long or short silence at either end was set to 0.5 s"
    if not settings.carrier:
        return text
    carrier = in_carrier(settings.carrier, "…", settings.language)
    return f"{text}; each word stood in the carrier phrase “{carrier}”"


def _rule(plan: Plan) -> str:
    subject = "each model" if len(plan.models) > 1 else "the model"
    is_ear_alone = [model.name for model in plan.models] == [EAR]  # it knows only whole likelihoods
    rule = Scoring.POSTERIOR if is_ear_alone else plan.settings.scoring
    return f"{subject} answered with the word that had {RULES[rule]}"


def _correction(plan: Plan) -> str:
    return ACOUSTIC_CORRECTION if plan.settings.scoring == Scoring.ACOUSTIC else ""


def _precision(plan: Plan) -> str:
    dtypes = " or ".join(sorted({model.dtype for model in plan.models}))
    return f"log-probabilities were computed in {dtypes}"


def _approximation(plan: Plan) -> str:
    models = short_names([model.name for model in plan.models if model.is_approximate])
    return f"the answers of {_joined(models)} came from a faster approximation" if models else ""


def _failures(plan: Plan) -> str:
    status = plan.trials["status"]
    n_skipped = int(status.isin(ABSENT).sum()) if plan.settings.missing == Missing.SKIP else 0
    fates = {
        "left out": n_skipped,
        "counted as chance": int((status != Status.OK).sum()) - n_skipped,
    }
    return " and ".join(
        f"{counted(n, 'trial')} without usable audio {'was' if n == 1 else 'were'} {fate}"
        for fate, n in fates.items()
        if n
    )
