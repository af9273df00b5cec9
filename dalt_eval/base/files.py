"""Writing and locking files.

Every output is written through `replacing`, which keeps two rules: no file is seen half-written
under its final name, and no output replaces a file that the same command has read.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dalt_eval.base.errors import DaltError

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

# The files read by each command or API call in progress. A key is the real path in lower case,
# because some disks ignore letter case; its value is the real path as it is.
_inputs_by_call: dict[object, dict[str, str]] = {}


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Within this block, a file that was passed to `note_input` cannot be replaced."""
    call = object()
    _inputs_by_call[call] = {}
    try:
        yield
    finally:
        del _inputs_by_call[call]


def note_input(path: Path) -> None:
    """Every reader of a user's file calls this, so that no output can replace the file."""
    real_path = os.path.realpath(path)
    for inputs in list(_inputs_by_call.values()):
        inputs[real_path.casefold()] = real_path


def refuse_if_input(path: Path) -> None:
    """Raise if the running command has read this file."""
    key = os.path.realpath(path).casefold()
    for inputs in list(_inputs_by_call.values()):
        if key in inputs and path.exists() and path.samefile(inputs[key]):
            raise DaltError(
                f"Will not write over {path}, which is an input of this command. "
                "Choose another name for the output."
            )


class CannotWrite(DaltError):
    """A disk is full or read-only, or a folder is not the user's to write in."""


@contextmanager
def replacing(path: Path, *, is_update: bool = False) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which becomes `path` if the block succeeds.

    `is_update` is for a record of our own that is read in order to be written again.
    """
    if not is_update:
        refuse_if_input(path)
    draft = path.with_name(f".{secrets.token_hex(6)}.part{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise CannotWrite(
            f"Cannot write {path}: {error.strerror or error}. Make room, or write elsewhere."
        ) from error


def write_text(path: Path, text: str, *, is_update: bool = False) -> None:
    with replacing(path, is_update=is_update) as draft:
        draft.write_text(text, encoding="utf-8")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write unrounded numbers. Text that a spreadsheet would run gets a leading apostrophe."""
    safe = table.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        changed = {cell: _as_text(cell) for cell in safe[column].unique() if _is_formula(cell)}
        if changed:
            safe[column] = safe[column].astype(object).replace(changed)
    with replacing(path) as draft:
        safe.to_csv(draft, index=False, lineterminator="\n")


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(FORMULA_STARTS)


def _as_text(cell: object) -> object:
    return f"'{cell}" if _is_formula(cell) else cell


@contextmanager
def locked(path: Path, busy_message: str = "", *, wait: bool = False) -> Iterator[None]:
    """Hold a file lock. The system drops it when the process ends, so it cannot go stale."""
    from filelock import FileLock, Timeout  # imported late, because `--help` needs no lock

    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(path, fallback_to_soft=False).acquire(blocking=wait))
        except Timeout as error:
            raise DaltError(busy_message) from error
        except OSError as error:
            raise CannotWrite(
                f"Cannot write in {path.parent}: {error.strerror or error}. Choose another output "
                "folder, on a disk that is writable and has file locks."
            ) from error
        yield
