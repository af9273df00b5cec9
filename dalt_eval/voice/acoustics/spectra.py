"""The analysis window, and the measures of a frame's power spectrum. Each row is a frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from dalt_eval.base.audio import SAMPLE_RATE

type Floats = NDArray[np.floating[Any]]

# An analysis frame has 1,024 samples, or 64 ms, which holds nearly four periods of a 60 Hz voice.
FRAME = 1_024
# Frames are zero-padded to twice their length, so that the autocorrelation does not wrap round.
FFT_SIZE = 2 * FRAME
WINDOW = np.hanning(FRAME + 2)[1:-1].astype(np.float32)
BIN_HZ = SAMPLE_RATE / FFT_SIZE

# Spectra are measured only up to 7.2 kHz, since higher frequencies depend on the resampler.
LOW_HZ, HIGH_HZ = 50, 7_200
BAND = slice(int(LOW_HZ / BIN_HZ) + 1, int(HIGH_HZ / BIN_HZ) + 1)
BAND_HZ = (np.arange(BAND.start, BAND.stop) * BIN_HZ).astype(np.float32)
# This share of a frame's power is added to its spectrum, to keep logarithms finite at any gain.
FLOOR = 1e-12
TINY = 1e-30  # keeps logarithms and quotients finite in digital silence

MEL_BANDS, MFCCS = 26, 13
ROLLOFF_SHARE = 0.85
LH_CUTS_HZ = (1_500, 4_000)

CEPSTRUM_HIGH_HZ = 5_000
# The cepstrum has this many bins for each second of quefrency.
QUEFRENCY_RATE = 2 * CEPSTRUM_HIGH_HZ
TREND = slice(
    QUEFRENCY_RATE // 1_000, QUEFRENCY_RATE // 20
)  # the cepstrum's trend line spans 1 to 50 ms
PEAK_LOW_HZ = 60
# This floor under the cepstrum keeps rounding errors near zero from tilting its trend line.
CEPSTRUM_FLOOR = 1e-5
# The cepstrum is smoothed over this many bins, which span 1 ms of quefrency.
QUEFRENCY_SMOOTHING = 11
TIME_SMOOTHING = (0.25, 0.5, 0.25)


def decibels(power: Floats) -> Floats:
    return 10 * np.log10(power + TINY)


def vertex[T: (float, Floats)](before: T, peak: T, after: T) -> tuple[T, T]:
    """Offset and height of the parabola through a local maximum and its two neighbours."""
    offset = (after - before) / (2 * ((peak - before) + (peak - after)) + TINY)
    return offset, peak + (after - before) * offset / 4


def power_spectra(frames: Floats) -> Floats:
    spectra = fft.rfft(frames * WINDOW, FFT_SIZE)
    power = spectra.real**2 + spectra.imag**2
    return power + (FLOOR * power.sum(axis=1, keepdims=True) + TINY)


def mfcc_contours(power: Floats) -> dict[str, Floats]:
    mfccs = fft.dct(np.log(power[:, BAND] @ _MEL_FILTERS), norm="ortho")
    return {f"mfcc{order}": mfccs[:, order] for order in range(1, MFCCS + 1)}


def spectral_contours(power: Floats) -> dict[str, Floats]:
    """The measures of spectral shape, for consecutive frames."""
    share = power[:, BAND] / power[:, BAND].sum(axis=1, keepdims=True)
    share_db = decibels(share)
    centroid = share @ BAND_HZ
    deviation = BAND_HZ - centroid[:, None]
    second_moment = share * deviation**2
    spread = np.sqrt(second_moment.sum(axis=1))
    magnitude = np.sqrt(share)
    cuts = dict(zip(LH_CUTS_HZ, np.searchsorted(BAND_HZ, LH_CUTS_HZ), strict=True))
    return {
        "centroid_hz": centroid,
        "spread_hz": spread,
        "skewness": np.vecdot(second_moment, deviation) / spread**3,
        "rolloff_hz": BAND_HZ[(share.cumsum(axis=1) >= ROLLOFF_SHARE).argmax(axis=1)],
        "slope_db_per_khz": _slopes(BAND_HZ / 1_000, share_db),
        "flatness_db": share_db.mean(axis=1) + 10 * np.log10(len(BAND_HZ)),
        "flux": np.linalg.norm(np.diff(magnitude, axis=0, prepend=magnitude[1:2]), axis=1),
        "entropy": -np.vecdot(share, share_db) / (10 * np.log10(len(BAND_HZ))),
        **{
            f"lh{hz}_db": decibels(share[:, :cut].sum(axis=1) / share[:, cut:].sum(axis=1))
            for hz, cut in cuts.items()
        },
    }


def cepstral_contours(power: Floats, ceilings_hz: tuple[int, ...]) -> dict[str, Floats]:
    """Cepstral peak prominence of consecutive frames: a column for each ceiling of the search."""
    power_db = decibels(power[:, : int(CEPSTRUM_HIGH_HZ / BIN_HZ) + 1])
    # The spectrum below 50 Hz is flattened, since rumble or its removal would raise the cepstrum.
    power_db[:, : BAND.start] = power_db[:, BAND.start, None]
    cepstra = fft.irfft(power_db)[:, : TREND.stop + QUEFRENCY_SMOOTHING] ** 2
    smooth = ndimage.convolve1d(cepstra, TIME_SMOOTHING, axis=0)
    smooth = ndimage.uniform_filter1d(smooth, QUEFRENCY_SMOOTHING, axis=1)
    return {
        "cpp_db": _prominence(cepstra, ceilings_hz),
        "cpps_db": _prominence(smooth, ceilings_hz),
    }


def _prominence(cepstra: Floats, ceilings_hz: tuple[int, ...]) -> Floats:
    cepstra_db = decibels(cepstra + CEPSTRUM_FLOOR)
    bins = np.arange(TREND.start, TREND.stop, dtype=np.float32)
    middle_db, slope = cepstra_db[:, TREND].mean(axis=1), _slopes(bins, cepstra_db[:, TREND])
    columns = []
    for ceiling_hz in ceilings_hz:
        first = QUEFRENCY_RATE // ceiling_hz
        searched = cepstra_db[:, first : QUEFRENCY_RATE // PEAK_LOW_HZ + 1]
        line_db = middle_db + slope * (first + searched.argmax(axis=1) - bins.mean())
        columns.append(searched.max(axis=1) - line_db)
    return np.stack(columns, axis=1)


def _slopes(x: Floats, rows: Floats) -> Floats:
    centred = x - x.mean()
    return rows @ (centred / (centred @ centred))


def _mel_filters() -> Floats:
    mel = np.log1p(BAND_HZ / 700)
    edges = np.linspace(np.log1p(LOW_HZ / 700), np.log1p(HIGH_HZ / 700), MEL_BANDS + 2)
    triangles = [np.interp(mel, edges[band : band + 3], (0, 1, 0)) for band in range(MEL_BANDS)]
    return np.array(triangles, np.float32).T


_MEL_FILTERS = _mel_filters()
