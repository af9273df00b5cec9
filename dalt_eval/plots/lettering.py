"""Users' names in a figure: broken into lines that fit, and in a font that has their letters."""

import re
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

# DejaVu Sans comes with matplotlib, and has the letters of the phonetic alphabet (IPA).
FONT = "DejaVu Sans"


def width_inches(text: str, points: float) -> float:
    return max(_width_ems(line) for line in text.split("\n")) * points / 72


def wrap(text: str, inches: float, points: float) -> str:
    """Wrap a label to a width, breaking after a space, `_`, `/` or `-` where possible."""
    return "\n".join(_wrap_line(line, inches, points) for line in text.split("\n"))


def _wrap_line(text: str, inches: float, points: float) -> str:
    lines = [""]
    for word in re.findall(r"[^\s_/-]+[\s_/-]*|[\s_/-]+", text):
        fits_a_line = width_inches(word.rstrip(), points) <= inches
        pieces = [word] if fits_a_line else list(word)
        for piece in pieces:
            if lines[-1] and width_inches((lines[-1] + piece).rstrip(), points) > inches:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.strip() for line in lines)


def find_fonts(figure: Figure) -> str:
    """Give the figure's text the installed fonts that it needs. Returns the letters none has."""
    texts, families = figure.findobj(Text), [FONT]
    lacking = {c for text in texts for c in text.get_text() if c != "\n"} - _own_letters()
    for font in font_manager.fontManager.ttflist:
        # Skip the font Last Resort, which draws every letter as a box.
        if not lacking or "Last Resort" in font.name:
            continue
        supplied = lacking & _letters(font.fname)
        if supplied:
            families.append(font.name)
            lacking -= supplied
    if len(families) > 1:
        for text in texts:
            text.set_fontfamily(families)
    return "".join(sorted(lacking))


@cache
def _width_ems(line: str) -> float:
    # Measure a letter that the font lacks as an @, which is about as wide as a Chinese character.
    drawn = "".join(c if c in _own_letters() else "@" for c in line)
    font = font_manager.FontProperties(family=FONT, size=1)
    return text_to_path.get_text_width_height_descent(drawn, font, ismath=False)[0]


@cache
def _own_letters() -> set[str]:
    return _letters(font_manager.findfont(FONT))


def _letters(path: str) -> set[str]:
    return set(map(chr, font_manager.get_font(path).get_charmap()))
