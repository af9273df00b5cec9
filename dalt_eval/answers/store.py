"""The SQLite file that holds a system's answers, and the plan of each of its runs.

Each batch is one transaction. There is no write-ahead log, because network disks break it.
"""

import json
import sqlite3
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from dalt_eval.answers.decision import Answer
from dalt_eval.answers.plan import Plan
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import note_input

APPLICATION_ID = int.from_bytes(b"DALT")
FORMAT_VERSION = 3
# A reader and the writer of a store wait this long for each other before they fail.
BUSY_SECONDS = 30
# This script makes a new store, and brings one of an earlier format up to date.
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS answers (
    key BLOB PRIMARY KEY,
    model TEXT NOT NULL,
    vote INTEGER NOT NULL,
    log_odds REAL NOT NULL,
    scores TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS plans (id INTEGER PRIMARY KEY AUTOINCREMENT, plan TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS unfinished (after_row INTEGER NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

# A stored answer: its key, model, vote, log-odds, and the tokens' scores as JSON.
type AnswerRow = tuple[bytes, str, int, float, str]


class Store:
    """An open store. Answers are never deleted, so a failed run cannot cost the old ones."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self.connection, self.path = connection, path

    def answers(self, except_of: Container[str] = ()) -> dict[bytes, Answer]:
        """Every answer by its key, except those of the models named."""
        rows = self.connection.execute("SELECT key, model, vote, log_odds FROM answers")
        return {
            key: Answer(vote, odds) for key, model, vote, odds in rows if model not in except_of
        }

    def plans(self) -> list[Plan]:
        """The plan of every run, the latest first."""
        rows = self.connection.execute("SELECT plan FROM plans ORDER BY id DESC")
        try:
            return [Plan.from_json(text) for (text,) in rows]
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(self.path, "a run's record is unreadable") from error

    def is_unfinished(self) -> bool:
        """Whether a run has started on this store and not finished."""
        # The ranks of a launcher mark a store as unfinished by a file beside it.
        if any(writers_folder(self.path).glob("unfinished*")):
            return True
        if _one_value(self.connection, "PRAGMA user_version") == 1:
            return False
        return bool(_one_value(self.connection, "SELECT count(*) FROM unfinished"))

    def set_unfinished(self, is_unfinished: bool) -> None:
        with self.connection as transaction:
            transaction.execute("DELETE FROM unfinished")
            if is_unfinished:
                transaction.execute("INSERT INTO unfinished VALUES (0)")

    def save(self, model: str, answers: Mapping[bytes, Answer]) -> None:
        self.save_rows(to_rows(model, answers))

    def save_rows(self, rows: Iterable[AnswerRow]) -> None:
        with self.connection as transaction:
            transaction.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", rows)

    def save_plan(self, plan: Plan) -> None:
        """Save the plan as that of the latest run."""
        text = plan.to_json()
        with self.connection as transaction:
            transaction.execute("DELETE FROM plans WHERE plan = ?", [text])
            transaction.execute("INSERT INTO plans (plan) VALUES (?)", [text])


def to_rows(model: str, answers: Mapping[bytes, Answer]) -> Iterator[AnswerRow]:
    for key, answer in answers.items():
        scores = [score and [score.tokens, score.log_probs] for score in answer.scores]
        yield key, model, answer.vote, answer.log_odds, json.dumps(scores)


def writers_folder(store: Path) -> Path:
    """The hidden folder beside a store, with its locks and the files of a launcher's ranks."""
    return store.with_name(f".{store.name}.writers")


@contextmanager
def open_store(path: Path, *, create: bool = False, check: bool = True) -> Iterator[Store]:
    if not create and not path.is_file():
        raise DaltError(f"{path} does not exist. Run `take-the-test` to make it.")
    note_input(path)
    try:
        # A reader too opens the file for writing if it may, to roll back what a killed run left.
        with closing(sqlite3.connect(path.absolute(), timeout=BUSY_SECONDS)) as connection:
            if check:
                _check_is_store(connection, path, create)
            yield Store(connection, path)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise _damaged(path, error) from error
        raise DaltError(
            f"Cannot use {path}: {error}. Check the free space and the permissions there, "
            "then run again; saved answers are kept."
        ) from error


def check_database(connection: sqlite3.Connection, path: Path) -> bool:
    """Refuse a damaged database, or a store of a newer format. Return whether it is a store."""
    is_store = _one_value(connection, "PRAGMA application_id") == APPLICATION_ID
    version = _one_value(connection, "PRAGMA user_version")
    if is_store and version > FORMAT_VERSION:
        raise DaltError(
            f"{path} has format {version}, from a newer dalt-eval; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade to open it."
        )
    (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise _damaged(path, " ".join(verdict.split()))
    return is_store


class EmptyStore(DaltError):
    """A database with no tables, as a run leaves that was killed while it made its store."""


def _check_is_store(connection: sqlite3.Connection, path: Path, create: bool) -> None:
    if not _one_value(connection, "SELECT count(*) FROM sqlite_master"):
        if not create:
            raise EmptyStore(f"{path} holds no answers. Run `take-the-test` to fill it.")
    elif not check_database(connection, path):
        raise DaltError(
            f"{path} is another program's database. It is untouched; choose another file."
        )
    if create and _one_value(connection, "PRAGMA user_version") < FORMAT_VERSION:
        connection.executescript(SCHEMA)


def _one_value(connection: sqlite3.Connection, query: str) -> int:
    return connection.execute(query).fetchone()[0]


def _damaged(path: Path, cause: object) -> DaltError:
    return DaltError(
        f"{path} is damaged, or is no store of answers ({cause}). It is untouched: "
        "move it away, or choose another name."
    )
