"""The bundled model: its likelihoods against torch's, and its answers on real speech."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from dalt_backends import english
from dalt_backends.contract import SAMPLE_RATE, Options, Request
from dalt_backends.errors import Unspellable
from dalt_backends.families.ear import FAMILY, WEIGHTS, bundled
from dalt_backends.models.ear import log_likelihood
from dalt_backends.models.ear_network import UNITS
from dalt_backends.spelling import spell
from dalt_eval.resources import RHYME_AUDIO, RHYME_DESIGN
from dalt_eval.scores.ear_mapping import shipped_mapping
from simulators.damage import in_white_noise

WORDS = st.lists(st.sampled_from(["B", "AE", "K"]), min_size=1, max_size=3)


def random_frames(seed, n_frames):
    logits = np.random.default_rng(seed).normal(0, 3, (n_frames, len(UNITS)))
    return torch.tensor(logits).log_softmax(-1).numpy()


def by_torch(frames, phones):
    targets = torch.tensor([UNITS.index(phone) for phone in phones])
    lengths = [len(frames)], [len(phones)]
    return -torch.nn.functional.ctc_loss(torch.tensor(frames), targets, *lengths, reduction="sum")


@given(st.integers(0, 1_000), st.integers(1, 30), st.lists(WORDS, min_size=1, max_size=3))
def test_without_other_speech_the_likelihood_is_ctcs(seed, n_frames, words):
    frames = random_frames(seed, n_frames)
    text = " | ".join(" ".join(word) for word in words)
    expected = by_torch(frames, [phone for word in words for phone in word])
    assert log_likelihood(frames, text, other_speech_share=0) == pytest.approx(expected.item())


def test_a_word_takes_the_pronunciation_that_was_said():
    said = np.full((5, len(UNITS)), 1e-4)
    said[range(5), [0, *(UNITS.index(phone) for phone in ("L", "IH", "V")), 0]] = 1
    frames = np.log(said / said.sum(axis=1, keepdims=True))
    either = log_likelihood(frames, "L AY V / L IH V")
    assert either == pytest.approx(log_likelihood(frames, "L IH V"), abs=1e-3)
    assert either > log_likelihood(frames, "L AY V") + 5


def spelt(*words, carrier="", language="en"):
    phrases = [(carrier, word) for word in words]
    return tuple(spell(bundled(), phrases, language=language, as_published=True))


@pytest.mark.parametrize(("word", "language"), [("b4", "en"), ("...", "en"), ("bach", "de")])
def test_what_it_cannot_pronounce_is_refused(word, language):
    with pytest.raises(Unspellable):
        spelt(word, language=language)


def test_the_weights_are_small_and_those_that_the_mapping_was_fitted_for():
    assert bundled().revision == shipped_mapping().revision
    assert WEIGHTS.stat().st_size < 25e6


@pytest.fixture(scope="module")
def ear():
    return FAMILY.load(bundled(), Options())


@pytest.fixture(scope="module")
def trials():
    """Every seventh trial of the talkers that no choice was made on, with its samples."""
    design = pd.read_csv(RHYME_DESIGN, keep_default_na=False).query("speaker_id != 'F1'")[::7]
    samples = [soundfile.read(RHYME_AUDIO / name, dtype="float32")[0] for name in design.filename]
    return list(zip(samples, design["target"], design["alternative"], strict=True))


def margins(backend, trials, carrier=""):
    requests = [Request(samples, spelt(*words, carrier=carrier)) for samples, *words in trials]
    scores = backend.score(requests)
    return np.array([target.log_probs[0] - other.log_probs[0] for target, other in scores])


def test_it_hears_clean_words_and_most_in_noise(ear, trials):
    generator = np.random.default_rng(0)
    noisy = [(in_white_noise(samples, 0, generator), *words) for samples, *words in trials]
    assert np.mean(margins(ear, trials) > 0) > 0.95
    assert np.mean(margins(ear, noisy) > 0) > 0.7


def test_an_answer_depends_neither_on_its_batch_nor_on_the_level(ear, trials):
    alone = [margins(ear, [(samples / 50, *words)])[0] for samples, *words in trials[:6]]
    np.testing.assert_allclose(margins(ear, trials[:6]), alone, atol=2e-3)


def test_bfloat16_agrees_with_float32(ear, trials):
    narrow = FAMILY.load(bundled(), Options(dtype="bfloat16"))
    np.testing.assert_allclose(margins(narrow, trials[:6]), margins(ear, trials[:6]), atol=0.5)


def test_the_network_keeps_to_its_device():
    """The meta device computes nothing, but like a GPU it refuses tensors that are elsewhere."""
    network = FAMILY.load(bundled(), Options(device="meta", dtype="bfloat16")).network
    mels, lengths = torch.zeros(2, 50, 80, device="meta"), torch.tensor([50, 31], device="meta")
    assert network(mels, lengths).shape == (2, 25, len(UNITS))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu(ear, trials):
    on_gpu = FAMILY.load(bundled(), Options(device="cuda:0"))
    np.testing.assert_allclose(margins(on_gpu, trials), margins(ear, trials), atol=0.05)


def test_it_finds_a_word_anywhere_in_thirty_seconds(ear, trials):
    for before_s, (samples, *words) in zip((0, 13, 28), trials, strict=False):
        before = before_s * SAMPLE_RATE
        long = np.pad(samples, (before, 30 * SAMPLE_RATE - before - len(samples)))
        assert np.sign(margins(ear, [(long, *words)])) == np.sign(margins(ear, [(samples, *words)]))


@pytest.mark.parametrize("carrier", ["please select the word", ""])
def test_it_hears_a_word_after_a_carrier_even_if_it_is_not_told(ear, shared_data, carrier):
    design = pd.read_csv(RHYME_DESIGN, keep_default_na=False).query("speaker_id != 'F1'")[::17]
    sentences = [
        (soundfile.read(shared_data / "rhyme/sentences" / name, dtype="float32")[0], *words)
        for name, *words in design[["filename", "target", "alternative"]].to_numpy()
    ]
    assert np.mean(margins(ear, sentences, carrier) > 0) > 0.9


def test_a_clip_with_fewer_frames_than_phones_gets_no_score(ear):
    for n_samples in (0, 1, 400):
        request = Request(np.ones(n_samples, np.float32), spelt("back", "bat"))
        assert ear.score([request]) == [[None, None]]


def test_it_needs_no_transformers_and_spells_without_torch():
    program = (
        "import sys; from dalt_backends.families.ear import FAMILY, Options, bundled;"
        "FAMILY.spell(bundled(), ['back'], 'en', True); assert 'torch' not in sys.modules;"
        "FAMILY.load(bundled(), Options()); assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_network_has_a_unit_for_every_phone_in_the_dictionary():
    assert set(" ".join(english.dictionary().values()).split()) == set(UNITS[1:])
