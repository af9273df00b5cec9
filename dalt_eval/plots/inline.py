"""A figure inside an HTML page, where it follows the page's light or dark theme."""

import io
import re
import warnings

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from dalt_eval.plots import style

# The style's ink, paper and grid, as the variables of `resources/pages/page.css`.
_THEMED = {"#000000": "var(--ink)", "#ffffff": "var(--paper)", "#e6e6e6": "var(--rule)"}
_THEMED |= {style.GREY: "var(--soft)"}


@style.styled
def svg_with_text(figure: Figure) -> str:
    """Its text stays text, so it can be searched and edited, and is shown in any script."""
    content = io.StringIO()
    with (
        warnings.catch_warnings(),
        matplotlib.rc_context(
            {"svg.fonttype": "none", "font.sans-serif": ["DejaVu Sans", "Arial"]}
        ),
    ):
        warnings.filterwarnings("ignore", "Glyph")  # the viewer's fonts draw the text
        # Not the figure's own method, which may set the style anew.
        Figure.savefig(figure, content, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return content.getvalue()


def inline(svg: str) -> Markup:
    """An element for a page, from `svg_with_text`. Matplotlib has escaped the text."""

    def themed(tag: re.Match[str]) -> str:
        return re.sub(r"#[0-9a-f]{6}\b", lambda found: _THEMED.get(found[0], found[0]), tag[0])

    element = re.sub(r'(?<=<g) id="[^"]*"|<metadata>.*?</metadata>', "", svg, flags=re.DOTALL)
    return Markup(re.sub(r"<[^>]*>", themed, element[element.index("<svg") :]))
