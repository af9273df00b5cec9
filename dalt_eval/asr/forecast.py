"""How long a download or a run will take, said while there is still time to choose another."""

from statistics import fmean

from dalt_backends.contract import Checkpoint
from dalt_eval.base.ensembles import KNOWN_MODELS
from dalt_eval.base.progress import Progress

# A download or a run that takes less time than this is not announced.
LONG_SECONDS = 60
MEGABITS_A_SECOND = 100
# The best rate of matrix products that we have measured, on a CPU with bfloat16 instructions.
BEST_GFLOP_A_CORE_SECOND = 350
FAST_SHARE = 0.15  # the time of `--fast` as a share of the exact time, for large-v3-turbo
# A run's batches are timed for this long before the rest of the run is forecast.
MEASURING_SECONDS = 5


def gflop_a_clip(checkpoint: Checkpoint, *, fast: bool = False) -> float:
    """A model's arithmetic for one word. An unknown model counts as the average of its family."""
    if known := KNOWN_MODELS.get(checkpoint.name):
        gflop = known.gflop_per_trial
    else:
        family = [m for m in KNOWN_MODELS.values() if m.family == checkpoint.family.name]
        gflop = fmean(model.gflop_per_trial for model in family or KNOWN_MODELS.values())
    return gflop * FAST_SHARE if fast and checkpoint.family.has_fast_path else gflop


def least_cpu_seconds(gflop: float, n_cores: int) -> float:
    return gflop / (BEST_GFLOP_A_CORE_SECOND * n_cores)


def download_notice(n_bytes: int) -> str:
    """A line on how long a download will take, or "" if it is a short one."""
    seconds = 8 * n_bytes / 1e6 / MEGABITS_A_SECOND
    if seconds < LONG_SECONDS:
        return ""
    wait = f"about {duration(seconds)} at {MEGABITS_A_SECOND} Mbit/s"
    return f"Downloading {n_bytes / 1e9:.1f} GB: {wait}."


class Forecast:
    """Times a run's first batches, and then says once how long the rest will take."""

    def __init__(self, gflop: float, progress: Progress) -> None:
        self._gflop_left = gflop
        self._progress = progress
        self._batches: list[tuple[float, float]] = []
        self._is_made = False

    def add_batch(self, gflop: float, seconds: float) -> None:
        if self._is_made:
            return
        self._gflop_left -= gflop
        self._batches.append((gflop, seconds))
        # The first batch is left out of the forecast, because it includes the model's warm-up.
        measured = self._batches[1:]
        measured_seconds = sum(seconds for _, seconds in measured)
        if measured_seconds < MEASURING_SECONDS:
            return
        self._is_made = True
        seconds_left = self._gflop_left * measured_seconds / sum(gflop for gflop, _ in measured)
        if seconds_left >= LONG_SECONDS:
            self._progress.note(
                f"At the pace of the first batches, about {duration(seconds_left)} to go. "
                "A stopped run resumes."
            )


def duration(seconds: float) -> str:
    if seconds >= 2 * 3_600:
        return f"{round(seconds / 3_600):,} h"
    return f"{max(round(seconds / 60), 1)} min"
