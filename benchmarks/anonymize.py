"""The McAdams anonymizer against real time, and against a loop over frames.

    python -m benchmarks.anonymize [FOLDER]

Without a folder it runs on simulated vowels of the corpus's number and length.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.commands import run_dalt
from dalt_eval.base.audio import SAMPLE_RATE, find_audio, read_audio, write_audio
from dalt_eval.systems import mcadams
from simulators.lpc import frame_by_frame, vowel

CORPUS_FILES = 1_140
COMPARED_FILES = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    measure(parser.parse_args().folder)


def measure(folder: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = folder or _simulate(Path(scratch, "in"))
        clips = [read_audio(p, level_dbfs=None, max_seconds=3_600) for p in find_audio(source)]
        seconds = sum(clip.seconds for clip in clips)
        print(f"{len(clips):,} files, {seconds:,.0f} s of {folder or 'simulated vowels'}")

        wall = run_dalt("anonymize", source, f"{scratch}/out").wall_seconds
        print(f"dalt anonymize: {wall:.1f} s, {seconds / wall:.0f}x real time")

    cpu = []
    for method in (mcadams.anonymize, frame_by_frame):
        start = time.process_time()
        for clip in clips[:COMPARED_FILES]:
            method(clip.samples, 0.7)
        cpu.append(time.process_time() - start)
    print(f"anonymize(): {cpu[1] / cpu[0]:.1f}x a loop over frames, in CPU time")


def _simulate(folder: Path) -> Path:
    for number in range(CORPUS_FILES):
        word = vowel(seconds=0.45, seed=number)
        write_audio(folder / f"{number}.wav", np.pad(word, SAMPLE_RATE // 2))
    return folder


if __name__ == "__main__":
    main()
