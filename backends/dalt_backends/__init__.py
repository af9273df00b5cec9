"""Audio and candidate texts in, log-probabilities out.

Nothing in this package knows of trials, audio files or which word is right. A model is used in
four steps:

1. `checkpoint.locate` finds its files and its family.
2. `spelling.spell` writes each word as that family needs it.
3. `families.load` loads it, as a backend from `models/`.
4. The backend's `score` gives each text's log-probabilities for each clip.

The first two steps import no torch, so a run whose answers are all stored starts quickly.
"""

import os

# By default, one of torch's OpenMP threads that has done its share spins for milliseconds. On a
# busy machine, that takes the core from a thread that still has work. A short spin is faster than
# both the default and no spin at all. The setting is read when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "6000")
