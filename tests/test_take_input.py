"""What `take-the-test` makes of good and bad input."""

import json
import shutil

import numpy as np
import pytest

from simulators.stand_ins import noise, write_clip, write_corpus


def test_the_default_design_on_1140_files_gives_1152_trials(bench, fake, tmp_path):
    files = write_corpus(tmp_path / "corpus", "deep/er/anon_{word}_{id}.wav")
    command = ["take-the-test", "--audio-folder", "corpus", "--models", bench.model, "--json"]
    result = json.loads(bench.dalt(*command).out)
    assert [row["n_trials"] for row in result["estimates"]] == [1_152] + [576] * 2 + [192] * 6
    assert fake.n_heard == 1_140
    assert (tmp_path / "data/take_the_test/corpus_estimates.csv").exists()

    files[0].unlink()
    stopped = bench.dalt(*command)
    assert stopped.code == 1
    assert "back (recording 6 of 6)" in stopped.err


def test_all_problems_are_reported_together_before_a_model_loads(bench, fake, tmp_path):
    gone, garbage, long, nan, double = bench.files[:5]
    gone.unlink()
    garbage.write_text("not audio")
    write_clip(long, noise(0, 16_000 * 31))
    write_clip(nan, np.array([0, np.nan]), subtype="FLOAT")
    shutil.copy(double, double.with_name(f"copy_{double.name}"))
    (tmp_path / "bert").mkdir()
    (tmp_path / "bert/config.json").write_text('{"model_type": "bert"}')
    outcome = bench.take("--models", "bert")
    assert outcome.code == 1
    for name in (gone.name, garbage.name, long.name, nan.name, f"copy_{double.name}", "'bert'"):
        assert name in outcome.err
    assert fake.loads == []


def test_a_failing_system_never_scores_better_in_silence(bench):
    bench.take()
    answers = bench.table("answers")
    wrong = answers.loc[answers["is_correct"] == 0, "file_path"].tolist()
    n_right = 24 - len(wrong)
    for path in wrong[1:]:
        (bench.audio / path).unlink()
    (bench.audio / wrong[0]).write_bytes(b"")
    assert bench.take().code == 1

    chance, skip = bench.json("--missing", "CHANCE"), bench.json("--missing", "skip")
    assert (chance["score"], chance["estimates"][0]["n_trials"]) == (n_right / 24, 24)
    assert (skip["score"], skip["estimates"][0]["n_trials"]) == (1, n_right)
    assert f"missing:{len(wrong)}-skip" in skip["signature"]
    assert f"{n_right} of 24 trials heard" in bench.take("--missing", "skip").out


def test_empty_and_silent_clips_count_as_chance_by_default(bench, fake):
    write_clip(bench.files[0], np.zeros(0))
    write_clip(bench.files[1], np.zeros(8_000))
    result = bench.json()
    assert result["coverage"] == {
        "trials": 24,
        "ok": 22,
        "silent": 2,
        "missing": 0,
        "unreadable": 0,
    }
    answers = bench.table("answers")
    assert result["score"] == pytest.approx(2 * answers["is_correct"].mean() - 1)
    assert (answers["vote"] == 0).sum() == 2 == 24 - fake.n_heard


def test_a_folder_with_none_of_the_recordings_gets_no_score(bench):
    shutil.rmtree(bench.audio)
    write_clip(bench.audio / "other.wav", noise(0))
    assert "`--design words`" in bench.take("--missing", "chance").err


def test_narrow_band_audio_and_stray_files_are_pointed_out(bench):
    write_clip(bench.files[0], noise(0), 8_000)
    write_clip(bench.audio / "stray.wav", noise(1))
    out = bench.take().out
    assert "1 recording came at under 16 kHz (down to 8,000 Hz)" in out
    assert "Ignored 1 file" in out


def test_a_subset_says_so_and_still_misses_its_own_files(bench, tmp_path):
    (tmp_path / "part.txt").write_text("\n".join(f"lrac_{path.name}" for path in bench.files[:5]))
    bench.files[-1].unlink()
    result = bench.json("--subset", "part.txt")
    assert "trials:5-of-24" in result["signature"]
    assert any("subset: 5 of" in note for note in result["notes"])
    bench.files[0].unlink()
    assert "Missing recordings (1)" in bench.take("--subset", "part.txt").err
    (tmp_path / "part.txt").write_text(f"{bench.files[0].name}\nmistyped.wav\n")
    assert "mistyped.wav" in bench.take("--subset", "part.txt").err


def test_a_subset_tells_namesakes_apart_by_folder(bench, tmp_path):
    write_corpus(tmp_path / "tts", "v{take}/{word}.wav", per_word=2)
    (tmp_path / "part.txt").write_text("v1/bean.wav\nv1/peen.wav\n")
    bench.take("--audio-folder", "tts", "--design", "words", "--subset", "part.txt")
    paths = bench.table("answers", "tts")["file_path"]
    assert paths.tolist() == [str(tmp_path / f"tts/v1/{word}.wav") for word in ("bean", "peen")]


@pytest.mark.parametrize(
    "name", ["my system", "é 'q' \"x\"", "100%?#", "v1.2..3", "[bold]", "=1+1"]
)
def test_a_name_is_used_as_typed(bench, name):
    assert f"{name}: HARD_VOTING" in bench.take("--name", name).out
    assert bench.json("--name", name, "--skip-asr")["system"] == name
    assert set(bench.table("estimates", name)["system"]) == {name.replace("=", "'=")}
    assert len([path for path in bench.results.iterdir() if path.name.startswith(name)]) == 3


@pytest.mark.parametrize("name", ["../up", "a/b", "a\\b", "..", "", "a\nb", "x" * 300])
def test_a_name_that_is_no_file_name_is_refused(bench, name):
    assert bench.take("--name", name).code == 1
    assert not bench.results.exists()


def test_a_default_name_does_not_take_over_another_folders_results(bench, tmp_path):
    bench.take()
    other = shutil.copytree(bench.audio, tmp_path / "other/system")
    for options in ([], ["--skip-asr"]):
        assert "already holds the results" in bench.take("--audio-folder", other, *options).err
    assert bench.take("--audio-folder", other, "--name", "system").code == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--level", "loud"], "--level takes dBFS"),
        (["--level", "26"], "not between"),
        (["--level", "nan"], "not between"),
        (["--carrier", "say {target} now"], "placeholder"),
        (["--language", "klingon"], "not a language"),
        (["--models", "no such thing"], "not a folder"),
        (["--device", "cuda:9"], "cannot be used"),
        (["--skip-asr", "--overwrite"], "does not go with"),
        (["--mapping", "absent.json"], "absent.json"),
        (["--design", "absent.csv"], "absent.csv"),
        (["--audio-folder", "absent"], "does not exist"),
    ],
)
def test_bad_options_get_a_message(bench, options, message):
    outcome = bench.take(*options)
    assert outcome.code == 1
    assert message in outcome.err


def test_a_model_that_lacks_the_language_is_refused_by_name(bench):
    (bench.model / "generation_config.json").write_text('{"is_multilingual": false}')
    assert f"{bench.model} does not know the language 'de'" in bench.take("--language", "de").err


def test_a_commands_failures_follow_missing(bench, tmp_path):
    script = tmp_path / "copy.sh"
    script.write_text('case "$1" in *bean_*) echo broken >&2; exit 3;; esac; cp "$1" "$2"')
    options = ["--name", "mine", "--command", f"sh {script} {{input}} {{output}}"]
    stopped = bench.take(*options)
    assert stopped.code == 1
    assert "exit status 3" in stopped.err
    assert "broken" in stopped.err
    assert bench.json(*options, "--missing", "chance")["coverage"]["missing"] == 1
    for _ in range(2):  # its own output is not taken for input
        assert bench.json(*options, "--missing", "skip", "--output-folder", bench.audio / "out")


def test_a_name_that_is_no_unicode_is_refused_on_entry(bench):
    assert "not valid Unicode" in bench.take("--output-folder", "caf\udce9").err
    shutil.copy(bench.files[0], bench.audio / "caf\udce9.wav")
    assert "not valid Unicode" in bench.take().err
