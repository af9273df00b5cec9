import json
import sys

import pandas as pd
import pytest
from transformers import AutoTokenizer

from dalt_backends import phones, spelling
from dalt_backends.checkpoint import locate
from dalt_backends.errors import BackendError
from dalt_eval.resources import RHYME_DESIGN
from simulators.random_models.vocabulary import dalt_words
from tests.support.asr import edit_json


def spell(checkpoint, texts, language, as_published=True):
    phrases = [("", text) for text in texts]
    return spelling.spell(checkpoint, phrases, language=language, as_published=as_published)


@pytest.fixture
def espeak():
    pytest.importorskip("phonemizer")
    phones.start_espeak()  # also shows the stock tokenizer where the library is


@pytest.fixture
def no_espeak(monkeypatch):
    phones._ask_espeak.cache_clear()
    for module in ("phonemizer", "phonemizer.separator", "espeakng_loader"):
        monkeypatch.setitem(sys.modules, module, None)


def test_known_pronunciations_need_no_espeak(checkpoint_of, no_espeak):
    spelt = spell(checkpoint_of("ctc-phones"), ["back", "chair", "fore", "bag"], "en")
    assert spelt == ["b æ k", "tʃ ɛɹ", "f ɔːɹ", "b æ \u0261"]


def test_every_pair_of_the_dalt_differs(checkpoint_of, no_espeak):
    spelt = spell(checkpoint_of("ctc-phones"), dalt_words(), "en")
    assert len(spelt) == 192
    assert all(first != second for first, second in zip(spelt[::2], spelt[1::2], strict=True))


def test_the_rhyme_set_needs_no_espeak(checkpoint_of, no_espeak):
    words = sorted(set(pd.read_csv(RHYME_DESIGN)["target"]))
    assert set(words) <= phones.stored().keys()
    assert all(spell(checkpoint_of("ctc-phones"), words, "en"))


def test_other_words_name_the_extra(checkpoint_of, no_espeak):
    with pytest.raises(BackendError, match=r"'zebra' are not stored.*dalt-eval\[espeak\]"):
        spell(checkpoint_of("ctc-phones"), ["back", "zebra"], "en")


def as_xlsr_53(folder):
    """It names a word delimiter, and has no symbol for it."""
    edit_json(folder / "tokenizer_config.json", lambda c: c.update(word_delimiter_token="|"))
    return locate(str(folder))


def test_xlsr_53_ends_each_word_with_unk_only_as_published(copy_of, no_espeak):
    checkpoint = as_xlsr_53(copy_of("ctc-phones"))
    assert spell(checkpoint, ["back"], "en") == ["b æ k <unk>"]
    assert spell(checkpoint, ["back"], "en", as_published=False) == ["b æ k"]


@pytest.mark.parametrize("setup", ["espeak", "no_espeak"])
def test_the_doctor_holds_xlsr_53_to_its_stock_tokenizer(
    setup, request, dalt, copy_of, monkeypatch
):
    request.getfixturevalue(setup)
    folder = as_xlsr_53(copy_of("ctc-phones")).folder

    def is_as_published():
        dalt("doctor", "--models", folder, "--csv", "checks.csv")
        return pd.read_csv("checks.csv").set_index("check")["passed"]["ours = published method"]

    assert is_as_published()
    sound = phones.spell
    monkeypatch.setattr(phones, "spell", lambda *given: sound(*given[:3], as_published=False))
    assert not is_as_published()


@pytest.mark.parametrize(("delimiter", "symbol"), [(None, "|"), ("|", "|"), ("|", "_")])
def test_the_stock_tokenizer_gives_the_same(delimiter, symbol, copy_of, espeak):
    folder = copy_of("ctc-phones")
    edit_json(folder / "vocab.json", lambda symbols: symbols.update({symbol: len(symbols)}))
    edit_json(folder / "tokenizer_config.json", lambda c: c.update(word_delimiter_token=delimiter))
    stock = AutoTokenizer.from_pretrained(folder)
    words = dalt_words()
    texts = [*words, *(f"please select the word {word}" for word in words), "Zebra", "the oak"]
    spelt = spell(locate(str(folder)), texts, "en")
    vocabulary = json.loads((folder / "vocab.json").read_text("utf-8"))
    ours = [[vocabulary[phone] for phone in text.split(" ")] for text in spelt]
    assert ours == [stock.encode(text) for text in texts]


@pytest.mark.parametrize(
    ("language", "word", "expected"),
    [
        ("de", "bein", "b aɪ n"),
        ("fr", "pain", "p ɛ̃"),
        ("es", "perro", "p e r o"),
        ("zh", "妈", "m ɑ5"),
    ],
)
def test_other_languages(language, word, expected, copy_of, espeak):
    folder = copy_of("ctc-phones")
    edit_json(folder / "vocab.json", lambda symbols: symbols.update({"ɑ5": len(symbols)}))
    assert spell(locate(str(folder)), [word], language) == [expected]


@pytest.mark.parametrize(
    ("text", "language", "message"),
    [("妈", "zh", "has no phone 'ɑ5'"), ("...", "en", "nothing to say"), ("ja", "sv", "'sv'")],
)
def test_what_cannot_be_spelt_is_refused(text, language, message, checkpoint_of, espeak):
    with pytest.raises(BackendError, match=message):
        spell(checkpoint_of("ctc-phones"), [text], language)


def test_the_command_refuses_words_that_sound_alike(dalt, tmp_path, checkpoint_of, espeak):
    design = "filename,target,alternative,feature,location\n1.wav,meat,meet,voicing,initial\n"
    (tmp_path / "design.csv").write_text(design)
    (tmp_path / "audio").mkdir()
    (tmp_path / "audio" / "1.wav").touch()
    model = checkpoint_of("ctc-phones").folder
    outcome = dalt(
        "take-the-test", "--models", model, "--design", "design.csv", "--audio-folder", "audio"
    )
    assert outcome.code != 0
    assert "meat and meet" in outcome.err
