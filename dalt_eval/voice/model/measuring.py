"""From files to what the models take: descriptors by task, and the encoder's embedding."""

import hashlib
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dalt_eval.base.choices import Dtype
from dalt_eval.base.decoding import RefusedAudio, UnreadableAudio
from dalt_eval.base.files import replacing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.acoustics import FEATURES, analyse_frames, read_voice
from dalt_eval.voice.acoustics.features import FEATURES_VERSION, describe
from dalt_eval.voice.acoustics.frames import HOP_SECONDS
from dalt_eval.voice.acoustics.tasks import (
    MIN_SECONDS,
    TASKS,
    Segments,
    background_db,
    excerpt,
    spans_of,
    task_frames,
)
from dalt_eval.voice.workers import in_workers

if TYPE_CHECKING:
    from backends.embedding import LayerEmbedder

ENCODER = "openai/whisper-small"
ENCODER_REVISION = "973afd24965f72e36ca33b3055d56a652f456b4d"
ENCODER_LAYERS = 8  # of 12; the rest add time and nothing to the ratings
EMBEDDING_SIZE = 2 * ENCODER_LAYERS * 768
# The first number goes up whenever the split into tasks or the embedding changes.
INPUTS_VERSION = f"1.{FEATURES_VERSION} {ENCODER}@{ENCODER_REVISION[:8]}:{ENCODER_LAYERS}"
PARTS = ("both", *TASKS)
MIN_FILES_FOR_WORKERS = 25  # fewer do not repay the start of a process

type Arrays = dict[str, Any]  # one recording's part of each field of `Voices`
type Loader = Callable[[], "LayerEmbedder"]


class Unratable(Exception):
    """Audio that can be read, but not rated."""


@dataclass(frozen=True, eq=False)
class Voices:
    """Recordings that can be rated, a row each."""

    files: NDArray[np.object_]  # paths
    digests: NDArray[np.str_]  # of the decoded audio
    source_rates: NDArray[np.int64]
    seconds: NDArray[np.float64]  # of sound, in each of TASKS
    background_db: NDArray[np.float64]
    features: NDArray[np.float32]  # (recordings, PARTS, FEATURES); NaN where they were not needed
    embeddings: NDArray[np.float32]  # of no width without the encoder

    @property
    def has_vowels(self) -> NDArray[np.bool_]:
        return self.seconds.reshape(-1, 2)[:, 0] >= MIN_SECONDS[0]

    @property
    def has_sentences(self) -> NDArray[np.bool_]:
        return self.seconds.reshape(-1, 2)[:, 1] >= MIN_SECONDS[1]

    def descriptors(self, names: Sequence[str], part: str = "both") -> NDArray[np.float64]:
        return self.features[:, PARTS.index(part), [FEATURES.index(n) for n in names]].astype(float)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Refusal:
    file: Path
    reason: str
    is_unreadable: bool = False


@dataclass(frozen=True)
class Measuring:
    """How recordings are measured. With a `cache` folder, the same audio is measured only once."""

    acoustic_only: bool = False
    cache: Path | None = None
    jobs: int | None = None  # processes, by default one a core; the encoder runs in this one
    device: str = "cpu"
    dtype: Dtype = Dtype.AUTO
    describes_all: bool = True  # else only the recordings that have no sentences for the encoder


def measure_voices(
    files: Sequence[Path],
    settings: Measuring,
    segments: Mapping[Path, Segments] | None = None,
    progress: Progress = no_progress,
) -> tuple[Voices, list[Refusal]]:
    """A file without `segments` is split into its tasks automatically."""
    settings = replace(settings, cache=settings.cache and settings.cache.absolute())
    embedder = cache(partial(_load_embedder, settings))  # not loaded if all are in the cache
    job = partial(_measure, settings, None if settings.acoustic_only else embedder)
    calls = [(file.absolute(), (segments or {}).get(file)) for file in files]
    jobs = settings.jobs if settings.acoustic_only and len(files) >= MIN_FILES_FOR_WORKERS else 1
    results = in_workers(job, calls, jobs, progress("Measuring voices", len(files)))
    rows, refusals = [], []
    for file, result in zip(files, results, strict=True):
        if isinstance(result, Refusal):
            refusals.append(replace(result, file=file))
        else:
            rows.append({"files": file} | result)
    columns = (np.array([row[field.name] for row in rows]) for field in fields(Voices))
    return Voices(*columns), refusals


def _measure(
    settings: Measuring, embedder: Loader | None, file: Path, segments: Segments | None
) -> Arrays | Refusal:
    try:
        with file.open("rb") as content:
            key = hashlib.file_digest(content, "sha256").hexdigest() if settings.cache else ""
        key += f" {segments} {settings.describes_all} {embedder and settings.dtype}"
        return _cached(settings.cache, key, partial(_analyse, settings, embedder, file, segments))
    except OSError as error:
        return Refusal(file, str(error.strerror), is_unreadable=True)
    except (UnreadableAudio, RefusedAudio) as error:
        return Refusal(file, str(error).removeprefix(f"{file}: "), is_unreadable=True)
    except Unratable as error:
        return Refusal(file, str(error))


def _analyse(
    settings: Measuring, embedder: Loader | None, file: Path, segments: Segments | None
) -> Arrays:
    audio = read_voice(file)
    latest = max((start for spans in (segments or {}).values() for start, _ in spans), default=0)
    if latest > audio.seconds:
        raise RefusedAudio(
            file, f"lasts {audio.seconds:.1f} s, but a segment starts at {latest:g} s"
        )
    if audio.is_silent:
        raise Unratable("silent")
    frames = analyse_frames(audio.samples, is_brief=True)
    masks = task_frames(frames, segments)
    seconds = np.array([np.sum(mask & frames.is_active) * HOP_SECONDS for mask in masks[1:]])
    if (seconds < MIN_SECONDS).all():
        raise Unratable(
            "too short, with {:.1f} s of sustained vowel and {:.1f} s of speech; a rating needs "
            "{:g} s of the one or {:g} s of the other".format(*seconds, *MIN_SECONDS)
        )
    heard = excerpt(audio.samples, spans_of(masks[0]))
    features = np.full((len(PARTS), len(FEATURES)), np.nan, np.float32)
    if settings.describes_all or not embedder or seconds[1] < MIN_SECONDS[1]:
        full = analyse_frames(heard)
        for values, mask in zip(features, masks, strict=True):
            part = full.within(mask[masks[0]][: len(full.f0_hz)])
            values[:] = list(describe(part, audio.source_rate).values.values())
    return {
        "digests": audio.digest,
        "source_rates": audio.source_rate,
        "seconds": seconds,
        "background_db": background_db(frames),
        "features": features,
        "embeddings": embedder().embed(heard).ravel() if embedder else np.zeros(0, np.float32),
    }


def _load_embedder(settings: Measuring) -> "LayerEmbedder":
    from backends import checkpoint, hardware
    from backends.contract import Options
    from backends.embedding import LayerEmbedder
    from backends.errors import BackendError

    try:
        located = checkpoint.download(checkpoint.locate(ENCODER, ENCODER_REVISION))
    except BackendError as error:
        raise BackendError(
            f"{error}\nVoices need only `dalt fetch models --models {ENCODER}` (1 GB), and with "
            "--acoustic-only nothing."
        ) from error
    device = hardware.pick_device(settings.device)
    dtype = hardware.pick_dtype(device) if settings.dtype is Dtype.AUTO else settings.dtype.value
    return LayerEmbedder(located, Options(device, dtype), ENCODER_LAYERS)


def _cached(folder: Path | None, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """A damaged entry is computed anew."""
    if folder is None:
        return compute()
    name = hashlib.sha256(f"{INPUTS_VERSION} {key}".encode()).hexdigest()
    path = folder / f"{name}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as stored:
        return {name: array[()] for name, array in np.load(stored).items()}
    arrays = compute()
    with replacing(path) as draft:
        np.savez(draft, **arrays)
    return arrays
