"""The rating scales, the words that people use for them, and the bands of severity."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

CAPEV, GRBAS = "CAPE-V", "GRBAS"
SEVERITY = "severity"
BANDS = ("normal", "mild", "moderate", "severe")
# The cuts between the published bands of severity, which are 0–15, 16–39, 40–69 and 70–100.
BAND_CUTS = (15.5, 39.5, 69.5)


@dataclass(frozen=True)
class Scale:
    instrument: str
    quality: str
    highest: float  # the highest score; every scale starts at 0

    @property
    def name(self) -> str:
        return self.quality if self.instrument == CAPEV else f"grbas_{self.quality}"


CAPEV_QUALITIES = (SEVERITY, "roughness", "breathiness", "strain", "pitch", "loudness")
GRBAS_QUALITIES = ("grade", "roughness", "breathiness", "asthenia", "strain")
SCALES = {
    scale.name: scale
    for scale in [Scale(CAPEV, quality, 100.0) for quality in CAPEV_QUALITIES]
    + [Scale(GRBAS, quality, 3.0) for quality in GRBAS_QUALITIES]
}
GRBAS_INITIALS = {quality[0]: quality for quality in GRBAS_QUALITIES}


def words(text: str) -> list[str]:
    """Split a header into words and numbers: `Rater1Time2` gives rater, 1, time and 2."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"cape[\W_]?v", " capev ", text.casefold()))


def scales_named(text: str) -> list[Scale]:
    """The scales that a text can mean: none, one, or one of each instrument."""
    found = words(text)
    qualities = set(found)
    rest = [word for word in found if word != "grbas"]
    # A lone letter, as in the header `G` or `GRBAS S`, is the initial of a GRBAS scale.
    if len(rest) == 1 and rest[0] in GRBAS_INITIALS:
        qualities.add(GRBAS_INITIALS[rest[0]])
        found.append("grbas")
    scales = [scale for scale in SCALES.values() if scale.quality in qualities]
    if instrument := instrument_named(" ".join(found)):
        return [scale for scale in scales if scale.instrument == instrument]
    return scales


def instrument_named(text: str) -> str | None:
    named = {"capev": CAPEV, "grbas": GRBAS}
    found = {named[word] for word in words(text) if word in named}
    return found.pop() if len(found) == 1 else None


def in_order(names: ArrayLike) -> list[str]:
    """Sort the names of scales: CAPE-V and GRBAS in their usual order, and then any others."""
    distinct = dict.fromkeys(np.asarray(names, dtype=object))
    return [name for name in SCALES if name in distinct] + [n for n in distinct if n not in SCALES]


def band_index(severity: ArrayLike) -> NDArray[np.intp]:
    """Each severity's index in BANDS. One that falls on a cut belongs to the higher band."""
    return np.searchsorted(BAND_CUTS, np.round(np.asarray(severity, float), 9), side="right")
