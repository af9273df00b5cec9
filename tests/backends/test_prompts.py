"""What is particular to a family: its prompt, its features, Granite's divisor."""

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose

from dalt_backends import families
from dalt_backends.checkpoint import locate
from dalt_backends.contract import SAMPLE_RATE, Options
from tests.support.asr import clip, flat, need_nemo_features, plain_log_probs, requests_for

ASK = "can you transcribe the speech into a written format?"


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        (
            "qwen",
            "<|im_start|>system\n<|im_end|>\n<|im_start|>user\n<|audio_start|>",
            "<|audio_end|><|im_end|>\n<|im_start|>assistant\nlanguage English<asr_text>",
        ),
        ("granite", "USER: ", f"{ASK}\n ASSISTANT:"),
        (
            "granite-plus",
            "<|start_of_role|>user<|end_of_role|>",
            f"{ASK}<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>",
        ),
        (
            "canary",
            "<|im_start|>user\nTranscribe the following: ",
            "<|im_end|>\n<|im_start|>assistant\n",
        ),
    ],
)
def test_the_prompt_around_the_audio(kind, before, after, backend_of):
    backend = backend_of(kind)
    assert backend.tokenizer.decode(backend.before_audio) == before
    assert backend.tokenizer.decode(backend.after_audio) == after


def test_a_checkpoints_own_chat_template_is_used(copy_of):
    folder = copy_of("granite")
    (folder / "chat_template.jinja").write_text("Listen. {{ messages[0].content }} Now:")
    backend = families.load(locate(str(folder)), Options())
    assert (
        backend.tokenizer.decode(backend.before_audio + backend.after_audio)
        == f"Listen. {ASK} Now:"
    )


@pytest.mark.parametrize("kind", ["granite", "granite-plus"])
def test_granite_divides_its_logits_only_for_the_posterior(kind, checkpoint_of, backend_of):
    requests = requests_for(checkpoint_of(kind), [16_050])
    published, posterior = (
        backend_of(kind, as_published=rule).score(requests)[0] for rule in (True, False)
    )
    # At the first token, two texts' log-probabilities differ by what their logits do.
    odds = [first.log_probs[0] - second.log_probs[0] for first, second in (published, posterior)]
    assert abs(odds[0]) > 0.1
    assert odds[0] == pytest.approx(8 * odds[1], abs=1e-4)


def test_the_stock_granite_is_one_of_the_two_rules(checkpoint_of, backend_of, reference_of):
    """Which one depends on the version of transformers; ours do not."""
    checkpoint = checkpoint_of("granite")
    stock = type(reference_of("granite"))(checkpoint, Options())
    stock.model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(checkpoint.folder)
    [request] = requests_for(checkpoint, [16_050])
    plain = [plain_log_probs(stock, "granite", request.samples, text) for text in request.texts]
    divides = tuple(map(int, transformers.__version__.split(".")[:2])) >= (5, 26)
    ours = backend_of("granite", as_published=not divides).score([request])
    assert_allclose(flat(ours), np.concatenate(plain), atol=1e-4)


@pytest.mark.parametrize("n_samples", [640, 12_850, 16_000, 100_001])
def test_the_plain_nemo_features_are_the_stock_extractors(n_samples, reference_of):
    extractor = need_nemo_features()
    samples = clip(n_samples)
    samples[: n_samples // 2] = 0  # here the dither is all that there is to hear
    stock = extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
    plain = reference_of("cohere").inputs(samples)
    assert torch.equal(plain["attention_mask"], stock["attention_mask"])
    assert_allclose(plain["input_features"], stock["input_features"], atol=1e-4)
