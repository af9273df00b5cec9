"""The parts of a recording, and the tables and Praat TextGrids in which users declare them."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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
# The task that each word of a user's label names.
TASK_OF_WORD = {
    **dict.fromkeys(("other", "clinician"), OTHER),
    **dict.fromkeys(("sentence", "sentences", "speech"), SENTENCE),
    **dict.fromkeys(("a", "ɑ", "ah"), "a"),
    **dict.fromkeys(("i", "ee"), "i"),
    **dict.fromkeys(("vowel", "vowels", "sustained"), VOWEL),
}
# These words may stand beside a task in a label without changing it, as in `running speech`.
FILLER_WORDS = ("capev", "running", "connected", "patient", "trial", "take")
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
    # The length of the recording that the parts were marked on, which only a TextGrid states.
    marked_seconds: float | None = field(default=None, compare=False)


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
    """The one task that a label names. `SLP speech`, `a cough` and `/a/ /i/` name none."""
    found = words(label.replace("ː", ""))
    tasks = {TASK_OF_WORD[word] for word in found if word in TASK_OF_WORD}
    if OTHER in tasks:
        return OTHER
    # A number or a single letter only tells parts apart, as in `sentence b` or `vowel 2`.
    rest = [word for word in found if len(word) > 1 and not word.isdecimal()]
    if any(word not in (*TASK_OF_WORD, *FILLER_WORDS) for word in rest):
        return None
    if "sentence" in found:
        tasks.discard("a")  # the CAPE-V form letters its sentences from a to f
    if tasks & {"a", "i"} and SENTENCE not in tasks:
        tasks.discard(VOWEL)
    return tasks.pop() if len(tasks) == 1 else None


def _from_table(path: Path, files: Sequence[Path]) -> dict[Path, Declaration]:
    table, *others = read_tables(
        path,
        lambda names: bool(id_column(names)) and "task" in names,
        "the columns file and task, and perhaps start, end and channel",
    )
    if others or table.empty:
        found = "several sheets of segments" if others else "no rows under its header"
        raise DaltError(f"{path} has {found}. List all of the segments on one sheet.")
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

    # An id that is the path of a recording means that one, however the command spells its path.
    given = {os.path.realpath(file): file.absolute().as_posix() for file in files}
    real_paths = {text: _real_file(text, path.parent) for text in table[ids].unique()}
    keys = table[ids].map(lambda text: id_key(given.get(real_paths[text]) or text))
    cells = {key: cell_name(table, row, ids) for row, key in keys.drop_duplicates().items()}
    matching = match_audio(cells, files)
    # A row for an existing file that is not being measured is skipped. Other rows are errors.
    elsewhere = keys[table[ids].map(real_paths) != ""]
    is_known = keys.isin([*matching.files, *elsewhere]) | keys.duplicated()
    require(table, ids, is_known, f"the name of one of the recordings, such as {files[0].name}")
    rows = pd.DataFrame({"task": tasks, "start": starts.fillna(0), "end": ends.fillna(math.inf)})
    declared = {}
    for key, file in matching.files.items():
        named = channels[keys == key].dropna().unique()
        if len(named) > 1:
            raise DaltError(f"{cells[key]}: {key} is given two channels. Name only one.")
        parts = [Part(row.task, row.start, row.end) for row in rows[keys == key].itertuples()]
        declared[file] = Declaration(_in_order(parts), int(named[0]) if len(named) else None)
    return declared


def _real_file(text: str, table_folder: Path) -> str:
    """The file at this path from the current folder, or else from a table's; empty if none."""
    found = next(filter(os.path.isfile, [Path(text), table_folder / text]), None)
    return os.path.realpath(found) if found else ""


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
    return {file: _read_textgrid(grids[name]) for name, file in matching.files.items()}


def _read_textgrid(path: Path) -> Declaration:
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
    return Declaration(_in_order(parts), marked_seconds=grid.maxTimestamp)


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
