"""The HTML page of `dalt voice predict --report`, written for clinicians."""

import io
import os
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import image, ticker
from scipy import signal

from dalt_eval.base.audio import SAMPLE_RATE, Samples, encoded
from dalt_eval.base.decoding import AudioFault
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import write_text
from dalt_eval.base.pages import render_page
from dalt_eval.voice.acoustics.frames import analyse_frames
from dalt_eval.voice.acoustics.spectra import decibels
from dalt_eval.voice.acoustics.tasks import SENTENCES, VOWELS
from dalt_eval.voice.rating import Prediction
from dalt_eval.voice.recordings.files import ChannelsDiffer, read_voice
from dalt_eval.voice.recordings.segments import OTHER, SENTENCE, VOWEL, Part
from dalt_eval.voice.recordings.visits import Take
from dalt_eval.voice.scales import BANDS, SCALES

# The page of voice ratings holds at most this many visits, since each adds about 1 MB.
MAX_VISITS = 100
SPECTRUM_SAMPLES, SPECTRUM_RANGE_DB, MAX_SPECTRA = 512, 70, 1_400
LABELS = {"a": "Vowel /a/", "i": "Vowel /i/", VOWEL: "Vowel", SENTENCE: "Sentence", OTHER: "Other"}
TASK_WORDS = {VOWELS: "sustained vowels", SENTENCES: "sentences"}


def check_page(path: Path, n_visits: int) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise DaltError(f"Will not write a page as {path}. End its name in .html.")
    if n_visits > MAX_VISITS:
        raise DaltError(f"A page holds up to {MAX_VISITS} visits, not {n_visits:,}. Rate fewer.")


def write_page(prediction: Prediction, path: Path, *, with_audio: bool = True) -> None:
    """Write an HTML page with each visit's ratings, parts, spectrogram, pitch and audio."""
    check_page(path, len(prediction.table))
    names = [Path(os.path.normpath(visit.name.absolute())) for visit in prediction.visits]
    top = os.path.commonpath([name.parent for name in names])
    rows = prediction.table.to_dict("records")
    for index, (row, visit) in enumerate(zip(rows, prediction.visits, strict=True)):
        is_rated = index not in prediction.refusals
        tasks = prediction.model.bases[row["basis"]].needs if is_rated else ()
        row["name"] = names[index].relative_to(top).as_posix()
        row["rated_from"] = " and ".join(TASK_WORDS[task] for task in tasks)
        figures = [_figure(take, tasks, with_audio) for take in visit.takes]
        row["figures"] = [figure for figure in figures if figure]
    page = render_page(
        Path(__file__).with_name("voices.html.jinja"),
        title="Voice ratings",
        rows=rows,
        scales=[SCALES[name] for name in prediction.model.scales],
        bands=BANDS,
        trained_on=prediction.model.trained_on,
        today=date.today().isoformat(),
        with_audio=with_audio,
    )
    write_text(path, page)


def _figure(take: Take, rated_tasks: tuple[str, ...], with_audio: bool) -> dict[str, Any] | None:
    """What the page shows of one file, or None if it holds no audio that can be read."""
    try:
        audio = read_voice(take.path, take.channel)
    except ChannelsDiffer:
        return _figure(replace(take, channel=1), rated_tasks, with_audio)
    except AudioFault:
        return None
    if len(audio.samples) < SPECTRUM_SAMPLES:
        return None
    frames = analyse_frames(audio.samples, is_brief=True)
    times_s, pitches_hz = frames.centres_s[frames.is_voiced], frames.f0_hz[frames.is_voiced]
    top_hz = 100 * np.ceil(pitches_hz.max(initial=200) / 100)
    ticks_s = ticker.MaxNLocator(6, steps=[1, 2, 5]).tick_values(0, audio.seconds)
    parts = [part for part in take.parts if part.start_s < audio.seconds]
    return {
        "name": take.path.name + (f", channel {take.channel}" if take.channel else ""),
        "seconds": audio.seconds,
        "parts": [_bar(part, audio.seconds, rated_tasks) for part in parts],
        "spectrogram": _spectrogram(audio.samples),
        "top_hz": top_hz,
        # The pitch track as an SVG path, a dot for each voiced frame.
        "pitch": "".join(
            f"M{time_s:.2f} {top_hz - hz:.0f}h0"
            for time_s, hz in zip(times_s, pitches_hz, strict=True)
        ),
        "ticks_s": [tick for tick in ticks_s if tick < 0.9 * audio.seconds],
        "audio": encoded(audio.samples, "FLAC") if with_audio else None,
    }


def _bar(part: Part, seconds: float, rated_tasks: tuple[str, ...]) -> dict[str, Any]:
    is_rated = part.task != OTHER and (VOWELS if part.is_vowel else SENTENCES) in rated_tasks
    style = "vowel" if part.is_vowel else "sentence"
    return {
        "label": LABELS[part.task],
        "start_s": part.start_s,
        "end_s": min(part.end_s, seconds),
        "note": part.note,
        "is_rated": is_rated,
        "style": style if is_rated else "unrated",
    }


def _spectrogram(samples: Samples) -> bytes:
    """A recording's spectrogram as a grey JPEG image, dark where it is loud, as in Praat."""
    hop = max(SPECTRUM_SAMPLES // 4, len(samples) // MAX_SPECTRA)
    transform = signal.ShortTimeFFT(signal.windows.hann(SPECTRUM_SAMPLES), hop, SAMPLE_RATE)
    power_db = decibels(transform.spectrogram(samples, p0=0, p1=len(samples) // hop))
    loudest_db, file = max(float(power_db.max()), 0), io.BytesIO()
    quietest_db = loudest_db - SPECTRUM_RANGE_DB
    image.imsave(file, power_db, quietest_db, loudest_db, "gray_r", "jpeg", origin="lower")
    return file.getvalue()
