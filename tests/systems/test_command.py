"""A user's program as the system, through the command."""

import hashlib
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from dalt_eval.answers.workspace import open_workspace
from dalt_eval.systems import program
from tests.support.processes import finish, start

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the anonymizers are shell scripts")

COMMAND = "sh anonymize.sh {input} {output}"
ON_FOLDER = "sh anonymize.sh {input_dir} {output_dir}"
COPY = 'cp "$1" "$2"'


def clip(name, level):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, np.full(200, level, np.int16), 16_000)
    return Path(name)


def run(bench, command=COMMAND, *options):
    return bench.take("--name", "mine", "--command", command, *options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.wav")}


def made(bench):
    return contents(bench.results / "mine_audio")


def n_kept(result):
    return sum(int(note.split()[1]) for note in result["notes"] if note.startswith("Kept"))


def script(*lines):
    Path("anonymize.sh").write_text("\n".join(['echo "$1" >> calls', *lines, ""]))


def calls():
    """How often the script has run since this was last asked."""
    count = len(Path("calls").read_text().splitlines())
    Path("calls").write_text("")
    return count


def test_every_run_makes_its_audio_anew_unless_told_to_reuse_it(bench):
    script('cp "$(cat weights)" "$2"')
    for voice in bench.files[:2]:
        Path("weights").write_text(str(voice))
        assert run(bench).code == 0
        assert (set(made(bench).values()), calls()) == ({voice.read_bytes()}, 24)
    (bench.results / "mine_audio" / bench.files[2].name).unlink()
    clip(bench.files[3], 50)
    assert (n_kept(through(bench, COMMAND, "--reuse-audio")), calls()) == (22, 2)
    other = run(bench, "cp {input} {output}", "--reuse-audio")
    assert "another command: sh anonymize.sh" in other.err


@pytest.mark.parametrize("version", [1, 2])
def test_what_an_earlier_release_made_is_reused_and_replaced(bench, version):
    through(bench, "cp {input} {output}")
    path = bench.results / "mine_audio/.dalt-command/record.json"
    old = {"version": version, "command": ["cp", "{input}", "{output}"]}
    if version == 1:
        old |= {"parts": {}, "is_finished": True}
    else:
        digests = {f.stem: hashlib.sha256(f.read_bytes()).hexdigest()[:16] for f in bench.files}
        old |= {"inputs": digests}
    own = clip(bench.results / "mine_audio/my own.wav", 1)
    for options, expected in (["--reuse-audio"], 24), ([], 0):
        path.write_text(json.dumps(old))
        assert n_kept(through(bench, "cp {input} {output}", *options)) == expected
    assert own.exists()


def test_a_name_is_one_argument_and_never_an_option_or_code(bench):
    names = ["-rf", "a b;touch x", "$(touch x)'\"", "{output}1", "é%s"]
    files = [clip(f"odd/{name}.wav", 100 + level) for level, name in enumerate(names)]
    design = pd.read_csv(bench.design)[: len(names)].assign(filename=[f.name for f in files])
    design.to_csv(bench.design)
    for command in ("cp {input} {output}", "dd if={input} of={output}"):
        assert run(bench, command, "--audio-folder", "odd").code == 0
        assert made(bench) == contents(Path("odd"))
    assert not Path("x").exists()


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (f"{COPY}; seq 100000 >&2; echo no GPU >&2; exit 3", ["exit status 3", "no GPU"]),
        ("echo on stdout; exit 1", ["exit status 1", "on stdout"]),
        (f"{COPY}; kill -9 $$", ["signal 9"]),
        ("echo skipped >&2; exit", ["no such file", "skipped"]),
        ('head -c 99 "$1" > "$2"; exit', ["cut short"]),
        (': > "$2"; exit', ["zero bytes"]),
        ("echo loading; sleep 60", ["stopped after", "loading"]),
    ],
)
def test_a_failure_is_described_leaves_no_output_and_is_tried_again(
    bench, monkeypatch, action, words
):
    script(f'case "$BREAK$1" in yes*bean_*) {action};; esac', COPY)
    monkeypatch.setenv("BREAK", "yes")
    said = run(bench, COMMAND, "--timeout", 2).err
    failure = said.partition("failed on 1 of 24")[2]
    assert all(word in failure for word in ["bean_", *words]), said
    assert len(failure) < 330
    assert made(bench) == {}
    monkeypatch.delenv("BREAK")
    assert n_kept(through(bench, COMMAND, "--reuse-audio")) == 23
    assert made(bench) == contents(bench.audio)


def test_jobs_run_at_once(bench):
    script('until [ "$(wc -l < calls)" -ge 4 ]; do sleep 0.02; done', COPY)
    through(bench, COMMAND, "--jobs", 4, "--timeout", 30)
    assert made(bench) == contents(bench.audio)


def test_a_program_may_write_a_file_that_its_line_names(bench):
    Path("times.txt").touch()
    script(COPY, 'date >> "$3"')
    assert run(bench, f"{COMMAND} times.txt").code == 0


def test_the_folder_never_mixes_two_systems(bench):
    through(bench, "cp {input} {output}")
    script('case "$1" in *peen_*) cp "$1" "$2";; esac')
    through(bench, COMMAND, "--missing", "chance")
    assert [name[:5] for name in made(bench)] == ["peen_"]


def test_a_rerun_deletes_nothing_of_the_users(bench):
    through(bench, "cp {input} {output}")
    folder = bench.results / "mine_audio"
    own, linked = clip(folder / "own.wav", 1), clip("elsewhere/precious.wav", 2)
    (folder / "link").symlink_to(linked.parent.absolute())
    assert through(bench, "cp {input} {output}")["coverage"]["ok"] == 24
    assert own.exists() and linked.exists() and (folder / "link").is_symlink()


@pytest.mark.parametrize("kind", ["edited", "link", "unrecorded"])
def test_a_file_of_the_users_under_one_of_our_names_is_not_replaced(bench, kind):
    if kind != "unrecorded":
        through(bench, "cp {input} {output}")
    theirs = clip(bench.results / "mine_audio" / bench.files[0].name, 7)
    if kind == "link":
        theirs.unlink()
        theirs.symlink_to(bench.files[0])
    before = theirs.read_bytes()
    script(COPY)
    outcome = run(bench)
    assert (outcome.code, theirs.name in outcome.err, theirs.read_bytes()) == (1, True, before)
    assert not Path("calls").exists()


@pytest.mark.parametrize(
    ("command", "line"),
    [
        (COMMAND, f'[ "$(wc -l < calls)" = 1 ] && {COPY}'),
        (COMMAND, "echo typo >&2; exit 2"),
        (ON_FOLDER, 'for f in "$1"/*; do : > "$2/${f##*/}"; done'),
        (ON_FOLDER, "exit 1"),
    ],
)
def test_a_program_that_fails_leaves_the_earlier_audio_and_result(bench, command, line):
    earlier = through(bench, "cp {input} {output}")
    script(line)
    failed = run(bench, command)
    assert (failed.code, "are the earlier ones" in failed.err) == (1, True)
    assert calls() < 24 or "wc" in line  # a hopeless command is stopped early
    assert made(bench) == contents(bench.audio)
    assert bench.table("estimates", "mine")["ASR_score"][0] == pytest.approx(earlier["score"])
    assert bench.dalt("compare", bench.results / "mine.db").code == 0
    assert n_kept(through(bench, "cp {input} {output}", "--reuse-audio")) == 24


@pytest.mark.parametrize("line", ['mv "$1" "$2"', f'{COPY}; : > "$1"', 'ln -s "$1" "$2"'])
def test_a_program_cannot_harm_its_inputs(bench, line):
    originals = contents(bench.audio)
    script(line)
    assert through(bench)["coverage"]["ok"] == 24
    assert contents(bench.audio) == made(bench) == originals


def test_outputs_that_are_their_inputs_are_named(bench):
    script(f'case "${{1##*/}}" in bean_*) {COPY};;', f'*) cp {bench.files[-1]} "$2";; esac')
    said = " ".join(through(bench)["notes"])
    assert "2 of 24 outputs are identical to their input, such as bean_" in said


def test_reusing_a_part_of_the_audio_keeps_the_rest(bench):
    script(COPY)
    through(bench)
    Path("few.txt").write_text(bench.files[0].name)
    assert n_kept(through(bench, COMMAND, "--reuse-audio", "--subset", "few.txt")) == 1
    assert (n_kept(through(bench, COMMAND, "--reuse-audio")), calls()) == (24, 24)


@pytest.mark.parametrize(
    ("first_id", "fetched"), [("749e81815a9f484bbc0754e7ef95e3c4", ["de"]), ("0" * 32, [])]
)
def test_only_the_corpus_that_a_table_lists_is_fetched(bench, monkeypatch, first_id, fetched):
    def ensure_corpus(language, progress):
        asked.append(language)
        return bench.audio / "test_design.csv"

    asked = []
    monkeypatch.setattr("dalt_eval.sources.corpus.ensure_corpus", ensure_corpus)
    bench.design.write_text(f"filename,target,alternative\nauf_{first_id}.wav,auf,aus")
    given = ["--design", bench.design, "--models", bench.model, "--name", "x"]
    said = bench.dalt("take-the-test", *given, "--command", "cp {input} {output}").err
    assert (asked, "--audio-folder" in said) == (fetched, not fetched)
    assert "dalt fetch" not in said


def test_a_stop_that_lands_on_another_thread_ends_the_program(bench, monkeypatch):
    def call(arguments, timeout, stop, on_slow):
        time.sleep(0.2)  # by now the main thread is waiting
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        was_stopped.append(stop.wait(timeout=10))
        raise program.CallFailed("stopped")

    was_stopped = []
    monkeypatch.setattr("dalt_eval.systems.command.call", call)
    assert (run(bench, "cp {input} {output}").code, was_stopped) == (143, [True])


def test_a_live_run_keeps_its_folder_to_itself(bench):
    with open_workspace(bench.results / "mine.db"):
        assert "Another run" in run(bench, "cp {input} {output}").err


def test_a_program_is_given_each_recordings_talker(bench):
    script('echo "$3 $(ls "$1" | wc -l)" >> seen', 'cp -rT "$1" "$2"')
    assert "speaker_id" in run(bench, COMMAND + " {talker}").err
    pd.read_csv(bench.design).assign(speaker_id=["anna", "ben b"] * 12).to_csv(bench.design)
    for command, expected in (
        (COMMAND, ["anna 1"] * 12 + ["ben b 1"] * 12),
        (ON_FOLDER, ["anna 12", "ben b 12"]),
    ):
        Path("seen").write_text("")
        assert through(bench, command + " {talker}")["coverage"]["ok"] == 24
        assert sorted(Path("seen").read_text().splitlines()) == expected


def test_braces_that_are_the_programs_own_reach_it(bench):
    script('echo "$3 $4" > seen', COPY)
    through(bench, COMMAND + " {{print}} '${HOME}'")
    assert Path("seen").read_text() == "{print} ${HOME}\n"


def test_a_windows_path_keeps_its_backslashes(monkeypatch):
    monkeypatch.setattr(program, "sys", type("Windows", (), {"platform": "win32"}))
    line = rf'"{sys.executable}" C:\tools\anon.py "D:\my voices\a.pt" {{input}} {{output}}'
    assert program.Program.parse(line).words[1:3] == (r"C:\tools\anon.py", r"D:\my voices\a.pt")


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("cp {input} {output} {bit-rate}", "Nothing fills {bit-rate}"),
        ("", "lacks {input} and {output}"),
        ("cp {input} {output} {rate}", "Nothing fills {rate}"),
        ("cp {text} {output} {talker}", "has no {talker}"),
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
def test_a_faulty_command_line_is_refused(bench, template, cause):
    outcome = run(bench, template)
    assert (outcome.code, cause in outcome.err) == (1, True), outcome.err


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
    (stays,) = bench.results.glob("mine_audio/.dalt-command/drafts/output*")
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


@pytest.mark.parametrize(
    ("options", "text", "scored"),
    [
        ([], "Please select the word bean.", "please select the word bean"),
        (["--carrier", ""], "bean", "bean"),
        (["--language", "de"], "bean", "bean"),
    ],
)
def test_by_default_a_synthesizer_says_an_english_sentence(bench, fake, options, text, scored):
    script(f'cp {bench.files[0]} "$2"')
    command = ["--name", "tts", "--command", "sh anonymize.sh {text} {output}"]
    given = ["--models", bench.model, "--design", bench.design, *options]
    assert bench.dalt("take-the-test", *command, *given).code == 0
    assert text in Path("calls").read_text().splitlines()
    assert scored in fake.batches[0][0].texts
    assert Path("data/take_the_test/tts_audio/bean.wav").exists()
    assert bench.dalt("take-the-test", "--name", "tts", *given, "--skip-asr").code == 0


def test_a_slow_call_is_named_with_its_last_output(bench, monkeypatch):
    monkeypatch.setattr(program, "SLOW_SECONDS", 0.05)
    script(COPY, 'case "$1" in *bean_*) echo warming up; sleep 1;; esac')
    said = bench.take("--name", "mine", "--command", COMMAND).err
    assert "still on bean_" in said
    assert "warming up" in said


@pytest.mark.parametrize("how", [15, 9])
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
    assert bench.dalt("compare", bench.results / "mine.db").code == 0  # the earlier result stands
    assert "Kept 4 recordings" in " ".join(through(bench, COMMAND, "--reuse-audio")["notes"])
