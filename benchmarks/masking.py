"""What the measure of masking reads on speech whose true signal-to-noise ratio is known.

    python -m benchmarks.masking DATA_FOLDER

The folder holds rhyme/ (test_design.csv, words/, sentences/). The measure was trained on none of
these recordings, nor on these noise suppressors, the codec or the anonymizer.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from dalt_eval.base.audio import SAMPLE_RATE, Samples
from dalt_eval.base.noise import snr_db
from dalt_eval.cli.printing import show
from dalt_eval.scores.mapping import NOISIEST_SHARE
from dalt_eval.systems.mcadams import ALPHA_RANGE, anonymize
from simulators import masking
from simulators.damage import in_white_noise, through_opus

N_RECORDINGS = 90
SNRS_DB = (-6, 0, 6, 12, 18, 24)
# Every rhyme word has half a second of silence on each side.
PADDING = SAMPLE_RATE // 2


def read(folder: Path, names: list[str]) -> list[Samples]:
    return [soundfile.read(folder / name, dtype="float32")[0] for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, nargs="?", default=os.getenv("DALT_TEST_DATA", "."))
    rhyme = parser.parse_args().data / "rhyme"
    design = pd.read_csv(rhyme / "test_design.csv")
    names = list(design["filename"].drop_duplicates().sample(N_RECORDINGS, random_state=0))
    words, sentences = read(rhyme / "words", names), read(rhyme / "sentences", names)
    generator = np.random.default_rng(0)

    def reading(clips: list[Samples]) -> float:
        return float(np.quantile([snr_db(clip) for clip in clips], NOISIEST_SHARE))

    unmasked = {
        "words": words,
        "trimmed words": [word[PADDING:-PADDING] for word in words],
        "sentences": sentences,
        "Opus at 6 kb/s": [through_opus(word, 6) for word in words],
        "McAdams": [anonymize(word, generator.uniform(*ALPHA_RANGE)) for word in words],
        "reverberation of 0.6 s": [masking.in_a_room(word, 0.6, generator) for word in words],
    }
    rows = [{"speech": name, "reads": reading(clips)} for name, clips in unmasked.items()]
    show(pd.DataFrame(rows), title="Without masking, in dB", digits=1)

    def white(word: Samples, true_db: float) -> Samples:
        return in_white_noise(word, true_db, generator)

    def voices(n_voices: int) -> Callable[[Samples, float], Samples]:
        return lambda word, db: masking.among_voices(word, sentences, n_voices, db, generator)

    maskers: dict[str, Callable[[Samples, float], Samples]] = {
        "white noise": white,
        "the same, trimmed": lambda word, db: white(word, db)[PADDING:-PADDING],
        "the same, then Opus": lambda word, db: through_opus(white(word, db), 9),
        "the same, then FFmpeg's afftdn": lambda word, db: masking.afftdn(white(word, db)),
        "the same, then a Wiener filter": lambda word, db: masking.wiener(white(word, db)),
        "one voice": voices(1),
        "three voices": voices(3),
        "eight voices": voices(8),
    }
    rows = [
        {"masker": name}
        | {f"{db} dB": reading([mask(word, db) for word in words]) for db in SNRS_DB}
        for name, mask in maskers.items()
    ]
    show(pd.DataFrame(rows), title="With masking at each true ratio", digits=1)


if __name__ == "__main__":
    main()
