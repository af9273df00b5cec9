"""Whether runs were tested alike, and cutting them down to the trials and models they share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from dalt_eval.answers.plan import Plan
from dalt_eval.answers.runs import Run
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.scores.loading import with_models
from dalt_eval.scores.result import APPROXIMATE, SHORT_REVISION, is_approximate
from dalt_eval.trials.design import ANY_WORDS

NOT_ALIKE = "These systems were not tested alike"

type TrialKey = tuple[str, ...]
# A model is identified by its name and its revision.
type Model = tuple[str, str]


def differences_in_testing(runs: Sequence[Run]) -> list[str]:
    """How the runs' models, revisions, method versions and options differ.

    Runs were tested alike if this is empty. Which trials they share is a separate question.
    """
    return _unshared_models(runs) + _differing_settings(runs)


def align(runs: Sequence[Run], *, shared: bool) -> tuple[list[Run], list[str]]:
    """Cut the runs down to the trials and models that all have, and return them with warnings.

    Unless `shared`, runs that differ in their trials or were not tested alike are refused.
    """
    for run in runs:
        _check_is_one_system(run)
    by_words = _have_own_voices(runs)
    trials_by_run = [_trials(run, by_words) for run in runs]
    trials = set.intersection(*trials_by_run)
    models = set.intersection(*(_models(run) for run in runs))
    unshared_trials = [
        f"{run.plan.name} has {counted(len(own - trials), 'trial')} of {len(own):,} (design "
        f"{run.plan.design}) that another system lacks or skipped, such as {min(own - trials)[0]}"
        for run, own in zip(runs, trials_by_run, strict=True)
        if own != trials
    ]
    if not (trials and models):
        headline = f"These systems share no {'model' if trials else 'trial'}"
        advice = "Run `take-the-test` on each with the same design and models."
        raise DaltError(listing(headline, unshared_trials + _unshared_models(runs), advice))
    differences = unshared_trials + differences_in_testing(runs)
    if differences and not shared:
        advice = (
            "Test them alike, or pass `--shared` to compare them on the "
            f"{counted(len(trials), 'trial')} and {counted(len(models), 'model')} that they share."
        )
        raise DaltError(listing(NOT_ALIKE, differences, advice))

    aligned = list(runs)
    if differences:
        aligned = [_restrict(run, models, trials, by_words) for run in runs]
    warnings = [
        f"{difference}. The differences include that effect."
        for difference in _differing_settings(aligned)
    ]
    warnings += _mixed_commands(aligned)
    if by_words:
        warnings.append("Compared word by word, since the systems' recordings differ.")
        warnings += [gap for run in aligned if run.plan.design == ANY_WORDS for gap in _gaps(run)]
    if unshared_trials or _unshared_models(runs):
        most_trials = max(len(own) for own in trials_by_run)
        most_models = max(len(run.plan.models) for run in runs)
        warnings.append(
            f"Compared on what all share: {counted(len(trials), 'trial')} (of up to "
            f"{most_trials:,}) and {counted(len(models), 'model')} (of up to {most_models})."
        )
    if unshared_trials:
        warnings.append("A system whose hardest trials are left out looks better than it is.")
    if any(is_approximate(run.plan) for run in aligned):
        warnings.append(APPROXIMATE)
    return aligned, warnings


def _check_is_one_system(run: Run) -> None:
    """Refuse a file of answers to the study's items, which mixes several systems.

    Only such a file, which `dalt run-eval` writes, gives each trial a `condition` of its own.
    """
    if "condition" in run.plan.trials:
        raise DaltError(
            f"{run.plan.name} was written by `dalt run-eval`. It holds answers to the study's "
            "items, not one tested system. Give a system that `take-the-test` tested. To set these "
            "answers against the study's listeners, give the file to `dalt correlate --database`."
        )


def _keys(trials: pd.DataFrame, by_words: bool) -> list[TrialKey]:
    """A key for each trial, by which trials are matched between systems.

    A key begins with the trial's two words, written as an error message shows them. With
    `by_words`, different recordings of the same words are the same trial.
    """
    columns = ["target", "alternative", "recording", "feature", "location"]
    return [
        (f"{target} against {alternative}", "" if by_words else recording, feature, location)
        for target, alternative, recording, feature, location in trials[columns].to_numpy().tolist()
    ]


def _trials(run: Run, by_words: bool = False) -> set[TrialKey]:
    """The keys of the trials that count in a run, which leaves out those that it skipped."""
    return set(_keys(run.answers.drop_duplicates("item"), by_words))


def _have_own_voices(runs: Sequence[Run]) -> bool:
    """Whether to match trials by their words, because a system speaks in voices of its own.

    Such a system is tested with `--design words`. Runs of any other design must still have the same
    recordings.
    """
    if all(run.plan.design != ANY_WORDS for run in runs):
        return False
    of_fixed_designs = {frozenset(_trials(run)) for run in runs if run.plan.design != ANY_WORDS}
    of_all = {frozenset(_trials(run)) for run in runs}
    return len(of_fixed_designs) <= 1 and len(of_all) > 1


def _gaps(run: Run) -> Iterator[str]:
    """Warn of each voice that lacks a word, since leaving out hard words inflates a score."""
    recordings = run.answers.drop_duplicates("recording")
    for voice, counts in pd.crosstab(recordings["target"], recordings["talker"]).items():
        lacking = counts.index[counts < counts.max()]
        if len(lacking):
            subject = f"{run.plan.name}, voice {voice}," if voice else run.plan.name
            words = counted(len(lacking), "word")
            yield f"{subject} lacks a recording of {words}, such as {lacking[0]}."


def _mixed_commands(runs: Sequence[Run]) -> Iterator[str]:
    """Warn if a sweep's runs came from different commands, as after a partial rerun."""
    by_command: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for plan in (run.plan for run in runs):
        condition = plan.condition
        if condition.series:
            line = condition.template if condition.setting else plan.command
            by_command[condition.series].setdefault((condition.setting, line), plan.name)
    for names in by_command.values():
        if len(names) > 1:
            yield f"{' and '.join(names.values())} have one name, but came from different commands."


def _models(run: Run) -> set[Model]:
    return {(model.name, model.revision) for model in run.plan.models}


def _restrict(run: Run, models: set[Model], trials: set[TrialKey], by_words: bool) -> Run:
    run = with_models(run, [name for name, _ in models])
    if trials == _trials(run, by_words):
        return run
    kept = run.plan.trials[[key in trials for key in _keys(run.plan.trials, by_words)]]
    answers = run.answers[[key in trials for key in _keys(run.answers, by_words)]]
    plan = replace(run.plan, trials=kept.reset_index(drop=True))
    return replace(run, plan=plan, answers=answers.reset_index(drop=True))


def _unshared_models(runs: Sequence[Run]) -> list[str]:
    """A line for each run that has a model, or a revision of one, that another run lacks."""
    common = set.intersection(*(_models(run) for run in runs))
    lines = []
    for run in runs:
        own = sorted(_models(run) - common)
        if own:
            models = ", ".join(f"{name}@{revision[:SHORT_REVISION]}" for name, revision in own)
            lines.append(f"{run.plan.name} has models that another system lacks: {models}")
    return lines


def _differing_settings(runs: Sequence[Run]) -> list[str]:
    """A line for each setting in which the runs differ, judged on the models that all have."""
    common = set.intersection(*(_models(run) for run in runs))
    systems: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for subject, value in _settings(run.plan, common).items():
            systems[subject][value].append(run.plan.name)
    lines = []
    for subject, by_value in systems.items():
        if len(by_value) > 1:
            uses = [f"{value} for {', '.join(names)}" for value, names in by_value.items()]
            lines.append(f"{subject} differs: {'; '.join(uses)}")
    return lines


def _settings(plan: Plan, common: set[Model]) -> dict[str, str]:
    """The settings that can change a run's answers, keyed by the names that messages use.

    `--missing` is left out, because it matters only through the trials that count.
    """
    settings = plan.settings
    models = [model for model in plan.models if (model.name, model.revision) in common]
    models.sort(key=lambda model: model.name)
    level = "keep" if settings.level_dbfs is None else f"{settings.level_dbfs:g}"
    return {
        "The version of dalt-eval's method": _one_or_each([str(m.method) for m in models]),
        "The setting --scoring": settings.scoring,
        "The setting --language": settings.language,
        "The setting --carrier": repr(settings.carrier) if settings.carrier else "none",
        "The setting --level": level,
        "The setting --fast": "on" if any(model.is_approximate for model in models) else "off",
        "The setting --dtype": _one_or_each([model.dtype for model in models]),
    }


def _one_or_each(values: Sequence[str]) -> str:
    """A setting's value if all the models share it, or else each model's value, joined by +."""
    return values[0] if len(set(values)) == 1 else "+".join(values)
