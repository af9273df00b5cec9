"""A store while a run writes to it, from one process or from the ranks of a launcher.

Only the holder of the gate has the file open, which makes it safe on a network disk. Work is
claimed by locks, which the system drops with their process: what a dead rank held is free again.
"""

import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from dalt_eval.answers.decision import Answer
from dalt_eval.answers.plan import Plan
from dalt_eval.answers.ranks import ALONE, Rank
from dalt_eval.answers.store import Store, open_store
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import Busy, locked


class Workspace:
    def __init__(self, path: Path, rank: Rank, outdated: Sequence[Path]) -> None:
        self.path, self.rank, self._outdated = path, rank, outdated
        self._locks = path.with_name(f".{path.name}.writers")
        self.has_begun, self._has_peers, self._rows_read = False, False, 0
        self._answers: dict[bytes, Answer] = {}
        self.earlier: list[Plan] = []  # those of the store as it was opened, the latest first

    @contextmanager
    def store(self) -> Iterator[Store]:
        with self._gate(), open_store(self.path, check=False) as store:
            yield store

    def begin(self, overwrite: bool, anew: Collection[str] = ()) -> None:
        """From here until `finish`, nothing passes for this store's result.

        No earlier answer is used of the models in `anew`, or with `overwrite` of any.
        """
        with self.store() as store:
            joined = store.unfinished() if self._has_peers else None
            after_row = store.last_row() if joined is None else joined
            store.mark_unfinished(after_row)
            self._answers = {} if overwrite else store.answers(but_of=anew)
            for file in filter(Path.exists, self._outdated):
                file.replace(f"{file}.outdated")
        self.has_begun, self._rows_read = True, after_row

    def answers(self) -> Mapping[bytes, Answer]:
        """Those that this run may use, whichever rank gave them."""
        with self.store() as store:
            self._answers |= store.answers(self._rows_read)
            self._rows_read = store.last_row()
        return self._answers

    @contextmanager
    def claim(self, name: str, *, wait: bool = False) -> Iterator[bool]:
        """Whether this process has what is named to itself, for the length of the block."""
        with ExitStack() as held:
            try:
                held.enter_context(locked(self._locks / name, wait=wait))
                is_ours = True
            except Busy:
                is_ours = False
            yield is_ours

    def finish(self, plan: Plan) -> bool:
        """Whether it falls to this process to report: it does to the first rank that gets here."""
        with self.store() as store:
            if store.unfinished() is None and store.plans()[0].keys == plan.keys:
                return False
            store.save_plan(plan)
            store.mark_unfinished(None)
            for file in self._outdated:
                Path(f"{file}.outdated").unlink(missing_ok=True)
        return True

    @contextmanager
    def _joined(self) -> Iterator[None]:
        peer = f"-of-{self.rank.count}.lock"
        own = f"rank-{self.rank.index}{peer}"
        with ExitStack() as held:
            with self._gate():
                others = [p.name for p in self._locks.glob("rank-*.lock") if self._is_held(p.name)]
                if any(other == own or not other.endswith(peer) for other in others):
                    raise DaltError(
                        f"Another run is writing to {self.path}. Wait, or choose another name."
                    )
                self._has_peers = bool(others)
                with open_store(self.path, create=True) as store:
                    for shard in self._locks.glob("*.db"):  # format 1 had one for each rank
                        store.take_in(shard)
                        shard.unlink()
                    self.earlier = store.plans()
                held.enter_context(locked(self._locks / own))
            yield

    def _gate(self) -> AbstractContextManager[None]:
        return locked(self._locks / "gate", wait=True)

    def _is_held(self, name: str) -> bool:
        with self.claim(name) as is_ours:
            return not is_ours


@contextmanager
def open_workspace(
    path: Path | None, rank: Rank = ALONE, outdated: Sequence[Path] = ()
) -> Iterator[Workspace]:
    """Refuses at once if another run is writing. `outdated` files are set aside when it begins.

    With a path of None, nothing is kept.
    """
    with ExitStack() as held:
        path = path or Path(held.enter_context(tempfile.TemporaryDirectory()), "answers.db")
        workspace = Workspace(path, rank, outdated)
        held.enter_context(workspace._joined())
        yield workspace
