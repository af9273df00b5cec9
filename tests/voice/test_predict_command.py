"""`dalt voice train` and `predict` on synthetic voices, and the shipped model on real ones."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import soundfile
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from scipy import signal, stats

from dalt_eval.base.choices import Dtype
from dalt_eval.base.errors import DaltError
from dalt_eval.voice import model_file
from dalt_eval.voice.comparison import cohort_summary
from dalt_eval.voice.model import dataset, measuring
from dalt_eval.voice.model.copies import altered
from dalt_eval.voice.model.dataset import load_rated_voices, with_copies
from dalt_eval.voice.model.measuring import Measuring, measure_voices
from dalt_eval.voice.model.task_audio import LOG_OFFSET, TaskAudio
from dalt_eval.voice.model_file import SHIPPED_MODEL, read_model, write_model
from dalt_eval.voice.prediction import change, predict
from dalt_eval.voice.ratings import read_ratings
from dalt_eval.voice.recordings.visits import find_visits
from dalt_eval.voice.scales import SCALES
from dalt_eval.voice.training import train_model
from simulators.ratings import write
from simulators.voices import RATE, synthetic_voice, write_corpus, write_segments
from simulators.vowels import noise, vowel

ACOUSTIC = Measuring(acoustic_only=True)
DECLARED = ["--acoustic-only", "--segments", "parts.csv"]


@pytest.fixture(scope="module", autouse=True)
def few_copies():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "COPIES", (0, measuring.HALF))
        yield


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), n=22)


@pytest.fixture(scope="module")
def settings(corpus):
    return Measuring(acoustic_only=True, cache=corpus / "cache", jobs=1)


@pytest.fixture(scope="module")
def model(corpus, settings):
    ratings = read_ratings([corpus / "ratings.csv"])
    data = load_rated_voices(
        find_visits([corpus / "audio"], segments=corpus / "segments.csv"), ratings, settings
    )
    return train_model(with_copies(data, settings)).model


def save(path, samples, rate=RATE):
    soundfile.write(path, samples, rate)
    return path


def declared(folder, *audio):
    return write_segments(folder / "parts.csv", *audio)


def measured(file, settings, rows):
    segments = write(file.parent, f"file,task,start,end\n{rows}", "parts.csv")
    return measure_voices(find_visits([file], segments=segments), settings)


def test_train_then_predict(dalt, corpus, settings, model, tmp_path):
    train = ["voice", "train", "--audio", corpus / "audio", "--ratings", corpus / "ratings.csv"]
    train += [
        "--segments",
        corpus / "segments.csv",
        "--acoustic-only",
        "--cache",
        settings.cache,
        "--jobs",
        1,
        "--output",
        "mine.safetensors",
    ]
    assert "Mean absolute error on your ratings" in dalt(*train).out
    assert "pass --overwrite" in dalt(*train).err
    files = [
        save(tmp_path / "mild [red].wav", synthetic_voice(20, 100)),
        save(tmp_path / "vowel.wav", synthetic_voice(80, 101, has_speech=False)),
        save(tmp_path / "speech.wav", synthetic_voice(50, 102, has_vowel=False)),
    ]
    parts = declared(tmp_path, *files)
    options = ["--model", "mine.safetensors", "--segments", parts, "--csv", "out.csv"]
    outcome = dalt("voice", "predict", *files, *options)
    table = pd.read_csv("out.csv")
    assert (outcome.code, outcome.out.count("research tool")) == (0, 1)
    assert list(table.columns[:3]) == ["file", "severity", "grbas_grade"]
    assert list(table["severity"]) == pytest.approx([20, 80, 50], abs=15)
    assert list(table["basis"]) == ["acoustic", "acoustic, vowels", "acoustic, sentences"]
    assert list(table["severity"]) == pytest.approx(
        list(predict(files, model, segments=parts).table["severity"])
    )


def test_what_cannot_be_rated_is_refused_by_name_and_the_rest_is_rated(dalt, tmp_path):
    voice = synthetic_voice(30)
    save(tmp_path / "good.wav", voice)
    save(tmp_path / "silent.wav", np.zeros(5 * RATE))
    save(tmp_path / "short.wav", voice[-RATE:])
    save(tmp_path / "empty.wav", voice[:0])
    save(tmp_path / "telephone.wav", voice[::2], RATE // 2)
    (tmp_path / "text.wav").write_text("no audio")
    (tmp_path / "csl.nsp").write_text("FORMDS16")
    (tmp_path / "good.nsp").write_text("FORMDS16")
    save(tmp_path / "undeclared.wav", voice)
    names = ["good", "silent", "short", "empty", "telephone"]
    write(tmp_path, "file,task\n" + "".join(f"{name},sentence\n" for name in names), "parts.csv")
    outcome = dalt("voice", "predict", ".", *DECLARED, "--csv", "out.csv")
    assert outcome.code == 1
    for line in ("silent.wav: silent", "short.wav: too short", "text.wav: not readable", "7 files"):
        assert line in outcome.err
    assert "csl.nsp: .nsp files cannot be read" in outcome.err
    assert "undeclared.wav: its parts are not marked" in outcome.err
    assert outcome.err.count("dalt voice segment") == 1
    assert "telephone.wav: sampled at only 8000 Hz" in outcome.err
    table = pd.read_csv("out.csv", index_col="file")
    assert list(table[list(SCALES)].dropna().index) == ["good.wav"]
    assert dalt("voice", "predict", "silent.wav", "--acoustic-only").code == 1


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (0.1 * np.sin(np.arange(3 * RATE) / 10), "not a voice"),
        (0.1 * signal.sawtooth(np.arange(3 * RATE) / 20) + 0.001 * noise(3 * RATE), "not a voice"),
        (vowel(550, jitter=0.003, hnr_db=25).samples, "its pitch is 550 Hz"),
    ],
)
def test_what_is_no_voice_that_the_model_knows_gets_no_rating(tmp_path, samples, reason):
    parts = write(tmp_path, "file,task\na,vowel\n")
    row = predict([save(tmp_path / "a.wav", samples)], None, ACOUSTIC, segments=parts).table.iloc[0]
    assert reason in row["warning"]
    assert np.isnan(row["severity"])


def test_a_declared_voice_is_rated_however_odd_but_not_in_loud_noise(tmp_path):
    voice = synthetic_voice(30)
    save(tmp_path / "noisy.wav", voice + 0.04 * noise(len(voice)))
    save(
        tmp_path / "odd.wav",
        0.1 * np.sin(np.cumsum(0.14 + 0.03 * np.sin(np.arange(8 * RATE) / 2_500))),
    )
    voice[RATE // 2 : 2 * RATE] = 0.1 * noise(3 * RATE // 2)
    save(tmp_path / "whispered_vowel.wav", voice)
    save(tmp_path / "without_voicing.wav", 0.1 * noise(3 * RATE))
    rows = [f"{name},a,0.5,2\n{name},sentence,2.5,6\n" for name in ("noisy", "whispered_vowel")]
    parts = write(
        tmp_path, f"file,task,start,end\nodd,sentence,,\nwithout_voicing,a,,\n{''.join(rows)}"
    )
    table = predict([tmp_path], None, ACOUSTIC, segments=parts).table
    assert list(table["severity"].notna()) == [False, True, True, True]
    for warning, expected in zip(
        table["warning"],
        ["too noisy", "far from", "vowel is aphonic", "vowel is aphonic"],
        strict=True,
    ):
        assert expected in warning


def test_the_files_of_a_visit_are_rated_as_one_recording(dalt, model, tmp_path):
    (tmp_path / "day 1").mkdir()
    save(tmp_path / "day 1/anna_b_vowel.wav", synthetic_voice(60, has_speech=False))
    save(tmp_path / "day 1/anna_b-speech.flac", synthetic_voice(60, has_vowel=False) / 9)
    whole = save(tmp_path / "whole.wav", synthetic_voice(60))
    expected = predict([whole], model, segments=declared(tmp_path, whole)).table["severity"][0]
    parts = write(tmp_path, "file,task\nanna_b_vowel,a\nanna_b-speech,sentence\n", "parts.csv")
    (row,) = predict(
        [tmp_path / "day 1"], model, visits="folder", segments=parts
    ).table.itertuples()
    assert (row.file, row.basis) == (str(tmp_path / "day 1"), "acoustic")
    assert row.severity == pytest.approx(expected, abs=3)
    (tmp_path / "day 1/more.wav").write_text("no audio")
    parts.write_text(parts.read_text() + "more,other\n")
    outcome = dalt("voice", "predict", "day 1", "--visits", "folder", *DECLARED)
    assert outcome.code == 1
    assert "more.wav: not readable" in outcome.err
    assert dalt("voice", "predict", "day 1", "--visits", "prefix").code == 2


def test_a_clinic_scores_and_adapts_the_shipped_model_on_visits(dalt, corpus, tmp_path):
    for file in (corpus / "audio").iterdir():
        (tmp_path / "visits" / file.stem).mkdir(parents=True)
        for name, part in zip("ab", np.split(soundfile.read(file)[0], [36_000]), strict=True):
            save(tmp_path / "visits" / file.stem / f"{name}.wav", part)
    declared(tmp_path, tmp_path / "visits")
    pd.read_csv(corpus / "ratings.csv").drop(columns="speaker").to_csv("r.csv", index=False)
    data = ["--audio", "visits", "--ratings", "r.csv", *DECLARED]
    assert "Add a `speaker` column" in dalt("voice", "train", *data, "--adapt").err
    data += ["--one-per-speaker"]
    assert "pass --visits" in dalt("voice", "train", *data, "--adapt").err
    data += ["--visits", "folder"]
    assert dalt("voice", "train", *data, "--adapt", "--output", "mine").code == 0
    assert "adapted to 22 recordings" in read_model(tmp_path / "mine").trained_on
    errors = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dalt_eval.voice.evaluation.saving.draw", lambda evaluation: [])
        for model in ("shipped", "mine"):
            assert dalt("voice", "evaluate", *data, "--model", model, "--csv", "out.csv").code == 0
            table = pd.read_csv("out.csv").set_index(["scale", "model", "metric"]).sort_index()
            errors.append(table.loc[("severity", "dalt acoustic", "MAE"), "value"].item())
    assert errors[1] < errors[0]


def test_a_change_is_told_from_noise(dalt, model, tmp_path):
    write_model(tmp_path / "model", model)
    before = save(tmp_path / "before.wav", synthetic_voice(85, 100))
    same = save(tmp_path / "same.wav", synthetic_voice(85, 163))
    after = save(tmp_path / "after.wav", synthetic_voice(15, 100, has_vowel=False))
    options = ["--model", "model", "--segments", "parts.csv", "--csv", "out.csv"]
    declared(tmp_path, before, after)
    outcome = dalt("voice", "change", before, after, *options)
    assert outcome.code == 0, outcome.err
    row = pd.read_csv("out.csv").iloc[0]
    assert list(row.index[:6]) == ["scale", "before", "after", "difference", "low", "high"]
    assert row["low"] < row["difference"] == pytest.approx(row["after"] - row["before"])
    assert (row["high"] < 0, row["basis"]) == (True, "acoustic, sentences")
    assert "better" in outcome.out
    declared(tmp_path, before, same)
    assert dalt("voice", "change", before, same, *options).out.count("cannot tell") == 2
    assert not pd.read_csv("out.csv")["exceeds_noise"].any()
    held = save(tmp_path / "vowel.wav", synthetic_voice(85, has_speech=False))
    with pytest.raises(DaltError, match="share no task"):
        change(held, after, model, segments=declared(tmp_path, held, after))
    silent = save(tmp_path / "silent.wav", np.zeros(RATE))
    with pytest.raises(DaltError, match=r"silent\.wav has no rating: silent"):
        change(silent, silent, model, segments=write(tmp_path, "file,task\nsilent,a\n"))


def test_a_cohort_is_paired_by_name(dalt, model, tmp_path):
    write_model(tmp_path / "model", model)
    severities = {"anna": (85, 15), "ben": (80, 25), "cleo": (50, 51), "Dan.2": (20, 80)}
    for visit, folder in enumerate([tmp_path / "pre", tmp_path / "post"]):
        (folder / "Dan.2").mkdir(parents=True)
        for name, both in severities.items():
            path = folder / "Dan.2/take.wav" if name == "Dan.2" else folder / f"{name}.wav"
            save(path, synthetic_voice(both[visit], 100))
    (tmp_path / "post/ben.wav").rename(tmp_path / "post/BEN.wav")
    (tmp_path / "post/cleo.wav").rename(tmp_path / "post/cleo .wav")
    for name in ("pre/eve.wav", "pre/fay.wav", "post/fay.wav"):
        save(tmp_path / name, synthetic_voice(50))
    declared(tmp_path, tmp_path / "pre", tmp_path / "post")
    command = ["voice", "change", "pre", "post", "--model", "model", "--segments", "parts.csv"]
    assert "pass --cohort" in dalt(*command, "--visits", "folder").err
    unmarked = dalt(*command[:4], "--cohort", "--acoustic-only").err
    assert (unmarked.count("not marked"), unmarked.count("dalt voice segment")) == (10, 1)
    assert "is a file" in dalt(*command[:3], "post/anna.wav", "--cohort").err

    outcome = dalt(*command, "--cohort", "--csv", "out.csv")
    assert (outcome.code, "eve: no recording of the same name in post" in outcome.err) == (1, True)
    assert "fay: both visits hold the same audio" in outcome.err
    table = pd.read_csv("out.csv")
    assert list(table.columns[:2]) == ["patient", "scale"]
    differences = table.pivot_table("difference", "patient", "scale").loc[list(severities)]
    assert list(differences["severity"]) == pytest.approx([-70, -55, 0, 60], abs=20)
    assert list(np.sign(differences["cpps_db"].drop("cleo"))) == [1, 1, -1]
    assert differences.loc["cleo", "cpps_db"] == pytest.approx(0, abs=0.5)
    means = pd.read_csv("out_summary.csv", index_col="scale").loc["severity"]
    test = stats.ttest_1samp(differences["severity"], 0)
    within_scale = np.clip(test.confidence_interval(), -100, 100)
    assert [means["low"], means["high"]] == pytest.approx(list(within_scale))
    assert means["effect_size"] == pytest.approx(test.statistic / 2)
    assert (means["n"], means["improved"], means["worsened"]) == (4, 0.5, 0.25)
    assert cohort_summary(table[table["patient"] == "anna"])["low"].isna().all()


def test_a_folder_of_recordings_is_one_visit_only_if_the_user_says_so(model, tmp_path):
    save(tmp_path / "vowel.wav", synthetic_voice(60, has_speech=False))
    save(tmp_path / "speech.wav", synthetic_voice(60, has_vowel=False))
    with pytest.raises(DaltError, match=r"2 recordings.*--cohort.*--visits folder"):
        change(tmp_path, tmp_path, model)
    parts = declared(tmp_path, tmp_path)
    table = change(tmp_path, tmp_path, model, visits="folder", segments=parts)
    assert list(table["difference"]) == [0, 0]
    assert "both visits hold the same audio" in table["warning"][0]


def test_folders_within_a_visit_are_not_joined_to_it(dalt, tmp_path):
    for name in ("anna.wav", "ben.wav", "cleo/a.wav", "cleo/old/a.wav", ".trash/dan.nsp"):
        (tmp_path / "pre" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pre" / name).touch()
    assert len(find_visits([tmp_path / "pre"])) == 4
    outcome = dalt("voice", "predict", "pre", "--visits", "folder")
    assert (outcome.code, "Give each visit a folder of its own" in outcome.err) == (1, True)
    assert "both pre/cleo and pre/cleo/old" in dalt("voice", "change", "pre", "pre", "--cohort").err


@given(st.integers(0, 1_000))
@hypothesis_settings(max_examples=15)
def test_an_altered_copy_is_repeatable_and_keeps_its_timing(number):
    voice = synthetic_voice(30, has_speech=False)
    copy = altered(voice, number)
    np.testing.assert_array_equal(copy, altered(voice, number))
    assert len(copy) == pytest.approx(len(voice), rel=0.125)
    middle = np.median(np.flatnonzero(np.abs(copy) > copy.std())) / len(copy)
    assert middle == pytest.approx(0.5, abs=0.08)


def test_the_default_rates_by_the_encoder_and_takes_no_descriptors(dalt, tmp_path, monkeypatch):
    """The stand-in hears the training mean, so that this needs no download."""
    predictor = read_model().predictors["encoder"]
    means = iter(np.split(np.exp(predictor.centre) - LOG_OFFSET, 2))
    stand_in = SimpleNamespace(activity=lambda *heard: next(means))
    monkeypatch.setattr(measuring, "load_embedder", lambda *_: stand_in)
    monkeypatch.setattr(TaskAudio, "descriptors", None)
    declared(tmp_path, save(tmp_path / "voice.wav", synthetic_voice(30)))
    assert (
        dalt("voice", "predict", "voice.wav", "--segments", "parts.csv", "--csv", "out.csv").code
        == 0
    )
    row = pd.read_csv("out.csv").iloc[0]
    assert (row["basis"], row["distance"]) == ("encoder", pytest.approx(0, abs=1e-3))
    assert row["severity_low"] < 20 < row["severity"] < 32 < row["severity_high"]


def test_the_acoustic_path_loads_no_torch(tmp_path):
    declared(tmp_path, save(tmp_path / "voice.wav", synthetic_voice(30)))
    script = (
        "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules));"
        "from dalt_eval.cli.main import dalt;"
        "dalt(['voice', 'predict', 'voice.wav', '--acoustic-only', '--segments', 'parts.csv'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.split()[-1]) == (0, "False")
    assert {path.name for path in tmp_path.iterdir()} == {"voice.wav", "parts.csv"}


def test_only_declared_parts_are_heard_and_their_pauses_are_cut(tmp_path):
    voice = np.pad(synthetic_voice(70), 3 * RATE)
    file = save(tmp_path / "anna.wav", voice / 40)
    rows = "anna,a,2,5.2\nanna,sentence,5.2,9.5\n"
    alone = measured(file, ACOUSTIC, rows)[0]
    assert list(alone.seconds[0]) == pytest.approx([1.5, 3.2], abs=0.15)
    voice /= 40
    voice[: 3 * RATE // 2] = vowel(200).samples  # a clinician, 32 dB louder
    beside = measured(save(file, voice), ACOUSTIC, rows)[0]
    assert list(beside.seconds[0]) == list(alone.seconds[0])
    assert beside.features == pytest.approx(alone.features, rel=1e-3, abs=1e-2, nan_ok=True)
    assert "from 500 to 1500 s" in measured(file, ACOUSTIC, "anna,vowel,500,1500\n")[1][0].reason


def test_the_cache_follows_content_and_mends_itself(tmp_path, monkeypatch):
    settings = Measuring(acoustic_only=True, cache=tmp_path / "cache")
    file = save(tmp_path / "a.wav", synthetic_voice(30))
    first = measured(file, settings, f"{file.stem},sentence,,")[0].features
    with monkeypatch.context() as patch:
        patch.setattr(TaskAudio, "descriptors", None)
        file = file.rename(tmp_path / "b.wav")
        np.testing.assert_array_equal(
            measured(file, settings, f"{file.stem},sentence,,")[0].features, first
        )
    (entry,) = settings.cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    np.testing.assert_array_equal(
        measured(file, settings, f"{file.stem},sentence,,")[0].features, first
    )
    save(file, synthetic_voice(90))
    assert not np.allclose(measured(file, settings, f"{file.stem},sentence,,")[0].features, first)


def test_copies_share_a_speaker_and_strays_are_listed(corpus, settings, model, tmp_path):
    (tmp_path / "copy.flac").write_bytes((corpus / "audio/v0003.flac").read_bytes())
    save(tmp_path / "quiet.wav", np.zeros(RATE))
    save(tmp_path / "stray.wav", np.zeros(RATE))
    extra = write(tmp_path, "file,rater,severity\ncopy,1,5\nquiet,1,5\nlost,1,5\n")
    ratings = read_ratings([corpus / "ratings.csv", extra])
    parts = (corpus / "segments.csv").read_text()
    copied = [line for line in parts.splitlines() if "v0003" in line]
    parts += "".join(f"copy,{line.partition(',')[2]}\n" for line in copied) + "quiet,a,,,\n"
    visits = find_visits([corpus / "audio", tmp_path], segments=write(tmp_path, parts, "p.csv"))
    data = load_rated_voices(visits, ratings, settings)
    speakers = pd.Series(data.speakers, data.ratings.recordings.index)
    assert list(speakers.index[speakers.duplicated(keep=False)]) == ["copy", "v0003"]
    for name in ("without audio (1): lost", "stray.wav", "quiet.wav: silent"):
        assert name in "\n".join(data.remarks)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"version": 3}, "newer dalt-eval"),
        ({"inputs": "0.0"}, "Train it again"),
        ({"scales": ["severity"]}, "wrong shapes"),
        ({"bases": ["encoder"]}, "damaged"),
    ],
)
def test_a_model_file_is_checked(model, tmp_path, fault, message):
    write_model(path := tmp_path / "model.safetensors", model)
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[model_file.FORMAT]) | fault
    arrays = safetensors.numpy.load(path.read_bytes())
    path.write_bytes(safetensors.numpy.save(arrays, {model_file.FORMAT: json.dumps(header)}))
    with pytest.raises(DaltError, match=message):
        read_model(path)


@pytest.mark.parametrize("kept_bytes", [0, 100, -100])
def test_a_cut_model_file_is_refused(tmp_path, kept_bytes):
    (tmp_path / "cut").write_bytes(SHIPPED_MODEL.read_bytes()[:kept_bytes])
    with pytest.raises(DaltError, match="damaged"):
        read_model(tmp_path / "cut")


def test_the_shipped_model_is_small_whole_and_credited():
    shipped = read_model()
    assert SHIPPED_MODEL.stat().st_size < 2_000_000
    assert (list(shipped.scales), shipped.uses_encoder) == (list(SCALES), True)
    assert "CC BY 4.0" in shipped.trained_on


def test_rate_gain_and_silence_leave_a_real_rating_alone(shared_data, tmp_path, real_encoder):
    folder = shared_data / "pvqd"
    samples, rate = soundfile.read(folder / "audio/NYU1015_ENSS.flac")
    padded = save(tmp_path / "padded.wav", np.pad(samples / 2, 5 * rate + 123), rate)
    files = [folder / "audio/NYU1015_ENSS.flac", folder / "originals/NYU1015_ENSS.wav", padded]
    for model in (read_model(), read_model().acoustic_only()):
        assert np.ptp(predict(files, model).table["severity"].to_numpy()) < 2.5


@pytest.mark.slow
def test_the_encoders_ratings_do_not_depend_on_the_number_type(shared_data, real_encoder):
    files = sorted((shared_data / "pvqd/originals").iterdir())
    one, other = (
        predict(files, read_model(), Measuring(dtype=dtype)).table
        for dtype in (Dtype.FLOAT32, Dtype.BFLOAT16)
    )
    assert list(one["basis"]) == ["encoder"] * 2
    assert list(one["severity"]) == pytest.approx(list(other["severity"]), abs=0.5)


@pytest.mark.slow
def test_evaluate_writes_its_tables_and_figures(dalt, tmp_path):
    write_corpus(tmp_path)
    options = ["--acoustic-only", "--segments", "segments.csv", "--shuffles", 1, "--splits", 2]
    options += ["--csv", "out.csv"]
    outcome = dalt("voice", "evaluate", "--audio", "audio", "--ratings", "ratings.csv", *options)
    assert outcome.code == 0
    assert "32 of 32 by the given segments" in outcome.out
    folder = tmp_path / "data/voice_evaluation"
    assert [len(list(folder.glob(f"*.{kind}"))) for kind in ("png", "pdf", "csv")] == [12, 12, 11]
    assert (folder / "regression.csv").read_text() == (tmp_path / "out.csv").read_text()


def test_a_small_cohorts_interval_stays_within_what_the_scale_allows():
    before, after = np.array([0.0, 3.0, 1.0]), np.array([3.0, 0.0, 1.5])
    changes = pd.DataFrame({"before": before, "after": after, "difference": after - before})
    summary = cohort_summary(changes.assign(scale="grbas_grade", smallest_change=0.5))
    assert summary.loc[0, ["low", "high"]].tolist() == [-3, 3]
