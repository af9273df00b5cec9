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
from scipy import signal

from dalt_eval.base.choices import Dtype
from dalt_eval.base.errors import DaltError
from dalt_eval.voice import model_file
from dalt_eval.voice.acoustics import analyse_frames
from dalt_eval.voice.acoustics.tasks import read_segments, spans_of, task_frames
from dalt_eval.voice.model import dataset, measuring, second_voice
from dalt_eval.voice.model.copies import SAME_SPEAKER, altered
from dalt_eval.voice.model.dataset import load_rated_voices, with_copies
from dalt_eval.voice.model.hearing import LOG_OFFSET, Hearing
from dalt_eval.voice.model.measuring import Measuring, Order, measure_voices
from dalt_eval.voice.model.visits import find_visits
from dalt_eval.voice.model_file import SHIPPED_MODEL, read_model, write_model
from dalt_eval.voice.prediction import change, predict
from dalt_eval.voice.ratings import read_ratings
from dalt_eval.voice.scales import SCALES
from dalt_eval.voice.training import train_model
from simulators.ratings import write
from simulators.voices import RATE, synthetic_voice, write_corpus
from simulators.vowels import noise, vowel

ACOUSTIC = Measuring(acoustic_only=True)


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
    data = load_rated_voices(find_visits([corpus / "audio"]), ratings, settings)
    return train_model(with_copies(data, settings)).model


def save(path, samples, rate=RATE):
    soundfile.write(path, samples, rate)
    return path


def measured(file, settings, segments=None):
    return measure_voices([*map(Order, find_visits([file], segments=segments))], settings)


def test_train_then_predict(dalt, corpus, settings, model, tmp_path):
    train = ["voice", "train", "--audio", corpus / "audio", "--ratings", corpus / "ratings.csv"]
    train += [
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
    outcome = dalt("voice", "predict", *files, "--model", "mine.safetensors", "--csv", "out.csv")
    table = pd.read_csv("out.csv")
    assert (outcome.code, outcome.out.count("research tool")) == (0, 1)
    assert list(table.columns[:3]) == ["file", "severity", "grbas_grade"]
    assert list(table["severity"]) == pytest.approx([20, 80, 50], abs=15)
    assert list(table["basis"]) == ["acoustic", "acoustic, vowels", "acoustic, sentences"]
    assert list(table["severity"]) == pytest.approx(list(predict(files, model).table["severity"]))


def test_what_cannot_be_rated_is_refused_by_name_and_the_rest_is_rated(dalt, tmp_path):
    voice = synthetic_voice(30)
    save(tmp_path / "good.wav", voice)
    save(tmp_path / "silent.wav", np.zeros(5 * RATE))
    save(tmp_path / "short.wav", voice[-RATE:])
    save(tmp_path / "empty.wav", voice[:0])
    save(tmp_path / "telephone.wav", voice[::2], RATE // 2)
    (tmp_path / "text.wav").write_text("no audio")
    outcome = dalt("voice", "predict", ".", "--acoustic-only", "--csv", "out.csv")
    assert outcome.code == 1
    for line in ("silent.wav: silent", "short.wav: too short", "text.wav: not readable", "5 files"):
        assert line in outcome.err
    assert "telephone.wav: sampled at only 8000 Hz" in outcome.err
    table = pd.read_csv("out.csv", index_col="file")
    assert list(table[list(SCALES)].dropna().index) == ["good.wav"]
    assert dalt("voice", "predict", "silent.wav", "--acoustic-only").code == 1


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (0.1 * np.sin(np.arange(3 * RATE) / 10), "not a voice"),
        (0.1 * signal.sawtooth(np.arange(3 * RATE) / 20) + 0.001 * noise(3 * RATE), "not a voice"),
        (0.1 * np.sin(np.cumsum(0.14 + 0.03 * np.sin(np.arange(8 * RATE) / 2_500))), "unlike any"),
        (0.1 * noise(3 * RATE), "not a voice"),
        (vowel(550, jitter=0.003, hnr_db=25).samples, "its pitch is 550 Hz"),
        (synthetic_voice(30) + 0.04 * noise(len(synthetic_voice(30))), "too noisy"),
    ],
)
def test_what_is_no_voice_that_the_model_knows_gets_no_rating(tmp_path, samples, reason):
    row = predict([save(tmp_path / "a.wav", samples)], settings=ACOUSTIC).table.iloc[0]
    assert reason in row["warning"]
    assert np.isnan(row["severity"])


def test_the_files_of_a_visit_are_rated_as_one_recording(dalt, model, tmp_path):
    (tmp_path / "day 1").mkdir()
    save(tmp_path / "day 1/anna_b_vowel.wav", synthetic_voice(60, has_speech=False))
    save(tmp_path / "day 1/anna_b-speech.flac", synthetic_voice(60, has_vowel=False) / 9)
    whole = predict([save(tmp_path / "whole.wav", synthetic_voice(60))], model).table
    for by, name in (("folder", "day 1"), ("PREFIX", "day 1/anna_b")):
        (row,) = predict([tmp_path / "day 1"], model, visits=by).table.itertuples()
        assert (row.file, row.basis) == (str(tmp_path / name), "acoustic")
        assert row.severity == pytest.approx(whole["severity"][0], abs=3)
    (tmp_path / "day 1/anna_b_more.wav").write_text("no audio")
    outcome = dalt("voice", "predict", "day 1", "--visits", "folder", "--acoustic-only")
    assert outcome.code == 1
    assert "anna_b_more.wav" in outcome.err


def test_a_clinic_scores_and_adapts_the_shipped_model_on_visits(dalt, corpus, tmp_path):
    for file in (corpus / "audio").iterdir():
        (tmp_path / "visits" / file.stem).mkdir(parents=True)
        for name, part in zip("ab", np.split(soundfile.read(file)[0], [36_000]), strict=True):
            save(tmp_path / "visits" / file.stem / f"{name}.wav", part)
    data = ["--audio", "visits", "--ratings", corpus / "ratings.csv", "--acoustic-only"]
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
    save(tmp_path / "after.wav", synthetic_voice(15, 100, has_vowel=False))
    outcome = dalt("voice", "change", before, "after.wav", "--model", "model", "--csv", "out.csv")
    assert outcome.code == 0, outcome.err
    row = pd.read_csv("out.csv").iloc[0]
    assert list(row.index[:6]) == ["scale", "before", "after", "difference", "low", "high"]
    assert row["low"] < row["difference"] == pytest.approx(row["after"] - row["before"])
    assert (row["high"] < 0, row["basis"]) == (True, "acoustic, sentences")
    assert "better" in outcome.out
    assert not change(before, same, model)["exceeds_noise"].any()
    held = save(tmp_path / "vowel.wav", synthetic_voice(85, has_speech=False))
    with pytest.raises(DaltError, match="share no task"):
        change(held, tmp_path / "after.wav", model)
    with pytest.raises(DaltError, match=r"silent\.wav: silent"):
        change(before, save(tmp_path / "silent.wav", np.zeros(RATE)), model)


def test_the_page_holds_ratings_figure_and_audio_and_names_stay_text(dalt, tmp_path):
    save(tmp_path / "<b>&.wav", synthetic_voice(30))
    save(tmp_path / "silent.wav", np.zeros(RATE))
    rate = ["voice", "predict", ".", "--acoustic-only", "--csv", "out.csv", "--report"]
    assert "End its name in .html" in dalt(*rate, "notes.txt").err
    assert dalt(*rate, "page.html").code == 1
    page, row = (tmp_path / "page.html").read_text(), pd.read_csv("out.csv").iloc[0]
    assert f"[{row['severity_low']:.0f}, {row['severity_high']:.0f}]" in page
    assert [page.count(text) for text in ("<svg", "<audio", "Not rated: silent")] == [1, 1, 1]
    assert "<h2>&lt;b&gt;&amp;.wav</h2>" in page
    assert "<b>&." not in page


@given(st.integers(0, 1_000))
@hypothesis_settings(max_examples=15)
def test_an_altered_copy_is_repeatable_and_keeps_its_timing(number):
    voice = synthetic_voice(30, has_speech=False)
    copy = altered(voice, number)
    np.testing.assert_array_equal(copy, altered(voice, number))
    assert len(altered(voice, number, SAME_SPEAKER)) == pytest.approx(len(voice), abs=2)
    middle = np.median(np.flatnonzero(np.abs(copy) > copy.std())) / len(copy)
    assert middle == pytest.approx(0.5, abs=0.08)


def test_the_default_rates_by_the_encoder_and_takes_no_descriptors(dalt, tmp_path, monkeypatch):
    """The stand-in hears the training mean, so that this needs no download."""
    predictor = read_model().predictors["encoder"]
    means = iter(np.split(np.exp(predictor.centre) - LOG_OFFSET, 2))
    stand_in = SimpleNamespace(activity=lambda *heard: next(means))
    monkeypatch.setattr(measuring, "load_embedder", lambda *_: stand_in)
    monkeypatch.setattr(
        measuring, "second_voice", lambda hearing, _: second_voice.second_voice(hearing, None)
    )
    monkeypatch.setattr(Hearing, "descriptors", None)
    save(tmp_path / "voice.wav", synthetic_voice(30))
    assert dalt("voice", "predict", "voice.wav", "--csv", "out.csv").code == 0
    row = pd.read_csv("out.csv").iloc[0]
    assert (row["basis"], row["distance"]) == ("encoder", pytest.approx(0, abs=1e-3))
    assert row["severity_low"] < 20 < row["severity"] < 32 < row["severity_high"]


def test_the_acoustic_path_loads_no_torch(tmp_path):
    save(tmp_path / "voice.wav", synthetic_voice(30))
    script = (
        "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules));"
        "from dalt_eval.cli.main import dalt;"
        "dalt(['voice', 'predict', 'voice.wav', '--acoustic-only'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.split()[-1]) == (0, "False")
    assert [path.name for path in tmp_path.iterdir()] == ["voice.wav"]


def test_the_held_vowel_is_found_and_pauses_are_cut():
    voice = np.pad(synthetic_voice(70), 3 * RATE)
    both, vowels, sentences = task_frames(analyse_frames(voice), None)
    assert np.ravel(spans_of(vowels)) == pytest.approx([3.25, 5.25], abs=0.08)
    assert np.ravel(spans_of(sentences)) == pytest.approx([5.25, 9.25], abs=0.08)
    assert list(both) == list(vowels | sentences)


def test_the_users_segments_replace_the_automatic_split(tmp_path, settings):
    file = save(tmp_path / "anna.wav", synthetic_voice(30))
    text = "File;Task;Start;End\nanna;Vowel /a/;0,5;1,5\nANNA.wav;sentences;2,5;6\n"
    segments = write(tmp_path, text)
    assert read_segments(segments, [file]) == {
        file: {"vowels": [(0.5, 1.5)], "sentences": [(2.5, 6)]}
    }
    automatic, marked = (measured(file, settings, s)[0] for s in (None, segments))
    assert (automatic.seconds[0, 0], marked.seconds[0, 0]) == pytest.approx((1.5, 1.0), abs=0.1)
    in_milliseconds = write(tmp_path, "file,task,start,end\nanna,vowel,500,1500\n")
    assert "starts at 500 s" in measured(file, settings, in_milliseconds)[1][0].reason
    with pytest.raises(DaltError, match=r"(?s)row 2, column task: 'song'.*from 2 s to 1 s"):
        read_segments(write(tmp_path, "file,task,start,end\nanna,song,2,1\n"), [file])
    with pytest.raises(DaltError, match="row 2, column file: ana"):
        read_segments(write(tmp_path, "file,task,start,end\nana,vowel,1,2\n"), [file])


def test_the_cache_follows_content_and_mends_itself(tmp_path, monkeypatch):
    settings = Measuring(acoustic_only=True, cache=tmp_path / "cache")
    file = save(tmp_path / "a.wav", synthetic_voice(30))
    first = measured(file, settings)[0].features
    with monkeypatch.context() as patch:
        patch.setattr(Hearing, "descriptors", None)
        file = file.rename(tmp_path / "b.wav")
        np.testing.assert_array_equal(measured(file, settings)[0].features, first)
    (entry,) = settings.cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    np.testing.assert_array_equal(measured(file, settings)[0].features, first)
    save(file, synthetic_voice(90))
    assert not np.allclose(measured(file, settings)[0].features, first)


def test_copies_share_a_speaker_and_strays_are_listed(corpus, settings, model, tmp_path):
    (tmp_path / "copy.flac").write_bytes((corpus / "audio/v0003.flac").read_bytes())
    save(tmp_path / "quiet.wav", np.zeros(RATE))
    save(tmp_path / "stray.wav", np.zeros(RATE))
    extra = write(tmp_path, "file,rater,severity\ncopy,1,5\nquiet,1,5\nlost,1,5\n")
    ratings = read_ratings([corpus / "ratings.csv", extra])
    data = load_rated_voices(find_visits([corpus / "audio", tmp_path]), ratings, settings)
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


def test_rate_gain_and_silence_leave_a_real_rating_alone(shared_data, tmp_path):
    folder = shared_data / "pvqd"
    samples, rate = soundfile.read(folder / "audio/NYU1015_ENSS.flac")
    padded = save(tmp_path / "padded.wav", np.pad(samples / 2, 5 * rate + 123), rate)
    files = [folder / "audio/NYU1015_ENSS.flac", folder / "originals/NYU1015_ENSS.wav", padded]
    table = predict(files, read_model(), Measuring(acoustic_only=True)).table
    assert np.ptp(table["severity"]) < 2.5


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
    options = ["--acoustic-only", "--shuffles", 1, "--splits", 2, "--csv", "out.csv"]
    outcome = dalt("voice", "evaluate", "--audio", "audio", "--ratings", "ratings.csv", *options)
    assert outcome.code == 0
    assert "split automatically" in outcome.out
    folder = tmp_path / "data/voice_evaluation"
    assert [len(list(folder.glob(f"*.{kind}"))) for kind in ("png", "pdf", "csv")] == [12, 12, 11]
    assert (folder / "regression.csv").read_text() == (tmp_path / "out.csv").read_text()
