"""The HTML page of `dalt voice predict --report`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy import signal

from dalt_eval.base.audio import SAMPLE_RATE, Samples, encoded
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import write_text
from dalt_eval.base.pages import render_page
from dalt_eval.plots import style
from dalt_eval.plots.inline import inline, svg_with_text
from dalt_eval.voice.acoustics.frames import analyse_frames
from dalt_eval.voice.acoustics.spectra import decibels
from dalt_eval.voice.acoustics.tasks import SENTENCES, VOWELS, Spans
from dalt_eval.voice.model.measuring import LEFT_OUT
from dalt_eval.voice.prediction import Prediction
from dalt_eval.voice.scales import BANDS, SCALES

MAX_VISITS = 100  # each takes about 1 MB
COLOURS = {VOWELS: style.BLUE, SENTENCES: style.GREEN, LEFT_OUT: style.RED}
SPECTRUM_SAMPLES, SPECTRUM_RANGE_DB, MAX_SPECTRA = 512, 70, 1_400


def check_page(path: Path, n_visits: int) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise DaltError(f"Will not write a page as {path}. End its name in .html.")
    if n_visits > MAX_VISITS:
        raise DaltError(f"A page holds up to {MAX_VISITS} visits, not {n_visits:,}. Rate fewer.")


def write_page(prediction: Prediction, path: Path) -> None:
    """Each visit's ratings, spectrogram, pitch, the parts that were used, and its audio."""
    check_page(path, len(prediction.table))
    voices, rows = prediction.voices, prediction.table.to_dict("records")
    measured = {str(visit.name): at for at, visit in enumerate(voices.visits)}
    for row in rows:
        if (at := measured.get(row["file"])) is not None:
            row |= _sound(voices.visits[at].read()[0].samples, json.loads(voices.marks[at]))
            row["files"] = [file.name for file in voices.visits[at].files]
    page = render_page(
        Path(__file__).with_name("voices.html.jinja"),
        title="Voice ratings",
        rows=rows,
        scales=[SCALES[name] for name in prediction.model.scales],
        bands=BANDS,
        trained_on=prediction.model.trained_on,
    )
    write_text(path, page)


def _sound(samples: Samples, marks: dict[str, Spans]) -> dict[str, Any]:
    figure = inline(svg_with_text(_figure(samples, marks)))
    return {"figure": figure, "audio": encoded(samples, "FLAC")}


@style.styled
def _figure(samples: Samples, marks: dict[str, Spans]) -> Figure:
    figure, seconds = style.new_figure(9, 3.4), len(samples) / SAMPLE_RATE
    parts, spectrogram, pitch = figure.subplots(3, sharex=True, height_ratios=(1, 12, 7))
    for name, colour in COLOURS.items():
        parts.broken_barh(
            [(start, end - start) for start, end in marks[name]], (0, 1), color=colour
        )
    parts.set_axis_off()
    keys = [Patch(color=colour, label=name) for name, colour in COLOURS.items() if marks[name]]
    figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))

    hop = max(SPECTRUM_SAMPLES // 4, len(samples) // MAX_SPECTRA)
    transform = signal.ShortTimeFFT(signal.windows.hann(SPECTRUM_SAMPLES), hop, SAMPLE_RATE)
    power_db = decibels(transform.spectrogram(samples, p0=0, p1=len(samples) // hop))
    shown = {"vmin": power_db.max() - SPECTRUM_RANGE_DB, "cmap": "magma", "origin": "lower"}
    spectrogram.imshow(
        power_db, extent=(0, seconds, 0, SAMPLE_RATE / 2_000), aspect="auto", **shown
    )
    spectrogram.set(ylabel="Frequency (kHz)")
    spectrogram.grid(visible=False)

    frames = analyse_frames(samples, is_brief=True)
    pitch.plot(frames.centres_s, frames.f0_hz, ".", markersize=2, rasterized=True)
    top_hz = 1.1 * np.nan_to_num(frames.f0_hz).max(initial=200)
    pitch.set(xlabel="Seconds", ylabel="Pitch (Hz)", xlim=(0, seconds), ylim=(0, top_hz))
    return figure
