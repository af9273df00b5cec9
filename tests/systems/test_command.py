import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from filelock import FileLock

from dalt_eval.base.errors import DaltError
from dalt_eval.systems.command import run_command
from dalt_eval.systems.program import Program

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the anonymizers are shell scripts")

OUT = Path("out")
COMMAND = "sh anonymize.sh {input} {output}"
COPY = 'cp "$1" "$2"'
RANDOM = f'{COPY}; head -c 16 /dev/urandom | dd of="$2" bs=1 seek=60 conv=notrunc'
STOP_AT_4 = (
    'case "$STOP$1" in yes*4.wav) head -c 99 "$1" > "$2"; kill -$SIGNAL $PPID; exit 1;; esac'
)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    clip("other.wav", 99)
    return {str(number): clip(f"in/{number}.wav", number) for number in range(8)}


def clip(name, level):
    soundfile.write(name, np.full(200, level, np.int16), 16_000)
    return Path(name)


def levels(outcome):
    return [soundfile.read(path, dtype="int16")[0][0] for path in outcome.outputs.values()]


def script(*lines):
    Path("anonymize.sh").write_text("\n".join(['echo "$1" >> calls', *lines, ""]))


def calls():
    """How often the script has run since this was last asked."""
    count = len(Path("calls").read_text().splitlines())
    Path("calls").write_text("")
    return count


def interrupt(inputs, how):
    """Run in another process, which the script stops half-way through the fifth output."""
    code = (
        "from pathlib import Path, PosixPath\nfrom dalt_eval.systems.command import run_command\n"
    )
    code += f"run_command({COMMAND!r}, {inputs!r}, Path('out'))"
    stop = os.environ | {"STOP": "yes", "SIGNAL": how.name.removeprefix("SIG")}
    assert subprocess.run([sys.executable, "-c", code], env=stop, capture_output=True).returncode
    assert sorted(path.stem for path in OUT.glob("*.wav")) == list("0123")


def test_a_rerun_only_spot_checks_and_overwrite_runs_all(inputs):
    script(COPY)
    first = run_command(COMMAND, inputs | {"again": inputs["7"]}, OUT)
    assert (levels(first), first.failures, first.reused, calls()) == ([*range(8), 7], {}, 0, 8)
    assert (run_command(COMMAND, inputs, OUT).reused, calls()) == (8, 3)
    assert (run_command(COMMAND, inputs, OUT, overwrite=True).reused, calls()) == (0, 8)


def test_a_name_is_one_argument_and_never_an_option_or_code():
    names = ["-rf.wav", "a b;touch x.wav", "$(touch x)'\".wav", "{output}\\1.wav", "é%s\n.flac"]
    odd = {name: clip(name, level) for level, name in enumerate(names)}
    for command in ("cp {input} {output}", "dd if={input} of={output}"):
        assert levels(run_command(command, odd, OUT)) == list(range(len(names)))
    assert not Path("x").exists()


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (f"{COPY}; seq 100000 >&2; echo no GPU >&2; exit 3", ["exit status 3", "no GPU"]),
        ("echo on stdout; exit 1", ["exit status 1", "on stdout"]),
        (f"{COPY}; kill -9 $$", ["signal 9"]),
        ("echo skipped >&2; exit", ["no such file", "skipped"]),
        ('head -c 99 "$1" > "$2"; exit', ["cut short"]),
    ],
)
def test_a_failure_is_described_leaves_no_output_and_is_tried_again(
    inputs, monkeypatch, action, words
):
    script(f'case "$BREAK$1" in yes*5.wav) {action};; esac', COPY)
    monkeypatch.setenv("BREAK", "yes")
    outcome = run_command(COMMAND, inputs, OUT)
    assert list(outcome.failures) == ["5"]
    assert all(word in outcome.failures["5"] for word in words)
    assert len(outcome.failures["5"]) < 200
    assert "5" not in outcome.outputs
    assert not (OUT / "5.wav").exists()
    monkeypatch.delenv("BREAK")
    outcome = run_command(COMMAND, inputs, OUT)
    assert (levels(outcome), outcome.reused) == (list(range(8)), 7)


@pytest.mark.parametrize(("body", "how"), [(COPY, signal.SIGKILL), (RANDOM, signal.SIGTERM)])
def test_an_interrupted_run_resumes(inputs, body, how):
    script(STOP_AT_4, body)
    interrupt(inputs, how)
    outcome = run_command(COMMAND, inputs, OUT)
    assert (levels(outcome), outcome.reused) == (list(range(8)), 4)


def test_an_interrupted_run_is_not_resumed_by_a_program_that_acts_otherwise(inputs, monkeypatch):
    script(STOP_AT_4, 'cp "${VOICE:-$1}" "$2"')
    interrupt(inputs, signal.SIGKILL)
    monkeypatch.setenv("VOICE", "other.wav")
    assert levels(run_command(COMMAND, inputs, OUT)) == [99] * 8


def test_a_finished_run_of_a_random_program_is_never_reused(inputs):
    script(RANDOM)
    run_command(COMMAND, inputs, OUT)
    outcome = run_command(COMMAND, inputs, OUT)
    assert outcome.reused == 0
    assert "--audio-folder" in outcome.note


@pytest.mark.parametrize("edited", ["anonymize.sh", "lib/steps.sh"])
def test_an_edit_that_no_spot_check_would_meet_is_noticed(inputs, edited):
    Path("lib").mkdir()
    Path("lib/steps.sh").write_text(f"{COPY}\n")
    script(". lib/steps.sh")
    run_command(COMMAND, inputs, OUT)
    with Path(edited).open("a") as file:
        file.write('case "$1" in *7.wav) cp other.wav "$2";; esac\n')
    outcome = run_command(COMMAND, inputs, OUT)
    assert (levels(outcome), outcome.reused) == ([*range(7), 99], 0)
    assert edited in outcome.note


def test_a_random_program_resumes_after_a_failure(inputs):
    script('case "$1" in *4.wav) exit 1;; esac', RANDOM)
    run_command(COMMAND, inputs, OUT)
    assert run_command(COMMAND, inputs, OUT).reused == 7


def test_an_edit_during_the_run_is_an_error(inputs):
    script(COPY, "case \"$1\" in *3.wav) echo '# edited' >> anonymize.sh;; esac")
    with pytest.raises(DaltError, match="changed during the run"):
        run_command(COMMAND, inputs, OUT)


def test_another_command_line_input_or_output_is_not_reused(inputs):
    run_command("cp {input} {output}", inputs, OUT)
    assert run_command("cp -f {input} {output}", inputs, OUT).reused == 0
    clip("in/1.wav", 50)
    clip("out/3.wav", 60)
    outcome = run_command("cp -f {input} {output}", inputs, OUT)
    assert (levels(outcome), outcome.reused) == ([0, 50, *range(2, 8)], 6)


def test_the_folder_never_mixes_two_systems(inputs):
    run_command("cp {input} {output}", inputs, OUT)
    script('case "$1" in *0.wav) exit 1;; esac', 'cp other.wav "$2"')
    run_command(COMMAND, {key: inputs[key] for key in "01"}, OUT)
    assert [path.name for path in OUT.glob("*.wav")] == ["1.wav"]


def test_a_hopeless_command_stops_early_and_destroys_nothing():
    many = {number: clip(f"in/{number}.wav", number) for number in range(30)}
    run_command("cp {input} {output}", many, OUT)
    script("echo typo >&2; exit 2")
    with pytest.raises(DaltError, match=r"(?s)first 20 files.*typo"):
        run_command(COMMAND, many, OUT)
    assert calls() == 20
    assert run_command("cp {input} {output}", many, OUT).reused == 30


def test_inputs_of_one_name_keep_their_folders(inputs):
    outcome = run_command("cp {input} {output}", {"a": inputs["1"], "b": clip("1.wav", 9)}, OUT)
    assert outcome.outputs == {"a": OUT / "in/1.wav", "b": OUT / "1.wav"}
    with pytest.raises(DaltError, match="share an output"):
        run_command("cp {input} {output}", {"a": clip("a.wav", 1), "b": clip("a.flac", 2)}, OUT)


def test_refuses_a_folder_of_inputs_of_other_audio_or_of_a_live_run(inputs):
    with pytest.raises(DaltError, match="within the output"):
        run_command("cp {input} {output}", inputs, Path("in"))
    with pytest.raises(DaltError, match="did not make"):
        run_command("cp {input} {output}", {"a": Path("other.wav")}, Path("in"))
    with FileLock(OUT / ".dalt-command/lock"), pytest.raises(DaltError, match="Another run"):
        run_command("cp {input} {output}", inputs, OUT)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("", "both files"),
        ("cp {input} out.wav", "both files"),
        ("cp '{input} {output}", "closing quotation"),
        ("cat {input} > {output}", "No shell"),
        ("cat {input} >{output}", "No shell"),
        ("cp {input} {output} && true", "No shell"),
        ("sh -c 'cp {input} {output}'", "run as code"),
        ("no-such-program {input} {output}", "no executable"),
    ],
)
def test_a_faulty_command_line_is_refused(inputs, template, cause):
    with pytest.raises(DaltError, match=cause):
        run_command(template, inputs, OUT)


def test_parts_follow_names_through_packages_and_leave_the_rest_alone():
    parts = {
        "system/__init__.py": "",
        "system/__main__.py": "from system.nets.vocoder import load",
        "system/nets/vocoder.py": "load('weights/voice-v2.pt')",
        "weights/voice-v2.pt": "",
        "settings.txt": "",
        "checkpoint/model.safetensors": "",
    }
    others = {"plot.py": "", "system/nets/unused.py": "", "weights/voice-v1.pt": "", "run.log": ""}
    for name, text in (parts | others).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    command = "env python -m system --with=settings.txt checkpoint run.log {input} {output}"
    found = map(Path, Program.parse(command).parts())
    assert {str(p.relative_to(Path.cwd())) for p in found if Path.cwd() in p.parents} == set(parts)
