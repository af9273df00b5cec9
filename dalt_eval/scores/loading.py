"""Finding, naming and loading the systems that a user gives by name, by path or as objects."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Protocol, runtime_checkable

from dalt_eval.answers.plan import Condition
from dalt_eval.answers.runs import Run, load_run
from dalt_eval.answers.store import open_store
from dalt_eval.base.ensembles import expand
from dalt_eval.base.errors import MAX_LISTED, DaltError
from dalt_eval.base.places import RESULTS
from dalt_eval.scores.result import Result
from dalt_eval.scores.series import as_number

MAX_SYSTEMS = 200
# What each table that `take-the-test` writes beside its stores is, by the end of the file's name.
OUR_TABLES = {
    "_sweep.csv": "a sweep's table of scores",
    "_estimates.csv": "one system's table of scores",
    "_answers.csv": "one system's answers as a table",
}


@runtime_checkable
class SeriesResults(Protocol):
    """The results of a sweep or of several SNRs, as `report.sweep.Sweep` holds them."""

    @property
    def setting(self) -> str: ...

    @property
    def results(self) -> tuple[Result, ...]: ...


type Source = Path | Run | Result
type Given = Path | str | Run | Result | SeriesResults
type Systems = Given | Iterable[Given] | Mapping[str, Given]
type Names = str | Iterable[str] | None


@dataclass(frozen=True)
class NamedSystem:
    """One system that has been found, but not yet loaded."""

    source: Source
    # A system is shown under its own name, unless the user has chosen another.
    name: str
    # A system that was given as part of a sweep also has the name under which the sweep is shown.
    series: str | None

    @property
    def own_name(self) -> str:
        """The name under which the system was tested, or that of its store."""
        return _own_name(self.source)

    def load(self, models: Names = None) -> Run:
        """Load a system's answers under its display name, keeping only `models` if given."""
        names = expand(str(model) for model in _as_list(models))
        if isinstance(self.source, Path):
            run = load_run(self.source, models=names)
        else:
            run = _run_of(self.source)
            run = with_models(run, names) if names else run
        condition = run.plan.condition
        if self.series is not None:
            condition = replace(condition, series=self.series)
        return replace(run, plan=replace(run.plan, name=self.name, condition=condition))


def load_systems(systems: Systems, names: Names = None, models: Names = None) -> list[Run]:
    """Load the stored answers of the given systems, and give each system a different name."""
    return [system.load(models) for system in find_systems(systems, names)]


def find_systems(systems: Systems, names: Names = None) -> list[NamedSystem]:
    """Find the systems that a user gave: one, several, or a dict of them by name.

    A sweep stands for all its systems. `names`, or a dict's keys, replace the systems' own names. A
    sweep takes one name.
    """
    if isinstance(systems, Mapping):
        names = _as_list(names) or list(systems)
        systems = systems.values()
    given = _as_list(systems)
    labels = [str(name) for name in _as_list(names)]
    _check_count(len(given))
    distinct_labels = {label for label in labels if label.strip()}
    if labels and (len(labels) != len(given) or len(distinct_labels) != len(given)):
        raise DaltError(f"Give {len(given)} different names, one for each system, in order.")
    members = [_members(system) for system in given]
    _check_count(sum(len(sources) for _, sources in members))

    found = []
    for label, (own_name, sources) in zip(labels or _default_labels(members), members, strict=True):
        label = printable(label)
        is_series = [_own_name(source) for source in sources] != [own_name]
        for source in sources:
            suffix = printable(_own_name(source).removeprefix(own_name))
            found.append(NamedSystem(source, label + suffix, label if is_series else None))
    unique = _numbered([system.name for system in found])
    return [replace(system, name=name) for system, name in zip(found, unique, strict=True)]


def find_stores(system: Path | str) -> list[Path]:
    """Find the store at a path, or else every store that `take-the-test` made under a name.

    A name is looked for in the working folder and in the default output folder.
    """
    given = Path(system)
    if os.path.isfile(given):  # noqa: PTH113 - Path.is_file raises on a name that is too long
        _refuse_a_table(given)
        return [given]
    folders = [given.parent] if given.parent != Path() else [Path(), RESULTS]
    by_folder = [_stores_named(folder, given.name) for folder in folders]
    found = [stores for stores in by_folder if stores]
    if len(found) > 1:
        raise DaltError(f"{system} could be {found[0][0]} or {found[1][0]}. Give the path.")
    if not found:
        raise _no_such_store(given, folders)
    return found[0]


def with_models(run: Run, names: Sequence[str]) -> Run:
    """A copy of a run that keeps only the named models and their answers."""
    models = tuple(model for model in run.plan.models if model.name in names)
    lacking = set(names) - {model.name for model in models}
    if lacking:
        raise DaltError(f"{run.plan.name} has no answers of {', '.join(sorted(lacking))}.")
    answers = run.answers[run.answers["model"].isin(names)].reset_index(drop=True)
    return replace(run, plan=replace(run.plan, models=models), answers=answers)


def printable(text: str) -> str:
    """Escape the line breaks and undecodable bytes that a file's name can hold."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _as_list(given: object) -> list:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _check_count(n_systems: int) -> None:
    if not 0 < n_systems <= MAX_SYSTEMS:
        raise DaltError(f"Give 1 to {MAX_SYSTEMS} systems, not {n_systems:,}.")


def _run_of(source: Run | Result) -> Run:
    return source.run if isinstance(source, Result) else source


def _own_name(source: Source) -> str:
    return source.stem if isinstance(source, Path) else _run_of(source).plan.name


def _members(system: Given) -> tuple[str, Sequence[Source]]:
    """The name of a given system or sweep, and the runs or stores that it stands for."""
    if isinstance(system, Path | str):
        path, stores = Path(system), find_stores(system)
        return (path.stem if stores == [path] else path.name), stores
    if isinstance(system, Run | Result):
        return _own_name(system), [system]
    if isinstance(system, SeriesResults):
        return system.results[0].run.plan.condition.series, system.results
    raise DaltError(
        "A system is a store's name or path, a run, a result or a sweep; "
        f"not {type(system).__name__}."
    )


def _default_labels(members: Sequence[tuple[str, Sequence[Source]]]) -> list[str]:
    """The systems' own names, made different by their folders or else by numbers."""
    uses = Counter(name for name, _ in members)
    labels = []
    for name, sources in members:
        if uses[name] > 1 and isinstance(sources[0], Path):
            name = f"{sources[0].absolute().parent.name}/{name}"
        labels.append(name)
    return _numbered(labels)


def _numbered(names: Iterable[str]) -> list[str]:
    """Add "(2)", "(3)" and so on to a name that has occurred before."""
    unique: list[str] = []
    for name in names:
        candidate, number = name, 1
        while candidate in unique:
            number += 1
            candidate = f"{name} ({number})"
        unique.append(candidate)
    return unique


def _stores_named(folder: Path, name: str) -> list[Path]:
    """Find the store `name.db`, and the stores of a sweep of that name by value and SNR."""
    stores = sorted(folder.glob("*.db"))
    lone = [path for path in stores if path.stem == name]
    members = {}
    for path in stores:
        if not path.stem.startswith(f"{name}-"):
            continue
        try:
            with open_store(path) as store:
                plans = store.plans()
        except DaltError:
            if not lone:
                # An unreadable store may belong to the requested sweep, so report the error rather
                # than leave the store out unnoticed.
                raise
            continue
        if plans and plans[0].condition.series == name:
            members[path] = _place_in_series(plans[0].condition)
    return lone + sorted(members, key=lambda path: members[path])


def _place_in_series(condition: Condition) -> tuple:
    value = as_number(condition.value)
    numbers_first = (isinstance(value, str), value)
    return (condition.setting, numbers_first, condition.noise, condition.snr_db or 0)


def _refuse_a_table(path: Path) -> None:
    for ending, content in OUR_TABLES.items():
        if path.name.endswith(ending):
            name = path.parent / path.name.removesuffix(ending)
            raise DaltError(
                f"{path} is {content}, which `take-the-test` wrote. This command reads the stores "
                f"(.db) beside it. Give the name {name} instead, or the paths of the stores."
            )
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        raise DaltError(
            f"{path} is a table, not a store of answers. Give the name of a system or of a sweep, "
            "or the path of a .db file that `take-the-test` wrote."
        )


def _no_such_store(given: Path, folders: Sequence[Path]) -> DaltError:
    name = given.name.removesuffix(".db")
    stores = [path for folder in folders for path in sorted(folder.glob("*.db"))]
    known = {path.stem.casefold(): given.parent / path.stem for path in stores}
    nearest = get_close_matches(name.casefold(), known, n=1)
    if nearest:
        advice = f"Did you mean {known[nearest[0]]}?"
    elif stores:
        advice = f"There are: {', '.join(path.stem for path in stores[:MAX_LISTED])}."
    else:
        advice = "Give the path of the .db file that `take-the-test` wrote."
    # A name that ends in .db is a path, so the error names only that path's folder.
    if name != given.name:
        folders = folders[:1]
    places = " or ".join(str(folder.absolute()) for folder in folders)
    return DaltError(f"There is no store {name}.db in {places}. {advice}")
