"""Every family, as a tiny random checkpoint, against the stock classes used the plain way."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp

from dalt_backends.contract import SAMPLE_RATE, Request
from dalt_backends.spelling import spell_both_ways
from dalt_eval.answers.decision import NullSound
from tests.support.asr import DECODERS, KINDS, PAIRS, clip, flat, plain_log_probs, requests_for

CARRIER = "please select the word"
WORD_LENGTHS = [16_050, 12_850, 24_000, 19_999, 31_111, 14_400, 22_222, 17_777]
# On and around the edges of Qwen's fill, chunks and windows and of Granite's blocks, and the limit.
EDGE_LENGTHS = [480_000, 4_001, 7_999, 16_000, 16_159, 63_840, 64_160, 129_500]
TOLERANCE = {"atol": 1e-4, "rtol": 2e-6}  # a CTC score is a sum over up to 1,500 frames


def take_the_test(dalt, folder, checkpoint, requests, *options):
    """The answers of the command, in the order of the requests."""
    (folder / "audio").mkdir()
    trials = []
    for i, (request, pair) in enumerate(zip(requests, PAIRS, strict=True)):
        soundfile.write(folder / "audio" / f"{i}.wav", request.samples, SAMPLE_RATE, "FLOAT")
        trials.append([f"{i}.wav", *pair, "voicing", "initial"])
    columns = ["filename", "target", "alternative", "feature", "location"]
    pd.DataFrame(trials, columns=columns).to_csv(folder / "design.csv", index=False)
    outcome = dalt(
        *("take-the-test", "--models", checkpoint.folder, "--design", "design.csv"),
        *("--audio-folder", "audio", "--output-folder", "out", "--device", "cpu"),
        *("--dtype", "float32", "--level", "keep", *options),
    )
    assert outcome.code == 0, outcome.err
    answers = pd.read_csv(folder / "out" / "audio_answers.csv").set_index("present_word")
    return answers.loc[[target for target, _ in PAIRS]]


def needs_espeak_for(kind, carrier):
    if kind == "ctc-phones" and carrier:
        pytest.importorskip("phonemizer")


@pytest.mark.parametrize("carrier", ["", CARRIER], ids=["word", "carrier"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_command_gives_the_published_methods_answers(
    kind, carrier, dalt, tmp_path, checkpoint_of, reference_of
):
    needs_espeak_for(kind, carrier)
    requests = requests_for(checkpoint_of(kind), WORD_LENGTHS, carrier)
    options = ["--carrier", carrier] if carrier else []
    answers = take_the_test(dalt, tmp_path, checkpoint_of(kind), requests, *options)

    choices = [
        reference_of(kind).choose(request.samples, *(f"{carrier} {word}".strip() for word in pair))
        for request, pair in zip(requests, PAIRS, strict=True)
    ]
    words = [pair[not choice.is_first] for pair, choice in zip(PAIRS, choices, strict=True)]
    assert answers["predicted_word"].tolist() == words
    probabilities = [choice.probability for choice in choices]
    assert_allclose(answers["probability_generated_text"], probabilities, atol=5e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_posterior_is_that_of_separate_passes(
    kind, dalt, tmp_path, checkpoint_of, reference_of
):
    checkpoint, reference = checkpoint_of(kind), reference_of(kind, as_published=False)
    requests = requests_for(checkpoint, WORD_LENGTHS, as_published=False)
    answers = take_the_test(dalt, tmp_path, checkpoint, requests, "--scoring", "posterior")

    family = checkpoint.family.name
    totals = np.array(
        [[sum(plain_log_probs(reference, family, r.samples, t)) for t in r.texts] for r in requests]
    )
    margins = totals[:, 0] - totals[:, 1]
    assert_allclose(answers["vote"] * answers["log_odds"], margins, atol=3e-4)
    assert_allclose(answers["probability_generated_text"], expit(abs(margins)), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_acoustic_rule_is_that_of_separate_passes(
    kind, dalt, tmp_path, checkpoint_of, reference_of
):
    checkpoint, reference = checkpoint_of(kind), reference_of(kind, as_published=False)
    requests = requests_for(checkpoint, WORD_LENGTHS)
    answers = take_the_test(dalt, tmp_path, checkpoint, requests, "--scoring", "acoustic")

    def margin(samples, pair):
        first, second = (
            logsumexp(
                [sum(plain_log_probs(reference, checkpoint.family.name, samples, t)) for t in texts]
            )
            for texts in spell_both_ways(checkpoint, [("", word) for word in pair], language="en")
        )
        return first - second

    for request, pair in zip(requests[:2], PAIRS, strict=False):
        prior = margin(NullSound().samples, pair) if kind in DECODERS else 0
        vote, log_odds = answers.loc[pair[0], ["vote", "log_odds"]]
        assert vote * log_odds == pytest.approx(margin(request.samples, pair) - prior, abs=5e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_mixed_batch_gives_each_clip_the_stock_models_scores(
    kind, checkpoint_of, backend_of, reference_of
):
    requests = requests_for(checkpoint_of(kind), EDGE_LENGTHS)
    family = checkpoint_of(kind).family.name
    plain = [
        plain_log_probs(reference_of(kind), family, request.samples, text)
        for request in requests
        for text in request.texts
    ]
    assert_allclose(flat(backend_of(kind).score(requests)), np.concatenate(plain), **TOLERANCE)


def assert_batched_equals_single(backend, requests):
    single = [backend.score([request])[0] for request in requests]
    assert_allclose(flat(backend.score(requests)), flat(single), **TOLERANCE)


@pytest.mark.parametrize("kind", KINDS)
def test_batched_equals_single_from_one_sample_to_thirty_seconds(kind, checkpoint_of, backend_of):
    lengths = [1, 256, 257, 319, 320, 400, 1_234, 12_850, 16_050, 70_001, 480_000]
    assert_batched_equals_single(backend_of(kind), requests_for(checkpoint_of(kind), lengths))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4)
@given(lengths=st.lists(st.integers(200, 70_000), min_size=2, max_size=3))
def test_batched_equals_single_on_any_lengths(kind, lengths, checkpoint_of, backend_of):
    assert_batched_equals_single(backend_of(kind), requests_for(checkpoint_of(kind), lengths))


@pytest.mark.parametrize("kind", KINDS)
def test_batched_equals_single_on_silent_bands(kind, checkpoint_of, backend_of):
    # Normalising a band that never changes divides rounding errors by almost nothing.
    word, longer = requests_for(checkpoint_of(kind), [12_850, 40_000])
    hum = 1e-4 * np.hanning(12_850) * np.sin(np.arange(12_850) / 10)
    quiet = [Request(samples.astype(np.float32), word.texts) for samples in (hum, 0 * hum)]
    assert_batched_equals_single(backend_of(kind), [*quiet, longer])


@pytest.mark.parametrize("kind", DECODERS)
def test_a_clip_is_heard_once_for_many_texts(kind, backend_of):
    texts, samples = ("see", "seed", "seethe", "seek", "she", "<|im_end|>"), clip(12_850)
    apart = [backend_of(kind).score([Request(samples, (text,))])[0] for text in texts]
    assert_allclose(flat(backend_of(kind).score([Request(samples, texts)])), flat(apart), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_scores_depend_on_the_audio(kind, checkpoint_of, backend_of):
    """Or else the tests above could not see a fault in the encoder."""
    [request] = requests_for(checkpoint_of(kind), [16_000])
    one, other = backend_of(kind).score([request, Request(clip(16_000, 1), request.texts)])
    assert abs(flat([one]) - flat([other])).max() > 100 * TOLERANCE["atol"]


@pytest.mark.parametrize("kind", KINDS)
def test_bfloat16_is_close_to_float32_and_never_nan(kind, checkpoint_of, backend_of):
    requests = requests_for(checkpoint_of(kind), [70_001, 12_850, 16_050, 640])
    exact = flat(backend_of(kind).score(requests))
    rounded = flat(backend_of(kind, dtype="bfloat16").score(requests))
    assert np.isfinite(rounded[: None if kind in DECODERS else -2]).all()  # too short for CTC
    assert_allclose(rounded, exact, atol=0.25, rtol=0.005)


@pytest.mark.parametrize("kind", ["cohere", "qwen"])
def test_the_language_reaches_the_prompt(kind, checkpoint_of, backend_of, reference_of):
    [request] = requests_for(checkpoint_of(kind), [16_000])
    reference = reference_of(kind, language="de")
    plain = [plain_log_probs(reference, kind, request.samples, text) for text in request.texts]
    german = flat(backend_of(kind, language="de").score([request]))
    assert_allclose(german, np.concatenate(plain), **TOLERANCE)
    assert abs(german - flat(backend_of(kind).score([request]))).max() > 0.01
