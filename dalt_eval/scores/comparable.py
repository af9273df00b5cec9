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


def align(runs: Sequence[Run], *, shared: bool) -> tuple[list[Run], list[str]]:
    """The runs on what they share, and warnings. Unless `shared`, any difference is refused.

    Voices of their own (`--design words`) share only words, so an `item` may be one run's alone.
    """
    by_words = _have_own_voices(runs)
    own_trials, own_models = [_trials(run, by_words) for run in runs], list(map(_models, runs))
    trials, models = set.intersection(*own_trials), set.intersection(*own_models)
    about_trials = [
        f"{run.plan.name} has {counted(len(own - trials), 'trial')} of {len(own):,} (design "
        f"{run.plan.design}) that another system lacks or skipped, such as {min(own - trials)[0]}"
        for run, own in zip(runs, own_trials, strict=True)
        if own != trials
    ]
    about_models = [
        f"{run.plan.name} has models that another system lacks: "
        + ", ".join(f"{name}@{commit[:SHORT_REVISION]}" for name, commit in sorted(own - models))
        for run, own in zip(runs, own_models, strict=True)
        if own != models
    ]
    if not (trials and models):
        headline = f"These systems share no {'model' if trials else 'trial'}"
        advice = "Run `take-the-test` on each with the same design and models."
        raise DaltError(listing(headline, about_trials + about_models, advice))

    cut = [
        run if (own, heard_by) == (trials, models) else _restrict(run, models, trials, by_words)
        for run, own, heard_by in zip(runs, own_trials, own_models, strict=True)
    ]
    about_settings = list(_differing_settings([run.plan for run in cut]))
    if not shared and (differences := about_trials + about_models + about_settings):
        advice = (
            "Test them alike, or pass `--shared` to compare them on the "
            f"{counted(len(trials), 'trial')} and {counted(len(models), 'model')} that they share."
        )
        raise DaltError(listing("These systems were not tested alike", differences, advice))
    warnings = [f"{text}. The differences include that effect." for text in about_settings]
    warnings += _differing_methods([run.plan for run in cut])
    if by_words:
        warnings.append("Compared word by word, since the systems' recordings differ.")
        warnings += [gap for run in cut if run.plan.design == ANY_WORDS for gap in _gaps(run)]
    if about_trials or about_models:
        warnings.append(
            f"Compared on what all share: {counted(len(trials), 'trial')} (of up to "
            f"{max(map(len, own_trials)):,}) and {counted(len(models), 'model')} (of up to "
            f"{max(map(len, own_models))})."
        )
    if about_trials:
        warnings.append("A system whose hardest trials are left out looks better than it is.")
    if any(is_approximate(run.plan) for run in cut):
        warnings.append(APPROXIMATE)
    return cut, warnings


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


def _differing_methods(plans: Sequence[Plan]) -> Iterator[str]:
    methods = {plan.name: sorted({(m.name, m.method) for m in plan.models}) for plan in plans}
    if len({tuple(own) for own in methods.values()}) > 1:
        uses = "; ".join(f"{max(v for _, v in own)} for {name}" for name, own in methods.items())
        yield (
            f"The version of dalt-eval's method differs: {uses}. The differences include that "
            "effect; test the earlier system again to be rid of it."
        )


def _differing_settings(plans: Sequence[Plan]) -> Iterator[str]:
    """`--missing` is not among them: it matters only through the trials that count."""
    users: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for plan in plans:
        settings = plan.settings
        dtypes = [model.dtype for model in sorted(plan.models, key=lambda model: model.name)]
        for option, value in {
            "--scoring": settings.scoring,
            "--language": settings.language,
            "--carrier": repr(settings.carrier) if settings.carrier else "none",
            "--level": "keep" if settings.level_dbfs is None else f"{settings.level_dbfs:g}",
            "--fast": "on" if is_approximate(plan) else "off",
            "--dtype": "+".join(dtypes if len(set(dtypes)) > 1 else dtypes[:1]),
        }.items():
            users[option][value].append(plan.name)
    for option, values in users.items():
        if len(values) > 1:
            uses = "; ".join(f"{value} for {', '.join(names)}" for value, names in values.items())
            yield f"The setting {option} differs: {uses}"
