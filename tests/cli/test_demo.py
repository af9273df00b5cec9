"""The demo and the tutorial, with the real weights of `ear` and no network."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from dalt_eval.api import load_run, summarise

pytestmark = pytest.mark.extended

ROOT = Path(__file__).parents[2]


def test_the_demo_ends_with_an_estimate_for_both_systems(dalt):
    outcome = dalt("take-the-test", "--demo", "--models", "ear")
    assert outcome.code == 0, outcome.err
    estimates = {}
    for name in ("demo-clean", "demo-mcadams"):
        result = summarise(load_run(f"data/take_the_test/{name}-ear.db"))
        estimates[name] = result.estimates["estimated_human_intelligibility"][0]
        assert re.search(rf"{name} .* {estimates[name]:.3f} \[", outcome.out)
    readme = (ROOT / "README.md").read_text()
    for name, estimate in estimates.items():
        quoted = re.search(rf"{name} .*\]\s+([\d.]+) \[", readme)[1]
        assert estimate == pytest.approx(float(quoted), abs=0.02)
    assert "No human estimate" not in outcome.out


def test_the_tutorial_runs_from_its_first_line_to_its_last(dalt, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}", prepend=":")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    for line in "".join(blocks).splitlines():
        outcome = dalt(*shlex.split(line.removeprefix("uv run ").removeprefix("dalt ")))
        assert outcome.code == 0, outcome.err
    assert "significantly below" in outcome.out
    assert all(Path(name).exists() for name in ("table.tex", "scores.pdf", "report.html"))
