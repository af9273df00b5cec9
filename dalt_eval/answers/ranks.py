"""Which of a launcher's processes this is."""

import os
from dataclasses import dataclass

from dalt_eval.base.errors import DaltError

# Each launcher's rank, number of ranks, and rank on the node. The innermost launcher comes first.
LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),  # torchrun, accelerate launch
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    # Not SLURM_NTASKS: a batch script has that too, although it is one process.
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


ALONE = Rank()
