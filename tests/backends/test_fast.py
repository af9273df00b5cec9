"""The kernels and the fast path against the plain way."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform

from dalt_backends import families
from dalt_backends.checkpoint import locate
from dalt_backends.contract import Options, Request
from dalt_backends.layers import kernels
from dalt_backends.models import whisper_padding
from simulators.random_models import save_tiny
from simulators.stand_ins import noise

REQUESTS = [Request(noise(n, n), ("bean", "peen")) for n in (9_001, 41_234, 300_007, 480_000)]


@pytest.fixture
def onednn(monkeypatch):
    """oneDNN's kernels, even on a processor where they would not be chosen."""
    monkeypatch.setattr(kernels, "has_avx512", lambda: True)
    kernels._onednn_works.cache_clear()
    if not torch.backends.mkldnn.is_available():
        pytest.skip("This build of torch has no oneDNN.")
    yield
    kernels._onednn_works.cache_clear()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-4), (torch.bfloat16, 0.04)])
@pytest.mark.parametrize("spread", [0.1, 4, 60])  # of the logits; the last outruns the fixed shift
def test_attention_equals_the_definition(dtype, tolerance, spread, onednn):
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 2, 3, 150, 16)
    queries, keys, values = (t.to(dtype) for t in (queries * spread / 4, keys + 3, values))
    expected = (queries.double() @ keys.double().mT).softmax(-1) @ values.double()
    error = (kernels.attend(queries, keys, values) - expected).abs()
    assert error.quantile(0.999) < tolerance * max(spread / 10, 1)


@pytest.mark.parametrize("has_avx512", [True, False])
def test_a_key_with_a_bias_stands_for_its_copies(has_avx512, onednn, monkeypatch):
    monkeypatch.setattr(kernels, "has_avx512", lambda: has_avx512)
    torch.manual_seed(0)
    (queries, keys, values), counts = torch.randn(3, 1, 3, 20, 16), torch.arange(20) % 4
    copies = [part.repeat_interleave(counts, dim=2) for part in (keys, values)]
    found = kernels.attend_roughly(queries, keys, values, counts.log()[None])
    assert torch.allclose(found, kernels.attend(queries, *copies), atol=1e-5)


def log_probs(backend, requests):
    return [p for scores in backend.score(requests) for s in scores for p in s.log_probs]


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    checkpoint = locate(str(save_tiny("whisper", tmp_path_factory.mktemp("whisper"))))
    return lambda **options: families.load(checkpoint, Options(**options))


@pytest.mark.parametrize(
    ("name", "stand_in"),
    [
        ("dalt_backends.layers.kernels.has_avx512", lambda: False),
        ("torch.ops.mkldnn", object()),
        ("torch.ops.mkldnn._linear_pointwise", lambda inputs, weight: inputs),
        ("torch.ops.mkldnn._linear_pointwise", lambda inputs, *_: inputs),
    ],
    ids=["no-avx512", "calls-gone", "other-arguments", "other-meaning"],
)
def test_stock_operators_give_onednns_scores(name, stand_in, whisper, onednn, monkeypatch):
    packed = whisper()
    expected = log_probs(packed, REQUESTS[:2])
    monkeypatch.setattr(name, stand_in)
    kernels._onednn_works.cache_clear()
    stock = whisper()
    assert packed.head.is_packed and not stock.head.is_packed
    assert log_probs(stock, REQUESTS[:2]) == pytest.approx(expected, abs=1e-4)


def test_float32_is_chosen_if_torch_no_longer_tells_of_bfloat16(monkeypatch):
    monkeypatch.delattr("torch.cpu._is_avx512_bf16_supported")
    assert kernels.pick_dtype("cpu") == "float32"


@pytest.fixture(params=["frozen", "live"])
def depth(request, monkeypatch):
    if request.param == "live":
        monkeypatch.setattr(whisper_padding, "MAX_FROZEN_LAYERS", 0)


def test_live_padding_is_exact_when_every_frame_is_its_own_cluster(whisper, monkeypatch):
    monkeypatch.setattr(whisper_padding, "MAX_FROZEN_LAYERS", 0)
    monkeypatch.setattr(whisper_padding, "N_LIVE_CLUSTERS", 1_500)
    expected = log_probs(whisper(), REQUESTS)
    assert log_probs(whisper(fast=True), REQUESTS) == pytest.approx(expected, abs=1e-4)


def test_frozen_padding_is_exact_for_the_sound_that_it_was_frozen_on(whisper, monkeypatch):
    monkeypatch.setattr(whisper_padding, "N_FROZEN_CLUSTERS", 1_500)
    fast, exact = whisper(fast=True), whisper()
    own = [Request(whisper_padding._synthetic_word(), ("bean", "peen")), REQUESTS[-1]]
    assert log_probs(fast, own) == pytest.approx(log_probs(exact, own), abs=1e-4)
    assert log_probs(fast, REQUESTS[:1]) != pytest.approx(log_probs(exact, REQUESTS[:1]), abs=1e-4)


def test_the_summary_stands_for_all_frames_and_ignores_the_batch(whisper, depth):
    fast = whisper(fast=True)
    with torch.inference_mode():
        _, bias = fast.rough.encode([request.samples for request in REQUESTS])
    assert bias.exp().sum(dim=1).tolist() == pytest.approx([1_500] * 4)
    assert (bias[0] >= 0).sum() < 250
    alone = [p for request in REQUESTS for p in log_probs(fast, [request])]
    assert log_probs(fast, REQUESTS) == pytest.approx(alone, abs=1e-4)


def test_a_fast_backend_is_exact_where_it_is_asked_to_be(whisper):
    fast, (first, second) = whisper(fast=True), REQUESTS[:2]
    rough, exact = fast.score([first, replace(second, exact=True)])
    assert [exact, rough] == [*whisper().score([second]), *fast.score([first])]
    assert min(score.error for score in rough) > 0 == max(score.error for score in exact)


@given(st.integers(0, 999), st.integers(1, 12))
def test_weighted_ward_equals_scipys_on_repeated_points(seed, n_clusters):
    generator = np.random.default_rng(seed)
    points, weights = generator.normal(size=(25, 3)), generator.integers(1, 4, 25)
    labels = fcluster(linkage(points.repeat(weights, 0), "ward"), n_clusters, "maxclust")
    labels = labels[weights.cumsum() - 1]
    found = whisper_padding._ward(squareform(pdist(points)) ** 2, weights.astype(float), n_clusters)
    assert {tuple(c) for c in found} == {tuple(np.flatnonzero(labels == n)) for n in set(labels)}
