"""Choosing the device and the number type, and explaining a GPU that torch cannot use."""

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

# Each version of CUDA needs an NVIDIA driver of a minimum version.
CUDA_12_DRIVER = 525
CUDA_12_8_DRIVER = 570
CUDA_13_DRIVER = 580
# CUDA 13, the only version that torch 2.15 and later are built for, does not support GPUs below
# compute capability 7.5.
CUDA_13_CAPABILITY = 7.5
# Blackwell GPUs begin at compute capability 10. Builds for CUDA 12.6 have no kernels for them.
BLACKWELL_CAPABILITY = 10.0


def pick_device(requested: str = "auto", local_rank: int = 0) -> str:
    """The device to run on. `auto` is a GPU if torch can use one, and otherwise the CPU.

    The processes of one node take its visible GPUs in turn, by `local_rank`.
    Before a long run on the CPU under `auto`, ask `gpu_fault` whether a GPU was passed over.
    """
    requested = requested.lower()
    if requested in ("cpu", "cpu:0"):
        return "cpu"
    if not re.fullmatch(r"auto|cuda(:\d+)?", requested):
        raise BackendError(
            f"The device {requested!r} is not supported. Choose auto, cpu, cuda or cuda:N."
        )
    named_index = requested.partition(":")[2]
    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    index = int(named_index) if named_index else local_rank % max(n_gpus, 1)
    if 0 < n_gpus <= index:
        raise BackendError(f"There is no {requested}: torch sees {n_gpus} GPUs, from cuda:0.")

    if n_gpus and _cuda_error(index) is None:
        if local_rank and not named_index:
            # Select each process's own GPU, or else every process of a multi-GPU run also takes
            # memory on the first GPU. A process that runs alone may be a training loop, so its
            # current GPU is left unchanged.
            torch.cuda.set_device(index)
        return f"cuda:{index}"
    if requested == "auto":
        return "cpu"
    fault = gpu_fault(index) or "torch finds no CUDA device."
    raise BackendError(f"The device {requested!r} cannot be used. {fault}\nOr use `--device cpu`.")


def gpu_fault(local_rank: int = 0) -> str | None:
    """Explain why torch cannot use the machine's NVIDIA GPU, and how to mend that.

    None if the GPU works, if there is none, or if CUDA_VISIBLE_DEVICES hides it.
    """
    if torch.cuda.is_available():
        error = _cuda_error(local_rank % torch.cuda.device_count())
        if error is None:
            return None
        # CUDA reports "no kernel image" when the build of torch does not support the kind of GPU.
        if "no kernel image" not in error:
            return f"The GPU is full, busy or faulty ({error}). Check it with `nvidia-smi`."
    elif os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not _ask_driver("name"):
        return None
    name = _ask_driver("name") or "GPU"
    return f"torch {torch.__version__} cannot use the {name}. {_install_advice()}"


def _cuda_error(index: int) -> str | None:
    """Try a trivial computation on a GPU, and return the first line of its error, if any."""
    try:
        torch.ones(1, device=f"cuda:{index}").item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def _ask_driver(field: str) -> str:
    """Ask nvidia-smi for one fact about the first GPU. Returns "" if there is no answer.

    Each field has its own call, because an old driver refuses a whole query for one new field.
    """
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        reply = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return ""
    return reply.stdout.partition("\n")[0].strip()


def _install_advice() -> str:
    """How to get a build of torch that fits the NVIDIA driver and the GPU."""
    update = f"Install NVIDIA's driver {CUDA_13_DRIVER} or later."
    try:
        driver = int(_ask_driver("driver_version").partition(".")[0])
        capability = float(_ask_driver("compute_cap"))
    except ValueError:
        # NVIDIA drivers that are too old for CUDA 12 do not report the compute capability.
        return update
    is_blackwell = capability >= BLACKWELL_CAPABILITY
    if driver < (CUDA_12_8_DRIVER if is_blackwell else CUDA_12_DRIVER):
        return f"Its driver, {driver}, is too old. {update}"
    if driver >= CUDA_13_DRIVER and capability >= CUDA_13_CAPABILITY:
        build = "--torch-backend auto"
    elif is_blackwell:
        build = "torch==2.11.0 torchaudio==2.11.0 --torch-backend cu128"
    else:
        build = '"torch<2.15" --torch-backend cu126'
    # The libraries of CUDA 12 and 13 own the same files, so they cannot share an environment.
    return (
        "In your clone of dalt-eval, install a build that fits into a second environment:\n"
        "  uv venv .venv-gpu\n"
        f"  uv pip install --python .venv-gpu -e . {build}\n"
        "Then activate .venv-gpu, and run the commands without `uv run`."
    )


def pick_dtype(device: str) -> str:
    """Choose bfloat16 if the device computes in it natively, and otherwise float32.

    Emulated bfloat16 is far slower than float32.
    """
    if device.startswith("cuda"):
        is_native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
        is_native = device == "cpu" and has_avx512() and has_instructions()
    return "bfloat16" if is_native else "float32"


def has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


@contextmanager
def stated_precision() -> Iterator[None]:
    """Make torch compute in each tensor's own dtype, and restore the caller's settings afterwards.

    This turns off a training loop's autocast. It also turns off TF32, which cuDNN uses by default
    and which can move a probability by 0.02.
    """
    cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
    kernels: list[Any] = [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn]  # type: ignore[attr-defined]
    kernels += [mkldnn.matmul, mkldnn.conv]  # type: ignore[attr-defined]
    with ExitStack() as stack:
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        for kernel in kernels:
            stack.callback(setattr, kernel, "fp32_precision", kernel.fp32_precision)
        # torch has older TF32 switches, which must agree with `fp32_precision`. Reading them
        # raises RuntimeError if the caller has already made them disagree.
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
    """Put a NumPy array on the device, without waiting for the transfer where that is safe.

    It is safe only on CUDA, which takes its own copy of the array before the call returns.
    """
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def n_threads() -> int:
    return torch.get_num_threads()


def describe(device: str) -> str:
    """A GPU's name and memory, or the processor's name, threads and instruction set."""
    if device.startswith("cuda"):
        gpu = torch.cuda.get_device_properties(device)
        return f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB"
    name = platform.processor() or platform.machine()
    # Only Linux has /proc/cpuinfo, which gives the processor's full name.
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            name = found[1].strip()
    return f"{name}, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError)


def free_memory() -> None:
    """Give back the memory of models and batches that are no longer used."""
    gc.collect()
    if torch.cuda.is_initialized():
        # After some CUDA errors every later call fails. The first error is the one to report.
        with suppress(RuntimeError):
            torch.cuda.empty_cache()
