"""Choosing the device and the number type."""

import gc
import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dalt_backends.errors import BackendError

# From torch 2.15 on there are only CUDA 13 wheels, which need at least these.
MIN_DRIVER, MIN_CAPABILITY = 580, 7.5
INSTALL = "uv pip install --reinstall-package torch --reinstall-package torchaudio"


def pick_device(requested: str = "auto", local_rank: int = 0) -> str:
    """A GPU if there is one. The ranks of a node take its visible GPUs in turn."""
    requested = requested.lower()
    if requested in ("cpu", "cpu:0"):
        return "cpu"
    if not re.fullmatch(r"auto|cuda(:\d+)?", requested):
        raise BackendError(
            f"The device {requested!r} is not supported. Choose auto, cpu, cuda or cuda:N."
        )
    cause = "torch finds no CUDA device"
    if torch.cuda.is_available():
        count = torch.cuda.device_count()
        index = int(requested.partition(":")[2] or local_rank % count)
        if index >= count:
            raise BackendError(f"There is no {requested}: torch sees {count} GPUs, from cuda:0.")
        try:
            torch.ones(1, device=f"cuda:{index}").item()
            return f"cuda:{index}"
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
    if advice := _install_advice():
        raise BackendError(f"torch {torch.__version__} cannot use this GPU ({cause}). {advice}")
    if requested == "auto" and not torch.cuda.is_available():
        return "cpu"
    raise BackendError(f"The device {requested!r} cannot be used ({cause}). Choose `--device cpu`.")


def _install_advice() -> str | None:
    """If the driver shows a GPU that this build of torch is not made for."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        found = subprocess.run(query, capture_output=True, text=True, check=True, timeout=20)
        name, driver, capability = found.stdout.splitlines()[0].split(", ")
        is_old = int(driver.partition(".")[0]) < MIN_DRIVER or float(capability) < MIN_CAPABILITY
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None
    if torch.cuda.is_available() and not is_old:
        return None  # the build fits, and the GPU is full or busy
    which = "'torch<2.15' torchaudio --torch-backend cu126"
    return (
        f"For the {name} with driver {driver}, run\n"
        f"  {INSTALL} {which if is_old else 'torch torchaudio --torch-backend auto'}\n"
        "and from then on `uv run --no-sync`. Or choose `--device cpu`."
    )


def pick_dtype(device: str) -> str:
    """bfloat16 only where the hardware computes in it: emulated, it is eight times slower."""
    if device.startswith("cuda"):
        is_native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
        is_native = device == "cpu" and has_avx512() and has_instructions()
    return "bfloat16" if is_native else "float32"


def has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


@contextmanager
def own_precision() -> Iterator[None]:
    """Compute in the stated dtype: no autocast of a training loop's, and no TF32, which cuDNN
    uses by default and which moves a probability by 0.02. The caller gets its settings back.
    """
    cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
    kernels: list[Any] = [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn]  # type: ignore[attr-defined]
    kernels += [mkldnn.matmul, mkldnn.conv]  # type: ignore[attr-defined]
    with ExitStack() as stack:
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        for kernel in kernels:
            stack.callback(setattr, kernel, "fp32_precision", kernel.fp32_precision)
        # torch's older switches must agree with these. They cannot be read once they do not.
        with suppress(RuntimeError):
            stack.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for kernel in kernels:
            kernel.fp32_precision = "ieee"
        yield


def send(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Only CUDA copies the array before it returns, and so only there need we not wait."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def n_threads() -> int:
    return torch.get_num_threads()


def describe(device: str) -> str:
    if device.startswith("cuda"):
        gpu = torch.cuda.get_device_properties(device)
        return f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB"
    name = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        name = (
            Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t: ")
        )
    return f"{name}, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError)


def free_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
