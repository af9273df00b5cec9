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

from dalt_eval.base.choices import Dtype
from dalt_eval.base.errors import DaltError
from dalt_eval.voice import model_file
from dalt_eval.voice.acoustics import analyse_frames, read_voice
from dalt_eval.voice.acoustics.tasks import read_segments, spans_of, task_frames
from dalt_eval.voice.model import measuring
from dalt_eval.voice.model.dataset import load_rated_voices, train_model
from dalt_eval.voice.model.measuring import Measuring, measure_voices
from dalt_eval.voice.model_file import SHIPPED_MODEL, read_model, write_model
from dalt_eval.voice.prediction import predict
from dalt_eval.voice.ratings import read_ratings
from dalt_eval.voice.scales import SCALES
from simulators.ratings import write
from simulators.voices import RATE, synthetic_voice, write_corpus


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), n=22)


@pytest.fixture(scope="module")
def settings(corpus):
    return Measuring(acoustic_only=True, cache=corpus / "cache", jobs=1)


@pytest.fixture(scope="module")
def model(corpus, settings):
    ratings = read_ratings([corpus / "ratings.csv"])
    return train_model(load_rated_voices([corpus / "audio"], ratings, settings))


def save(path, samples, rate=RATE):
    soundfile.write(path, samples, rate)
    return path


def test_train_then_predict(dalt, corpus, settings, model, tmp_path):
    train = ["voice", "train", "--audio", corpus / "audio", "--ratings", corpus / "ratings.csv"]
    train += ["--acoustic-only", "--cache", settings.cache, "--output", "mine.safetensors"]
    assert dalt(*train).code == 0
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
    assert list(table["severity"]) == pytest.approx([20, 80, 50], abs=12)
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


def test_a_tone_is_flagged_and_noise_is_refused(tmp_path):
    tone = save(tmp_path / "tone.wav", 0.1 * np.sin(np.arange(3 * RATE) / 10))
    noise = save(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.1, 3 * RATE))
    table = predict([tone, noise], read_model(), Measuring(acoustic_only=True)).table
    assert "far from the training data" in table["warning"][0]
    assert "not rated: too noisy" in table["warning"][1]


def test_a_noisy_room_is_never_rated_without_a_word(shared_data, tmp_path):
    samples = read_voice(shared_data / "pvqd/audio/SJ2016_ENSS.flac").samples
    noise = np.random.default_rng(0).normal(0, 10 ** (-26 / 20), len(samples))
    files = [
        save(tmp_path / f"{snr}.wav", samples + noise / 10 ** (snr / 20)) for snr in (60, 20, 10)
    ]
    warnings = predict(files, read_model(), Measuring(acoustic_only=True)).table["warning"]
    assert ["nois" in warning for warning in warnings] == [False, True, True]


def test_the_default_rates_by_the_encoder_and_takes_no_descriptors(dalt, tmp_path, monkeypatch):
    """The stand-in hears the training mean, so that this needs no download."""
    predictor = read_model().predictors["encoder"]
    stand_in = SimpleNamespace(embed=lambda samples: predictor.centre)
    monkeypatch.setattr(measuring, "_load_embedder", lambda settings: stand_in)
    monkeypatch.setattr(measuring, "describe", None)
    save(tmp_path / "voice.wav", synthetic_voice(30))
    assert dalt("voice", "predict", "voice.wav", "--csv", "out.csv").code == 0
    row = pd.read_csv("out.csv").iloc[0]
    assert (row["basis"], row["distance"]) == ("encoder", 0)
    assert row["severity_low"] < 20 < row["severity"] < 30 < row["severity_high"]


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
    segments = read_segments(write(tmp_path, text), [file])
    assert segments == {file: {"vowels": [(0.5, 1.5)], "sentences": [(2.5, 6)]}}
    automatic, given = (measure_voices([file], settings, s)[0] for s in (None, segments))
    assert (automatic.seconds[0, 0], given.seconds[0, 0]) == pytest.approx((1.5, 1.0), abs=0.1)
    in_milliseconds = {file: {"vowels": [(500, 1500)], "sentences": []}}
    assert "starts at 500 s" in measure_voices([file], settings, in_milliseconds)[1][0].reason
    with pytest.raises(DaltError, match=r"(?s)row 2, column task: 'song'.*from 2 s to 1 s"):
        read_segments(write(tmp_path, "file,task,start,end\nanna,song,2,1\n"), [file])
    with pytest.raises(DaltError, match="row 2, column file: ana"):
        read_segments(write(tmp_path, "file,task,start,end\nana,vowel,1,2\n"), [file])


def test_the_cache_follows_content_and_mends_itself(tmp_path, monkeypatch):
    settings = Measuring(acoustic_only=True, cache=tmp_path / "cache")
    file = save(tmp_path / "a.wav", synthetic_voice(30))
    first = measure_voices([file], settings)[0].features
    with monkeypatch.context() as patch:
        patch.setattr(measuring, "describe", None)
        file = file.rename(tmp_path / "b.wav")
        np.testing.assert_array_equal(measure_voices([file], settings)[0].features, first)
    (entry,) = settings.cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    np.testing.assert_array_equal(measure_voices([file], settings)[0].features, first)
    save(file, synthetic_voice(90))
    assert not np.allclose(measure_voices([file], settings)[0].features, first)


def test_copies_share_a_speaker_and_strays_are_listed(corpus, settings, model, tmp_path):
    (tmp_path / "copy.flac").write_bytes((corpus / "audio/v0003.flac").read_bytes())
    save(tmp_path / "quiet.wav", np.zeros(RATE))
    save(tmp_path / "stray.wav", np.zeros(RATE))
    extra = write(tmp_path, "file,rater,severity\ncopy,1,5\nquiet,1,5\nlost,1,5\n")
    ratings = read_ratings([corpus / "ratings.csv", extra])
    data = load_rated_voices([corpus / "audio", tmp_path], ratings, settings)
    speakers = pd.Series(data.speakers, data.ratings.recordings.index)
    assert list(speakers.index[speakers.duplicated(keep=False)]) == ["copy", "v0003"]
    for name in ("without audio (1): lost", "stray.wav", "quiet.wav: silent"):
        assert name in "\n".join(data.remarks)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer dalt-eval"),
        ({"inputs": "0.0"}, "Train it again"),
        ({"scales": ["severity"]}, "wrong shapes"),
        ({"bases": ["encoder"]}, "damaged"),
    ],
)
def test_a_model_file_is_checked(model, tmp_path, change, message):
    write_model(path := tmp_path / "model.safetensors", model)
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[model_file.FORMAT]) | change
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
    assert SHIPPED_MODEL.stat().st_size < 1_500_000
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
