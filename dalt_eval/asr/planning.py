"""Making a run's plan: how each model is given the words, and in which number format it runs."""

from importlib.metadata import version
from textwrap import shorten

import pandas as pd

from dalt_backends.contract import Checkpoint
from dalt_backends.errors import Unspellable
from dalt_backends.spelling import check_language, spell, spell_both_ways
from dalt_eval import __version__
from dalt_eval.answers.decision import NullSound
from dalt_eval.answers.plan import Condition, ModelUse, Plan, Texts, phrase, questions
from dalt_eval.answers.workspace import Workspace
from dalt_eval.asr.panel import Panel
from dalt_eval.base.choices import Scoring
from dalt_eval.base.ensembles import KNOWN_MODELS
from dalt_eval.base.errors import Problems, counted
from dalt_eval.base.settings import Settings
from dalt_eval.trials.material import Material

type SpeltModel = tuple[Checkpoint, dict[str, Texts]]  # a model, and its spelling of each phrase


def find_models(
    panel: Panel, trials: pd.DataFrame, settings: Settings, problems: Problems
) -> tuple[list[SpeltModel], list[str]]:
    """Find the panel's models and spell the words for each, without downloading any weights.

    Outside English, an ensemble's models that cannot take the test sit it out. A note that names
    them is returned beside the models.
    """
    models, reasons = [], []
    for checkpoint in panel.locate(problems):
        with problems.collecting():
            try:
                models.append((checkpoint, spell_for(checkpoint, trials, settings)))
            except Unspellable as error:
                if settings.language == "en" or checkpoint.name not in panel.may_sit_out:
                    raise
                reasons.append(error.reason)
    panel.check_named_device(problems)
    if not models:
        problems.add("No model can take this test", reasons, "Choose others with `--models`.")
    if not reasons:
        return models, []
    names = ", ".join(checkpoint.name for checkpoint, _ in models)
    return models, [f"Heard by {names}. Left out: {'; '.join(reasons)}."]


def spell_for(checkpoint: Checkpoint, trials: pd.DataFrame, settings: Settings) -> dict[str, Texts]:
    """The texts that a model is to score for each word of the trials, in its carrier."""
    if known := KNOWN_MODELS.get(checkpoint.name):
        check_language(known.name, settings.language, known.only_language.split())
    asked = trials[["carrier", "target", "alternative"]].drop_duplicates().to_numpy().tolist()
    phrases = sorted({(carrier, word) for carrier, *words in asked for word in words})
    if settings.scoring == Scoring.ACOUSTIC:
        spelt = spell_both_ways(checkpoint, phrases, language=settings.language)
    else:
        as_published = settings.scoring == Scoring.PUBLISHED
        texts = spell(checkpoint, phrases, language=settings.language, as_published=as_published)
        spelt = [(text,) for text in texts]
    spellings = {phrase(*parts): texts for parts, texts in zip(phrases, spelt, strict=True)}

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


def make_plan(
    name: str,
    material: Material,
    models: list[SpeltModel],
    panel: Panel,
    settings: Settings,
    workspace: Workspace,
    condition: Condition | None = None,
) -> Plan:
    """The plan for material that `Clips.check` has read, in a workspace that has begun."""
    trials = material.design.trials
    uses = []
    for checkpoint, spellings in models:
        use = _already_answered(checkpoint, spellings, panel, settings, trials, workspace)
        if use is None:
            libraries = {"dalt-eval": __version__}
            libraries |= {library: version(library) for library in ("torch", "transformers")}
            use = model_use(
                checkpoint, spellings, settings, panel.best_dtype(checkpoint), libraries
            )
        uses.append(use)
    return Plan(
        name=name,
        source=material.source,
        design=material.design.label,
        n_whole=material.design.n_whole,
        settings=settings,
        trials=trials,
        models=tuple(uses),
        notes=material.notes,
        command=material.command,
        condition=condition or Condition(),
    )


def model_use(
    checkpoint: Checkpoint,
    spellings: dict[str, Texts],
    settings: Settings,
    dtype: str,
    libraries: dict[str, str],
) -> ModelUse:
    family = checkpoint.family
    # The null sound measures a decoder's liking for a word, and a CTC model has no decoder.
    needs_null_sound = settings.scoring == Scoring.ACOUSTIC and not family.is_ctc
    return ModelUse(
        name=checkpoint.name,
        family=family.name,
        revision=checkpoint.revision,
        dtype=dtype,
        is_approximate=settings.fast and family.has_fast_path and checkpoint.is_optimised,
        spellings=spellings,
        libraries=libraries,
        null_sound=NullSound() if needs_null_sound else None,
    )


def _already_answered(
    checkpoint: Checkpoint,
    spellings: dict[str, Texts],
    panel: Panel,
    settings: Settings,
    trials: pd.DataFrame,
    workspace: Workspace,
) -> ModelUse | None:
    """The model as an earlier run used it, if the store has all its answers in that dtype.

    So under `--dtype auto`, finished answers are reused whichever hardware gave them.
    """
    dtypes_to_try = set(panel.possible_dtypes(checkpoint))
    for plan in workspace.earlier:
        for earlier in plan.models:
            if earlier.name != checkpoint.name or earlier.dtype not in dtypes_to_try:
                continue
            dtypes_to_try.remove(earlier.dtype)
            use = model_use(checkpoint, spellings, settings, earlier.dtype, earlier.libraries)
            if all(q.key in workspace.answers for q in questions(trials, settings, use) if q):
                return use
    return None
