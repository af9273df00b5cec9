import json
import sys

import pytest
from transformers import Wav2Vec2PhonemeCTCTokenizer

from backends import phones
from backends.checkpoint import locate
from backends.errors import BackendError
from simulators.random_models.vocabulary import dalt_words
from tests.support.asr import edit_json


@pytest.fixture
def espeak():
    pytest.importorskip("phonemizer")
    phones._espeak("en-us")  # also shows the stock tokenizer where the library is


@pytest.fixture
def no_espeak(monkeypatch):
    phones._ask_espeak.cache_clear()
    for module in ("phonemizer", "phonemizer.separator", "espeakng_loader"):
        monkeypatch.setitem(sys.modules, module, None)


def test_known_pronunciations_need_no_espeak(checkpoint_of, no_espeak):
    spelt = phones.spell(checkpoint_of("ctc-phones"), ["back", "chair", "fore", "bag"], "en")
    assert spelt == ["b æ k", "tʃ ɛɹ", "f ɔːɹ", "b æ \u0261"]


def test_every_pair_of_the_dalt_differs(checkpoint_of, no_espeak):
    spelt = phones.spell(checkpoint_of("ctc-phones"), dalt_words(), "en")
    assert len(spelt) == 192
    assert all(first != second for first, second in zip(spelt[::2], spelt[1::2], strict=True))


def test_other_words_name_the_extra(checkpoint_of, no_espeak):
    with pytest.raises(BackendError, match=r"'zebra' are not stored.*dalt-eval\[espeak\]"):
        phones.spell(checkpoint_of("ctc-phones"), ["back", "zebra"], "en")


@pytest.mark.parametrize("delimiter", [None, "|"])
def test_the_stock_tokenizer_gives_the_same(delimiter, copy_of, espeak):
    folder = copy_of("ctc-phones")
    edit_json(folder / "vocab.json", lambda symbols: symbols.update({"|": len(symbols)}))
    edit_json(folder / "tokenizer_config.json", lambda c: c.update(word_delimiter_token=delimiter))
    stock = Wav2Vec2PhonemeCTCTokenizer(folder / "vocab.json", word_delimiter_token=delimiter)
    words = dalt_words()
    texts = [*words, *(f"please select the word {word}" for word in words), "Zebra", "the oak"]
    spelt = phones.spell(locate(str(folder)), texts, "en")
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
    assert phones.spell(locate(str(folder)), [word], language) == [expected]


@pytest.mark.parametrize(
    ("text", "language", "message"),
    [("妈", "zh", "has no phone 'ɑ5'"), ("...", "en", "nothing to say"), ("ja", "sv", "'sv'")],
)
def test_what_cannot_be_spelt_is_refused(text, language, message, checkpoint_of, espeak):
    with pytest.raises(BackendError, match=message):
        phones.spell(checkpoint_of("ctc-phones"), [text], language)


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
