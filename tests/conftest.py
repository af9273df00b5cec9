import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

from dalt_eval.cli import main
from simulators.stand_ins import FakeBackend, write_empty_model, write_system

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Hide any GPU, except from `pytest -m gpu`, so that the tests do the same on every machine."""
    if config.getoption("markexpr") != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    os.environ.pop("COLUMNS", None)  # with it, the commands would wrap their messages
    if config.getoption("numprocesses", None):  # the workers share the cores, and inherit this
        os.environ.setdefault("OMP_NUM_THREADS", "1")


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


@pytest.fixture
def fake(monkeypatch):
    """Every model is a `FakeBackend`."""
    backend = FakeBackend()
    monkeypatch.setattr("dalt_backends.families.load", backend.load)
    monkeypatch.setattr("dalt_backends.hardware.free_memory", lambda: None)
    return backend


@dataclass
class Bench:
    """A small system, its design and a stand-in model, with the command to test them."""

    audio: Path
    design: Path
    model: Path
    results: Path
    dalt: Callable

    @property
    def arguments(self):
        places = ["--audio-folder", self.audio, "--design", self.design]
        return ["take-the-test", "--models", self.model, *places, "--output-folder", self.results]

    def take(self, *options):
        """An option that is given takes the place of the usual one. More models are added."""
        command, *usual = self.arguments
        for flag in ("--audio-folder", "--design", "--output-folder"):
            if flag in options:
                del usual[usual.index(flag) : usual.index(flag) + 2]
        return self.dalt(command, *usual, *options)

    def json(self, *options):
        outcome = self.take("--json", *options)
        assert outcome.code == 0, outcome.err
        return json.loads(outcome.out)

    def table(self, kind, name="system"):
        return pd.read_csv(self.results / f"{name}_{kind}.csv", keep_default_na=False, na_values="")

    @property
    def files(self):
        return sorted(self.audio.iterdir())


@pytest.fixture
def bench(dalt, fake, tmp_path):
    design, model = write_system(tmp_path / "system"), write_empty_model(tmp_path / "model")
    return Bench(tmp_path / "system", design, model, tmp_path / "results", dalt)
