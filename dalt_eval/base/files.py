"""Writing files so that none is ever seen half-written under its final name, and locking them."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from dalt_eval.base.errors import DaltError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which becomes `path` if the block succeeds."""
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
        raise DaltError(
            f"Cannot write {path}: {error.strerror or error}. Make room, or write elsewhere."
        ) from error


class Busy(DaltError):
    """Another process holds a lock."""


@contextmanager
def locked(path: Path, busy_message: str = "", *, wait: bool = False) -> Iterator[None]:
    """Hold a lock that the system drops with the process, so that none goes stale."""
    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(path, fallback_to_soft=False).acquire(blocking=wait))
        except Timeout as error:
            raise Busy(busy_message) from error
        except OSError as error:
            raise DaltError(
                f"Cannot write in {path.parent}: {error.strerror or error}. Choose another output "
                "folder, on a disk that is writable and has file locks."
            ) from error
        yield


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write unrounded numbers. Text that a spreadsheet would run gets a leading apostrophe."""
    safe = table.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(_as_text)
    with replacing(path) as draft:
        safe.to_csv(draft, index=False, lineterminator="\n")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
