"""A first run on a GPU box, as far as a machine without a GPU can show it."""

import os

import numpy as np
import pytest
import torch

from dalt_backends import families, hardware
from dalt_backends.contract import Options
from dalt_backends.errors import BackendError
from simulators.fake_cuda import fake_cuda
from tests.support.asr import KINDS, flat, requests_for

CUDA_12 = "'torch<2.15' torchaudio --torch-backend cu126"


@pytest.fixture
def driver_shows(tmp_path, monkeypatch):
    """Put an nvidia-smi on the path that prints this line."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    def show(line, status=0):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{line}'\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return show


@pytest.mark.parametrize(
    ("gpu", "install"),
    [
        ("NVIDIA A100-SXM4-40GB, 535.104.05, 8.0", CUDA_12),
        ("NVIDIA H100 PCIe, 580.65.06, 9.0", "torch torchaudio --torch-backend auto"),
    ],
)
def test_a_gpu_that_torch_does_not_see_stops_the_run(gpu, install, driver_shows, bench):
    driver_shows(gpu)
    outcome = bench.take("--device", "auto")
    assert outcome.code == 1
    assert install in " ".join(outcome.err.split())
    assert bench.take("--device", "cpu").code == 0


@pytest.mark.parametrize(
    ("gpu", "advice"),
    [("Tesla V100-SXM2-32GB, 580.65.06, 7.0", CUDA_12), ("NVIDIA L4, 580.65.06, 8.9", "used")],
)
def test_a_gpu_that_torch_sees_and_cannot_use(gpu, advice, driver_shows, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error")

    driver_shows(gpu)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    with pytest.raises(BackendError, match=advice):
        hardware.pick_device()
    with pytest.raises(BackendError, match="There is no cuda:1"):
        hardware.pick_device("cuda:1")


def test_without_a_gpu_or_with_it_hidden_the_cpu_is_used(driver_shows, monkeypatch):
    driver_shows("No devices were found", status=6)
    assert hardware.pick_device() == "cpu"
    driver_shows("NVIDIA A100-SXM4-40GB, 535.104.05, 8.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert hardware.pick_device() == "cpu"
    with pytest.raises(BackendError, match="cannot be used"):
        hardware.pick_device("cuda")


def test_mps_is_refused():
    with pytest.raises(BackendError, match="'mps' is not supported"):
        hardware.pick_device("MPS")


@pytest.mark.parametrize(("device", "waits"), [("cuda:0", False), ("mps", True)])
def test_only_a_copy_to_cuda_is_not_waited_for(device, waits, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda *_, non_blocking: not non_blocking)
    assert hardware.send(np.zeros(1), torch.device(device)) == waits


@pytest.mark.parametrize("callers", ["highest", "high", "medium"])
def test_tf32_is_off_for_a_batch_and_the_caller_keeps_their_setting(callers, bench, fake):
    kernels = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul
    seen = set()

    def look(requests):
        with torch.backends.cudnn.flags(enabled=False, allow_tf32=False):  # as the stock CTC loss
            pass
        seen.update(kernel.fp32_precision for kernel in kernels)

    fake.before_batch = look
    torch.set_float32_matmul_precision(callers)
    try:
        before = [kernel.fp32_precision for kernel in kernels]
        assert bench.take().code == 0
        assert [kernel.fp32_precision for kernel in kernels] == before
        assert torch.get_float32_matmul_precision() == callers
        assert torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen <= {"ieee", "none"} and seen


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="this torch has no CUDA types")
@pytest.mark.parametrize("kind", [*KINDS, "wavlm", "moonshine"])
def test_every_family_scores_on_a_fake_cuda_device(kind, checkpoint_of):
    checkpoint = checkpoint_of(kind)
    requests = requests_for(checkpoint, [16_050, 9_000])
    options = Options("cuda:0", "float32" if checkpoint.family.needs_float32 else "bfloat16")
    with fake_cuda() as device:
        backend = families.load(checkpoint, options)
        device.n_operations = 0
        scores = backend.score(requests)
    assert device.n_operations > 50
    assert [len(texts) for texts in scores] == [2, 2]
    assert np.isfinite(flat(scores)).all()


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="this torch has no CUDA types")
def test_the_fake_device_catches_a_tensor_left_on_the_cpu(checkpoint_of):
    with fake_cuda():
        backend = families.load(checkpoint_of("ctc"), Options("cuda:0"))
        backend.network.head.bias = torch.nn.Parameter(torch.zeros(32), requires_grad=False)
        with pytest.raises(RuntimeError, match=r"two different devices|same device"):
            backend.score(requests_for(checkpoint_of("ctc"), [9_000]))
