"""One writer a file: who may write to a store, and how the ranks' shards get into it.

A lone process writes to `<name>.db`. A rank writes to its own shard and merges it when it is
done; whoever comes next merges the shards of ranks that died. Every writer holds a lock that the
system drops with the process, so none goes stale.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dalt_eval.answers.decision import Answer
from dalt_eval.answers.plan import Plan
from dalt_eval.answers.ranks import ALONE, Rank
from dalt_eval.answers.store import Row, Store, open_store
from dalt_eval.base.errors import DaltError

GATE_SECONDS = 600  # the gate is held only for a merge


class Workspace:
    """A store with one process writing to it."""

    def __init__(self, store: Store) -> None:
        self._store, self._has_plan = store, False

    def answers(self) -> dict[bytes, Answer]:
        return self._store.answers()

    def plans(self) -> list[Plan]:
        return self._store.plans()

    def save(self, rows: Sequence[Row], plan: Plan) -> None:
        """The plan goes in with the first answers, so a run that fails early changes nothing."""
        self._store.save(rows, None if self._has_plan else plan)
        self._has_plan = True

    def finish(self, plan: Plan) -> bool:
        """Whether it falls to this process to report."""
        self._store.save(plan=plan)
        return True


class _RankWorkspace(Workspace):
    def __init__(self, writers: "_Writers", rank: Rank, held: ExitStack) -> None:
        self._writers, self._writer, self._held = writers, _writer_name(rank), held
        self._is_first = rank.index == 0
        self._shard: Workspace | None = None

    def answers(self) -> dict[bytes, Answer]:
        with self._writers.main_store() as store:
            return store.answers()

    def plans(self) -> list[Plan]:
        with self._writers.main_store() as store:
            return store.plans()

    def save(self, rows: Sequence[Row], plan: Plan) -> None:
        if self._shard is None:
            shard = open_store(self._writers.shard(self._writer), create=True)
            self._shard = Workspace(self._held.enter_context(shard))
        self._shard.save(rows, plan)

    def finish(self, plan: Plan) -> bool:
        with self._writers.main_store() as store:
            self._held.close()  # inside the gate, so that exactly one rank finds itself the last
            self._writers.merge_idle_shards(store)
            store.save(plan=plan)
            # A rerun with nothing to do gets one report too, not one from each idle rank.
            report_due = self._writers.folder / "report-due"
            if self._shard or self._is_first:
                report_due.touch()
            if self._writers.at_work() or not report_due.exists():
                return False
            report_due.unlink()
            return True


@contextmanager
def open_workspace(path: Path | None, rank: Rank = ALONE) -> Iterator[Workspace]:
    """Refuses at once if another run is writing. A path of None keeps the answers in memory."""
    if path is None:
        with open_store(None, create=True) as store:
            yield Workspace(store)
        return
    writers = _Writers(path)
    writer = _writer_name(rank)
    with ExitStack() as held:
        with writers.gate():
            peers = f"-of-{rank.count}"
            if any(other == writer or not other.endswith(peers) for other in writers.at_work()):
                raise DaltError(f"Another run is writing to {path}. Wait, or choose another name.")
            with open_store(path, create=True) as store:
                writers.merge_idle_shards(store)
            held.enter_context(writers.lock(writer))
        if rank.count == 1:
            yield Workspace(held.enter_context(open_store(path)))
        else:
            yield _RankWorkspace(writers, rank, held)


def _writer_name(rank: Rank) -> str:
    return f"rank-{rank.index}-of-{rank.count}"


class _Writers:
    """The hidden folder beside a store, which holds the locks and the shards."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.with_name(f".{path.name}.writers")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self.gate():
                pass
        except OSError as error:
            raise DaltError(
                f"Cannot write in {path.parent}: {error.strerror or error}. Choose another output "
                "folder, on a disk that is writable and has file locks."
            ) from error

    def shard(self, writer: str) -> Path:
        return self.folder / f"{writer}.db"

    def lock(self, writer: str) -> FileLock:
        return FileLock(self.folder / f"{writer}.lock", timeout=0, fallback_to_soft=False)

    def gate(self) -> FileLock:
        """Held while writers come and go, and while a rank touches the main store."""
        return FileLock(self.folder / "gate", timeout=GATE_SECONDS, fallback_to_soft=False)

    @contextmanager
    def main_store(self) -> Iterator[Store]:
        with self.gate(), open_store(self.path) as store:
            yield store

    def at_work(self) -> list[str]:
        return [path.stem for path in self.folder.glob("*.lock") if self._is_held(path.stem)]

    def merge_idle_shards(self, store: Store) -> None:
        for path in sorted(self.folder.glob("*.db")):
            if not self._is_held(path.stem):
                with open_store(path, create=True) as shard:
                    store.save(shard.rows(), next(iter(shard.plans()), None))
                path.unlink()

    def _is_held(self, writer: str) -> bool:
        try:
            with self.lock(writer):
                return False
        except Timeout:
            return True
