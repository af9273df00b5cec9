"""The models that take a test: finding them, checking them and loading them."""

import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from dalt_backends import checkpoint as checkpoints
from dalt_backends import families, in_memory
from dalt_backends.checkpoint import GatedModel, HubUnreachable, NoSuchModel
from dalt_backends.contract import Backend, Checkpoint, Options
from dalt_backends.families.ear import EAR, bundled
from dalt_backends.families.own import Scorer
from dalt_eval.answers.ranks import ALONE, Rank
from dalt_eval.asr.batches import OutOfMemory
from dalt_eval.asr.forecast import download_notice, duration, least_cpu_seconds
from dalt_eval.base.arguments import user_facing
from dalt_eval.base.choices import Dtype
from dalt_eval.base.ensembles import ENSEMBLES, KNOWN_MODELS, PUBLISHED, expand
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.progress import Progress, no_progress

CPU_BATCH_SIZE = 8
GPU_BATCH_SIZE = 64
HOUR = 3_600
MAX_FALLBACK_SECONDS = 600  # the longest run that goes on on the CPU, when a GPU cannot be used

type Model = str | Path | tuple[Any, Any] | Scorer  # the pair is (model, processor)
type Models = Model | Iterable[Model]


class Panel:
    """An ensemble of ASR models, and the device that they run on.

    A model is an ensemble's name, a Hub id, a folder, a loaded `(model, processor)`, or an object
    with a `name` and a method `score(samples, texts)` that gives each text's log-probability.
    The last two run where and as they are. Each test asks them anew, since they may have changed.

    With `keep_loaded` the models stay in memory between tests, as a training loop wants.
    Without it, only one is in memory at a time.
    """

    @user_facing
    def __init__(
        self,
        models: Models = "published",
        *,
        device: str = "auto",
        dtype: Dtype | str = Dtype.AUTO,
        batch_size: int | None = None,
        keep_loaded: bool = True,
        rank: Rank = ALONE,
    ) -> None:
        is_one_model = isinstance(models, str | Scorer) or in_memory.is_loaded(models)
        given: list[Any] = [models]
        if isinstance(models, Iterable) and not is_one_model:
            given = list(models)
        typed = [str(model) for model in given if isinstance(model, str | Path)]
        objects = [model for model in given if not isinstance(model, str | Path)]
        self.user_objects = {in_memory.name_of(model): model for model in objects}
        self.names = [*expand(typed), *self.user_objects]
        if len(set(self.names)) < len(expand(typed)) + len(objects):
            raise DaltError(f"Two models share a name, among {', '.join(self.names)}. Rename one.")
        if not self.names or (batch_size is not None and batch_size < 1):
            raise DaltError("A panel needs at least one model, and a batch size of at least 1.")
        # An ensemble's models, and `ear`, sit out a language that they lack. Others are an error.
        named_singly = expand(name for name in typed if name.lower() not in ENSEMBLES)
        self.may_sit_out = set(expand(typed)) - set(named_singly) | {EAR}
        self.clean_word_warnings: dict[tuple[str, ...], list[str]] = {}
        self.requested_dtype = Dtype(dtype)
        self.rank = rank
        self.requested_device = device
        self._has_announced = False
        self._batch_size = batch_size
        self._keep_loaded = keep_loaded
        self._loaded: dict[tuple[str, str, Options], Backend] = {}

    @cached_property
    def device(self) -> str:
        """The device is picked on first use, because that imports torch, which a rerun can skip."""
        from dalt_backends.hardware import pick_device

        return pick_device(self.requested_device, self.rank.local_index)

    @property
    def hardware(self) -> str:
        from dalt_backends.hardware import describe

        return f"{self.device} ({describe(self.device)})"

    def check_named_device(self, problems: Problems) -> None:
        if self.requested_device.lower() not in ("auto", "cpu"):
            with problems.collecting():
                _ = self.device

    def announce(self, gflop: float, progress: Progress) -> None:
        """Say once which device will do this much arithmetic, and if it is a CPU, whether it can.

        Where torch cannot use the machine's GPU, a short run goes on, and a long one stops.
        """
        from dalt_backends.hardware import gpu_fault, n_threads

        if self._has_announced:
            return
        seconds = least_cpu_seconds(gflop, n_threads()) if self.device == "cpu" else 0
        is_fallback = self.device == "cpu" and self.requested_device.lower() == "auto"
        fault = gpu_fault(self.rank.local_index) if is_fallback else None
        if fault and seconds > MAX_FALLBACK_SECONDS:
            raise DaltError(
                f"On the CPU this would take at least {duration(seconds)}. {fault}\n"
                "Or run on the CPU all the same, with `--device cpu`."
            )
        self._has_announced = True
        progress.note(f"Running on {self.hardware}.")
        if fault:
            progress.note("torch cannot use this machine's GPU. `dalt doctor` says what to do.")
        if seconds > HOUR:
            progress.note(
                f"This will take at least {duration(seconds)}. In English, `--models lean` takes "
                "minutes, and `--models ear` seconds."
            )

    @property
    def batch_size(self) -> int:
        return self._batch_size or (CPU_BATCH_SIZE if self.device == "cpu" else GPU_BATCH_SIZE)

    def possible_dtypes(self, checkpoint: Checkpoint) -> list[str]:
        if in_memory.is_loaded(checkpoint.user_object):
            return [str(checkpoint.user_object[0].dtype).removeprefix("torch.")]
        if checkpoint.family.needs_float32 or checkpoint.user_object is not None:
            return [Dtype.FLOAT32]
        if self.requested_dtype == Dtype.AUTO:
            return [Dtype.FLOAT32, Dtype.BFLOAT16]
        return [self.requested_dtype]

    def best_dtype(self, checkpoint: Checkpoint) -> str:
        from dalt_backends.hardware import pick_dtype

        possible = self.possible_dtypes(checkpoint)
        return str(possible[0]) if len(possible) == 1 else pick_dtype(self.device)

    def locate(self, problems: Problems) -> list[Checkpoint]:
        """Check that every model is cached or within reach, and that the disk has room for it."""
        with ThreadPoolExecutor(len(PUBLISHED)) as pool:
            attempts = [
                pool.submit(_locate, self.user_objects.get(name, name)) for name in self.names
            ]
        found, unreachable = {}, []
        for attempt in attempts:
            if isinstance(error := attempt.exception(), HubUnreachable):
                unreachable.append(error)
                continue
            with problems.collecting():
                checkpoint = attempt.result()
                found[checkpoint.name] = checkpoint
        if names := [name for error in unreachable for name in error.names]:
            hints = "".join(map(_nearest, names))
            problems.messages.append(f"{HubUnreachable(names, unreachable[0].cause)}{hints}")
        if needed := pending_bytes(found.values()):
            free = shutil.disk_usage(checkpoints.cache_folder()).free
            if needed > free:
                problems.messages.append(
                    f"The models need {needed / 1e9:.1f} GB more in {checkpoints.cache_folder()}, "
                    f"which has {free / 1e9:.1f} GB free. Make room, or point HF_HOME elsewhere."
                )
        return list(found.values())

    def fetch(self, progress: Progress = no_progress) -> pd.DataFrame:
        """Download whatever is not cached, once every model is known to be within reach."""
        problems = Problems()
        found = self.locate(problems)
        problems.raise_any()
        if notice := download_notice(pending_bytes(found)):
            progress.note(notice)
        rows = [(m.name, m.revision, str(checkpoints.download(m).folder)) for m in found]
        return pd.DataFrame(rows, columns=["model", "revision", "folder"])

    def load(self, checkpoint: Checkpoint, options: Options) -> Backend:
        from dalt_backends.hardware import is_out_of_memory, stated_precision

        if (
            checkpoint.user_object is not None
        ):  # the caller's own model is not cached, as it may change
            return families.load(checkpoint, options)
        key = checkpoint.name, checkpoint.revision, options
        if key not in self._loaded:
            try:
                with stated_precision():
                    self._loaded[key] = families.load(checkpoint, options)
            except (RuntimeError, MemoryError) as error:
                if is_out_of_memory(error):
                    raise OutOfMemory(checkpoint.name) from error
                raise
        return self._loaded[key]

    def release(self) -> None:
        """Drop the loaded models, unless they are to be kept."""
        from dalt_backends.hardware import free_memory

        if not self._keep_loaded:
            self._loaded.clear()
            free_memory()


def as_panel(models: Panel | Models) -> Panel:
    return models if isinstance(models, Panel) else Panel(models, keep_loaded=False)


def known_models() -> pd.DataFrame:
    columns = ["name", "ensemble", "family", "parameters_millions", "gated"]
    table = pd.DataFrame(KNOWN_MODELS.values())[columns].rename(columns={"name": "model"})
    is_here = [
        model.name == EAR or checkpoints.cached_folder(model.name, model.revision) is not None
        for model in KNOWN_MODELS.values()
    ]
    return table.assign(downloaded=is_here)


def _locate(model: Any) -> Checkpoint:
    if not isinstance(model, str):
        return in_memory.describe(model)
    if model == EAR:
        return bundled()
    try:
        known = KNOWN_MODELS.get(model)
        return checkpoints.locate(model, known.revision if known else None)
    except GatedModel as error:
        way_on = " Or go on without it: `--models open`." if model in PUBLISHED else ""
        raise DaltError(f"{error}{way_on}") from error
    except NoSuchModel as error:
        raise DaltError(f"{error}{_nearest(model)}") from error


def _nearest(name: str) -> str:
    """Suggest a known model whose name, without its publisher, is close to a mistyped one."""
    known = {Path(other).name.lower(): other for other in (*ENSEMBLES, *KNOWN_MODELS)}
    close = get_close_matches(Path(name).name.lower(), known, n=1, cutoff=0.8)
    return f" Did you mean {known[close[0]]}?" if close and known[close[0]] != name else ""


def pending_bytes(found: Iterable[Checkpoint]) -> int:
    return sum(size for checkpoint in found for size in checkpoint.pending.values())
