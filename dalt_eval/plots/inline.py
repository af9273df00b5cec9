"""A figure inside an HTML page, where it follows the page's light or dark theme."""

import io
import re
import warnings

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from dalt_eval.plots import style

# The figures' fixed colours, and the variables of `resources/pages/page.css` that replace them.
_THEMED = {
    "#000000": "var(--ink)",
    "#ffffff": "var(--paper)",
    "#e6e6e6": "var(--rule)",
    style.GREY: "var(--soft)",
}


@style.styled
def svg_with_text(figure: Figure) -> str:
    """A figure as SVG whose text stays text: searchable, editable, and readable in any script."""
    content = io.StringIO()
    with (
        warnings.catch_warnings(),
        matplotlib.rc_context(
            {"svg.fonttype": "none", "font.sans-serif": ["DejaVu Sans", "Arial"]}
        ),
    ):
        # Ignore matplotlib's warnings of missing glyphs, since the viewer's fonts will draw an
        # SVG's text.
        warnings.filterwarnings("ignore", "Glyph")
        # Call matplotlib's own `savefig`, because our figure class's version would undo the font
        # settings that keep an SVG's text as text.
        Figure.savefig(figure, content, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return content.getvalue()


def inline(svg: str) -> Markup:
    """Turn a figure's SVG into an HTML element that takes the page's light or dark colours.

    It is safe as markup, because matplotlib has escaped the text.
    """

    def themed(tag: re.Match[str]) -> str:
        return re.sub(r"#[0-9a-f]{6}\b", lambda found: _THEMED.get(found[0], found[0]), tag[0])

    # Drop the ids of the SVG's groups, which would repeat among the figures of one page.
    element = re.sub(r'(?<=<g) id="[^"]*"|<metadata>.*?</metadata>', "", svg, flags=re.DOTALL)
    return Markup(re.sub(r"<[^>]*>", themed, element[element.index("<svg") :]))
