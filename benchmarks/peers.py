"""The time of `ear` beside two other predictors of intelligibility, ESTOI and ABC-MRT16.

    uv run --group peers python -m benchmarks.peers

All three get the bundled rhyme words, clean and in white noise. ABC-MRT16 runs in an environment
of its own, which uv makes. Only times are compared here; `benchmarks.listeners` compares scores.
"""

import subprocess
import tempfile
import time
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from pystoi import stoi

from benchmarks.commands import run_dalt
from dalt_eval.base.audio import SAMPLE_RATE, write_audio
from dalt_eval.cli.printing import show
from dalt_eval.resources import RHYME_AUDIO
from simulators.damage import in_white_noise

SNR_DB = 12
# One word is shorter than ESTOI's window, so this many are joined.
WORDS_A_CALL = 6
# ABC-MRT16 is timed on this many of the recordings.
N_FOR_ABC = 96
# ABC-MRT16 sets a recording at 48 kHz against the templates of six words, which it finds by the
# recording's number. Its time hardly depends on which six they are, so any number will do here.
TIME_ABC = """
import sys, time
import abcmrt, soundfile, soxr

def judge(path, number):
    samples, rate = soundfile.read(path)
    abcmrt.process(soxr.resample(samples, rate, abcmrt.fs), number)

judge(sys.argv[1], 1)
started = time.perf_counter()
for number, path in enumerate(sys.argv[1:], start=1):
    judge(path, number)
print(time.perf_counter() - started)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        noisy, generator = Path(name, "noisy"), np.random.default_rng(0)
        for path in _recordings(RHYME_AUDIO):
            samples = soundfile.read(path, dtype="float32")[0]
            write_audio(noisy / path.name, in_white_noise(samples, SNR_DB, generator))
        milliseconds = {
            speech: {
                "ear, the whole command": 1000 * _ear(folder),
                "ESTOI, without start-up": 1000 * _estoi(folder),
                "ABC-MRT16, without start-up": 1000 * _abc_mrt(folder),
            }
            for speech, folder in {"clean": RHYME_AUDIO, "in noise": noisy}.items()
        }
    table = pd.DataFrame(milliseconds).reset_index(names="predictor")
    show(table, title="Milliseconds a recording, with its reading", digits=1)


def _recordings(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.flac"))


def _ear(folder: Path) -> float:
    with tempfile.TemporaryDirectory() as results:
        options = ["--audio-folder", folder, "--design", "rhyme", "--models", "ear"]
        cost = run_dalt("take-the-test", *options, "--device", "cpu", folder=Path(results))
    return cost.wall_seconds / len(_recordings(folder))


def _estoi(folder: Path) -> float:
    names = [path.name for path in _recordings(folder)]
    started = time.perf_counter()
    for some in batched(names, WORDS_A_CALL):
        original = np.concatenate([soundfile.read(RHYME_AUDIO / name)[0] for name in some])
        heard = np.concatenate([soundfile.read(folder / name)[0] for name in some])
        stoi(original, heard, SAMPLE_RATE, extended=True)
    return (time.perf_counter() - started) / len(names)


def _abc_mrt(folder: Path) -> float:
    environment = ["uv", "run", "--quiet", "--isolated", "--no-project"]
    # Its voice detector needs `torch.jit.load`, which later versions of torch lack.
    environment += ["--with", "abcmrt16,soundfile,soxr,torch==2.11.0,torchaudio==2.11.0"]
    command = [*environment, "python", "-c", TIME_ABC, *_recordings(folder)[:N_FOR_ABC]]
    return float(subprocess.check_output(command, text=True)) / N_FOR_ABC


if __name__ == "__main__":
    main()
