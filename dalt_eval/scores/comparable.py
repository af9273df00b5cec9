"""Making runs comparable: the same trials, models and settings, or else what they share."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from dalt_eval.answers.plan import Plan
from dalt_eval.answers.runs import Run, load_run
from dalt_eval.base.ensembles import expand
from dalt_eval.base.errors import MAX_LISTED, DaltError, counted, listing
from dalt_eval.base.places import RESULTS
from dalt_eval.scores.result import APPROXIMATE, SHORT_REVISION, Result, is_approximate
from dalt_eval.trials.design import ANY_WORDS

MAX_SYSTEMS = 200
NOT_ALIKE = "These systems were not tested alike"

type System = Path | str | Run | Result
type Systems = System | Iterable[System] | Mapping[str, System]
type Names = str | Iterable[str] | None
type Trial = tuple[str, ...]
type Model = tuple[str, str]  # its name and revision


def listed(systems: Systems, names: Names = None) -> tuple[list[System], list[str]]:
    """The systems, from one, several or a dict; and the names that were given for them."""
    if isinstance(systems, Mapping):
        names, systems = _several(names) or list(systems), systems.values()
    systems = _several(systems)
    for system in systems:
        if not isinstance(system, Path | str | Run | Result):
            kind = type(system).__name__
            raise DaltError(f"A system is a store's name or path, a run or a result; not {kind}.")
    return systems, [str(name) for name in _several(names)]


def own_name(system: System) -> str:
    if isinstance(system, Path | str):
        return find_store(system).stem
    return system.name if isinstance(system, Result) else system.plan.name


def load_systems(systems: Systems, names: Names = None, models: Names = None) -> list[Run]:
    """The runs, each under a name of its own: the one given, its file's, or its result's."""
    (systems, names), models = listed(systems, names), expand(map(str, _several(models)))
    if not 0 < len(systems) <= MAX_SYSTEMS:
        raise DaltError(f"Give 1 to {MAX_SYSTEMS} systems, not {len(systems):,}.")
    if names and not len(systems) == len(names) == len({n for n in names if n.strip()}):
        raise DaltError(f"Give {len(systems)} different names, one for each system, in order.")
    systems = [find_store(s) if isinstance(s, Path | str) else s for s in systems]
    runs = [_load(system, models) for system in systems]
    names = names or list(_default_names(systems))
    return [
        replace(run, plan=replace(run.plan, name=printable(name)))
        for run, name in zip(runs, names, strict=True)
    ]


def find_store(system: Path | str) -> Path:
    """A store by its path, with or without `.db`, or by its name in the default output folder."""
    given = Path(system)
    if os.path.isfile(given):  # noqa: PTH113 - Path.is_file raises on a name that is too long
        return given
    name = given.name.removesuffix(".db")
    folders = [given.parent] if given.parent != Path() else [Path(), RESULTS]
    stores = [path for folder in folders for path in sorted(folder.glob("*.db"))]
    found = [path for path in stores if path.stem == given.name]
    if len(found) == 1:
        return found[0]
    if found:
        raise DaltError(f"{system} could be {found[0]} or {found[1]}. Give the path.")
    known = {path.stem.casefold(): given.parent / path.stem for path in stores}
    if nearest := get_close_matches(name.casefold(), known, n=1):
        advice = f"Did you mean {known[nearest[0]]}?"
    elif stores:
        advice = f"There are: {', '.join(path.stem for path in stores[:MAX_LISTED])}."
    else:
        advice = "Give the path of the .db file that `take-the-test` wrote."
    looked_in = folders if name == given.name else folders[:1]  # with `.db`, it is a path
    places = " or ".join(str(folder.absolute()) for folder in looked_in)
    raise DaltError(f"There is no store {name}.db in {places}. {advice}")


def printable(text: str) -> str:
    """A file's name can hold line breaks, or bytes that are no text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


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
    """Only the study's items, which `run-eval` answers, each have a `condition` of their own."""
    if "condition" in run.plan.trials:
        raise DaltError(
            f"{run.plan.name} was written by `dalt run-eval`. It holds answers to the study's "
            "items, not one tested system. Give a system that `take-the-test` tested. To set these "
            "answers against the study's listeners, give the file to `dalt correlate --database`."
        )


def _several(given: object) -> list:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _load(system: System, models: Sequence[str]) -> Run:
    if isinstance(system, Path | str):
        return load_run(system, models=models)
    run = system.run if isinstance(system, Result) else system
    chosen = {model for model in _models(run) if model[0] in models}
    if lacking := set(models) - {name for name, _ in chosen}:
        raise DaltError(f"{run.plan.name} has no answers of {', '.join(sorted(lacking))}.")
    return _restrict(run, chosen, _trials(run)) if models else run


def _default_names(systems: Sequence[System]) -> Iterator[str]:
    paths = [Path(s).absolute() if isinstance(s, Path | str) else None for s in systems]
    short = [own_name(system) for system in systems]
    uses, taken = Counter(short), set[str]()
    for path, name in zip(paths, short, strict=True):
        name = numbered = f"{path.parent.name}/{name}" if path and uses[name] > 1 else name
        number = 1
        while numbered in taken:
            numbered = f"{name} ({(number := number + 1)})"
        taken.add(numbered)
        yield numbered


def _keys(trials: pd.DataFrame, by_words: bool) -> list[Trial]:
    """What `design.digest` takes a trial to be, after words for a message."""
    columns = (trials[c].tolist() for c in ("target", "alternative", "feature", "location"))
    return [
        (f"{target} against {alternative}", "" if by_words else recording, *kind)
        for recording, target, alternative, *kind in zip(trials["recording"], *columns, strict=True)
    ]


def _trials(run: Run, by_words: bool = False) -> set[Trial]:
    """Those that count, so not the skipped."""
    return set(_keys(run.answers.drop_duplicates("item"), by_words))


def _have_own_voices(runs: Sequence[Run]) -> bool:
    """Runs of a fixed design must still agree among themselves."""
    if all(run.plan.design != ANY_WORDS for run in runs):
        return False
    fixed = {frozenset(_trials(run)) for run in runs if run.plan.design != ANY_WORDS}
    return len(fixed) <= 1 < len({frozenset(_trials(run)) for run in runs})


def _gaps(run: Run) -> Iterator[str]:
    """A voice that lacks its hardest words would look better than it is."""
    recordings = run.answers.drop_duplicates("recording")
    for voice, counts in pd.crosstab(recordings["target"], recordings["talker"]).items():
        if len(lacking := counts.index[counts < counts.max()]):
            yield (
                f"{run.plan.name}{f', voice {voice},' if voice else ''} lacks a recording of "
                f"{counted(len(lacking), 'word')}, such as {lacking[0]}."
            )


def _models(run: Run) -> set[Model]:
    return {(model.name, model.revision) for model in run.plan.models}


def _restrict(run: Run, models: set[Model], trials: set[Trial], by_words: bool = False) -> Run:
    plan, answers = run.plan, run.answers
    plan = replace(plan, models=tuple(m for m in plan.models if (m.name, m.revision) in models))
    answers = answers[answers["model"].isin([name for name, _ in models])]
    if trials != _trials(run, by_words):
        kept = plan.trials[[key in trials for key in _keys(plan.trials, by_words)]]
        plan = replace(plan, trials=kept.reset_index(drop=True))
        answers = answers[[key in trials for key in _keys(answers, by_words)]]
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
    """What can change a run's answers, by the words that a message uses for it.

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
    """The value that all the models share, or else each model's, joined by +."""
    return values[0] if len(set(values)) == 1 else "+".join(values)
