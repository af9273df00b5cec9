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
        warnings.filterwarnings("ignore", "Glyph")  # missing glyphs come from the viewer's fonts
        # Call the base class's `savefig`, since a subclass's would undo the font settings above.
        Figure.savefig(figure, content, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return content.getvalue()


def inline(svg: str) -> Markup:
    """Turn the result of `svg_with_text` into an HTML element that takes the page's colours.

    It is safe as markup, because matplotlib has escaped the text.
    """

    def themed(tag: re.Match[str]) -> str:
        return re.sub(r"#[0-9a-f]{6}\b", lambda found: _THEMED.get(found[0], found[0]), tag[0])

    # Drop the groups' ids, which would repeat among the figures of one page.
    element = re.sub(r'(?<=<g) id="[^"]*"|<metadata>.*?</metadata>', "", svg, flags=re.DOTALL)
    return Markup(re.sub(r"<[^>]*>", themed, element[element.index("<svg") :]))
