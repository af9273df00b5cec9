"""From visits to what the models take: a row of `Voices` for each, or the reason for none."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dalt_eval.base.audio import SAMPLE_RATE, Audio
from dalt_eval.base.choices import Dtype
from dalt_eval.base.decoding import AudioFault
from dalt_eval.base.files import replacing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.acoustics.features import FEATURES, FEATURES_VERSION, true_rate
from dalt_eval.voice.acoustics.tasks import (
    MIN_SECONDS,
    TASKS,
    Segments,
    Spans,
    background_db,
    spans_of,
)
from dalt_eval.voice.model.copies import altered
from dalt_eval.voice.model.hearing import Hearing, Unratable
from dalt_eval.voice.model.second_voice import second_voice
from dalt_eval.voice.model.visits import Visit
from dalt_eval.voice.workers import in_workers

if TYPE_CHECKING:
    from dalt_backends.embedding import LayerEmbedder

ENCODER = "openai/whisper-small"
ENCODER_REVISION = "973afd24965f72e36ca33b3055d56a652f456b4d"
ENCODER_LAYERS = 6  # of 12; the rest add time and nothing to the ratings
EMBEDDING_SIZE = (ENCODER_LAYERS - 1) * 3_072  # nor does the first add anything
WHOLE_LAYERS = 8  # for a model of 0.1.0
WHOLE_EMBEDDING_SIZE = 2 * WHOLE_LAYERS * 768
# The first number goes up whenever the split into tasks or the embedding changes.
INPUTS_VERSION = f"3.{FEATURES_VERSION} {ENCODER}@{ENCODER_REVISION[:8]}:{ENCODER_LAYERS}"
PARTS = ("both", *TASKS)
LEFT_OUT = "left out"
EDGE_S = 0.05  # frames stop short of a file's ends, where a sliver of what is left out would stay
HALF = -1  # the number of the copy that is not altered, but cut
MIN_FILES_FOR_WORKERS = 25  # fewer do not repay the start of a process

type Row = dict[str, Any]  # one recording's part of each field of `Voices`
type Loader = Callable[[], "LayerEmbedder"]


@dataclass(frozen=True, eq=False)
class Voices:
    """Recordings that were measured, a row each. What was not asked for has no width."""

    visits: NDArray[np.object_]
    digests: NDArray[np.str_]  # of the decoded audio
    marks: NDArray[np.str_]  # as JSON: the spans of TASKS and of LEFT_OUT, and each file's start
    source_rates: NDArray[np.int64]  # or what the audio was upsampled from
    seconds: NDArray[np.float64]  # of sound, in each of TASKS
    background_db: NDArray[np.float64]
    pitch_hz: NDArray[np.float64]  # the median; NaN without voicing
    wobble_cents: NDArray[np.float64]  # the pitch's median step from one frame to the next
    features: NDArray[np.float32]  # (recordings, PARTS, FEATURES); NaN where not needed
    embeddings: NDArray[np.float32]  # (recordings, TASKS, EMBEDDING_SIZE)
    whole_embeddings: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.visits)

    @property
    def has_vowels(self) -> NDArray[np.bool_]:
        return self.seconds.reshape(-1, len(TASKS))[:, 0] >= MIN_SECONDS[0]

    @property
    def has_sentences(self) -> NDArray[np.bool_]:
        return self.seconds.reshape(-1, len(TASKS))[:, 1] >= MIN_SECONDS[1]

    @property
    def keeps_band(self) -> NDArray[np.bool_]:
        """Whether all descriptors can be taken."""
        return self.source_rates >= SAMPLE_RATE

    @property
    def left_out(self) -> list[str]:
        """When another voice or sound was heard, in words."""
        pairs = zip(self.visits, map(json.loads, self.marks), strict=True)
        return [visit.times(marks[LEFT_OUT], marks["starts"]) for visit, marks in pairs]

    def descriptors(self, names: Sequence[str], part: str = "both") -> NDArray[np.float64]:
        return self.features[:, PARTS.index(part), [FEATURES.index(n) for n in names]].astype(float)

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Refusal:
    file: Path  # the visit's name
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
    describes: bool = True  # else descriptors are taken only where the encoder cannot rate
    hears_whole: bool = False  # for a model of 0.1.0


@dataclass(frozen=True)
class Order:
    """A visit to measure: as it is, or as a numbered copy of what is not `left_out`."""

    visit: Visit
    copy: int | None = None
    left_out: Spans = ()


def measure_voices(
    orders: Sequence[Order], settings: Measuring, progress: Progress = no_progress
) -> tuple[Voices, dict[int, Refusal]]:
    """The rows that could be measured, in order, and the refusals by their place in `orders`."""
    settings = replace(settings, cache=settings.cache and settings.cache.absolute())
    n_layers = WHOLE_LAYERS if settings.hears_whole else ENCODER_LAYERS
    embedder = cache(partial(load_embedder, settings, n_layers))  # only if the cache lacks one
    job = partial(_measure, settings, None if settings.acoustic_only else embedder)
    calls = [(replace(order, visit=order.visit.absolute()),) for order in orders]
    jobs = settings.jobs if settings.acoustic_only and len(calls) >= MIN_FILES_FOR_WORKERS else 1
    what = "altered copies" if any(order.copy is not None for order in orders) else "voices"
    results = in_workers(job, calls, jobs, progress(f"Measuring {what}", len(calls)))
    rows, refusals = [], {}
    for place, (order, result) in enumerate(zip(orders, results, strict=True)):
        if isinstance(result, Refusal):
            refusals[place] = replace(result, file=order.visit.name)
        else:
            rows.append({"visits": order.visit} | result)
    columns = (np.array([row[field.name] for row in rows]) for field in fields(Voices))
    return Voices(*columns), refusals


def load_embedder(settings: Measuring, n_layers: int = ENCODER_LAYERS) -> "LayerEmbedder":
    from dalt_backends import checkpoint, hardware
    from dalt_backends.contract import Options
    from dalt_backends.embedding import LayerEmbedder
    from dalt_backends.errors import BackendError

    try:
        located = checkpoint.download(checkpoint.locate(ENCODER, ENCODER_REVISION))
    except BackendError as error:
        raise BackendError(
            f"{error}\nVoices need only `dalt fetch models --models {ENCODER}` (1 GB), and with "
            "--acoustic-only nothing."
        ) from error
    device = hardware.pick_device(settings.device)
    dtype = hardware.pick_dtype(device) if settings.dtype is Dtype.AUTO else settings.dtype.value
    return LayerEmbedder(located, Options(device, dtype), n_layers)


def _measure(settings: Measuring, loader: Loader | None, order: Order) -> Row | Refusal:
    name, analyse = order.visit.name, partial(_analyse, settings, loader, order)
    try:
        if settings.cache is None:
            return analyse()
        asked = (settings.describes, settings.hears_whole, loader and settings.dtype.value)
        key = f"{order.visit.key()} {order.copy} {list(order.left_out)} {asked}"
        return _cached(settings.cache, key, analyse)
    except OSError as error:
        return Refusal(name, str(error.strerror), is_unreadable=True)
    except AudioFault as error:
        fault = error.fault if len(order.visit.files) == 1 else str(error)
        return Refusal(name, fault, is_unreadable=True)
    except Unratable as error:
        return Refusal(name, str(error))


def _analyse(settings: Measuring, loader: Loader | None, order: Order) -> Row:
    audio, starts_s, segments = order.visit.read()
    if audio.is_silent:
        raise Unratable("silent")
    hearing, left_out = _hear(audio, segments, order, loader)
    frames, rate = hearing.frames.within(hearing.both), true_rate(hearing.frames, audio.source_rate)
    steps = np.abs(np.diff(1_200 * np.log2(frames.f0_hz)))
    has_pitch = frames.has_voicing and np.isfinite(steps).any()
    marks = dict(zip(TASKS, map(spans_of, hearing.tasks), strict=True))
    is_whole, nothing = settings.hears_whole and loader, np.zeros(0, np.float32)
    features = np.full((len(PARTS), len(FEATURES)), np.nan, np.float32)
    if settings.describes or not loader or (is_whole and hearing.seconds[1] < MIN_SECONDS[1]):
        features = hearing.descriptors(rate)
    return {
        "digests": audio.digest,
        "marks": json.dumps(marks | {LEFT_OUT: left_out, "starts": starts_s}),
        "source_rates": rate,
        "seconds": hearing.seconds,
        "background_db": background_db(hearing.frames),
        "pitch_hz": np.nanmedian(frames.f0_hz) if has_pitch else np.nan,
        "wobble_cents": np.nanmedian(steps) if has_pitch else np.nan,
        "features": features,
        "embeddings": (
            hearing.embeddings(loader(), EMBEDDING_SIZE) if loader and not is_whole else nothing
        ),
        "whole_embeddings": hearing.whole_embedding(loader()) if loader and is_whole else nothing,
    }


def _hear(
    audio: Audio, segments: Segments | None, order: Order, loader: Loader | None
) -> tuple[Hearing, Spans]:
    """The patient alone, and the times at which another voice was silenced."""
    left_out = list(order.left_out)
    while True:
        samples = audio.samples.copy()
        for start_s, end_s in left_out:
            samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)] = 0
        if order.copy not in (None, HALF):
            samples = altered(samples, order.copy)
            pace = len(samples) / len(audio.samples)
            segments = segments and {
                task: [(pace * start, pace * end) for start, end in spans]
                for task, spans in segments.items()
            }
        hearing = Hearing.of(samples, segments)
        if (hearing.seconds < MIN_SECONDS).all():
            raise Unratable(
                "too short, with {:.1f} s of sustained vowel and {:.1f} s of speech; a rating "
                "needs {:g} s of the one or {:g} s of the other".format(
                    *hearing.seconds, *MIN_SECONDS
                )
            )
        if order.copy == HALF:
            return hearing.half(), left_out
        if order.copy is not None or segments:
            return hearing, left_out
        if not (other := second_voice(hearing, loader() if loader else None)).any():
            return hearing, sorted(left_out)
        left_out += [(max(start - EDGE_S, 0), end + EDGE_S) for start, end in spans_of(other)]


def _cached(folder: Path, key: str, compute: Callable[[], Row]) -> Row:
    """A damaged entry is computed anew."""
    path = folder / f"{hashlib.sha256(f'{INPUTS_VERSION} {key}'.encode()).hexdigest()}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as stored:
        return {name: array[()] for name, array in np.load(stored).items()}
    row = compute()
    with replacing(path) as draft:
        np.savez(draft, **row)
    return row
