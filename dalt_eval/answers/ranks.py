"""Dividing a run among the processes of a launcher. They never talk to each other."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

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
    set_by: str = field(default="", compare=False)  # the variable that gave the count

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
                return cls(int(index), int(count), on_node, set_by=names[1])
        return cls()

    def shares(self, costs: Sequence[float]) -> dict[int, slice]:
        """For each model of this rank, which of its recordings. Every rank computes the same."""
        dearest_first = sorted(range(len(costs)), key=lambda model: -costs[model])
        if self.count <= len(costs):
            loads, own = [0.0] * self.count, {}
            for model in dearest_first:
                idlest = loads.index(min(loads))
                loads[idlest] += costs[model]
                if idlest == self.index:
                    own[model] = slice(None)
            return dict(sorted(own.items()))
        parts = dict.fromkeys(dearest_first, 1)
        for _ in range(self.count - len(costs)):
            parts[max(parts, key=lambda model: costs[model] / parts[model])] += 1
        model, part = [(model, part) for model in parts for part in range(parts[model])][self.index]
        return {model: slice(part, None, parts[model])}


ALONE = Rank()
