"""A report holds original voices only if they are certainly public, or were asked for."""

import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from dalt_eval.answers.plan import Condition
from dalt_eval.base.audio import read_audio
from dalt_eval.report.comparison import compare
from dalt_eval.report.page import write_report
from dalt_eval.report.worst_trials import worst_trials
from dalt_eval.resources import RHYME_AUDIO
from simulators.stores import dalt_trials, simulate, with_audio

TRIALS = dalt_trials()[:12]
BUNDLED = sorted(RHYME_AUDIO.glob("*.flac"))[: len(TRIALS)]


def from_files(paths):
    digests = [read_audio(path, level_dbfs=None, max_seconds=30).digest for path in paths]
    return TRIALS.assign(file_path=[str(path) for path in paths], audio_digest=digests)


def played(**systems):
    """The systems whose audio a report would hold. Each is worse than the one before it."""
    runs = []
    for index, (name, (trials, plan)) in enumerate(systems.items()):
        run = simulate(name, 1 - 3 * index, trials=trials).run
        runs.append(replace(run, plan=replace(run.plan, **plan)))
    worst = worst_trials(compare(runs), 3, audio=True)
    versions = [one for trials in worst.values() for trial in trials for one in trial.versions]
    assert {one.system for one in versions} == set(systems)
    assert not any(one.why_unplayable for one in versions)
    return {one.system for one in versions if one.wav}


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    return with_audio(TRIALS, tmp_path_factory.mktemp("private"), seconds=0.1)


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return with_audio(TRIALS, tmp_path_factory.mktemp("output"), seconds=0.2)


def test_private_originals_are_left_out_alone_or_as_the_baseline(private, output):
    assert played(clean=(private, {})) == set()
    assert played(clean=(private, {}), anon=(output, {})) == {"anon"}


def test_they_are_left_out_in_any_place_where_they_are_known(private, output):
    made = output.assign(input_path=private["file_path"])
    assert played(clean=(private, {}), unchanged=(private, {})) == set()
    assert played(anon=(made, {"command": "anonymize"}), clean=(private, {})) == set()
    noise = {"condition": Condition(noise="white")}
    assert played(clean=(private, {}), noisy=(made, noise)) == set()


def test_the_bundled_recordings_are_public_wherever_they_lie(output, tmp_path):
    copies = [Path(shutil.copy(path, tmp_path)) for path in BUNDLED]
    for paths in (BUNDLED, copies):
        assert played(clean=(from_files(paths), {}), anon=(output, {})) == {"clean", "anon"}


def test_a_public_name_does_not_make_a_recording_public(private, tmp_path):
    pairs = zip(private["file_path"], BUNDLED, strict=True)
    renamed = [Path(shutil.copy(own, tmp_path / public.name)) for own, public in pairs]
    assert played(clean=(from_files(renamed), {})) == set()


def test_what_was_made_from_public_recordings_is_public(output):
    made = output.assign(input_path=[str(path) for path in BUNDLED])
    assert played(anon=(made, {"command": "anonymize"})) == {"anon"}


def test_the_fetched_corpus_is_public(private, monkeypatch):
    fetched = set(private["file_path"].map(Path))
    monkeypatch.setattr("dalt_eval.report.originals.is_corpus_file", lambda path: path in fetched)
    assert played(clean=(private, {})) == {"clean"}


def test_the_command_says_whose_voices_the_page_holds(dalt, private, output):
    simulate("clean", 3, trials=private).save(Path("clean.db"))
    simulate("anon", -3, trials=output).save(Path("anon.db"))
    warning = "This page holds original voices"
    printed = dalt("report", "clean.db", "anon.db", "--worst", 1).out
    assert "leaves out recordings of clean" in printed and "with 1 recording of anon)" in printed
    page = Path("report.html").read_text(encoding="utf-8")
    assert page.count("<audio") == 1 and warning not in page
    printed = dalt("report", "clean.db", "anon.db", "--worst", 1, "--originals").out
    assert "leaves out" not in printed and "with 2 recordings of anon, clean)" in printed
    assert warning in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.extended
def test_real_runs_record_what_the_rule_needs(bench):
    """A private folder, as it is, in noise, and through a command that changes it."""
    halve = (
        "import soundfile as f, sys; x, r = f.read(sys.argv[1]); f.write(sys.argv[2], x[::2], r)"
    )
    command = shlex.join([sys.executable, "-c", halve, "{input}", "{output}"])
    assert bench.take("--name", "clean").code == 0
    assert bench.take("--name", "mine", "--command", command).code == 0
    assert bench.take("--name", "plain", "--noise", "white", "--snr", "6").code == 0
    stores = {name: bench.results / f"{name}.db" for name in ("clean", "mine", "plain-6dB")}
    assert write_report(list(stores.values()), "a.html").played == ("mine",)
    assert write_report([stores["mine"], stores["clean"]], "b.html").withheld == ("clean", "mine")
