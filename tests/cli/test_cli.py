"""What all commands share."""

import subprocess
import sys
from pathlib import Path

import pytest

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
