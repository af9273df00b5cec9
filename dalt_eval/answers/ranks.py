"""Which of a launcher's processes this is, and which part of the work is its own."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from dalt_eval.base.errors import DaltError

# The variables in which each launcher gives the rank, the number of ranks, and the rank on the
# node. Launchers can be nested, so the innermost one is listed first.
LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    # SLURM_NTASKS will not do, because it is also set in a batch script, which is one process.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)


@dataclass(frozen=True)
class Rank:
    index: int = 0
    count: int = 1
    local_index: int = 0

    @classmethod
    def from_environment(cls) -> "Rank":
        for names in LAUNCHERS:
            index, count, local_index = (os.environ.get(name, "") for name in names)
            if index and count:
                if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
                    raise DaltError(
                        f"{names[0]}={index} and {names[1]}={count} make no rank. Unset them."
                    )
                on_node = int(local_index) if local_index.isdecimal() else 0
                return cls(int(index), int(count), on_node)
        return cls()

    def in_own_order[T](self, work: Sequence[T], costs: Sequence[float]) -> list[T]:
        """Cut the work into shares of equal cost, one for each rank, and put this rank's first.

        The other shares follow from their far ends, so that a rank that has done its own helps
        the others without repeating their work, and finishes the test if they have died.
        """
        shares: list[list[T]] = [[] for _ in range(self.count)]
        total = sum(costs)
        for task, cost, cost_so_far in zip(work, costs, accumulate(costs), strict=True):
            middle = cost_so_far - cost / 2
            shares[int(self.count * middle / total)].append(task)
        ordered = shares[self.index]
        for step in range(1, self.count):
            ordered += reversed(shares[(self.index + step) % self.count])
        return ordered


ALONE = Rank()
