"""`dalt` in a process of its own."""

import os
import subprocess
import sys

# Kills itself as it saves its Nth batch, after the rows are written and before they are committed.
DYING = """
import os, signal, sys
from dalt_eval.cli.main import dalt
from dalt_eval.answers import store, workspace

save, to_rows, saves_left = store.Store.save, store.to_rows, int(sys.argv[1])

def rows_or_die(model, answers):
    global saves_left
    saves_left -= 1
    yield from to_rows(model, answers)
    if not saves_left:
        os.kill(os.getpid(), signal.SIGKILL)

def save_uncached(self, model, answers):
    self.connection.execute("PRAGMA cache_size = 0")  # so that the rows reach the file
    save(self, model, answers)

store.Store.save = save_uncached
store.to_rows = workspace.to_rows = rows_or_die
dalt(sys.argv[2:])
"""


def start(*arguments, entry=("-m", "dalt_eval"), variables=None, **options):
    return subprocess.Popen(
        [sys.executable, *entry, *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": "1"} | (variables or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def start_dying(n_saves, *arguments, **options):
    return start(n_saves, *arguments, entry=("-c", DYING), **options)


def finish(process):
    """Its exit status and its output."""
    output, _ = process.communicate(timeout=600)
    assert "Traceback" not in output, output
    return process.returncode, output
