"""Audio and candidate texts in, log-probabilities out.

Nothing here knows of trials, files or which word is right. `contract`, `checkpoint`, `families`
and `spelling` load no torch; `families.load` imports a family's module when it is asked for.
"""

import os

# A thread that has done its share spins for milliseconds by default, on the core that its partner
# needs if another process is busy. Sleeping at once is slower still. Read when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "6000")
