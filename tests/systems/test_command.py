import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from filelock import FileLock

from dalt_eval.base.errors import DaltError
from dalt_eval.systems import program
from dalt_eval.systems.command import Command
from dalt_eval.systems.program import Program
from tests.support.processes import finish, start

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the anonymizers are shell scripts")

OUT = Path("out")
COMMAND = "sh anonymize.sh {input} {output}"
COPY = 'cp "$1" "$2"'


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    clip("other.wav", 99)
    return {str(number): clip(f"in/{number}.wav", number) for number in range(8)}


def clip(name, level):
    soundfile.write(name, np.full(200, level, np.int16), 16_000)
    return Path(name)


def run(template, inputs, folder=OUT, **options):
    return Command(Program.parse(template), folder, **options).run(inputs)


def levels(outcome):
    return [soundfile.read(path, dtype="int16")[0][0] for _, path in sorted(outcome[0].items())]


def script(*lines):
    Path("anonymize.sh").write_text("\n".join(['echo "$1" >> calls', *lines, ""]))


def calls():
    """How often the script has run since this was last asked."""
    count = len(Path("calls").read_text().splitlines())
    Path("calls").write_text("")
    return count


def test_every_run_makes_its_audio_anew_unless_told_to_reuse_it(inputs):
    script('cp "$(cat weights)" "$2"')
    for voice, level in (("in/3.wav", 3), ("other.wav", 99)):
        Path("weights").write_text(voice)
        assert (levels(run(COMMAND, inputs)), calls()) == ([level] * 8, 8)
    (OUT / "2.wav").unlink()
    clip("in/1.wav", 50)
    assert (run(COMMAND, inputs, reuse_audio=True)[2], calls()) == (6, 2)
    with pytest.raises(DaltError, match=r"another command: sh anonymize\.sh"):
        run("cp {input} {output}", inputs, reuse_audio=True)


def test_what_the_first_release_made_can_be_reused(inputs):
    run("cp {input} {output}", inputs)
    record = '{"version":1,"command":["cp","{input}","{output}"],"parts":{},"is_finished":true}'
    (OUT / ".dalt-command/record.json").write_text(record)
    assert run("cp {input} {output}", inputs, reuse_audio=True)[2] == 8


def test_a_name_is_one_argument_and_never_an_option_or_code():
    names = ["-rf", "a b;touch x", "$(touch x)'\"", "{output}\\1", "é%s\n"]
    odd = {name: clip(f"{name}.wav", level) for level, name in enumerate(sorted(names))}
    for command in ("cp {input} {output}", "dd if={input} of={output}"):
        assert levels(run(command, odd)) == list(range(len(names)))
    assert not Path("x").exists()


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (f"{COPY}; seq 100000 >&2; echo no GPU >&2; exit 3", ["exit status 3", "no GPU"]),
        ("echo on stdout; exit 1", ["exit status 1", "on stdout"]),
        (f"{COPY}; kill -9 $$", ["signal 9"]),
        ("echo skipped >&2; exit", ["no such file", "skipped"]),
        ('head -c 99 "$1" > "$2"; exit', ["cut short"]),
        ("echo loading; sleep 60", ["stopped after", "loading"]),
    ],
)
def test_a_failure_is_described_leaves_no_output_and_is_tried_again(
    inputs, monkeypatch, action, words
):
    script(f'case "$BREAK$1" in yes*5.wav) {action};; esac', COPY)
    monkeypatch.setenv("BREAK", "yes")
    outputs, failures, _ = run(COMMAND, inputs, timeout=2)
    assert list(failures) == ["5"]
    assert all(word in failures["5"] for word in words)
    assert len(failures["5"]) < 200
    assert "5" not in outputs
    assert not (OUT / "5.wav").exists()
    monkeypatch.delenv("BREAK")
    outcome = run(COMMAND, inputs, reuse_audio=True)
    assert (levels(outcome), outcome[2]) == (list(range(8)), 7)


def test_jobs_run_at_once(inputs):
    script('until [ "$(wc -l < calls)" -ge 4 ]; do sleep 0.02; done', COPY)
    assert levels(run(COMMAND, inputs, jobs=4, timeout=30)) == list(range(8))


@pytest.mark.parametrize("edited", ["anonymize.sh", "voice.npy"])
def test_a_named_file_that_changes_during_the_run_is_an_error(inputs, edited):
    Path("voice.npy").touch()
    script(COPY, f'case "$1" in *3.wav) echo "#" >> {edited};; esac', "echo >> run.log")
    Path("run.log").touch()
    command = f"{COMMAND} --voice=voice.npy run.log"
    with pytest.raises(DaltError, match=f"{edited} changed during the run"):
        run(command, inputs)
    script(COPY, "echo >> run.log")
    assert run(command, inputs, reuse_audio=True)[2] == 0


def test_the_folder_never_mixes_two_systems(inputs):
    run("cp {input} {output}", inputs)
    script('case "$1" in *0.wav) exit 1;; esac', 'cp other.wav "$2"')
    run(COMMAND, {key: inputs[key] for key in "01"})
    assert [path.name for path in OUT.glob("*.wav")] == ["1.wav"]


def test_a_hopeless_command_stops_early_and_destroys_nothing():
    many = {f"{number:02}": clip(f"in/{number}.wav", number) for number in range(40)}
    run("cp {input} {output}", many)
    script("echo typo >&2; exit 2")
    with pytest.raises(DaltError, match=r"(?s)first 20 files.*typo"):
        run(COMMAND, many)
    assert calls() < 30
    assert len(list(OUT.glob("*.wav"))) == 40


def test_refuses_a_folder_of_other_audio_or_of_a_live_run(inputs):
    with pytest.raises(DaltError, match="did not make"):
        run("cp {input} {output}", {"a": Path("other.wav")}, Path("in"))
    with FileLock(OUT / ".dalt-command/lock"), pytest.raises(DaltError, match="Another run"):
        run("cp {input} {output}", inputs)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("", "lacks {input} and {output}"),
        ("cp {input} out.wav", "lacks {output}"),
        ("cp {input_dir} out", "lacks {output_dir}"),
        ("cp {input} {text} {output}", "mixes two forms"),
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
        run(template, inputs)


def through(bench, command=COMMAND, *options):
    return bench.json("--name", "mine", "--command", command, *options)


def test_a_deterministic_program_costs_no_asr_and_its_line_is_kept(bench, fake):
    script(COPY)
    first, second = through(bench), through(bench)
    assert (calls(), fake.n_heard, second["command"]) == (48, 24, COMMAND)
    assert first["score"] == second["score"] == bench.json()["score"]


def test_a_stray_rank_does_not_hold_a_command_up(bench, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert through(bench, "cp {input} {output}")["coverage"]["ok"] == 24


def test_a_folder_program_runs_once_on_copies_of_just_the_recordings(bench):
    expected = bench.json()["score"]
    clip(bench.audio / "stray.wav", 1)
    script(
        'mkdir "$2/wav"; for f in "$1"/*; do mv "$f" "$2/wav/anon_${f##*/}"; done',
        'ls "$2/wav" > seen',
    )
    assert through(bench, "sh anonymize.sh {input_dir} {output_dir}")["score"] == expected
    assert (calls(), len(Path("seen").read_text().split()), len(bench.files)) == (1, 24, 25)


def test_what_a_folder_program_leaves_out_counts_against_it(bench):
    script('ln -s "$1"/* "$2"; rm "$2"/bean_*; echo too short')
    options = ["--name", "mine", "--command", "sh anonymize.sh {input_dir} {output_dir}"]
    assert "too short" in bench.take(*options).err
    assert bench.json(*options, "--missing", "chance")["coverage"]["ok"] == 23


@pytest.mark.parametrize("ending", ["exit 1", 'mkdir "$2/again"; cp "$1"/* "$2/again"'])
def test_what_a_folder_program_made_in_vain_is_not_reused_but_stays(bench, ending):
    script('cp "$1"/* "$2"', ending)
    options = ["--name", "mine", "--command", "sh anonymize.sh {input_dir} {output_dir}"]
    said = bench.take(*options).err
    stays = bench.results / "mine_audio/.dalt-command/drafts/output"
    assert str(stays) in said and len(list(stays.glob("*.wav"))) == 24
    script('cp "$1"/* "$2"; ls "$1" > seen')
    assert bench.take(*options, "--reuse-audio").code == 0
    assert len(Path("seen").read_text().split()) == 24 and not stays.exists()


def test_inputs_of_one_name_keep_their_folders(bench):
    for side in ("a", "b"):
        (bench.audio / side).mkdir()
        clip(bench.audio / side / "x.wav", 1)
    bench.design.write_text(
        "filename,target,alternative,feature,location\na/x.wav,bean,peen,v,i\nb/x.wav,peen,bean,v,i"
    )
    for command in ("cp {input} {output}", "cp -rT {input_dir} {output_dir}"):
        assert through(bench, command)["coverage"]["missing"] == 0
        assert len(list(bench.results.glob("mine_audio/[ab]/x.wav"))) == 2


def test_a_synthesizer_is_given_each_word_in_its_carrier(bench, fake):
    script(f'cp {bench.files[0]} "$2"')
    command = [
        "--name",
        "tts",
        "--command",
        "sh anonymize.sh {text} {output}",
        "--models",
        bench.model,
    ]
    outcome = bench.dalt("take-the-test", *command, "--carrier", "Say {word}, again.")
    assert "192 of 192 trials heard" in outcome.out
    listed = bench.dalt("words", "--plain").out.split()
    assert sorted(Path("calls").read_text().splitlines()) == sorted(
        f"say {w} again" for w in listed
    )
    assert len(listed) == 190
    assert "say bean again" in fake.batches[0][0].texts


def test_a_slow_call_is_named_with_its_last_output(bench, monkeypatch):
    monkeypatch.setattr(program, "SLOW_SECONDS", 0.05)
    script(COPY, 'case "$1" in *bean_*) echo warming up; sleep 1;; esac')
    said = bench.take("--name", "mine", "--command", COMMAND).err
    assert "still on bean_" in said
    assert "warming up" in said


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_ends_its_programs_and_goes_on_from_its_own_audio_alone(bench, how):
    script(COPY)
    through(bench)
    hang = f"sleep 600 & echo $! > sleeper; kill -{int(how)} $PPID; wait"
    script(COPY, f'if [ "$(wc -l < calls)" = 29 ]; then {hang}; fi')
    code, said = finish(start(*bench.arguments, "--name", "mine", "--command", COMMAND))
    assert (abs(code) % 128, "--reuse-audio" in said) == (how, how == signal.SIGTERM)
    state, deadline = Path(f"/proc/{Path('sleeper').read_text().strip()}/cwd"), time.time() + 30
    while state.exists() and time.time() < deadline:
        time.sleep(0.01)
    assert not state.exists()
    assert (
        bench.take(
            "--name", "mine", "--skip-asr", "--audio-folder", bench.results / "mine_audio"
        ).code
        == 1
    )
    assert "Kept 4 recordings" in " ".join(through(bench, COMMAND, "--reuse-audio")["notes"])
