"""The models that take a test: finding them, checking them and loading them."""

import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from statistics import fmean

import pandas as pd

from backends import checkpoint as checkpoints
from backends import families
from backends.checkpoint import Checkpoint, GatedModel
from backends.contract import Backend, Options
from dalt_eval.answers.ranks import ALONE, Rank
from dalt_eval.asr.batches import out_of_memory
from dalt_eval.base.choices import Dtype
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED, expand
from dalt_eval.base.errors import DaltError, Problems

CPU_BATCH_SIZE = 8
GPU_BATCH_SIZE = 64

type Models = str | Path | Iterable[str | Path]


class Panel:
    """Some ASR models, and where they run.

    With `keep_loaded` they stay in memory between tests, as a training loop wants.
    Without it, one is held at a time.
    """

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
        self.names = expand(map(str, [models] if isinstance(models, str | Path) else models))
        if not self.names or (batch_size is not None and batch_size < 1):
            raise DaltError("A panel needs at least one model, and a batch size of at least 1.")
        self.requested_dtype = Dtype(dtype)
        self._device, self.rank = device, rank
        self._batch_size, self._keep_loaded = batch_size, keep_loaded
        self._loaded: dict[tuple[str, str, Options], Backend] = {}

    @cached_property
    def device(self) -> str:
        """Asking this imports torch, which a run with nothing left to do never needs."""
        from backends.hardware import pick_device

        return pick_device(self._device, self.rank.local_index)

    @property
    def batch_size(self) -> int:
        return self._batch_size or (CPU_BATCH_SIZE if self.device == "cpu" else GPU_BATCH_SIZE)

    def possible_dtypes(self, checkpoint: Checkpoint) -> list[str]:
        if checkpoint.family.needs_float32:
            return [Dtype.FLOAT32]
        is_auto = self.requested_dtype == Dtype.AUTO
        return [Dtype.FLOAT32, Dtype.BFLOAT16] if is_auto else [self.requested_dtype]

    def best_dtype(self, checkpoint: Checkpoint) -> str:
        from backends.hardware import pick_dtype

        possible = self.possible_dtypes(checkpoint)
        return str(possible[0]) if len(possible) == 1 else pick_dtype(self.device)

    def locate(self, problems: Problems) -> list[Checkpoint]:
        """Check that every model is cached or within reach, and that the disk has room for it."""
        with ThreadPoolExecutor(len(PUBLISHED)) as pool:
            attempts = [pool.submit(_locate, name) for name in self.names]
        found = {}
        for attempt in attempts:
            with problems.collecting():
                checkpoint = attempt.result()
                found[checkpoint.name] = checkpoint
        if needed := sum(size for model in found.values() for size in model.pending.values()):
            free = shutil.disk_usage(checkpoints.cache_folder()).free
            if needed > free:
                problems.messages.append(
                    f"The models need {needed / 1e9:.1f} GB more in {checkpoints.cache_folder()}, "
                    f"which has {free / 1e9:.1f} GB free. Make room, or point HF_HOME elsewhere."
                )
        return list(found.values())

    def fetch(self) -> pd.DataFrame:
        """Download whatever is not cached, once every model is known to be within reach."""
        problems = Problems()
        found = self.locate(problems)
        problems.raise_any()
        rows = [(m.name, m.revision, str(checkpoints.download(m).folder)) for m in found]
        return pd.DataFrame(rows, columns=["model", "revision", "folder"])

    def load(self, checkpoint: Checkpoint, options: Options) -> Backend:
        from backends.hardware import is_out_of_memory, own_precision

        key = checkpoint.name, checkpoint.revision, options
        if key not in self._loaded:
            try:
                with own_precision():
                    self._loaded[key] = families.load(checkpoint, options)
            except (RuntimeError, MemoryError) as error:
                if is_out_of_memory(error):
                    raise out_of_memory(checkpoint.name) from error
                raise
        return self._loaded[key]

    def release(self) -> None:
        """Drop the loaded models, unless they are to be kept."""
        from backends.hardware import free_memory

        if not self._keep_loaded:
            self._loaded.clear()
            free_memory()


def as_panel(models: Panel | Models) -> Panel:
    return models if isinstance(models, Panel) else Panel(models, keep_loaded=False)


def known_models() -> pd.DataFrame:
    columns = ["name", "ensemble", "family", "parameters_millions", "gated"]
    table = pd.DataFrame(KNOWN_MODELS.values())[columns].rename(columns={"name": "model"})
    cached = [checkpoints.cached_folder(m.name, m.revision) for m in KNOWN_MODELS.values()]
    return table.assign(downloaded=[folder is not None for folder in cached])


def _locate(name: str) -> Checkpoint:
    try:
        return checkpoints.locate(
            name, KNOWN_MODELS[name].revision if name in KNOWN_MODELS else None
        )
    except GatedModel as error:
        way_on = " Or go on without it: `--models open`." if name in PUBLISHED else ""
        raise DaltError(f"{error}{way_on}") from error


def cost(checkpoint: Checkpoint) -> float:
    """GFLOP a trial. An unknown model is taken for an average one of its family."""
    if known := KNOWN_MODELS.get(checkpoint.name):
        return known.gflop_per_trial
    return fmean(
        m.gflop_per_trial for m in KNOWN_MODELS.values() if m.family == checkpoint.family.name
    )
