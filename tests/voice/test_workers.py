import os
import signal
import subprocess
import sys

import pytest

SCRIPT = """
import os, time
from dalt_eval.voice.workers import in_workers

def job():
    os.write(1, b"working\\n")
    time.sleep(600)

list(in_workers(job, [(), ()], 2, lambda steps: None))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_their_parent(number):
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE) as parent:
        assert [parent.stdout.readline() for _ in range(2)] == [b"working\n"] * 2
        parent.send_signal(number)
        # The pipe closes only once the workers, which hold it too, are gone.
        assert parent.communicate(timeout=60)[0] == b""
