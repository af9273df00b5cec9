"""The study's commands on a simulated study of the real size, and of ten times that size.

python -m benchmarks.study
"""

import tempfile
import time
import timeit
from pathlib import Path

import pandas as pd

from benchmarks.commands import Cost, run_dalt
from dalt_eval.cli.printing import say, show
from dalt_eval.stats.reliability import split_half
from dalt_eval.study.reading import read_listening
from simulators.plain_study import split_halves
from simulators.study import simulate_study

REAL_ITEMS, MANY_ITEMS = 2_006, 20_000
N_ITERATIONS = 100
COMMANDS = (
    "correlate --no-figures",
    "correlate --no-figures --merge item --metric soft_voting --carrier-phrase both",
    "steiger metrics",
    "steiger carrier-phrase",
    "split-half",
    "calibration --no-figures",
    "listeners --no-figures",
    "fit-mapping",
    "check-study",
)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        _simulate(scratch)
        rows = [_measure(command, scratch) for command in COMMANDS]
        title = f"{REAL_ITEMS:,} simulated items; the ratios are of {MANY_ITEMS:,} items to these"
        show(pd.DataFrame(rows), title=title, digits=1)
        ratings = read_listening(scratch / "databases").ratings

    items = ratings.groupby("item")["score"].agg(list).tolist()
    ours, loop = (
        min(timeit.repeat(job, timer=time.process_time, number=1, repeat=3))
        for job in (
            lambda: split_half(ratings, n_iterations=N_ITERATIONS),
            lambda: split_halves(items, N_ITERATIONS),
        )
    )
    say(f"split_half(): {ours * 1000:.1f} ms, {loop / ours:.0f}x a loop over items, in CPU time")


def _simulate(scratch: Path) -> None:
    real = simulate_study(REAL_ITEMS)
    real.write_databases(scratch / "databases")
    real.write_exports(scratch / "exports")
    simulate_study(MANY_ITEMS).write_databases(scratch / "many")


def _measure(command: str, scratch: Path) -> dict[str, object]:
    real, exports, many = (_run(command, scratch / f) for f in ("databases", "exports", "many"))
    return {
        "command": command,
        "wall_s": real.wall_seconds,
        "cpu_s": real.cpu_seconds,
        "cpu_s_from_csv": exports.cpu_seconds,
        "cpu_ratio": many.cpu_seconds / real.cpu_seconds,
        "memory_ratio": many.peak_megabytes / real.peak_megabytes,
        "loads_torch": "yes" if " torch\n" in real.errors else "no",
    }


def _run(command: str, study: Path) -> Cost:
    return run_dalt(
        *command.split(),
        "--study",
        study,
        folder=study.parent,
        variables={"PYTHONPROFILEIMPORTTIME": "1"},
        statuses=[1 if command == "check-study" else 0],  # simulated data differs from the study's
    )


if __name__ == "__main__":
    main()
