"""Random sequences of good, failing and killed runs, among files and links that are the user's."""

import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from dalt_eval.api import DaltError, load_run, take_the_test
from simulators.stand_ins import noise, write_clip, write_empty_model, write_system

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the anonymizers are shell scripts")

# The program's behaviour is in the file `mode`, and its "weights" choose the voice that it copies.
ONE_FILE = """read mode voice < mode
case "$mode" in
  fails) exit 1;;
  sometimes) case "${1##*/}" in [a-g]*) exit 1;; esac;;
  empty) : > "$2"; exit;;
esac
cp "voices/$voice/${1##*/}" "$2"; : > "$1"
"""
FOLDER = 'for f in "$1"/*.wav; do sh one.sh "$f" "$2/${f##*/}" || exit; done'
COMMANDS = [
    "sh one.sh {input} {output}",
    "sh all.sh {input_dir} {output_dir}",
    "sh typo {input} {output}",
]
MODES = ["good"] * 5 + ["fails", "sometimes", "empty"]
STEPS_OF_A_RUN = [(os, "replace"), (os, "rename"), (os, "unlink"), (shutil, "copyfile")]


class Killed(BaseException):
    """Once it is raised, every further change to a file fails too, as if the process had died."""


def kill_after(n_steps, patch):
    left = [n_steps]

    def counted(step):
        def run(*arguments, **options):
            left[0] -= 1
            if left[0] < 0:
                raise Killed
            return step(*arguments, **options)

        return run

    for module, name in STEPS_OF_A_RUN:
        patch.setattr(module, name, counted(getattr(module, name)))


def plant_foreign_file(chance, folder, ours):
    """Return a path of the user's that must keep its content, or None if there was no room."""
    kind = chance.choice(["file", "subfolder", "linked folder", "linked file", "our name"])
    outside = write_clip(Path(f"elsewhere/{chance.random()}/{chance.choice(ours)}"), noise(7))
    path = folder / f"{chance.random()}.wav"
    folder.mkdir(parents=True, exist_ok=True)
    if kind == "linked folder":
        (folder / outside.parent.name).symlink_to(outside.parent.absolute())
        return outside
    if kind == "linked file":
        path.symlink_to(outside.absolute())
        return path
    if kind == "subfolder":
        path = folder / str(chance.random()) / chance.choice(ours)
    if kind == "our name":
        path = folder / chance.choice(ours)
    return None if path.exists() else write_clip(path, noise(8))


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.extended) for seed in range(3, 12))]
)
def test_no_file_is_lost_and_every_score_is_true_of_its_audio(seed, fake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chance, results = random.Random(seed), Path("results")
    design, model = write_system(Path("clean"), n_pairs=3), write_empty_model(Path("model"))
    names = sorted(path.name for path in Path("clean").iterdir())
    for voice in range(3):
        for number, name in enumerate(names):
            write_clip(Path(f"voices/{voice}/{name}"), noise([voice, number, 1], 5_000))
    Path("one.sh").write_text(ONE_FILE)
    Path("all.sh").write_text(FOLDER)
    foreign = {path: path.read_bytes() for path in Path("clean").iterdir()}

    def run(command, **options):
        given = {"name": "mine", "design": design, "output_folder": results}
        return take_the_test("clean", model, command=command, **given, **options)

    def log_odds_of_the_audio():
        ours = [name for name in names if results / "mine_audio" / name not in foreign]
        shutil.rmtree("copy", ignore_errors=True)
        Path("copy").mkdir()
        for name in ours:
            if (results / "mine_audio" / name).exists():
                shutil.copy(results / "mine_audio" / name, "copy")
        answers = take_the_test("copy", model, design=design, missing="chance").run.answers
        return pytest.approx(answers["log_odds"].tolist())

    for _ in range(8):
        if chance.random() < 0.4 and (
            path := plant_foreign_file(chance, results / "mine_audio", names)
        ):
            foreign[path] = path.read_bytes()
        Path("mode").write_text(f"{chance.choice(MODES)} {chance.randrange(3)}\n")
        options = {
            "reuse_audio": chance.random() < 0.3,
            "missing": chance.choice(["stop", "chance"]),
        }
        with monkeypatch.context() as patch, suppress(DaltError, Killed):
            if chance.random() < 0.4:
                kill_after(chance.randrange(75), patch)
            result = run(chance.choices(COMMANDS, [3, 3, 1])[0], **options)
            patch.undo()
            assert result.run.answers["log_odds"].tolist() == log_odds_of_the_audio()

        assert {path: path.read_bytes() for path in foreign} == foreign
        if (results / "mine_answers.csv").exists():
            assert (
                pd.read_csv(results / "mine_answers.csv")["log_odds"].tolist()
                == log_odds_of_the_audio()
            )
        try:
            stored = load_run(results / "mine.db").answers["log_odds"].tolist()
        except DaltError:
            continue
        assert stored == log_odds_of_the_audio()

    # Whatever happened, a good run works once the user's files are out of its way.
    for path in foreign:
        if path.parent == results / "mine_audio" and path.name in names:
            path.unlink()
    Path("mode").write_text("good 0\n")
    assert run(COMMANDS[0]).estimates["n_heard"][0] == len(names)
