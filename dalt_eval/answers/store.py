"""The SQLite file of answers. A transaction a batch, and no WAL, which network disks break."""

import json
import sqlite3
from collections.abc import Container, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from dalt_eval.answers import plan_json
from dalt_eval.answers.decision import Answer
from dalt_eval.answers.plan import Plan
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import note_input

APPLICATION_ID = int.from_bytes(b"DALT")
FORMAT_VERSION = 3
BUSY_SECONDS = 30  # how long a reader and the writer wait for each other
# Makes a store, or brings one of format 1 up to date.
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


class Store:
    """Answers are never deleted, so no failure can cost the old ones."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self.connection, self.path = connection, path

    def answers(self, after_row: int = 0, but_of: Container[str] = ()) -> dict[bytes, Answer]:
        query = "SELECT key, model, vote, log_odds FROM answers WHERE rowid > ?"
        rows = self.connection.execute(query, [after_row])
        return {key: Answer(vote, odds) for key, model, vote, odds in rows if model not in but_of}

    def last_row(self) -> int:
        """An answer that is saved later, even in place of another, gets a higher one."""
        return _ask(self.connection, "SELECT coalesce(max(rowid), 0) FROM answers")

    def plans(self) -> list[Plan]:
        """The latest first."""
        rows = self.connection.execute("SELECT plan FROM plans ORDER BY id DESC")
        try:
            return [plan_json.from_json(text) for (text,) in rows]
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(self.path, "a run's record is unreadable") from error

    def unfinished(self) -> int | None:
        """While a run has started and not finished, the last row before its answers."""
        if _ask(self.connection, "PRAGMA user_version") == 1:
            return None
        return self.connection.execute("SELECT min(after_row) FROM unfinished").fetchone()[0]

    def mark_unfinished(self, after_row: int | None) -> None:
        with self.connection as transaction:
            transaction.execute("DELETE FROM unfinished")
            if after_row is not None:
                transaction.execute("INSERT INTO unfinished VALUES (?)", [after_row])

    def save(self, model: str, answers: Mapping[bytes, Answer]) -> None:
        rows = ((key, model, a.vote, a.log_odds, _evidence(a)) for key, a in answers.items())
        with self.connection as transaction:
            transaction.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", rows)

    def save_plan(self, plan: Plan) -> None:
        """Make it the latest."""
        text = plan_json.to_json(plan)
        with self.connection as transaction:
            transaction.execute("DELETE FROM plans WHERE plan = ?", [text])
            transaction.execute("INSERT INTO plans (plan) VALUES (?)", [text])

    def take_in(self, other: Path) -> None:
        """Copy the answers of another store."""
        with open_store(other, create=True) as source, self.connection as transaction:
            rows = source.connection.execute("SELECT * FROM answers")
            transaction.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", rows)


@contextmanager
def open_store(path: Path, *, create: bool = False, check: bool = True) -> Iterator[Store]:
    if not create and not path.is_file():
        raise DaltError(f"{path} does not exist. Run `take-the-test` to make it.")
    note_input(path)
    try:
        # Even a reader opens it for writing where it may, to roll back what a killed run left.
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
    """Refuse a database that is damaged, or a store that is too new. Says if it is a store."""
    is_store = _ask(connection, "PRAGMA application_id") == APPLICATION_ID
    if is_store and (version := _ask(connection, "PRAGMA user_version")) > FORMAT_VERSION:
        raise DaltError(
            f"{path} has format {version}, from a newer dalt-eval; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade to open it."
        )
    if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise _damaged(path, " ".join(verdict.split()))
    return is_store


def _check_is_store(connection: sqlite3.Connection, path: Path, create: bool) -> None:
    if not _ask(connection, "SELECT count(*) FROM sqlite_master"):
        if not create:
            raise DaltError(f"{path} holds no answers. Run `take-the-test` to fill it.")
    elif not check_database(connection, path):
        raise DaltError(
            f"{path} is another program's database. It is untouched; choose another file."
        )
    if create and _ask(connection, "PRAGMA user_version") < FORMAT_VERSION:
        connection.executescript(SCHEMA)


def _ask(connection: sqlite3.Connection, query: str) -> int:
    return connection.execute(query).fetchone()[0]


def _evidence(answer: Answer) -> str:
    return json.dumps([score and [score.tokens, score.log_probs] for score in answer.scores])


def _damaged(path: Path, cause: object) -> DaltError:
    return DaltError(
        f"{path} is damaged, or is no store of answers ({cause}). It is untouched: "
        "move it away, or choose another name."
    )
