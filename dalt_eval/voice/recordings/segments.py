"""The parts of a recording, and the tables and Praat TextGrids in which users declare them."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.files import note_input, replacing
from dalt_eval.base.tables import cell_name, numbers, read_tables, require
from dalt_eval.voice.ratings.identifiers import id_column, id_key, match_audio
from dalt_eval.voice.scales import words

# The tasks that a part of a recording can hold. A part marked `other` is not measured.
VOWEL, SENTENCE, OTHER = "vowel", "sentence", "other"
VOWEL_TASKS = ("a", "i", VOWEL)
# The words that name each task in a user's label. The first match wins:
# `sustained /a/` is `a`.
TASK_WORDS = {
    OTHER: {"other", "clinician"},
    SENTENCE: {"sentence", "sentences", "speech"},
    "a": {"a", "ɑ", "ah"},
    "i": {"i", "ee"},
    VOWEL: {"vowel", "vowels", "sustained"},
}
TASK_NAMES = "a, i, vowel, sentence or other"
TEXTGRID_SUFFIX = ".TextGrid"
TASK_TIER, NOTE_TIER = "task", "note"


@dataclass(frozen=True)
class Part:
    """A stretch of a recording that holds one task. Without times, it is the whole recording."""

    task: str
    start_s: float = 0.0
    end_s: float = math.inf
    # In a proposal, the text of the sentence, or why the part is not to be measured.
    note: str = ""

    @property
    def is_vowel(self) -> bool:
        return self.task in VOWEL_TASKS

    @property
    def seconds(self) -> float:
        return self.end_s - self.start_s


@dataclass(frozen=True)
class Declaration:
    """The parts and the channel that the user has declared for one audio file."""

    parts: tuple[Part, ...]
    channel: int | None = None


def read_segments(path: Path, files: Sequence[Path]) -> dict[Path, Declaration]:
    """Read the parts that the user declared, from a table, a TextGrid or a folder of TextGrids."""
    if path.is_dir() or _is_textgrid(path):
        declared = _from_textgrids(path, files)
    else:
        declared = _from_table(path, files)
    for file, declaration in declared.items():
        _check_apart(path, file, declaration.parts)
    return declared


def write_textgrid(path: Path, parts: Sequence[Part], seconds: float) -> None:
    from praatio import textgrid

    tasks = [(part.start_s, part.end_s, part.task) for part in parts]
    notes = [(part.start_s, part.end_s, part.note) for part in parts if part.note]
    grid = textgrid.Textgrid(0, seconds)
    grid.addTier(textgrid.IntervalTier(TASK_TIER, tasks, 0, seconds))
    grid.addTier(textgrid.IntervalTier(NOTE_TIER, notes, 0, seconds))
    with replacing(path) as draft:
        grid.save(str(draft), format="long_textgrid", includeBlankSpaces=True)


def _task_named(label: str) -> str | None:
    found = set(words(label.replace("ː", "")))
    task = next((task for task, spellings in TASK_WORDS.items() if found & spellings), None)
    if task in VOWEL_TASKS:
        is_a, is_i = bool(found & TASK_WORDS["a"]), bool(found & TASK_WORDS["i"])
        known = TASK_WORDS["a"] | TASK_WORDS["i"] | TASK_WORDS[VOWEL]
        has_more = any(word not in known and not word.isdecimal() for word in found)
        if (is_a and is_i) or (has_more and not found & TASK_WORDS[VOWEL]):
            # A label that names two vowels, or has other words as in `a cough`, names no task.
            return None
    return task


def _from_table(path: Path, files: Sequence[Path]) -> dict[Path, Declaration]:
    table, *others = read_tables(
        path,
        lambda names: bool(id_column(names)) and "task" in names,
        "the columns file and task, and perhaps start, end and channel",
    )
    if others or table.empty:
        raise DaltError(f"{path} must list the segments under one header, on one sheet.")
    ids = str(id_column(table.columns))
    # If times under other headers were passed over, every part would be a whole file.
    unknown = [name for name in table if name not in (ids, "task", "channel", "note")]
    if unknown and not {"start", "end"} & set(unknown):
        raise DaltError(
            f"{path} has the column {unknown[0]}, but no times. Remove it to declare whole files, "
            "or head the times `start` and `end`, in seconds."
        )
    for name in ("start", "end", "channel"):
        table[name] = table.get(name, "")

    tasks = table["task"].map(_task_named)
    require(table, "task", tasks.notna(), f"one of the tasks {TASK_NAMES}")
    starts, ends, channels = (numbers(table, name) for name in ("start", "end", "channel"))
    is_whole = starts.isna() & ends.isna()
    advice = "in seconds (or leave both start and end blank, for the whole file)"
    require(table, "start", is_whole | (starts >= 0), f"a time {advice}")
    require(table, "end", is_whole | (ends > starts), f"a time after the start, {advice}")
    is_channel = channels.isna() | ((channels >= 1) & (channels % 1 == 0))
    require(table, "channel", is_channel, "a channel's number, from 1")

    keys = table[ids].map(id_key)
    cells = {key: cell_name(table, row, ids) for row, key in keys.drop_duplicates().items()}
    matching = match_audio(cells, files)
    # A row for an existing file that is not being measured is skipped. Other rows are errors.
    elsewhere = set(keys[table[ids].map(os.path.isfile)])
    if strays := [f"{cells[key]}: {key}" for key in matching.without_audio if key not in elsewhere]:
        raise DaltError(listing("These ids match no recording", strays, "Correct or remove them."))
    rows = pd.DataFrame({"task": tasks, "start": starts.fillna(0), "end": ends.fillna(math.inf)})
    declared = {}
    for key, file in matching.files.items():
        named = channels[keys == key].dropna().unique()
        if len(named) > 1:
            raise DaltError(f"{cells[key]}: {key} is given two channels. Name only one.")
        parts = [Part(row.task, row.start, row.end) for row in rows[keys == key].itertuples()]
        declared[file] = Declaration(_in_order(parts), int(named[0]) if len(named) else None)
    return declared


def _from_textgrids(path: Path, files: Sequence[Path]) -> dict[Path, Declaration]:
    grids: Mapping[str, Path] = {path.stem: path}
    if path.is_dir():
        found = filter(_is_textgrid, sorted(path.rglob("[!.]*")))
        grids = {grid.relative_to(path).with_suffix("").as_posix(): grid for grid in found}
    matching = match_audio({name: str(grid) for name, grid in grids.items()}, files)
    if not matching.files:
        raise DaltError(
            f"{path}: no TextGrid is named after one of the recordings, as "
            f"{files[0].stem}{TEXTGRID_SUFFIX} would be."
        )
    return {file: Declaration(_read_textgrid(grids[name])) for name, file in matching.files.items()}


def _read_textgrid(path: Path) -> tuple[Part, ...]:
    """Read the parts in a TextGrid, from its tier named `task` or else its only interval tier."""
    from praatio import textgrid
    from praatio.utilities.errors import PraatioException

    note_input(path)
    try:
        grid = textgrid.openTextgrid(
            str(path), includeEmptyIntervals=False, reportingMode="silence"
        )
    except OSError as error:
        raise DaltError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (PraatioException, ValueError, LookupError) as error:
        raise DaltError(f"{path} is no TextGrid. In Praat, use 'Save as text file'.") from error
    tiers = [tier for tier in grid.tiers if isinstance(tier, textgrid.IntervalTier)]
    tiers = [tier for tier in tiers if tier.name.casefold() == TASK_TIER] or tiers
    if len(tiers) != 1:
        raise DaltError(f"{path}: name the interval tier that holds the tasks `{TASK_TIER}`.")
    parts, unknown = [], []
    for start_s, end_s, label in tiers[0].entries:
        if task := _task_named(label):
            parts.append(Part(task, start_s, end_s))
        else:
            unknown.append(f"{label!r}, from {start_s:.1f} s")
    if unknown:
        raise DaltError(listing(f"{path}: these labels should be {TASK_NAMES}", unknown))
    return _in_order(parts)


def _is_textgrid(path: Path) -> bool:
    return path.suffix.casefold() == TEXTGRID_SUFFIX.casefold()


def _in_order(parts: Sequence[Part]) -> tuple[Part, ...]:
    return tuple(sorted(set(parts), key=lambda part: (part.start_s, part.end_s, part.task)))


def _check_apart(path: Path, file: Path, parts: Sequence[Part]) -> None:
    for index, earlier in enumerate(parts):
        for later in parts[index + 1 :]:
            if later.start_s < earlier.end_s and later.task != earlier.task:
                raise DaltError(
                    f"{path}: at {later.start_s:g} s, {file} is both `{earlier.task}` and "
                    f"`{later.task}`. Give each part times of its own."
                )
