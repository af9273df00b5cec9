"""A store while a run adds answers to it.

A lone process writes straight to the store. The ranks of a launcher cannot, because on some
cluster disks a lock holds only within one node, and SQLite relies on locks. So each rank writes
its batches to files of its own, and the first rank to see every answer merges them into the store.
"""

import json
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dalt_eval.answers.decision import Answer
from dalt_eval.answers.plan import Plan
from dalt_eval.answers.ranks import ALONE, Rank
from dalt_eval.answers.store import (
    AnswerRow,
    EmptyStore,
    Store,
    open_store,
    to_rows,
    writers_folder,
)
from dalt_eval.base.errors import ShareDone, counted
from dalt_eval.base.files import locked, refuse_if_input, replacing, write_text


class Workspace:
    """The store of a lone process. Nothing is written until `begin`."""

    def __init__(self, path: Path, rank: Rank, tables: Sequence[Path]) -> None:
        self.path = path
        self.rank = rank
        self.answers: dict[bytes, Answer] = {}  # the stored answers that this run may use
        self.earlier: list[Plan] = []  # the plans of the store's earlier runs, the latest first
        # Whether the store's latest run finished, and no new run has begun since.
        self.has_result = False
        self._tables = tables
        self._writers = writers_folder(path)
        for table in tables:
            refuse_if_input(table)
        if path.exists():
            with suppress(EmptyStore), open_store(path) as store:
                self.earlier = store.plans()
                self.has_result = bool(self.earlier) and not store.is_unfinished()

    def begin(self, overwrite: bool = False, ask_anew: Collection[str] = ()) -> None:
        """Mark the store unfinished, so that a stopped run is not mistaken for a result.

        Stored answers of the `ask_anew` models are ignored, and with `overwrite` those of all.
        """
        with open_store(self.path, create=True) as store:
            store.set_unfinished(True)
            self._set_tables_aside()
            self._merge_leftovers(store)
            self.answers = {} if overwrite else store.answers(except_of=ask_anew)

    def catch_up(self) -> None:
        """Add to `answers` what other ranks have answered. A lone process has none to add."""

    def save_plan(self, plan: Plan) -> None:
        with self.editing() as store:
            store.save_plan(plan)

    def save(self, model: str, answers: Mapping[bytes, Answer]) -> None:
        with self.editing() as store:
            store.save(model, answers)
        self.answers.update(answers)

    def finish(self, plan: Plan) -> None:
        """Make the plan, which is saved and has all its answers, the store's result."""
        with self.editing() as store:
            store.set_unfinished(False)

    @contextmanager
    def editing(self) -> Iterator[Store]:
        with open_store(self.path, check=False) as store:
            yield store

    def _set_tables_aside(self) -> None:
        self.has_result = False
        for table in self._tables:
            # A table may not exist, or another rank may have moved it already.
            with suppress(FileNotFoundError):
                # Keep an existing .outdated file, which is from the last successful run.
                if outdated(table).exists():
                    table.unlink()
                else:
                    table.rename(outdated(table))

    def _merge_leftovers(self, store: Store) -> None:
        """Take in the answers that the ranks of a stopped launch left in their own files."""
        # In version 0.1.0, each rank wrote its answers to a store of its own.
        for file in self._writers.glob("rank-*.db"):
            with open_store(file, create=True) as other:
                store.save_rows(other.connection.execute("SELECT * FROM answers"))
            file.unlink()
        for file in self._writers.glob("batch-*.json"):
            store.save_rows(_read_batch(file))
            file.unlink()
        for mark in self._writers.glob("unfinished*"):
            mark.unlink()


class _RankWorkspace(Workspace):
    """The store of one of a launcher's ranks. The store's file is only ever replaced whole."""

    def begin(self, overwrite: bool = False, ask_anew: Collection[str] = ()) -> None:
        self._mark = self._writers / "unfinished"
        self._mark.touch()
        self._set_tables_aside()
        # A run that asks the models again names its files of answers differently, so that it
        # ignores those that a stopped ordinary run left.
        self._prefix = "batch-anew-" if overwrite or ask_anew else "batch-"
        self._files_read: set[Path] = set()
        self._new_rows: list[AnswerRow] = []
        self._n_own_answers = 0
        self._n_rows_added = 0
        # The batches are read before the store, because a merge deletes them after writing it.
        self._read_new_batches()
        # `answers` starts as the store's alone, so that all ranks share out the same questions.
        if self.path.exists() and not overwrite:
            with suppress(EmptyStore), open_store(self.path) as store:
                self.answers = store.answers(except_of=ask_anew)

    def catch_up(self) -> None:
        self._read_new_batches()
        for key, _, vote, log_odds, _ in self._new_rows[self._n_rows_added :]:
            self.answers[key] = Answer(vote, log_odds)
        self._n_rows_added = len(self._new_rows)

    def save_plan(self, plan: Plan) -> None:
        """Do nothing: under a launcher, only the rank that merges the answers saves the plan."""

    def save(self, model: str, answers: Mapping[bytes, Answer]) -> None:
        self._n_own_answers += len(answers)
        if not self._mark.exists():
            raise self._share_done()
        rows = [[key.hex(), *rest] for key, *rest in to_rows(model, answers)]
        name = f"{self._prefix}{self.rank.index}-{secrets.token_hex(8)}.json"
        write_text(self._writers / name, json.dumps(rows))
        self.catch_up()
        # If our own batch is not among the files, another rank has just merged and deleted them.
        if not answers.keys() <= self.answers.keys():
            raise self._share_done()

    def finish(self, plan: Plan) -> None:
        """Raise `ShareDone` in all but one rank: only one of them can rename the mark."""
        self.catch_up()
        try:
            merging = self._mark.replace(self._writers / "unfinished-merging")
        except FileNotFoundError:
            raise self._share_done() from None
        with self.editing() as store:
            store.save_rows(self._new_rows)
            store.save_plan(plan)
            store.set_unfinished(False)
        for file in [*self._writers.glob("batch-*.json"), merging]:
            file.unlink(missing_ok=True)

    @contextmanager
    def editing(self) -> Iterator[Store]:
        with replacing(self.path, is_update=True) as copy:
            if self.path.exists():
                shutil.copyfile(self.path, copy)
            with open_store(copy, create=True) as store:
                yield store

    def _read_new_batches(self) -> None:
        for file in set(self._writers.glob(f"{self._prefix}*.json")) - self._files_read:
            self._files_read.add(file)
            with suppress(FileNotFoundError):
                self._new_rows += _read_batch(file)

    def _share_done(self) -> ShareDone:
        given = counted(self._n_own_answers, "answer")
        return ShareDone(f"Rank {self.rank.index} gave {given}; another rank reports the result.")


def outdated(table: Path) -> Path:
    """Where a table is kept from the start of a run until a new one has been written."""
    return Path(f"{table}.outdated")


def _read_batch(file: Path) -> list[AnswerRow]:
    rows = json.loads(file.read_bytes())
    return [
        (bytes.fromhex(key), model, vote, odds, scores) for key, model, vote, odds, scores in rows
    ]


@contextmanager
def open_workspace(
    path: Path | None, rank: Rank = ALONE, tables: Sequence[Path] = ()
) -> Iterator[Workspace]:
    """Open a store for a run, or refuse at once if another run is writing to it.

    `tables` are the files made from the store's result, which are renamed while it has none.
    With a path of None, the store is a temporary one.
    """
    with ExitStack() as held:
        path = path or Path(held.enter_context(tempfile.TemporaryDirectory()), "answers.db")
        busy = f"Another run is writing to {path}. Wait, or choose another name."
        writers, same_launch = writers_folder(path), f"-of-{rank.count}.lock"
        # One process at a time checks whether another run holds a lock on the store.
        with locked(writers / "gate", wait=True):
            held.enter_context(locked(writers / f"rank-{rank.index}{same_launch}", busy))
            for lock in writers.glob("rank-*.lock"):
                if not lock.name.endswith(same_launch):
                    with locked(lock, busy):
                        pass
        kind = Workspace if rank.count == 1 else _RankWorkspace
        yield kind(path, rank, tables)
