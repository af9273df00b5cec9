"""What is kept, what is reused, and what survives a failure."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from dalt_backends import checkpoint
from dalt_backends.errors import BackendError
from dalt_eval.answers.decision import Answer
from dalt_eval.answers.store import FORMAT_VERSION, open_store
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.resources import DEMO_DESIGN
from dalt_eval.trials import clips
from simulators.stand_ins import noise, write_clip, write_empty_model


def effort(result):
    return result["effort"]["n_new"], result["effort"]["n_reused"]


def fail_after(fake, n_batches, error):
    done = len(fake.batches)

    def before_batch(requests):
        if len(fake.batches) >= done + n_batches:
            fake.before_batch = lambda requests: None
            raise error

    fake.before_batch = before_batch


def test_a_rerun_loads_no_model_and_says_what_it_reused(bench, fake):
    first = bench.json()
    second = bench.take("--metric", "soft_voting")
    assert effort(first) == (24, 0)
    assert "reused 24 stored answers, computed 0" in second.err
    assert len(fake.loads) == 1


def test_changed_audio_is_answered_again_and_renamed_audio_is_not(bench):
    bench.take()
    write_clip(bench.files[0], noise(99, 7_000))
    bench.files[1].rename(bench.audio / f"anon_{bench.files[1].name}")
    assert effort(bench.json()) == (1, 23)
    resumed = bench.table("answers")
    bench.take("--overwrite")
    assert resumed.equals(bench.table("answers"))


@pytest.mark.parametrize(
    "option",
    [
        ["--scoring", "posterior"],
        ["--scoring", "acoustic"],
        ["--language", "de"],
        ["--carrier", "say"],
        ["--level", "keep"],
        ["--level", "-20"],
        ["--dtype", "bfloat16"],
        ["--fast"],
        ["--overwrite"],
    ],
)
def test_whatever_can_change_an_answer_is_in_its_key(bench, option):
    bench.take("--dtype", "float32")
    dtype = [] if "--dtype" in option else ["--dtype", "float32"]
    assert effort(bench.json(*dtype, *option)) == (24, 0)
    assert effort(bench.json("--dtype", "float32")) == (0, 24)


def test_a_local_models_content_and_the_candidates_are_in_the_key(bench):
    bench.take()
    bench.design.write_text(bench.design.read_text().replace("bean,peen", "bean,teen"))
    assert effort(bench.json()) == (1, 23)
    write_empty_model(bench.model, b"WEIGHTS")
    assert effort(bench.json()) == (24, 0)


def test_an_interrupted_model_is_not_finished(bench, fake):
    fail_after(fake, 2, KeyboardInterrupt())
    assert bench.take("--batch-size", 5).code == 130
    assert "14 answers of 24 to go" in bench.take("--skip-asr").err
    assert not list(bench.results.glob("*.csv"))
    resumed = bench.json()
    assert effort(resumed) == (14, 10)
    assert resumed["estimates"] == bench.json("--overwrite")["estimates"]


@pytest.mark.parametrize("is_new_audio", [False, True])
def test_once_a_run_starts_nothing_passes_for_its_result(bench, fake, is_new_audio):
    old, first = bench.json(), bench.files[0].read_bytes()
    if is_new_audio:
        write_clip(bench.files[0], noise(99))
    fail_after(fake, 0, BackendError("broken"))
    assert bench.take("--overwrite").code == 1
    assert_no_result(bench)
    bench.files[0].write_bytes(first)  # nothing was lost
    assert (bench.json()["estimates"], fake.n_heard) == (old["estimates"], 24)
    assert not list(bench.results.glob("*.outdated"))


def test_new_audio_that_is_refused_leaves_no_old_result(bench):
    bench.take()
    bench.files[0].unlink()
    assert "now has no result" in bench.take().err
    assert_no_result(bench)


def test_a_refused_rerun_on_the_same_audio_leaves_the_result(bench):
    bench.files[0].unlink()
    old = bench.json("--missing", "chance")
    assert bench.take().code == 1
    assert bench.json("--skip-asr")["estimates"] == old["estimates"]


def assert_no_result(bench):
    assert bench.take("--skip-asr").code == 1
    assert bench.dalt("compare", bench.results / "system.db").code == 1
    assert not list(bench.results.glob("*.csv"))


@pytest.mark.parametrize(
    "slip",
    [["--models", "no model"], ["--design", DEMO_DESIGN], ["--device", "cuda:9", "--overwrite"]],
)
def test_a_mistyped_command_leaves_the_result(bench, slip):
    old = bench.json()
    assert bench.take(*slip).code == 1
    assert bench.json("--skip-asr")["estimates"] == old["estimates"]


def test_skip_asr_refuses_a_folder_that_was_not_tested(bench, tmp_path):
    bench.take("--name", "mine")
    other = shutil.copytree(bench.audio, tmp_path / "other")
    assert (
        f"not of {other}" in bench.take("--skip-asr", "--name", "mine", "--audio-folder", other).err
    )


def test_skip_asr_needs_no_audio_weights_or_torch(bench):
    bench.take()
    expected = bench.table("estimates")
    for folder in (bench.audio, bench.model):
        shutil.rmtree(folder)
    (bench.results / "system_estimates.csv").unlink()
    code = "import sys; sys.modules['torch'] = None; import dalt_eval.__main__"
    options = ["take-the-test", "--skip-asr", "--name", "system", "--output-folder", bench.results]
    subprocess.run([sys.executable, "-c", code, *options], check=True, capture_output=True)
    assert bench.table("estimates").equals(expected)


def test_skip_asr_reports_the_latest_run_that_fits_the_options(bench, tmp_path):
    other = write_empty_model(tmp_path / "other", b"other")
    variants = [["--scoring", "posterior"], ["--fast"], ["--no-fast", "--models", other]]
    expected = [bench.json(*options) for options in variants]
    for options, result in zip(variants, expected, strict=True):
        stored = bench.json("--skip-asr", *options)
        assert (stored["signature"], stored["score"]) == (result["signature"], result["score"])
    assert "no run with those settings" in bench.take("--skip-asr", "--level", "keep").err
    assert (
        "no such answers of openai/whisper-tiny"
        in bench.take("--skip-asr", "--models", "small").err
    )
    bench.design.write_text(bench.design.read_text().replace("bean,peen", "bean,teen"))
    assert "other trials" in bench.take("--skip-asr").err


def test_skip_asr_does_not_go_back_to_a_trial_run(bench, tmp_path):
    bench.take()
    latest = bench.json("--fast", "--models", write_empty_model(tmp_path / "other", b"other"))
    options = ["--skip-asr", "--name", "system", "--output-folder", bench.results]
    assert latest["signature"] in bench.dalt("take-the-test", *options).out


def test_a_rerun_keeps_the_dtype_of_the_latest_answers(bench):
    for dtype in ("float32", "bfloat16", "float32"):
        bench.take("--dtype", dtype)
        assert bench.json()["models"][0]["dtype"] == dtype


def test_a_disk_without_locks_is_refused_at_once(bench, monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    assert "has file locks" in bench.take().err


def test_a_second_run_on_the_same_store_is_refused(bench):
    with open_workspace(bench.results / "system.db"):
        assert "Another run is writing" in bench.take().err
    assert bench.take().code == 0


def newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE theirs (x)")


def garbled_plan(path):
    path.write_bytes(path.read_bytes().replace(b'"settings"', b'"setting\0"'))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "newer dalt-eval"),
        (foreign, "another program's"),
        (garbled_plan, "damaged"),
        (lambda path: path.write_text("a letter" * 99), "no store"),
        (lambda path: path.write_bytes(path.read_bytes()[:9_000]), "damaged"),
    ],
)
def test_a_file_that_is_no_sound_store_is_left_untouched(bench, spoil, message):
    bench.take()
    spoil(path := bench.results / "system.db")
    before = path.read_bytes()
    for options in ([], ["--skip-asr"], ["--overwrite"]):
        outcome = bench.take(*options)
        assert outcome.code == 1
        assert message in outcome.err
    assert path.read_bytes() == before


def test_the_store_has_a_version_and_no_write_ahead_log(bench):
    bench.take()
    with closing(sqlite3.connect(bench.results / "system.db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (3,)
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


answers = st.builds(Answer, st.integers(-1, 1), st.floats(0, 1e300))


@given(st.lists(st.dictionaries(st.binary(max_size=1), answers, max_size=4), max_size=4))
def test_the_store_behaves_as_a_dictionary(batches):
    with open_workspace(None) as workspace:
        workspace.begin()
        for batch in batches:
            workspace.save("a'\"%;", batch)
        expected = {key: answer for batch in batches for key, answer in batch.items()}
        with open_store(workspace.path) as store:
            assert store.answers() == workspace.answers == expected


def test_a_model_that_cannot_be_had_leaves_no_store_and_costs_no_result(bench, monkeypatch):
    assert bench.take("--models", "no model").code == 1
    assert not (bench.results / "system.db").exists()

    def refuse(checkpoint):
        raise BackendError("The download failed.")

    locate = checkpoint.locate
    old = bench.json()
    monkeypatch.setattr(checkpoint, "locate", lambda *a: replace(locate(*a), pending={"x": 1}))
    monkeypatch.setattr(checkpoint, "cache_folder", lambda: bench.results)
    monkeypatch.setattr("dalt_eval.asr.running.download", refuse)
    for name in ("system", "new"):
        assert "download failed" in bench.take("--scoring", "posterior", "--name", name).err
    assert bench.json("--skip-asr")["signature"] == old["signature"]
    assert not (bench.results / "new.db").exists()


def test_a_rerun_decodes_only_files_whose_bytes_changed(bench, monkeypatch):
    monkeypatch.setattr("dalt_eval.trials.clips.likely_mistakes", lambda *arguments: ())
    expected, decoded, decode = bench.json(), [], clips.decode
    monkeypatch.setattr(clips, "decode", lambda path, *a: decoded.append(path) or decode(path, *a))
    assert (bench.json()["estimates"], decoded) == (expected["estimates"], [])

    path = bench.files[0]  # the same name, size and date
    before = path.stat()
    write_clip(path, soundfile.read(path)[0][::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (effort(bench.json()), decoded) == ((1, 23), [path])


def test_clips_that_do_not_fit_in_memory_are_read_again(bench, fake, monkeypatch):
    bench.take("--name", "held")
    monkeypatch.setattr(clips, "MAX_HELD_BYTES", 0)
    bench.take()
    assert bench.table("answers")["log_odds"].equals(bench.table("answers", "held")["log_odds"])
    shortest = min(bench.files, key=lambda path: path.stat().st_size)

    def change_the_last_clip(requests):
        write_clip(shortest, noise(99))
        fake.before_batch = lambda requests: None

    fake.before_batch = change_the_last_clip
    assert "changed during the run" in bench.take("--overwrite").err
