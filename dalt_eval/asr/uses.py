"""How a run uses each model: its spellings, and its dtype."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from textwrap import shorten

import pandas as pd

from dalt_backends.checkpoint import Checkpoint
from dalt_backends.errors import Unspellable
from dalt_backends.spelling import check_language, spell, spell_both_ways
from dalt_eval import __version__
from dalt_eval.answers.decision import Answer, NullSound
from dalt_eval.answers.plan import METHOD_VERSION, ModelUse, Plan, Texts, phrase, questions
from dalt_eval.asr.panel import Panel
from dalt_eval.base.choices import Scoring
from dalt_eval.base.ensembles import KNOWN_MODELS
from dalt_eval.base.errors import Problems, counted
from dalt_eval.base.settings import Settings


def spell_for_all(
    panel: Panel, trials: pd.DataFrame, settings: Settings, problems: Problems
) -> tuple[list[tuple[Checkpoint, dict[str, Texts]]], list[str]]:
    """The models with their spellings. Outside English, an ensemble is those of it that can."""
    spelt, reasons = [], []
    for checkpoint in panel.locate(problems):
        with problems.collecting():
            try:
                spelt.append((checkpoint, spell_for(checkpoint, trials, settings)))
            except Unspellable as error:
                if settings.language == "en" or checkpoint.name not in panel.optional:
                    raise
                reasons.append(error.reason)
    if not spelt:
        problems.add("No model can take this test", reasons, "Choose others with `--models`.")
    heard_by = f"Heard by {', '.join(checkpoint.name for checkpoint, _ in spelt)}."
    return spelt, [f"{heard_by} Left out: {'; '.join(reasons)}."] if reasons else []


def spell_for(checkpoint: Checkpoint, trials: pd.DataFrame, settings: Settings) -> dict[str, Texts]:
    if known := KNOWN_MODELS.get(checkpoint.name):
        check_language(known.name, settings.language, known.only_language.split())
    asked = trials[["carrier", "target", "alternative"]].drop_duplicates().to_numpy().tolist()
    phrases = sorted({(carrier, word) for carrier, *words in asked for word in words})
    as_published, language = settings.scoring == Scoring.PUBLISHED, settings.language
    if settings.scoring == Scoring.ACOUSTIC:
        spelt = spell_both_ways(checkpoint, phrases, language=language)
    else:
        spelt = [*zip(spell(checkpoint, phrases, language=language, as_published=as_published))]
    spellings = {phrase(*parts): text for parts, text in zip(phrases, spelt, strict=True)}
    alike = {
        " and ".join(sorted([target, alternative]))
        for carrier, target, alternative in asked
        if spellings[phrase(carrier, target)] == spellings[phrase(carrier, alternative)]
    }
    if alike:
        reason = (
            f"{checkpoint.name} has one pronunciation for both words of "
            f"{counted(len(alike), 'pair')} ({shorten(', '.join(sorted(alike)), 120)})"
        )
        raise Unspellable(reason, "Leave out the model, or these pairs.")
    return spellings


def model_use(
    checkpoint: Checkpoint,
    spellings: dict[str, Texts],
    panel: Panel,
    trials: pd.DataFrame,
    settings: Settings,
    earlier: Sequence[Plan],
    stored: Mapping[bytes, Answer],
) -> ModelUse:
    """Under `auto`, a model's latest finished answers stand, whichever hardware gave them."""

    def use(dtype: str, libraries: dict[str, str]) -> ModelUse:
        family = checkpoint.family
        fast = settings.fast and family.has_fast_path and checkpoint.is_tuned
        identity = checkpoint.name, family.name, checkpoint.revision
        # A CTC model has no decoder to prefer a word, and gains nothing by the null sound.
        null = NullSound() if settings.scoring == Scoring.ACOUSTIC and not family.is_ctc else None
        return ModelUse(*identity, dtype, fast, spellings, METHOD_VERSION, libraries, null)

    possible = panel.possible_dtypes(checkpoint)
    used = [m for plan in earlier for m in plan.models if m.name == checkpoint.name]
    for before in (use(m.dtype, m.libraries) for m in used if m.dtype in possible):
        if all(q.key in stored for q in questions(trials, settings, before) if q):
            return before
    libraries = {"dalt-eval": __version__} | {n: version(n) for n in ("torch", "transformers")}
    return use(panel.best_dtype(checkpoint), libraries)
