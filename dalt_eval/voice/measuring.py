"""From files to what the models take: descriptors by task, and the encoder's embedding."""

import hashlib
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import joblib
import numpy as np
from numpy.typing import NDArray

from dalt_eval.base.audio import RefusedAudio, UnreadableAudio
from dalt_eval.base.choices import Dtype
from dalt_eval.base.files import replacing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.acoustics import (
    FEATURES,
    FEATURES_VERSION,
    HOP_SECONDS,
    analyse_frames,
    measure,
    read_voice,
)
from dalt_eval.voice.tasks import TASKS, Segments, background_db, excerpt, spans_of, task_frames

if TYPE_CHECKING:
    from backends.embedding import LayerEmbedder

ENCODER = "openai/whisper-small"
ENCODER_REVISION = "973afd24965f72e36ca33b3055d56a652f456b4d"
ENCODER_LAYERS = 8  # of 12; the rest add time and nothing to the ratings
EMBEDDING_SIZE = 2 * ENCODER_LAYERS * 768
# The first number goes up whenever the split into tasks or the embedding changes.
INPUTS_VERSION = f"1.{FEATURES_VERSION} {ENCODER}@{ENCODER_REVISION[:8]}:{ENCODER_LAYERS}"
PARTS = ("both", *TASKS)
MIN_SECONDS = (0.75, 2.5)  # of sound, in the vowels or in the sentences
MIN_FILES_PER_WORKER = 25  # fewer do not repay the start of a process

type Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Voices:
    """Recordings that can be rated, a row each."""

    files: list[Path]
    digests: list[str]  # of the decoded audio
    source_rates: NDArray[np.int64]
    seconds: NDArray[np.float64]  # of sound, in each of TASKS
    background_db: NDArray[np.float64]
    features: NDArray[np.float32]  # (recordings, PARTS, FEATURES)
    embeddings: NDArray[np.float32] | None = None

    @property
    def has_vowels(self) -> NDArray[np.bool_]:
        return self.seconds[:, 0] >= MIN_SECONDS[0]

    @property
    def has_sentences(self) -> NDArray[np.bool_]:
        return self.seconds[:, 1] >= MIN_SECONDS[1]

    def descriptors(self, names: Sequence[str], part: str = "both") -> NDArray[np.float64]:
        return self.features[:, PARTS.index(part), [FEATURES.index(n) for n in names]].astype(float)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(
            [self.files[row] for row in rows],
            [self.digests[row] for row in rows],
            self.source_rates[rows],
            self.seconds[rows],
            self.background_db[rows],
            self.features[rows],
            None if self.embeddings is None else self.embeddings[rows],
        )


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
    jobs: int | None = None  # processes; by default, one a core
    device: str = "cpu"
    dtype: Dtype = Dtype.AUTO


def measure_voices(
    files: Sequence[Path],
    settings: Measuring,
    segments: Mapping[Path, Segments] | None = None,
    progress: Progress = no_progress,
) -> tuple[Voices, list[Refusal]]:
    """A file without `segments` is split into its tasks automatically."""
    folder = settings.cache and settings.cache.absolute()  # a worker may be in another directory
    workers = min(settings.jobs or joblib.cpu_count(), 1 + len(files) // MIN_FILES_PER_WORKER)
    tasks = (
        joblib.delayed(_acoustics)(file.absolute(), (segments or {}).get(file), folder)
        for file in files
    )
    advance, found, refusals = progress("Measuring voices", len(files)), {}, []
    for file, result in zip(
        files, joblib.Parallel(workers, return_as="generator")(tasks), strict=True
    ):
        if isinstance(result, Refusal):
            refusals.append(replace(result, file=file))
        else:
            found[file] = result
        advance(1)

    def stacked(name: str, *shape: int) -> NDArray[Any]:
        return np.array([arrays[name] for arrays in found.values()]).reshape(-1, *shape)

    voices = Voices(
        list(found),
        stacked("digest").tolist(),
        stacked("source_rate"),
        stacked("seconds", len(TASKS)),
        stacked("background_db"),
        stacked("features", len(PARTS), len(FEATURES)),
    )
    if found and not settings.acoustic_only:
        voices = replace(voices, embeddings=_embeddings(found, settings, progress))
    return voices, refusals


def _acoustics(file: Path, segments: Segments | None, folder: Path | None) -> Arrays | Refusal:
    try:
        with file.open("rb") as content:
            key = hashlib.file_digest(content, "sha256").hexdigest() if folder else ""
        found = _cached(folder, f"analysis {key} {segments}", partial(_analyse, file, segments))
    except OSError as error:
        return Refusal(file, str(error.strerror), is_unreadable=True)
    except (UnreadableAudio, RefusedAudio) as error:
        return Refusal(file, str(error).removeprefix(f"{file}: "), is_unreadable=True)
    vowel_s, sentence_s = found["seconds"]
    if found["is_silent"]:
        return Refusal(file, "silent")
    if (found["seconds"] < MIN_SECONDS).all():
        return Refusal(
            file,
            f"too short, with {vowel_s:.1f} s of sustained vowel and {sentence_s:.1f} s of speech; "
            f"a rating needs {MIN_SECONDS[0]:g} s of the one or {MIN_SECONDS[1]:g} s of the other",
        )
    return found


def _analyse(file: Path, segments: Segments | None) -> Arrays:
    audio = read_voice(file)
    latest = max((start for spans in (segments or {}).values() for start, _ in spans), default=0)
    if latest > audio.seconds:
        raise RefusedAudio(
            f"{file}: lasts {audio.seconds:.1f} s, but a segment starts at {latest:g} s"
        )
    frames = analyse_frames(audio.samples)
    masks = task_frames(frames, segments)
    excerpts = [excerpt(audio.samples, spans_of(mask)) for mask in masks]
    measures = [measure(samples, source_rate=audio.source_rate) for samples in excerpts]
    return {
        "digest": np.array(audio.digest),
        "is_silent": np.array(audio.is_silent),
        "source_rate": np.array(audio.source_rate),
        "seconds": np.array([np.sum(mask & frames.is_active) * HOP_SECONDS for mask in masks[1:]]),
        "background_db": np.array(background_db(frames)),
        "spans": np.array(spans_of(masks[0])),
        "features": np.array([list(found.values.values()) for found in measures], np.float32),
    }


def _embeddings(
    found: Mapping[Path, Arrays], settings: Measuring, progress: Progress
) -> NDArray[np.float32]:
    embedder = cache(partial(_load_embedder, settings))  # not loaded if all are in the cache

    def embed(file: Path) -> Arrays:
        samples = excerpt(read_voice(file).samples, found[file]["spans"].tolist())
        return {"embedding": embedder().embed(samples).ravel()}

    advance, rows = progress("Encoding voices", len(found)), []
    for file, arrays in found.items():
        key = f"embedding {arrays['digest']} {arrays['spans'].tolist()}"
        key += "" if settings.dtype is Dtype.AUTO else f" {settings.dtype}"
        rows.append(_cached(settings.cache, key, partial(embed, file))["embedding"])
        advance(1)
    return np.array(rows)


def _load_embedder(settings: Measuring) -> "LayerEmbedder":
    from backends import checkpoint, hardware
    from backends.contract import Options
    from backends.embedding import LayerEmbedder
    from backends.errors import BackendError

    try:
        located = checkpoint.download(checkpoint.locate(ENCODER, ENCODER_REVISION))
    except BackendError as error:
        cause = str(error).partition(" Run `")[0]  # its advice would fetch the ASR ensemble
        raise BackendError(
            f"{cause} Run `dalt fetch models --models {ENCODER}` (1 GB) where the Hub can be "
            "reached, or pass --acoustic-only."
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
        return dict(np.load(stored))
    arrays = compute()
    with replacing(path) as draft:
        np.savez(draft, **arrays)  # type: ignore[arg-type]
    return arrays
