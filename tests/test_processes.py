"""Real processes on a tiny random Whisper: kills, launchers, and disks that fail."""

import random
import re
import shutil
import signal
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from simulators.random_models import save_tiny
from simulators.stand_ins import write_system
from tests.support.processes import finish, start, start_dying

resource = pytest.importorskip("resource", reason="these tests need POSIX signals and limits")

TABLES = ("system_answers.csv", "system_estimates.csv")


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """All but the output folder."""
    folder = tmp_path_factory.mktemp("processes")
    design, model = write_system(folder / "system", 48), save_tiny("whisper", folder / "model")
    given = ["--audio-folder", folder / "system", "--design", design, "--models", model]
    return ["take-the-test", *given, "--dtype", "float32", "--batch-size", 4, "--output-folder"]


@pytest.fixture(scope="module")
def uninterrupted(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uninterrupted")
    assert finish(start(*command, folder))[0] == 0
    return folder


def assert_same_files(folder, expected):
    for name in TABLES:
        assert (folder / name).read_text() == (expected / name).read_text()


def assert_same_answers(folder, expected):
    """Other batches round differently."""
    tables = (pd.read_csv(place / TABLES[0]) for place in (folder, expected))
    pd.testing.assert_frame_equal(*tables, atol=1e-4)


def assert_shared(output):
    """One report. Where the two ranks meet, each may repeat a batch or two of the other's."""
    assert output.count("Signature") == 1
    assert 96 <= sum(map(int, re.findall(r"(?:gave|computed) (\d+)", output))) <= 96 + 16


@pytest.mark.extended
def test_a_run_killed_inside_a_transaction_resumes(command, uninterrupted, tmp_path, dalt):
    assert finish(start_dying(4, *command, tmp_path))[0] == -signal.SIGKILL
    assert "84 answers of 96 to go" in dalt(*command, tmp_path, "--skip-asr").err
    assert "reused 12 stored answers" in finish(start(*command, tmp_path))[1]
    assert_same_files(tmp_path, uninterrupted)


@pytest.mark.extended
def test_two_ranks_under_torchrun(command, uninterrupted, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "dalt_eval"]
    code, output = finish(start(*command, tmp_path, entry=torchrun))
    assert code == 0, output
    assert_shared(output)
    assert_same_answers(tmp_path, uninterrupted)


@pytest.mark.extended
def test_a_killed_rank_is_made_up_for_by_the_one_that_lives(command, uninterrupted, tmp_path):
    slurm = [{"SLURM_PROCID": str(n), "SLURM_STEP_NUM_TASKS": "2"} for n in range(2)]
    assert finish(start_dying(3, *command, tmp_path, variables=slurm[0]))[0] == -signal.SIGKILL
    code, output = finish(start(*command, tmp_path, variables=slurm[1]))
    assert (code, "reused 8 stored answers" in output) == (0, True), output
    assert_same_answers(tmp_path, uninterrupted)


@pytest.mark.slow
def test_two_ranks_under_accelerate(command, uninterrupted, tmp_path):
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    launch += ["--main_process_ip=127.0.0.1", "-m", "dalt_eval"]
    code, output = finish(start(*command, tmp_path, entry=launch))
    assert code == 0, output
    assert_shared(output)
    assert_same_answers(tmp_path, uninterrupted)


# The signal arrives while an object is being freed, and the command would then go on for a minute.
FREEING = """
import signal, sys, time
from dalt_eval.cli.commands import app
from dalt_eval.cli.main import dalt

class Freed:
    def __del__(self):
        signal.raise_signal(int(sys.argv[1]))

@app.command()
def work():
    Freed()
    time.sleep(60)

signal.signal(signal.SIGINT, signal.default_int_handler)
dalt(["work"])
"""


@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_that_lands_in_a_finalizer_is_not_lost(kind):
    assert finish(start(kind.value, entry=("-c", FREEING))) == (128 + kind, "")


STOPS = [(n, signal.SIGKILL) for n in range(20)] + [(n, signal.SIGINT) for n in (0, 8, 15)]


@pytest.mark.slow
@pytest.mark.parametrize(("moment", "kind"), STOPS)
def test_a_run_stopped_at_a_random_moment_resumes(
    command, uninterrupted, tmp_path, dalt, moment, kind
):
    """The store's size marks the progress, so the moments span the run on any machine."""
    chance, store = random.Random(moment), tmp_path / "system.db"
    size = min((moment + chance.random()) / 19, 1) * (uninterrupted / store.name).stat().st_size
    # A shell's background job inherits a deaf ear for Ctrl-C.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = start(*command, tmp_path, preexec_fn=listen)
    while process.poll() is None and (store.stat().st_size if store.exists() else -1) < size:
        time.sleep(0.001)
    time.sleep(chance.random() * 0.05)
    process.send_signal(kind)
    assert finish(process)[0] in (-kind, 128 + kind)
    for name in TABLES:
        path = tmp_path / name
        assert not path.exists() or path.read_text() == (uninterrupted / name).read_text()
    assert dalt(*command, tmp_path).code == 0
    assert_same_answers(tmp_path, uninterrupted)


@pytest.mark.slow
@pytest.mark.parametrize("room", [1_000, 20_000, 60_000])
def test_a_full_disk_gets_a_message_and_loses_nothing(command, uninterrupted, tmp_path, dalt, room):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    code, output = finish(start(*command, tmp_path, preexec_fn=limit_file_size))
    assert (code, "Check the free space" in output) == (1, True), output
    assert dalt(*command, tmp_path).code == 0
    assert_same_answers(tmp_path, uninterrupted)


# Root may write anywhere, so it becomes nobody once the code is loaded.
UNPRIVILEGED = """
import os, sys, dalt_eval.api, dalt_eval.cli.commands, dalt_eval.cli.main, filelock
import dalt_eval.cli.take_output, encodings.utf_8_sig
if os.geteuid() == 0:
    os.seteuid(65_534)
dalt_eval.cli.main.dalt()
"""


def test_skip_asr_reports_from_a_read_only_folder(bench):
    expected = bench.json()["signature"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(shutil.copytree(bench.results, name, dirs_exist_ok=True))
        (folder / "system.db").chmod(0o444)
        folder.chmod(0o555)
        given = ["--skip-asr", "--name", "system", "--output-folder", folder]
        process = start("take-the-test", *given, entry=("-c", UNPRIVILEGED), cwd=folder)
        code, output = finish(process)
    assert (code, expected in output, "read-only" in output) == (0, True, True), output


# The signal arrives while a library that the commands need is being imported.
STARTING = """
import signal, sys

class Slow:
    def find_spec(self, name, *more):
        if name == "typer":
            signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Slow())
from dalt_eval.cli.main import take_the_test
take_the_test(["--demo"])
"""


def test_ctrl_c_during_start_up_ends_quietly():
    assert finish(start(entry=("-c", STARTING))) == (130, "")


def test_a_read_only_output_folder_gets_a_message():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        design = write_system(folder / "system")
        folder.chmod(0o555)
        given = ["--audio-folder", folder / "system", "--design", design, "--output-folder", folder]
        code, output = finish(
            start("take-the-test", *given, entry=("-c", UNPRIVILEGED), cwd=folder)
        )
    assert (code, "Cannot write in" in output, "Permission denied" in output) == (1, True, True)


@pytest.mark.parametrize(("victim", "limit"), [("audio", "limit is 30 s"), ("design", "200 MB")])
def test_gigabytes_of_input_are_refused_under_a_memory_cap(bench, victim, limit):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    with (bench.files[0] if victim == "audio" else bench.design).open("rb+") as file:
        file.truncate(2**31)  # a hole, which takes no space
        file.seek(40)
        file.write((2**31 - 44).to_bytes(4, "little"))  # where a WAV keeps its length
    code, output = finish(start(*bench.arguments, preexec_fn=cap_memory))
    assert (code, limit in output) == (1, True), output


def test_an_output_folder_that_cannot_be_made(command, tmp_path, dalt):
    (tmp_path / "file").touch()
    assert "Cannot write in" in dalt(*command, tmp_path / "file/results").err
