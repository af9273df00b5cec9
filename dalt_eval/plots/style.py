"""The one figure style. Decorate a drawing function with `@styled`; it returns a `new_figure`."""

import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import replacing
from dalt_eval.plots.lettering import find_fonts

COLUMN_INCHES = 3.4
PAGE_INCHES = 7.0
# A letter in a tick label or a legend is usually about 0.055 inches wide.
INCHES_A_LETTER = 0.055

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE, YELLOW, BLACK = "#56B4E9", "#CC79A7", "#F0E442", "#000000"
GREY = "#777777"
COLOURS = (BLUE, ORANGE, GREEN, RED, SKY, PURPLE, YELLOW, BLACK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
REFERENCE_LINE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 0.8, "zorder": 1}

_UNNAMED = re.compile(r"_(child|container)\d+|_nolegend_")
# Saved figures carry no date, so that drawing a figure again gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    ".png": {},
    ".pdf": {"CreationDate": None},
    ".svg": {"Date": None},
}
_STYLE: dict[str, Any] = {
    # Turn off matplotlib's mathematics, so that a system's name such as $x$ is printed as it is.
    "text.parse_math": False,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "figure.titlesize": 9,
    "figure.labelsize": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "savefig.dpi": 200,
    # Embed TrueType fonts in a PDF, because publishers refuse matplotlib's default Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.hashsalt": "dalt-eval",
}


def styled[**P, R](draw: Callable[P, R]) -> Callable[P, R]:
    """Make a drawing function use our figure style, and restore matplotlib's settings after."""

    @functools.wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> R:
        with matplotlib.style.context(["default", _STYLE]):
            return draw(*args, **kwargs)

    return in_style


def new_figure(width_inches: float = COLUMN_INCHES, height_inches: float = 2.8) -> Figure:
    """A figure that pyplot does not know of, so it needs no display and no closing."""
    return Figure(figsize=(width_inches, height_inches), layout="constrained")


def overhang_inches(labels: Iterable[object]) -> float:
    """The extra width that a figure needs for labels of more than twelve letters."""
    longest = max((len(str(label)) for label in labels), default=0)
    return min(max(longest - 12, 0) * INCHES_A_LETTER, PAGE_INCHES)


def legend_below(figure: Figure, axes: Axes, n_columns: int = 3) -> None:
    """Put one panel's legend under the whole figure, where it hides no data."""
    # List the legend's entries ourselves, since matplotlib leaves out labels that begin with an
    # underscore.
    artists: list[Any] = [*axes.collections, *axes.lines, *axes.patches, *axes.containers]
    named = [artist for artist in artists if not _UNNAMED.fullmatch(str(artist.get_label()))]
    figure.legend(
        named,
        [str(artist.get_label()) for artist in named],
        loc="outside lower center",
        ncols=n_columns,
        columnspacing=0.8,
        handlelength=1.4,
        handletextpad=0.4,
    )


@styled
def save(figure: Figure, path: Path) -> None:
    """Save a figure in the format that the file name's suffix gives."""
    if path.suffix.lower() not in _METADATA:
        raise DaltError(f"Cannot draw {path}: end the name in .png, .pdf or .svg.")
    find_fonts(figure)
    with replacing(path) as draft:
        figure.savefig(draft, metadata=_METADATA[path.suffix.lower()])
