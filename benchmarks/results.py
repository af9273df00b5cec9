"""`compare` and `report` on ten simulated systems of 1,152 trials and twelve models.

python -m benchmarks.results              # the time that they take
python -m benchmarks.results --coverage   # how often their intervals hold the truth
python -m benchmarks.results --picture clean mine   # img/report.png, from real runs
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import run_dalt
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.cli.printing import show
from dalt_eval.report.page import write_report
from simulators.coverage import coverage
from simulators.stores import World, dalt_trials, simulate, with_audio
from tests.support.browser import open_page

N_SYSTEMS = 10
N_RUNS = 3
N_REPEATS = 2_000
TARGET_SECONDS = {"compare": 1.5, "report": 3.0}
WORLDS = {
    "twelve models": (World(), 12),
    "one model": (World(), 1),
    "features alike": (World(feature_scale=0), 12),
    "pairs far apart": (World(pair_sd=1.3), 12),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coverage", action="store_true", help="measure the intervals instead")
    parser.add_argument("--repeats", type=int, default=N_REPEATS)
    parser.add_argument("--picture", nargs="+", metavar="SYSTEM", help="redraw img/report.png")
    given = parser.parse_args()
    if given.picture:
        _redraw(given.picture)
        return
    if given.coverage:
        title = f"Coverage in per cent, of {given.repeats:,} simulated tests"
        show(_coverage(given.repeats), title=title, digits=1)
        return
    with tempfile.TemporaryDirectory() as name:
        stores = write_stores(Path(name))
        rows = [_measure(command, stores) for command in TARGET_SECONDS]
    title = f"{N_SYSTEMS} simulated systems; a new process each time, the best of {N_RUNS}"
    show(pd.DataFrame(rows), title=title, digits=2)


def write_stores(folder: Path) -> list[Path]:
    trials = with_audio(dalt_trials(), folder, seconds=1.5)
    return [
        simulate(f"system{i}", skill, models=PUBLISHED, trials=trials).save(
            folder / f"system{i}.db"
        )
        for i, skill in enumerate(np.linspace(3.8, 1.8, N_SYSTEMS))
    ]


def _redraw(systems: list[str]) -> None:
    """The page down to the end of its features. Needs chromium."""
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        write_report(systems, page, audio=False)
        with open_page(page, 1040) as tab:
            features = tab.locator("#feature").bounding_box()
            top = {"x": 0, "y": 0, "width": 1040, "height": features["y"] + features["height"] + 20}
            tab.screenshot(
                path=Path(__file__).parents[1] / "img/report.png", clip=top, full_page=True
            )


def _measure(command: str, stores: list[Path]) -> dict[str, object]:
    runs = [run_dalt(command, *stores, folder=stores[0].parent) for _ in range(N_RUNS)]
    costs = [(run.wall_seconds, run.cpu_seconds) for run in runs]
    wall, cpu = np.min(costs, axis=0)
    return {"command": command, "wall_s": wall, "cpu_s": cpu, "target_s": TARGET_SECONDS[command]}


def _coverage(n_repeats: int) -> pd.DataFrame:
    rows = []
    for name, (world, n_models) in WORLDS.items():
        for subject, found in coverage(world, n_models, n_repeats).iterrows():
            features = found.drop("all")
            rows.append((name, subject, found["all"], features.min(), features.max()))
    return pd.DataFrame(rows, columns=["world", "of", "overall", "worst feature", "best feature"])


if __name__ == "__main__":
    main()
