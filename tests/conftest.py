import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from dalt_eval.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture(scope="session")
def shared_data():
    """Real recordings and excerpts that the repository does not carry."""
    folder = os.environ.get("DALT_TEST_DATA")
    if not folder:
        pytest.skip("DALT_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def dalt(capsys, monkeypatch, tmp_path):
    """Run a command as a user would, in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main.dalt([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
