"""What a `dalt` command costs in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str
    errors: str


def run_dalt(
    *arguments: object,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    statuses: Collection[int] = (0,),
) -> Cost:
    command = [sys.executable, "-m", "dalt_eval", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as scratch:
        # A child's peak memory starts at its parent's, so a small process stands between.
        record = Path(scratch, "cost")
        done = subprocess.run(
            [sys.executable, "-I", __file__, record, *command],
            capture_output=True,
            text=True,
            cwd=folder,
            env=os.environ | dict(variables or {}),
        )
        if done.returncode not in statuses:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
        wall, cpu, peak = map(float, record.read_text().split())
    return Cost(wall, cpu, peak, done.stdout, done.stderr)


if __name__ == "__main__":
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
    seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    Path(sys.argv[1]).write_text(f"{seconds[0]} {seconds[1]} {usage.ru_maxrss / 1024}")
    sys.exit(os.waitstatus_to_exitcode(status))
