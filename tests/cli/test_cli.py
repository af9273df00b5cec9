"""What all commands share."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer.main

from dalt_eval import api
from dalt_eval.cli.commands import JOBS, app
from dalt_eval.cli.printing import show

RATINGS = "file,rater,severity\n" + "".join(
    f"v{n},{r},{n * r}\n" for n in range(12) for r in (1, 2)
)


@pytest.mark.parametrize(
    "command",
    [
        "voice agreement --csv anna.csv ben.csv",
        "voice reference anna.csv --csv ./anna.csv",
        "voice features --csv a.wav b.wav",
        "split-half --ratings anna.csv --csv anna.csv",
        "export-kaldi --design anna.csv --csv anna.csv",
        "calibration --csv a.db b.db",
        "fit-mapping --output a.db",
        "compare --latex a.db b.db",
        "report a.db --output anna.csv --csv anna.csv",
    ],
)
def test_no_output_replaces_an_input(dalt, command):
    files = [Path(name) for name in ("anna.csv", "ben.csv", "a.wav", "b.wav", "a.db", "b.db")]
    for path in files:
        path.write_text(RATINGS)
    assert "Will not write over" in dalt(*command.split()).err
    assert {path.read_text() for path in files} == {RATINGS}


def test_an_earlier_output_is_replaced(dalt):
    Path("anna.csv").write_text(RATINGS)
    for command in ("reference", "reference", "agreement", "agreement", "reference"):
        assert dalt("voice", command, "--csv", "out.csv", "anna.csv").code == 0


@pytest.mark.parametrize(
    "command", ["compare --names A B a.db b.db", "calibration --models x a.db"]
)
def test_a_list_option_that_swallows_the_files_says_so(dalt, command):
    assert " first." in dalt(*command.split()).err


def test_help_loads_nothing_heavy():
    code = "import sys, dalt_eval.cli.commands; print(*{'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_the_api_loads_no_torch_until_a_model_is_needed():
    code = "import sys, dalt_eval.api; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def all_commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from all_commands(command, (*path, name))
        else:
            yield (*path, name), command


COMMANDS = dict(all_commands())


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_a_repeated_option_is_refused(dalt, path):
    options = [p for p in COMMANDS[path].params if p.param_type_name == "option"]
    for option in options:
        if not (option.multiple or option.is_flag):
            flag = option.opts[0]
            assert f"{flag} is given 2 times" in dalt(*path, flag, 1, f"{flag}=2").err


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_the_help_has_an_example_that_the_command_takes(dalt, path):
    examples = dalt(*path, "--help").out.partition("\nExample")[2].splitlines()[1:]
    flags = {flag for p in COMMANDS[path].params for flag in (*p.opts, *p.secondary_opts)}
    assert examples
    for example in examples:
        assert " ".join(path) in example
        assert {word for word in shlex.split(example) if word.startswith("--")} <= flags


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_the_help_names_no_python_type(dalt, path):
    assert not re.search(r"<(list|Path)", dalt(*path, "--help").out)


def test_the_help_lists_every_command_under_a_job_and_cuts_nothing_off(dalt):
    listed = [name for names in JOBS.values() for name in names]
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    for group in {path[:-1] for path in COMMANDS}:
        assert not re.search(r"\w\.\.\.$", dalt(*group, "--help").out, re.MULTILINE)


def test_a_result_fits_the_terminal(bench, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    lines = bench.take().out.splitlines()
    assert [line for line in lines if len(line) > 60 and not re.search("`|^Signature", line)] == []


def test_a_wide_table_is_printed_in_parts_with_every_cell(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    show(pd.DataFrame({"system": ["a"]} | {f"column {n}": [n + 0.5] for n in range(8)}))
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 40
    assert re.findall(r"\d\.\d+", printed) == [f"{n}.500" for n in range(8)]


def test_a_table_of_the_test_does_not_replace_its_design(bench):
    design = bench.design.rename(bench.design.with_name("system_answers.csv"))
    before = design.read_bytes()
    outcome = bench.take("--design", design, "--output-folder", design.parent)
    assert ("Will not write over" in outcome.err, design.read_bytes()) == (True, before)


def test_the_api_replaces_no_input_either(bench):
    result = api.take_the_test(bench.audio, bench.model, design=bench.design)
    Path("eer.html").write_text("system,EER\nsystem,4\n")
    with pytest.raises(api.DaltError, match="Will not write over"):
        api.write_report([result], "eer.html", join="eer.html")
