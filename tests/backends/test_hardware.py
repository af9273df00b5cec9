"""A first run on a GPU box, as far as a machine without a GPU can show it."""

import os
import sys

import numpy as np
import pytest
import torch

from dalt_backends import families, hardware
from dalt_backends.contract import Options
from dalt_backends.errors import BackendError
from dalt_backends.hardware import free_memory
from simulators.fake_cuda import fake_cuda
from tests.support.asr import KINDS, flat, requests_for

CUDA_12 = '"torch<2.15" --torch-backend cu126'
CUDA_12_8 = "torch==2.11.0 torchaudio==2.11.0 --torch-backend cu128"
NEWEST = "--torch-backend auto"
NEW_DRIVER = "Install NVIDIA's driver 580 or later."
NO_KERNELS = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def install_driver(tmp_path, monkeypatch):
    """Put an nvidia-smi on the path that describes this GPU. torch does not see it."""
    if sys.platform == "win32":
        pytest.skip("The stand-in for nvidia-smi is a shell script.")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    def install(name="NVIDIA A100", driver="535.104.05", capability="8.0"):
        unknown_field = "" if capability else 'case "$1" in *compute_cap*) exit 2;; esac'
        values = f"s/name/{name}/; s/driver_version/{driver}/; s/compute_cap/{capability}/"
        reply = f"echo \"$1\" | sed 's/.*=//; s/,/, /g; {values}'" if name else "exit 6"
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{unknown_field}\n{reply}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


@pytest.fixture
def visible_gpu(install_driver, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install_driver


def let_torch_see(monkeypatch, n_gpus, error=None):
    def ones(*arguments, **options):
        if error:
            raise RuntimeError(error)
        return torch.tensor(1)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: n_gpus)
    monkeypatch.setattr(torch, "ones", ones)


@pytest.mark.parametrize(
    ("gpu", "advice"),
    [
        (("NVIDIA A100", "535.104.05", "8.0"), CUDA_12),
        (("NVIDIA H100", "525.60.13", "9.0"), CUDA_12),
        (("NVIDIA H100", "580.65.06", "9.0"), NEWEST),
        (("Tesla V100", "580.65.06", "7.0"), CUDA_12),
        (("NVIDIA B200", "570.86.10", "10.0"), CUDA_12_8),
        (("NVIDIA GeForce RTX 5090", "576.02", "12.0"), CUDA_12_8),
        (("NVIDIA GeForce RTX 5090", "581.15", "12.0"), NEWEST),
        (("NVIDIA A100", "515.65.01", "8.0"), NEW_DRIVER),
        (("Tesla T4", "470.57.02", ""), NEW_DRIVER),
    ],
)
def test_the_advice_fits_the_gpu_and_its_driver(gpu, advice, visible_gpu):
    visible_gpu(*gpu)
    assert hardware.pick_device("auto") == "cpu"
    fault = hardware.gpu_fault()
    assert gpu[0] in fault
    assert advice in fault
    with pytest.raises(BackendError, match="--device cpu") as refusal:
        hardware.pick_device("cuda")
    assert fault in str(refusal.value)

    installs = [line for line in fault.splitlines() if "pip install" in line]
    assert len(installs) == (advice != NEW_DRIVER)
    assert all("--python .venv-gpu" in line and "'" not in line for line in installs)


def test_the_tests_are_shown_no_gpu(install_driver):
    install_driver()
    assert (hardware.pick_device(), hardware.gpu_fault()) == ("cpu", None)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "-1"


def test_a_small_run_goes_on_where_torch_cannot_use_the_gpu(visible_gpu, bench, fake):
    visible_gpu()
    assert bench.take().code == 0
    assert {options.device for _, options in fake.loads} == {"cpu"}
    refused = bench.take("--device", "cuda")
    assert refused.code == 1
    assert CUDA_12 in " ".join(refused.err.split())


@pytest.mark.parametrize(
    ("error", "advice"), [(NO_KERNELS, CUDA_12), ("CUDA error: out of memory", "full, busy")]
)
def test_a_gpu_that_torch_sees_and_cannot_use(error, advice, visible_gpu, monkeypatch):
    visible_gpu("Tesla V100", "580.65.06", "7.0")
    let_torch_see(monkeypatch, 1, error)
    assert hardware.pick_device() == "cpu"
    assert advice in hardware.gpu_fault()
    with pytest.raises(BackendError, match=advice):
        hardware.pick_device("cuda")
    with pytest.raises(BackendError, match="There is no cuda:1"):
        hardware.pick_device("cuda:1")


def test_without_a_gpu_or_with_it_hidden_nothing_is_amiss(visible_gpu, monkeypatch):
    visible_gpu(name="")
    assert (hardware.pick_device(), hardware.gpu_fault()) == ("cpu", None)
    visible_gpu()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (hardware.pick_device(), hardware.gpu_fault()) == ("cpu", None)
    with pytest.raises(BackendError, match="cannot be used"):
        hardware.pick_device("cuda")


def test_a_launchers_ranks_each_get_a_gpu_and_a_lone_process_keeps_its_own(monkeypatch):
    let_torch_see(monkeypatch, 2)
    made_current = []
    monkeypatch.setattr(torch.cuda, "set_device", made_current.append)
    assert [hardware.pick_device(name) for name in ("auto", "cuda:1")] == ["cuda:0", "cuda:1"]
    assert made_current == []
    assert [hardware.pick_device("auto", rank) for rank in (1, 2)] == ["cuda:1", "cuda:0"]
    assert made_current == [1, 0]
    assert hardware.gpu_fault() is None


def test_a_lasting_cuda_error_is_reported_without_a_traceback(bench, fake, monkeypatch):
    def fail(*arguments):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    fake.before_batch = fail
    monkeypatch.setattr(hardware, "free_memory", free_memory)  # the `fake` fixture replaced it
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", fail)
    outcome = bench.take("--device", "cpu", "--batch-size", "2")
    assert outcome.code == 1
    assert "illegal memory access" in " ".join(outcome.err.split())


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


@pytest.mark.extended
@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="this torch has no CUDA types")
def test_the_fake_device_catches_a_tensor_left_on_the_cpu(checkpoint_of):
    with fake_cuda():
        backend = families.load(checkpoint_of("ctc"), Options("cuda:0"))
        backend.network.head.bias = torch.nn.Parameter(torch.zeros(32), requires_grad=False)
        with pytest.raises(RuntimeError, match=r"two different devices|same device"):
            backend.score(requests_for(checkpoint_of("ctc"), [9_000]))
