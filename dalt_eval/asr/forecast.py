"""What a download or a run is about to cost, said while there is still time to choose another."""

from collections.abc import Sequence
from typing import NamedTuple

from dalt_eval.base.ensembles import ENSEMBLES, KNOWN_MODELS
from dalt_eval.base.errors import counted

LONG_SECONDS = 60
MEGABITS_A_SECOND = 100
GFLOP_A_CORE_SECOND = (250, 60)  # with bfloat16 instructions, and with AVX2 alone
FAST_SHARE = 0.15  # of the exact path's time, as measured for large-v3-turbo
LEAN_GFLOP = sum(KNOWN_MODELS[name].gflop_per_trial for name in ENSEMBLES["lean"])
LEAN_GAIN = 3  # below this, it is not worth another download


class Work(NamedTuple):
    """What one model has left to do."""

    n_recordings: int
    gflop_per_trial: float
    is_approximate: bool


def download_notice(n_bytes: int) -> str:
    """Empty for a short one."""
    seconds = 8 * n_bytes / 1e6 / MEGABITS_A_SECOND
    wait = f"about {_duration(seconds)} at {MEGABITS_A_SECOND} Mbit/s"
    return f"Downloading {n_bytes / 1e9:.1f} GB: {wait}." if seconds >= LONG_SECONDS else ""


def cpu_notice(work: Sequence[Work], n_cores: int, *, may_be_lean: bool) -> str:
    """Empty for a short run. There is none for a GPU, since none has been timed."""

    def span(gflop: float) -> str:
        return _duration(*(gflop / (rate * n_cores) for rate in GFLOP_A_CORE_SECOND))

    gflop = sum(n * cost * (FAST_SHARE if is_fast else 1) for n, cost, is_fast in work)
    if gflop / (min(GFLOP_A_CORE_SECOND) * n_cores) < 2 * LONG_SECONDS:
        return ""
    n_recordings = max(own.n_recordings for own in work)
    text = f"{counted(len(work), 'model')} on {counted(n_recordings, 'recording')}: "
    text += f"about {span(gflop)} on {counted(n_cores, 'core')}. A stopped run resumes."
    if may_be_lean and gflop > LEAN_GAIN * (lean := n_recordings * LEAN_GFLOP):
        text += f" `--models lean` would take {span(lean)}."
    return text


def _duration(*seconds: float) -> str:
    """One time, or a range in one unit."""
    unit, size = ("h", 3_600) if min(seconds) >= 3_600 else ("min", 60)
    return " to ".join(dict.fromkeys(f"{max(round(s / size), 1):,}" for s in seconds)) + f" {unit}"
