"""`python -m dalt_eval`, which is how launchers such as torchrun start `dalt`."""

import sys
from pathlib import Path

# Python searches the working directory first, where a user may have a `backends` of their own.
sys.path.sort(key=lambda entry: Path(entry).absolute() == Path.cwd())

from dalt_eval.cli.main import dalt

dalt()
