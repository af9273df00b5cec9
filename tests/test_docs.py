"""The manual's Python examples, links and options. scripts/release runs its commands."""

import re
import shutil
from pathlib import Path

import pytest
import typer.main

from dalt_eval.cli.commands import app
from dalt_eval.resources import DEMO_DESIGN
from simulators.random_models import save_tiny
from simulators.stand_ins import copy_demo_words

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_examples(page):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
        exec(example, names)
    return names


@pytest.mark.parametrize(
    ("page", "table", "column"),
    [
        ("voice.md", "reference", "reference"),
        ("voice-features.md", "table", "cpps_db_mean"),
        pytest.param("voice-segments.md", "parts", "start", marks=pytest.mark.slow),
        pytest.param("voice-prediction.md", "ratings", "severity", marks=pytest.mark.slow),
    ],
)
def test_the_voice_examples_run(shared_data, tmp_path, monkeypatch, page, table, column):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(shared_data)
    Path("recordings").symlink_to(shared_data / "pvqd/originals")
    assert run_examples(page)[table][column].notna().sum() >= 2


def test_the_api_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_demo_words(Path("clean"))
    shutil.copy(DEMO_DESIGN, "design.csv")
    save_tiny("ctc", Path("openai/whisper-tiny"))  # a folder stands in for the download
    names = run_examples("api.md")
    assert names["comparison"].overall["system"].tolist() == ["clean", "alpha-0.9", "alpha-0.5"]
    assert [result.run.effort.n_new for result in names["curve"].results] == [36, 36]
    assert len(names["panel"]._loaded) == 1
    assert "alpha-0.5" in Path("report.html").read_text()
    assert sorted(path.name for path in Path("results").glob("*.db")) == ["clean.db"]


@pytest.mark.filterwarnings("ignore:.*clean words")
def test_the_example_of_an_own_model_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_demo_words(Path("clean"))
    shutil.copy(DEMO_DESIGN, "design.csv")
    save_tiny("ctc", Path("facebook/wav2vec2-base-960h"))  # a folder stands in for the download
    answered = run_examples("models.md")["result"].run.answers["model"].value_counts()
    assert answered.to_dict() == {"wav2vec2-base-960h (loaded)": 36, "shortest word": 36}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_option_that_the_manual_names_exists():
    commands, known = [typer.main.get_command(app)], {"--help"}
    known |= {
        *re.findall(r'"(--[\w-]+)"', "".join(map(Path.read_text, ROOT.glob("benchmarks/**/*.py"))))
    }
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        known |= {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
    for page in PAGES:
        text = re.sub(r"```(?:sh|bash)\n.*?```", "", page.read_text(), flags=re.S)
        assert set(re.findall(r"`(--[\w-]+)", text)) <= known, page.name


def test_every_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"--[\w-]+", manual))
    commands, unnamed = [typer.main.get_command(app)], set()
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        for option in (p for p in command.params if p.param_type_name == "option"):
            if named.isdisjoint([*option.opts, *option.secondary_opts]):
                unnamed.add(f"{command.name} {option.opts[0]}")
    assert unnamed == set()
