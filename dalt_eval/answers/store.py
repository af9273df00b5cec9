"""The SQLite file of answers. A transaction a batch, and no WAL, which network disks break."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from backends.contract import TextScore
from dalt_eval.answers.decision import Answer
from dalt_eval.answers.plan import Plan
from dalt_eval.base.errors import DaltError

APPLICATION_ID = int.from_bytes(b"DALT")
FORMAT_VERSION = 1
BUSY_SECONDS = 30  # how long a reader and the writer wait for each other
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE answers (
    key BLOB PRIMARY KEY,
    model TEXT NOT NULL,
    vote INTEGER NOT NULL,
    log_odds REAL NOT NULL,
    scores TEXT NOT NULL
);
CREATE TABLE plans (id INTEGER PRIMARY KEY AUTOINCREMENT, plan TEXT NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Row(NamedTuple):
    key: bytes
    model: str
    vote: int
    log_odds: float
    scores: str  # JSON: the tokens and log-probabilities of the target and of the alternative


def to_row(key: bytes, model: str, answer: Answer, scores: Iterable[TextScore | None]) -> Row:
    evidence = json.dumps([score and [score.tokens, score.log_probs] for score in scores])
    return Row(key, model, answer.vote, answer.log_odds, evidence)


class Store:
    """Answers are never deleted, so no failure can cost the old ones."""

    def __init__(self, connection: sqlite3.Connection, path: Path | None) -> None:
        self.connection, self.path = connection, path

    def answers(self) -> dict[bytes, Answer]:
        rows = self.connection.execute("SELECT key, vote, log_odds FROM answers")
        return {key: Answer(vote, log_odds) for key, vote, log_odds in rows}

    def rows(self) -> list[Row]:
        return [Row(*row) for row in self.connection.execute("SELECT * FROM answers")]

    def plans(self) -> list[Plan]:
        """The latest first."""
        rows = self.connection.execute("SELECT plan FROM plans ORDER BY id DESC")
        try:
            return [Plan.from_json(text) for (text,) in rows]
        except (ValueError, KeyError, TypeError, DaltError) as error:
            raise _damaged(self.path, "a run's record is unreadable") from error

    def save(self, rows: Iterable[Row] = (), plan: Plan | None = None) -> None:
        """Keep a batch of answers, and make `plan` the latest, in one transaction."""
        with self.connection as transaction:
            transaction.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", rows)
            if plan:
                text = plan.to_json()
                transaction.execute("DELETE FROM plans WHERE plan = ?", [text])
                transaction.execute("INSERT INTO plans (plan) VALUES (?)", [text])


@contextmanager
def open_store(path: Path | None, *, create: bool = False) -> Iterator[Store]:
    """A path of None is a store in memory."""
    if path and not create and not path.is_file():
        raise DaltError(f"{path} does not exist. Run `take-the-test` to make it.")
    try:
        # Even a reader opens it for writing where it may, to roll back what a killed run left.
        address = path.absolute() if path else ":memory:"
        with closing(sqlite3.connect(address, timeout=BUSY_SECONDS)) as connection:
            _check(connection, path, create)
            yield Store(connection, path)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise _damaged(path, error) from error
        raise DaltError(
            f"Cannot use {path}: {error}. Check the free space and the permissions there, "
            "then run again; saved answers are kept."
        ) from error


def _check(connection: sqlite3.Connection, path: Path | None, create: bool) -> None:
    def ask(query: str) -> object:
        return connection.execute(query).fetchone()[0]

    if not ask("SELECT count(*) FROM sqlite_master"):
        if not create:
            raise DaltError(f"{path} holds no answers. Run `take-the-test` to fill it.")
        connection.executescript(SCHEMA)
    if ask("PRAGMA application_id") != APPLICATION_ID:
        raise DaltError(
            f"{path} is another program's database. It is untouched; choose another file."
        )
    if (version := ask("PRAGMA user_version")) != FORMAT_VERSION:
        raise DaltError(
            f"{path} has format {version}, from a newer dalt-eval; this one reads format "
            f"{FORMAT_VERSION}. Upgrade to open it."
        )
    if (verdict := ask("PRAGMA quick_check(1)")) != "ok":
        raise _damaged(path, " ".join(str(verdict).split()))


def _damaged(path: Path | None, cause: object) -> DaltError:
    return DaltError(
        f"{path} is damaged, or is no store of answers ({cause}). It is untouched: "
        "move it away, or choose another name."
    )
