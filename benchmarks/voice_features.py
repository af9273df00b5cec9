"""The acoustic descriptors beside Praat: speed, agreement, and growth with length.

    uv run --extra praat python -m benchmarks.voice_features AUDIO... [--only speed]

Times are CPU seconds of one process, so they are those of one core.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import parselmouth
from numpy.lib.stride_tricks import sliding_window_view
from parselmouth.praat import call
from threadpoolctl import threadpool_limits

from dalt_eval.base.audio import SAMPLE_RATE, Samples
from dalt_eval.cli.printing import show
from dalt_eval.voice.acoustics import (
    analyse_frames,
    measure,
)
from dalt_eval.voice.acoustics.frames import HOP, HOP_SECONDS
from dalt_eval.voice.acoustics.pitch import F0_MAX_HZ, F0_MIN_HZ
from dalt_eval.voice.acoustics.praat import PERIOD_LIMITS, cpps, hnr
from dalt_eval.voice.features import feature_table
from dalt_eval.voice.recordings.files import find_recordings, read_voice

VOWEL_FRAMES = 60  # 1.5 s
TIMED_FILES = 25
JITTER = {"local": "jitter_local_pct", "rap": "jitter_rap_pct", "ppq5": "jitter_ppq5_pct"}
SHIMMER = {kind: f"shimmer_{kind}_pct" for kind in ("local", "apq3", "apq5", "apq11")}


def praat(samples: Samples, *, step_s: float | None, cpps_step_s: float) -> dict[str, float]:
    """The measures that both take. A step of None is Praat's default for each."""
    sound = _sound(samples)
    pitch = sound.to_pitch_ac(step_s, pitch_floor=F0_MIN_HZ, pitch_ceiling=F0_MAX_HZ)
    pulses = call([sound, pitch], "To PointProcess (cc)")
    harmonicity = call(sound, "To Harmonicity (ac)", step_s or 0.01, 75, 0.1, 4.5)
    return {
        "f0_median_hz": call(pitch, "Get quantile", 0, 0, 0.5, "Hertz"),
        "f0_sd_semitones": call(pitch, "Get standard deviation", 0, 0, "semitones"),
        "hnr_db_mean": call(harmonicity, "Get mean", 0, 0),
        "cpps_db_mean": cpps(samples, SAMPLE_RATE, cpps_step_s),
        **{
            name: 100 * call(pulses, f"Get jitter ({kind})", *PERIOD_LIMITS)
            for kind, name in JITTER.items()
        },
        **{
            name: 100 * call([sound, pulses], f"Get shimmer ({kind})", *PERIOD_LIMITS, 1.6)
            for kind, name in SHIMMER.items()
        },
    }


def excerpts(samples: Samples) -> dict[str, Samples]:
    """The vowel is chosen by level alone, so that neither program's voicing decision picks it."""
    levels = sliding_window_view(analyse_frames(samples).level_db, VOWEL_FRAMES)
    start = HOP * int(levels.min(axis=1).argmax())
    return {"vowel": samples[start : start + HOP * VOWEL_FRAMES], "whole": samples}


def praat_rows(samples: Samples, excerpt: str) -> list[tuple[str, str, float]]:
    """Our descriptor, a remark on Praat's, and Praat's value."""
    values = praat(samples, step_s=None, cpps_step_s=HOP_SECONDS)
    rows = [(name, "", value) for name, value in values.items()]
    rows.append(("hnr_db_mean", "cc method", hnr(samples, SAMPLE_RATE)))
    if excerpt == "whole":
        sounding = np.repeat(analyse_frames(samples).is_active, HOP)
        variant = "pauses cut", cpps(samples[HOP:][sounding.nonzero()], SAMPLE_RATE, HOP_SECONDS)
    else:
        variant = "least squares", cpps(samples, SAMPLE_RATE, HOP_SECONDS, "Least squares")
    return [*rows, ("cpps_db_mean", *variant)]


def summarise(pairs: pd.DataFrame) -> pd.DataFrame:
    def compare(group: pd.DataFrame) -> dict[str, float]:
        ours, theirs = group["ours"], group["praat"]
        return {
            "n": len(group),
            "r": ours.corr(theirs),
            "rho": ours.corr(theirs, method="spearman"),
            "median_ours": ours.median(),
            "median_praat": theirs.median(),
            "median_abs_difference": (ours - theirs).abs().median(),
        }

    keys = ["excerpt", "feature", "praat_variant"]
    return pd.DataFrame(
        dict(zip(keys, key, strict=True)) | compare(group)
        for key, group in pairs.dropna().groupby(keys)
    )


def agreement(files: list[Path]) -> pd.DataFrame:
    pairs = []
    for file in files:
        for excerpt, samples in excerpts(read_voice(file).samples).items():
            ours = measure(samples).values
            pairs += [(excerpt, *row, ours[row[0]]) for row in praat_rows(samples, excerpt)]
    columns = ["excerpt", "feature", "praat_variant", "praat", "ours"]
    return summarise(pd.DataFrame(pairs, columns=columns))


def speed(files: list[Path]) -> pd.DataFrame:
    """Each job reads its files. Ours takes all its descriptors, and Praat only the shared ones."""
    files = files[:: max(1, len(files) // TIMED_FILES)]
    jobs: dict[str, Callable[[Path], object]] = {
        "dalt": lambda file: feature_table([file], jobs=1),
        "Praat at our 25 ms step": lambda file: praat(
            read_voice(file).samples, step_s=HOP_SECONDS, cpps_step_s=HOP_SECONDS
        ),
        "Praat at its usual steps": lambda file: praat(
            read_voice(file).samples, step_s=None, cpps_step_s=0.002
        ),
    }
    times = pd.DataFrame({name: _cpu_s(job, file) for name, job in jobs.items()} for file in files)
    table = times.sum().rename_axis("program").reset_index(name="cpu_s")
    table["x_real_time"] = sum(read_voice(file).seconds for file in files) / table["cpu_s"]
    table["x_our_time"] = table["cpu_s"] / table["cpu_s"][0]
    return table


def growth(files: list[Path]) -> pd.DataFrame:
    """One recording, repeated to each length."""
    rows = []
    for minutes in (1, 10, 30):
        samples = np.resize(read_voice(files[0]).samples, minutes * 60 * SAMPLE_RATE)
        cpu_s = _cpu_s(measure, samples)
        tracemalloc.start()
        measure(samples)
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        rows.append((minutes, cpu_s, cpu_s / minutes, peak_mb, peak_mb / minutes))
    return pd.DataFrame(rows, columns=["minutes", "cpu_s", "s_a_minute", "peak_mb", "mb_a_minute"])


def _sound(samples: Samples) -> parselmouth.Sound:
    return parselmouth.Sound(samples.astype(float), SAMPLE_RATE)


def _cpu_s[T](job: Callable[[T], object], argument: T) -> float:
    start = time.process_time()
    job(argument)
    return time.process_time() - start


def main() -> None:
    parts = {part.__name__: part for part in (speed, growth, agreement)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", nargs="+", type=Path, help="recordings or folders, such as PVQD's")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    files = find_recordings(arguments.audio)
    with threadpool_limits(1):
        for name in arguments.only:
            show(parts[name](files), title=name.capitalize())


if __name__ == "__main__":
    main()
