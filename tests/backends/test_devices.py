"""What keeps a GPU fed, as far as a CPU can show it, and then the tests that need one."""

import runpy
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import gpu
from dalt_backends import families
from dalt_backends.contract import Options
from dalt_backends.hardware import free_memory, is_out_of_memory
from dalt_eval.answers.plan import Question
from dalt_eval.asr.batches import ask
from dalt_eval.base.choices import Scoring
from dalt_eval.base.ensembles import PUBLISHED
from tests.support.asr import DECODERS, KINDS, flat, requests_for

STUDY_KINDS = [kind for kind in KINDS if kind != "ctc"]  # group norm needs a loop over clips
LENGTHS = [70_001, 12_850, 16_050, 24_000, 4_001, 31_111]


def needs_gpu(test):
    """Such a test runs only under `pytest -m gpu`, since all others are shown no GPU."""
    skip = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    return pytest.mark.gpu(skip(test))


class Operations(TorchDispatchMode):
    """Counts what is done on the meta device, where anything that reads a value fails."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        first = arguments[0] if arguments else None
        inputs = [a for a in arguments if isinstance(a, torch.Tensor) and a.ndim]
        name = operation.overloadpacket.__name__
        if name in ("to", "_to_copy") and first.is_meta and _is_to_cpu(arguments, keywords):
            self.counts["wait"] += 1
            return torch.zeros(first.shape, dtype=first.dtype)
        if any(tensor.is_meta for tensor in inputs):
            assert all(tensor.is_meta for tensor in inputs), f"{name} mixes devices"
            self.counts[name] += 1
        return operation(*arguments, **keywords or {})


def _is_to_cpu(arguments, keywords):
    return torch.device("cpu") in [
        *(keywords or {}).values(),
        *(a for a in arguments[1:] if isinstance(a, torch.device)),
    ]


class Readings(TorchDispatchMode):
    """Notes what would make a GPU wait. transformers skips some of these on the meta device."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        name = operation.overloadpacket.__name__
        by_mask = name == "index" and any(
            i is not None and i.dtype == torch.bool for i in arguments[1]
        )
        if by_mask or name in (
            "item",
            "is_nonzero",
            "_local_scalar_dense",
            "nonzero",
            "equal",
            "masked_select",
        ):
            self.found.append(name)
        return operation(*arguments, **keywords or {})


@pytest.mark.parametrize("kind", STUDY_KINDS)
def test_a_batch_takes_the_same_operations_whatever_its_size(kind, checkpoint_of, monkeypatch):
    backend = families.load(checkpoint_of(kind), Options(device="meta"))
    stock_tolist = torch.Tensor.tolist
    monkeypatch.setattr(torch.Tensor, "tolist", lambda tensor: stock_tolist(tensor.cpu()))
    counts = []
    for lengths in (LENGTHS[:2], LENGTHS * 3):
        requests = requests_for(checkpoint_of(kind), lengths)
        with Operations() as operations:
            backend.score(requests)
        counts.append(operations.counts)
    assert counts[0].total() > 50
    assert counts[0] == counts[1]
    assert counts[0]["wait"] == 1  # for the results


@pytest.mark.parametrize("kind", STUDY_KINDS)
def test_no_value_is_read_inside_a_batch(kind, checkpoint_of, backend_of):
    backend, requests = backend_of(kind), requests_for(checkpoint_of(kind), LENGTHS[:3])
    with Readings() as readings:
        backend.score(requests)
    assert readings.found == []


@pytest.mark.parametrize("kind", STUDY_KINDS)
def test_a_batch_needs_nothing_that_a_gpu_compiles_or_plans(kind, checkpoint_of, backend_of):
    """Complex `abs` needs NVRTC, and cuDNN's attention makes a plan for each new shape."""
    found = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
            name = operation.overloadpacket.__name__
            if name == "abs" and arguments[0].is_complex():
                found.add("complex abs")
            if "scaled_dot_product" in name and torch.backends.cuda.cudnn_sdp_enabled():
                found.add("cuDNN attention")
            return operation(*arguments, **keywords or {})

    backend, requests = backend_of(kind), requests_for(checkpoint_of(kind), LENGTHS[1:3])
    with Watch():
        backend.score(requests)
    assert not found


def test_the_gpu_benchmark_can_be_imported_without_the_modules_of_unix(monkeypatch):
    monkeypatch.setitem(sys.modules, "resource", None)
    assert "main" in runpy.run_path(gpu.__file__)


@pytest.mark.extended
def test_the_gpu_benchmark_runs_at_tiny_sizes(tmp_path, capsys):
    gpu.main(["--tiny", "--device", "cpu", "--sample", "1", "--csv", str(tmp_path / "gpu.csv")])
    table = pd.read_csv(tmp_path / "gpu.csv")
    assert sorted(table["model"]) == sorted(PUBLISHED)
    assert (table[["published_seconds", "our_seconds"]] > 0).all(axis=None)
    assert (table["peak_gib"] > 0).all() or sys.platform == "win32"
    assert table["same_answers"].sum() >= 11
    printed = capsys.readouterr().out
    assert "RANDOM weights at TINY sizes" in printed
    assert printed.splitlines()[-1].startswith("all ")


@needs_gpu
@pytest.mark.parametrize("kind", KINDS)
def test_cuda_equals_cpu(kind, checkpoint_of, backend_of):
    requests = requests_for(checkpoint_of(kind), [480_000, *LENGTHS, 640])
    on_gpu = flat(backend_of(kind, device="cuda:0").score(requests))
    # By default, cuDNN's float32 convolutions keep ten bits of mantissa.
    assert_allclose(on_gpu, flat(backend_of(kind).score(requests)), atol=0.02, rtol=1e-3)


@needs_gpu
@pytest.mark.parametrize("kind", DECODERS)
def test_cuda_gives_no_nan_in_bfloat16(kind, checkpoint_of, backend_of):
    requests = requests_for(checkpoint_of(kind), [480_000, *LENGTHS, 640])
    rounded = flat(backend_of(kind, device="cuda:0", dtype="bfloat16").score(requests))
    assert np.isfinite(rounded).all()
    assert_allclose(rounded, flat(backend_of(kind).score(requests)), atol=0.5)


@needs_gpu
def test_the_runner_backs_off_when_cuda_runs_out_of_memory(checkpoint_of, backend_of):
    backend = backend_of("qwen", device="cuda:0")
    requests = requests_for(checkpoint_of("qwen"), range(60_000, 60_512))
    samples = {str(i): request.samples for i, request in enumerate(requests)}
    questions = [Question(i.to_bytes(2), str(i), *zip(r.texts)) for i, r in enumerate(requests)]

    def answers():
        batches = list(
            ask(backend, "qwen", questions, samples, scoring=Scoring.POSTERIOR, batch_size=512)
        )
        return len(batches), [a.vote * a.log_odds for batch in batches for a in batch.values()]

    n_batches, expected = answers()
    assert n_batches == 1
    free_memory()
    allowed_bytes = torch.cuda.memory_reserved(0) + 128 * 2**20  # the batch's STFT alone is 300 MB
    total_bytes = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(allowed_bytes / total_bytes, 0)
    try:
        with pytest.raises(RuntimeError) as failure:
            backend.score(requests)
        assert is_out_of_memory(failure.value)
        del failure
        n_batches, found = answers()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, 0)
    assert n_batches > 1
    assert_allclose(found, expected, atol=0.02)
