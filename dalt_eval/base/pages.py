"""Self-contained HTML pages. A template extends `page.html.jinja`, which holds the shared style."""

import base64
import math
from pathlib import Path
from typing import Any

import jinja2

from dalt_eval import __version__
from dalt_eval.base.errors import counted
from dalt_eval.resources import RESOURCES


def render_page(template: Path, /, **values: Any) -> str:
    """Fill a template, which may include the files beside it. Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, RESOURCES / "pages"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"version": __version__, "counted": counted, "zip": zip}
    environment.filters |= {"data_url": data_url, "number": number}
    environment.tests |= {"known": _is_known}
    return environment.get_template(template.name).render(values)


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def number(value: float | None, form: str = ".3f") -> str:
    """Format a number with a true minus sign, or return "" if it is unknown.

    A value that rounds to zero keeps its sign only if the format begins with `+`.
    """
    if not _is_known(value):
        return ""
    if not form.startswith("+"):
        form = form.replace(".", "z.")
    return format(value, form).replace("-", "−")


def _is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)
