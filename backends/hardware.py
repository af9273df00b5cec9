"""Choosing the device and the number type."""

import gc
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import torch

from backends.errors import BackendError


def pick_device(requested: str = "auto", local_rank: int = 0) -> str:
    """A GPU if there is one. The ranks of a node take its visible GPUs in turn."""
    requested = requested.lower()
    if requested in ("auto", "cuda") and torch.cuda.is_available():
        requested = f"cuda:{local_rank % torch.cuda.device_count()}"
    elif requested == "auto":
        return "cpu"
    try:
        torch.ones(1, device=requested).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0][:120]
        raise BackendError(
            f"The device {requested!r} cannot be used ({cause}). Choose auto, cpu or cuda:N."
        ) from error
    return requested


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
    """Step out of a training loop's autocast, which would change the dtype behind our back."""
    with ExitStack() as stack:
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def send(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Without waiting for the device."""
    return torch.from_numpy(array).to(device, non_blocking=True)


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
