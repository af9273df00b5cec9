"""From visits to the models' inputs: a row of `Voices` for each visit, or the reason for none."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.choices import Dtype
from dalt_eval.base.decoding import AudioFault
from dalt_eval.base.errors import listing
from dalt_eval.base.files import replacing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.voice.acoustics.features import FEATURES, FEATURES_VERSION, true_rate
from dalt_eval.voice.acoustics.frames import Frames, analyse_frames
from dalt_eval.voice.acoustics.tasks import (
    MIN_SPEECH_SECONDS,
    MIN_VOWEL_SECONDS,
    TASKS,
    background_db,
    steady_parts,
)
from dalt_eval.voice.model.copies import altered
from dalt_eval.voice.model.proposal import proposed, why_unsafe
from dalt_eval.voice.model.recognition import recognise, templates_digest
from dalt_eval.voice.model.task_audio import TaskAudio
from dalt_eval.voice.recordings.files import ASK_FOR_CHANNEL, ChannelsDiffer
from dalt_eval.voice.recordings.segments import Part
from dalt_eval.voice.recordings.visits import Take, Visit
from dalt_eval.voice.workers import in_workers

if TYPE_CHECKING:
    from dalt_backends.embedding import LayerEmbedder

ENCODER = "openai/whisper-small"
ENCODER_REVISION = "973afd24965f72e36ca33b3055d56a652f456b4d"
# Only the first 6 of Whisper's 12 encoder layers are run. The rest do not improve the ratings.
ENCODER_LAYERS = 6
# An embedding has a value for each feed-forward unit of the encoder's layers 2 to 6.
EMBEDDING_SIZE = (ENCODER_LAYERS - 1) * 3_072
# A voice model stored by 0.1.0 takes its embedding from this many encoder layers.
WHOLE_LAYERS = 8
WHOLE_EMBEDDING_SIZE = 2 * WHOLE_LAYERS * 768
# A model file records the version of its inputs, and is refused if that is not the current one.
INPUTS_VERSION = f"3.{FEATURES_VERSION} {ENCODER}@{ENCODER_REVISION[:8]}:{ENCODER_LAYERS}"
# Raise this version when measuring or recognition changes, so that cached results are not reused.
CACHE_VERSION = 2
# Acoustic descriptors are taken of both tasks together, of the vowels, and of the sentences.
PARTS = ("both", *TASKS)
# The training copy with this number is not altered, but cut to half its length.
HALF = -1
# Worker processes are started only for this many files or more, since starting them is slow.
MIN_FILES_FOR_WORKERS = 25
ASK_FOR_SEGMENTS = (
    "Run `dalt voice segment`, correct the parts that it proposes, and give them as --segments."
)

# The measurements of one visit, by name.
type Measurements = dict[str, Any]
type EmbedderLoader = Callable[[], "LayerEmbedder"]


@dataclass(frozen=True, eq=False)
class Voices:
    """The measurements of several visits that the voice models take, with a row for each visit."""

    # The visits, each with its declared or proposed parts.
    visits: NDArray[np.object_]
    # A hash of each visit's decoded audio, which shows duplicates.
    digests: NDArray[np.str_]
    source_rates: NDArray[np.int64]  # the file's sample rate, or the one that it was upsampled from
    # How many seconds of sound each visit has in its vowels and in its sentences.
    seconds: NDArray[np.float64]
    # Whether each visit's vowels, and its sentences, have voicing.
    is_voiced: NDArray[np.bool_]
    background_db: NDArray[np.float64]
    # Each visit's median pitch, or NaN if it has no voicing.
    pitch_hz: NDArray[np.float64]
    wobble_cents: NDArray[np.float64]  # the pitch's median step from one frame to the next
    # The acoustic descriptors, as (visits, tasks, descriptors). They are NaN if no model needs
    # them.
    features: NDArray[np.float32]
    # The encoder's embeddings of each visit's vowels and of its sentences.
    embeddings: NDArray[np.float32]
    whole_embeddings: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.visits)

    @property
    def has_vowels(self) -> NDArray[np.bool_]:
        return self.seconds.reshape(-1, len(TASKS))[:, 0] >= MIN_VOWEL_SECONDS

    @property
    def has_sentences(self) -> NDArray[np.bool_]:
        return self.seconds.reshape(-1, len(TASKS))[:, 1] >= MIN_SPEECH_SECONDS

    @property
    def is_wide_band(self) -> NDArray[np.bool_]:
        """Whether each visit was sampled fast enough for all descriptors to be taken."""
        return self.source_rates >= SAMPLE_RATE

    def descriptors(self, names: Sequence[str], part: str = "both") -> NDArray[np.float64]:
        columns = [FEATURES.index(name) for name in names]
        return self.features[:, PARTS.index(part), columns].astype(float)

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})


@dataclass(frozen=True)
class Refusal:
    """A visit that gets no rating."""

    visit: Visit
    reason: str
    is_unreadable: bool = False
    # Tells the user which option would get the visit a rating.
    advice: str = ""

    @property
    def file(self) -> Path:
        return self.visit.name


@dataclass(frozen=True)
class Measuring:
    """How recordings are measured. With a `cache` folder, the same audio is measured only once."""

    # If true, Whisper's encoder is not loaded, and the user must declare every recording's parts.
    acoustic_only: bool = False
    cache: Path | None = None
    # The number of worker processes, by default one for each core. They are not used with the
    # encoder.
    jobs: int | None = None
    device: str = "cpu"
    dtype: Dtype = Dtype.AUTO
    takes_descriptors: bool = True
    takes_embeddings: bool = True
    # If true, the embeddings are those that a model stored by 0.1.0 takes.
    is_for_old_model: bool = False


def list_refusals(headline: str, refusals: Collection[Refusal]) -> str:
    """A message with each visit's reason, and then each piece of advice once."""
    lines = [f"{refusal.file}: {refusal.reason}" for refusal in refusals]
    advice = dict.fromkeys(refusal.advice for refusal in refusals if refusal.advice)
    return listing(headline, lines, "\n".join(advice))


def measure_voices(
    visits: Sequence[Visit],
    settings: Measuring,
    progress: Progress = no_progress,
    copies: Sequence[int] | None = None,
) -> tuple[Voices, dict[int, Refusal]]:
    """The visits that could be measured, in order, and the refusals by their index in `visits`.

    With `copies`, each visit has its parts already, and its altered copy of that number is taken.
    """
    settings = replace(settings, cache=settings.cache and settings.cache.absolute())
    job = partial(_measure, settings, _embedder_loader(settings))
    numbers = [None] * len(visits) if copies is None else copies
    calls = [(visit.absolute(), number) for visit, number in zip(visits, numbers, strict=True)]
    jobs = settings.jobs if settings.acoustic_only and len(calls) >= MIN_FILES_FOR_WORKERS else 1
    advance = progress("Measuring voices" if copies is None else "Measuring copies", len(calls))
    rows, refusals = [], {}
    for index, result in enumerate(in_workers(job, calls, jobs, advance)):
        if isinstance(result, Refusal):
            refusals[index] = result
        else:
            rows.append(result)
    columns = {field.name: np.array([row[field.name] for row in rows]) for field in fields(Voices)}
    return Voices(**columns), refusals


def propose_parts(
    visits: Sequence[Visit], settings: Measuring, progress: Progress = no_progress
) -> list[Visit | Refusal]:
    """Each visit with its proposed parts, or why it could not be read."""
    loader, advance = _embedder_loader(settings), progress("Finding the tasks", len(visits))
    results: list[Visit | Refusal] = []
    for visit in visits:
        try:
            results.append(_with_proposal(settings, loader, visit))
        except (OSError, AudioFault) as error:
            results.append(_unread(visit, error))
        advance(1)
    return results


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


def _embedder_loader(settings: Measuring) -> EmbedderLoader | None:
    """A function that loads the encoder on its first call, since cached visits do not need it."""
    if settings.acoustic_only:
        return None
    n_layers = WHOLE_LAYERS if settings.is_for_old_model else ENCODER_LAYERS
    return cache(partial(load_embedder, settings, n_layers))


def _measure(
    settings: Measuring, loader: EmbedderLoader | None, visit: Visit, copy: int | None
) -> Measurements | Refusal:
    try:
        if copy is None and not visit.is_declared:
            if loader is None:
                # Reading the files first reports a damaged one as damaged, and not as undeclared.
                visit.read()
                reason = "its parts are not marked, and the acoustic model cannot tell who speaks"
                return Refusal(visit, reason, advice=ASK_FOR_SEGMENTS)
            visit = _with_proposal(settings, loader, visit)
            if reason := why_unsafe(visit):
                return Refusal(visit, reason, advice=ASK_FOR_SEGMENTS)
        loader = loader if settings.takes_embeddings else None
        inputs = (settings.takes_descriptors, bool(loader), settings.is_for_old_model)
        row = _cached(
            settings, visit.takes, f"{copy} {inputs}", partial(_row, settings, loader, visit, copy)
        )
    except (OSError, AudioFault) as error:
        return _unread(visit, error)
    if "refusal" in row:
        return Refusal(visit, str(row["refusal"]))
    return row | {"visits": visit}


def _unread(visit: Visit, error: OSError | AudioFault) -> Refusal:
    if isinstance(error, OSError):
        return Refusal(visit, str(error.strerror), is_unreadable=True)
    reason = error.fault
    if len(visit.takes) > 1:
        reason = f"{Path(error.args[0]).name}: {reason}"
    if isinstance(error, ChannelsDiffer):
        return Refusal(visit, reason, advice=ASK_FOR_CHANNEL)
    return Refusal(visit, reason, is_unreadable=True)


def _with_proposal(settings: Measuring, loader: EmbedderLoader | None, visit: Visit) -> Visit:
    takes = []
    for take in visit.takes:
        if not take.is_declared:
            method = templates_digest() if loader else "steady sounds"
            row = _cached(settings, [take], method, partial(_parts, loader, take))
            take = replace(take, parts=tuple(Part(*part) for part in json.loads(row["parts"])))
        takes.append(take)
    visit = replace(visit, takes=tuple(takes))
    return proposed(visit) if loader else visit


def _parts(loader: EmbedderLoader | None, take: Take) -> Measurements:
    audio, parts = take.read(), []
    if not audio.is_silent:
        frames = analyse_frames(audio.samples, is_brief=True)
        parts = recognise(audio.samples, frames, loader()) if loader else steady_parts(frames)
    return {"parts": json.dumps([astuple(part) for part in parts])}


def _row(
    settings: Measuring, loader: EmbedderLoader | None, visit: Visit, copy: int | None
) -> Measurements:
    audio, parts = visit.read()
    if audio.is_silent:
        return {"refusal": "silent"}
    samples = audio.samples
    if copy is not None and copy != HALF:
        samples = altered(samples, copy)
        pace = len(samples) / len(audio.samples)
        parts = [Part(part.task, pace * part.start_s, pace * part.end_s) for part in parts]
    tasks = TaskAudio.of(samples, parts)
    vowel_s, speech_s = tasks.seconds
    if vowel_s < MIN_VOWEL_SECONDS and speech_s < MIN_SPEECH_SECONDS:
        return {
            "refusal": f"too short, with {vowel_s:.1f} s of sustained vowel and {speech_s:.1f} s "
            f"of speech; a rating needs {MIN_VOWEL_SECONDS:g} s of the one or "
            f"{MIN_SPEECH_SECONDS:g} s of the other"
        }
    if copy == HALF:
        tasks = tasks.half()

    rate = true_rate(tasks.frames, audio.source_rate)
    features = np.full((len(PARTS), len(FEATURES)), np.nan, np.float32)
    if settings.takes_descriptors:
        features = tasks.descriptors(rate)
    embeddings = whole_embedding = np.zeros(0, np.float32)
    if loader and settings.is_for_old_model:
        whole_embedding = tasks.whole_embedding(loader())
    elif loader:
        embeddings = tasks.embeddings(loader(), EMBEDDING_SIZE)
    pitch_hz, wobble_cents = _pitch(tasks.frames.within(tasks.both))
    return {
        "digests": audio.digest,
        "source_rates": rate,
        "seconds": tasks.seconds,
        "is_voiced": np.array([tasks.frames.within(task).has_voicing for task in tasks.tasks]),
        "background_db": background_db(tasks.frames, tasks.tasks[0] & tasks.is_sound),
        "pitch_hz": pitch_hz,
        "wobble_cents": wobble_cents,
        "features": features,
        "embeddings": embeddings,
        "whole_embeddings": whole_embedding,
    }


def _pitch(frames: Frames) -> tuple[float, float]:
    """The median pitch in Hz, and its median step between frames in cents. NaN without voicing."""
    steps_cents = np.abs(np.diff(1_200 * np.log2(frames.f0_hz)))
    if not (frames.has_voicing and np.isfinite(steps_cents).any()):
        return np.nan, np.nan
    return float(np.nanmedian(frames.f0_hz)), float(np.nanmedian(steps_cents))


def _cached(
    settings: Measuring, takes: Sequence[Take], what: str, compute: Callable[[], Measurements]
) -> Measurements:
    """Read a result for these files from the cache, or compute it if it is absent or damaged."""
    if settings.cache is None:
        return compute()
    key = [INPUTS_VERSION, CACHE_VERSION, settings.dtype.value, what, [t.key() for t in takes]]
    path = settings.cache / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as stored:
        return {name: array[()] for name, array in np.load(stored).items()}
    row = compute()
    with replacing(path) as draft:
        np.savez(draft, **row)
    return row
