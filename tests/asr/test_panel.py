"""Which models take a test, and what is said about them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import transformers as hf

from dalt_backends import checkpoint
from dalt_backends.errors import DaltError
from dalt_eval.api import Panel, compare, load_run, take_the_test
from dalt_eval.base.ensembles import ENSEMBLES
from simulators.random_models import save_tiny
from simulators.stand_ins import noise, write_clip, write_empty_model, write_system


class Own:
    name = "mine"

    def __init__(self, sign=1):
        self.sign, self.heard = sign, []

    def score(self, samples, texts):
        self.heard.append(texts)
        return np.array([self.sign * sum(map(ord, text)) / 7 for text in texts])


@pytest.fixture
def take(tmp_path):
    design = write_system(tmp_path / "system", n_pairs=6)
    given = {"design": design, "output_folder": tmp_path / "out"}
    return lambda models, **options: take_the_test(tmp_path / "system", models, **given, **options)


@pytest.fixture(scope="module")
def hubert(tmp_path_factory):
    return save_tiny("hubert", tmp_path_factory.mktemp("models") / "hubert")


def test_an_own_object_gets_plain_texts_and_is_asked_anew_each_time(take):
    own = Own()
    panel = Panel(own)
    first = take(panel, carrier="Please say").run.answers
    assert ["please say bean", "please say peen"] in own.heard
    worth = {word: own.score(None, [f"p{word}"])[0] for word in first["target"]}
    margins = first["target"].map(worth) - first["alternative"].map(worth)
    np.testing.assert_allclose(first["vote"] * first["log_odds"], margins)
    own.sign = -1
    second = take(panel, carrier="Please say").run.answers
    assert first["vote"].any() and (second["vote"] == -first["vote"]).all()


def test_the_other_models_answers_are_reused_beside_one_that_is_held(take, tmp_path):
    models = [Own(), save_tiny("ctc", tmp_path / "files")]
    first = take(models).run.answers
    models[0].sign = -1
    second = take(models).run
    assert (second.effort.n_new, second.effort.n_reused) == (12, 12)
    turned = first["vote"].where(first["model"] != "mine", -first["vote"])
    assert second.answers["vote"].equals(turned)
    assert load_run(tmp_path / "out/system.db").answers["vote"].equals(turned)


@pytest.mark.parametrize(
    ("scores", "message"),
    [([0.0], "one number for each text"), (None, "it gave None"), ([np.nan, 0], "not numbers")],
)
def test_what_is_no_score_is_refused(scores, message, take):
    own = Own()
    own.score = lambda samples, texts: scores
    with pytest.raises(DaltError, match=message):
        take([own])


@pytest.mark.parametrize(
    ("models", "message"), [(object(), "a `name` and a method"), ([Own(), Own()], "share a name")]
)
def test_what_is_no_model_is_refused(models, message):
    with pytest.raises(DaltError, match=message):
        Panel(models)


def test_a_loaded_model_is_asked_anew_even_if_its_weights_are_the_same(take, hubert):
    model = hf.AutoModelForCTC.from_pretrained(hubert)
    panel = Panel((model, hf.AutoProcessor.from_pretrained(hubert)))
    with pytest.warns(UserWarning, match=r"hubert \(loaded\) gets only \d+ of 36 clean words"):
        first, other = take(panel), take(panel, name="other")
    assert compare([first, other]).names == ["system", "other"]
    model.lm_head.register_forward_hook(lambda _, __, logits: -logits)
    second = take(panel).run
    assert second.effort.n_reused == 0
    assert (second.answers["log_odds"] != first.run.answers["log_odds"]).all()


def test_a_model_that_fails_the_clean_words_is_named_first_and_again_without_torch(
    dalt, tmp_path, hubert
):
    design = write_system(tmp_path / "system", n_pairs=3)
    command = ["take-the-test", "--models", hubert, "--audio-folder", "system", "--design", design]
    outcome = dalt(*command, "--device", "cpu")
    assert outcome.code == 0
    assert outcome.err.index("Running on cpu (") < outcome.err.index("of 36 clean words right")
    program = "import sys; sys.modules['torch'] = None; from dalt_eval.cli.main import dalt; dalt()"
    again = subprocess.run([sys.executable, "-c", program, *map(str, command)], capture_output=True)
    assert again.returncode == 0, again.stderr
    assert "of 36 clean words right" in " ".join(again.stdout.decode().split())


def write_design(folder, pairs):
    rows = [(f"{i}.wav", *pair, "tone", "vocalic") for i, pair in enumerate(pairs)]
    for i in range(len(rows)):
        write_clip(folder / "audio" / f"{i}.wav", noise(i, 8_000))
    columns = ["filename", "target", "alternative", "feature", "location"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "design.csv", index=False)
    return ["take-the-test", "--audio-folder", "audio", "--design", "design.csv"]


@pytest.fixture
def known(monkeypatch, tmp_path):
    """Every known model is a stand-in under its own name."""
    folders, local = {}, checkpoint.locate

    def locate(name, revision):
        folder = folders.get(name) or write_empty_model(tmp_path / name)
        return checkpoint.replace(local(str(folder)), name=name)

    monkeypatch.setattr(checkpoint, "locate", locate)
    return folders


@pytest.mark.parametrize(
    ("language", "pair"),
    [("de", ("bein", "pein")), ("fr", ("pain", "bain")), ("es", ("peso", "beso")), ("zh", "八爸")],
)
def test_small_is_the_models_that_know_the_language(language, pair, dalt, fake, known, tmp_path):
    command = [*write_design(tmp_path, [pair, pair[::-1]]), "--language", language]
    outcome = dalt(*command, "--models", "small")
    assert outcome.code == 0, outcome.err
    assert {name for name, _ in fake.loads} == {"openai/whisper-tiny", "openai/whisper-base"}
    said = " ".join(outcome.out.split())
    assert "Heard by openai/whisper-tiny, openai/whisper-base. Left out: facebook/wav2vec2" in said
    assert dalt(*command, "--models", "small", "--skip-asr").code == 0
    named = dalt(*command, "--models", "small", ENSEMBLES["small"][2])
    assert named.code == 1 and f"does not know the language '{language}'" in named.err


def test_the_corpus_of_tones_is_tested_and_a_character_with_two_readings_is_named(bench, tmp_path):
    rows = ["好,档,hao4,dang4", "档,好,dang4,hao4", "好,档,hao3,dang", "八,爸,ba1,ba4"]
    folder = tmp_path / "data/corpus/zh-tonal"
    lines = [
        "filename,target,alternative,latin_target,latin_alternative,speaker_id,feature,location"
    ]
    for i, row in enumerate(rows):
        write_clip(folder / f"test-data/{i}.wav", noise(i, 8_000))
        lines.append(f"{i}.wav,{row},CN_t_01,tone,vocalic")
    (folder / "test_design.csv").write_text("\n".join(lines), "utf-8")
    given = ["--audio-folder", folder, "--models", bench.model, "--language", "zh-tonal"]
    said = " ".join(bench.dalt("take-the-test", *given).out.split())
    assert "design:zh-tonal-corpus" in said and "language zh " in said
    assert "The design writes 好 for hao3 (1 trial) and hao4 (2 trials). A model" in said


def test_a_phone_model_sits_out_tones_that_it_writes_alike(dalt, fake, known, tmp_path):
    pytest.importorskip("phonemizer")
    from tests.support.asr import edit_json

    folder = save_tiny("ctc-phones", tmp_path / "phones")
    edit_json(folder / "vocab.json", lambda symbols: symbols.update({"ɑ5": len(symbols)}))
    known |= {name: folder for name in ENSEMBLES["open"] if "espeak" in name}
    command = write_design(tmp_path, ["八爸", "爸八"])
    outcome = dalt(*command, "--language", "zh", "--models", "open")
    assert "one pronunciation for both words of 1 pair (八 and 爸)" in " ".join(outcome.out.split())
    assert not any("espeak" in name for name, _ in fake.loads) and fake.loads


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("smal", "small"), ("publised", "published"), ("whisper-tiny", "openai/whisper-tiny")],
)
def test_a_mistyped_name_gets_the_nearest(typed, meant, bench):
    assert f"Did you mean {meant}?" in " ".join(bench.take("--models", typed).err.split())
    assert "Did you mean" not in bench.take("--models", "exp-7").err
