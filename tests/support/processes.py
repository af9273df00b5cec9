"""`dalt` in a process of its own."""

import os
import subprocess
import sys

# Kills itself inside its Nth transaction, after the rows are written and before the commit.
DYING = """
import os, signal, sys
from dalt_eval.cli.main import dalt
from dalt_eval.answers.store import Store

save, saves_left = Store.save, int(sys.argv[1])

class Dying(dict):
    def items(self):
        yield from super().items()
        os.kill(os.getpid(), signal.SIGKILL)

def save_or_die(store, model, answers):
    global saves_left
    saves_left -= 1
    store.connection.execute("PRAGMA cache_size = 0")  # so that the rows reach the file
    save(store, model, answers if saves_left else Dying(answers))

Store.save = save_or_die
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
