"""Models without a tuned backend, as tiny random checkpoints, against their stock loss."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from numpy.testing import assert_allclose

from dalt_backends import families, in_memory
from dalt_backends.checkpoint import locate
from dalt_backends.contract import SAMPLE_RATE, Options, Request
from dalt_backends.errors import BackendError
from dalt_backends.spelling import spell
from simulators.random_models import save_tiny
from simulators.random_models.general import GENERAL_KITS
from simulators.stand_ins import write_system
from tests.support.asr import PAIRS, clip, edit_json, flat, need_nemo_features, requests_for

LENGTHS = [16_050, 12_800, 9_999]  # some extractors pad these, and some not


def stock(folder, language=None):
    """(model, processor), as their documentation loads them."""
    is_ctc = hf.AutoConfig.from_pretrained(folder).architectures[0].endswith("CTC")
    model = (hf.AutoModelForCTC if is_ctc else hf.AutoModelForSpeechSeq2Seq).from_pretrained(folder)
    processor = hf.AutoProcessor.from_pretrained(folder)
    if language:
        model.load_adapter(language)
        processor.tokenizer.set_target_lang(language)
    return model, processor


@torch.no_grad()
def by_stock_loss(model, processor, samples, word):
    inputs = processor.feature_extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
    tokenizer = processor.tokenizer
    word = word if "e" in tokenizer.get_vocab() else word.upper()
    labels = tokenizer.encode(word, add_special_tokens=False)
    if not model.config.is_encoder_decoder:
        return -model(**inputs, labels=torch.tensor([labels])).loss.item()
    labels.append(model.config.eos_token_id)
    return -model(**inputs, labels=torch.tensor([labels])).loss.item() * len(labels)


def totals(scores):
    return [sum(score.log_probs) for request in scores for score in request]


@pytest.mark.parametrize("kind", GENERAL_KITS)
def test_scores_are_the_stock_loss_from_files_and_from_memory(kind, checkpoint_of, backend_of):
    requests = requests_for(checkpoint_of(kind), LENGTHS)
    pair = stock(checkpoint_of(kind).folder, "eng" if kind == "mms" else None)
    expected = [
        by_stock_loss(*pair, request.samples, word)
        for request, words in zip(requests, PAIRS, strict=False)
        for word in words
    ]
    assert_allclose(totals(backend_of(kind).score(requests)), expected, rtol=1e-5)
    held = in_memory.describe(pair)
    scores = families.load(held, Options()).score(requests_for(held, LENGTHS))
    assert_allclose(totals(scores), expected, rtol=1e-5)

    other = backend_of(kind).score([Request(clip(LENGTHS[0], 9), requests[0].texts)])
    assert abs(totals(other)[0] - expected[0]) > 0.01  # or else the encoder would go untested


@pytest.mark.parametrize("kind", GENERAL_KITS)
def test_answers_are_the_published_methods(kind, checkpoint_of, backend_of, reference_of):
    requests = requests_for(checkpoint_of(kind), LENGTHS)
    for request, words, scores in zip(
        requests, PAIRS, backend_of(kind).score(requests), strict=False
    ):
        first, second = (sum(score.log_probs) / len(score.tokens) for score in scores)
        assert reference_of(kind).choose(request.samples, *words).is_first == (first > second)


@pytest.mark.parametrize("kind", GENERAL_KITS)
def test_the_shortest_clips_are_heard_or_count_as_chance(kind, checkpoint_of, backend_of):
    too_short, short = backend_of(kind).score(requests_for(checkpoint_of(kind), [1, 1_600]))
    assert too_short == [None, None]
    assert all(score is None or np.isfinite(score.log_probs).all() for score in short)


def test_mms_takes_the_adapter_and_the_letters_of_the_language(checkpoint_of, backend_of):
    checkpoint, samples = checkpoint_of("mms"), clip(16_000)
    texts = spell(checkpoint, [("", "büßen")], language="de", as_published=True)
    scores = backend_of("mms", language="de").score([Request(samples, tuple(texts))])
    pair = stock(checkpoint.folder, "deu")
    assert_allclose(totals(scores), [by_stock_loss(*pair, samples, "büßen")], rtol=1e-5)
    with pytest.raises(BackendError, match="does not know the language 'fr'"):
        spell(checkpoint, [("", "pain")], language="fr", as_published=True)
    with pytest.raises(BackendError, match=r"language 'en' \(only deu, de\)"):
        spell(in_memory.describe(pair), [("", "pain")], language="en", as_published=True)


def test_a_changed_adapter_is_another_revision(checkpoint_of, copy_of):
    folder = copy_of("mms")
    (folder / "adapter.eng.safetensors").write_bytes(b"trained again")
    assert locate(str(folder)).revision != checkpoint_of("mms").revision


@pytest.mark.parametrize("kind", ["ctc", "hubert"])
def test_word_pieces_are_not_taken_for_letters(kind, copy_of):
    folder = copy_of(kind)
    (folder / "tokenizer_config.json").unlink()
    pieces = {piece: i for i, piece in enumerate(["<pad>", "a", "k", "o", "oa"])}
    hf.GPT2Tokenizer(pieces, [("o", "a")]).save_pretrained(folder)
    edit_json(folder / "vocab.json", lambda symbols: symbols.update(pieces))
    checkpoint = locate(str(folder))
    texts = spell(checkpoint, [("", "oak")], language="en", as_published=True)
    [[score]] = families.load(checkpoint, Options()).score([Request(clip(8_000), (*texts,))])
    assert score.tokens == (pieces["oa"], pieces["k"])


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("language: de-AT", ["de"]),
        ("language: [en, fr]", ["en", "fr"]),
        ("language: [multilingual, en]", []),
        ("language: eng", []),
        ("language: [", []),
    ],
)
def test_the_languages_are_those_that_the_card_plainly_names(header, expected, copy_of):
    (folder := copy_of("hubert")).joinpath("README.md").write_text(f"---\n{header}\n---\n")
    checkpoint = locate(str(folder))
    assert checkpoint.family.languages(checkpoint) == expected


def test_a_text_outside_the_vocabulary_is_refused(backend_of):
    with pytest.raises(BackendError, match="cannot write '妈'"):
        backend_of("speech2text").score([Request(clip(8_000), ("妈", "马"))])


def test_a_model_without_a_head_is_refused(copy_of):
    folder = copy_of("hubert")
    edit_json(folder / "config.json", lambda config: config.update(architectures=["HubertModel"]))
    with pytest.raises(BackendError, match=r"\(HubertModel\), which is not supported"):
        locate(str(folder))


@pytest.mark.parametrize("kind", ["whisper", "ctc", "ctc-phones", "cohere", "qwen", "granite"])
def test_a_loaded_model_of_a_tuned_family_scores_as_its_files_do(kind, checkpoint_of, backend_of):
    checkpoint = checkpoint_of(kind)
    if kind == "cohere":
        model = hf.CohereAsrForConditionalGeneration.from_pretrained(checkpoint.folder)
        tokenizer = hf.TokenizersBackend.from_pretrained(checkpoint.folder)
        pair = model, hf.CohereAsrProcessor(need_nemo_features(), tokenizer)
    else:
        pair = stock(checkpoint.folder)
    held = in_memory.describe(pair)
    # A loaded Granite divides its logits, or not, as its version of transformers does.
    divides = tuple(map(int, hf.__version__.split(".")[:2])) >= (5, 26)
    tuned = backend_of(kind, as_published=not divides) if kind == "granite" else backend_of(kind)
    expected = tuned.score(requests_for(checkpoint, LENGTHS[:2]))
    found = families.load(held, Options()).score(requests_for(held, LENGTHS[:2]))
    assert_allclose(flat(found), flat(expected), atol=2e-4, rtol=2e-6)


@pytest.mark.parametrize("kind", ["hubert", "speech2text"])
def test_a_model_in_training_is_heard_without_dropout_and_left_as_it_was(
    kind, checkpoint_of, backend_of
):
    model, processor = stock(checkpoint_of(kind).folder)
    next(model.train().children()).eval()
    modes = [module.training for module in model.modules()]
    before = in_memory.describe((model, processor))
    requests = requests_for(before, LENGTHS[:1])
    scores = families.load(before, Options()).score(requests)
    assert_allclose(flat(scores), flat(backend_of(kind).score(requests)))
    assert [module.training for module in model.modules()] == modes
    assert in_memory.describe((model, processor)).revision == before.revision
    model.lm_head.weight.data[0, 0] += 1e-3
    assert in_memory.describe((model, processor)).revision != before.revision


@pytest.fixture
def manuals_families(tmp_path, monkeypatch):
    """Install the two families of docs/models.md. Gives its example that makes the toy model."""
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text("utf-8")
    moonshine, toy, make_toy_model = re.findall(r"```py\n(.*?)```", manual, re.S)
    (folder := tmp_path / "families").mkdir()
    (folder / "moonshine.py").write_text(moonshine)
    (folder / "toy.py").write_text(toy)
    monkeypatch.setattr(families, "__path__", [*families.__path__, str(folder)])
    for name, family in families.find_families().items():
        monkeypatch.setitem(families.FAMILIES, name, family)
    del sys.modules["dalt_backends.families.moonshine"], sys.modules["dalt_backends.families.toy"]
    return make_toy_model


@pytest.mark.parametrize("scoring", ["published", "posterior", "acoustic"])
def test_the_manuals_toy_family_takes_the_test(scoring, manuals_families, dalt, tmp_path):
    # At 3 s a letter every word outlasts its clip, so each further letter costs exactly 3.
    exec(manuals_families.replace("[0.3]", "[3]"), {})
    design = write_system(tmp_path / "system")
    given = ["--audio-folder", "system", "--design", design, "--output-folder", "out"]
    outcome = dalt("take-the-test", *given, "--models", "toy-model", "--scoring", scoring)
    assert outcome.code == 0, outcome.err
    answers = pd.read_csv("out/system_answers.csv")
    extra_letters = answers["absent_word"].str.len() - answers["present_word"].str.len()
    assert_allclose(answers["vote"] * answers["log_odds"], 3 * extra_letters, atol=1e-6)
    assert answers["vote"].any()


def test_a_family_is_one_module(manuals_families, tmp_path):
    folder = save_tiny("moonshine", tmp_path / "moonshine")
    checkpoint = locate(str(folder))
    texts = spell(checkpoint, [("say {word} again", "oak")], language="en", as_published=False)
    assert texts == ["Say oak again"]
    assert np.isfinite(
        flat(families.load(checkpoint, Options()).score([Request(clip(8_000), (*texts,))]))
    ).all()
    with pytest.raises(BackendError, match=r"\(only en\)"):
        spell(checkpoint, [("", "bein")], language="de", as_published=True)
