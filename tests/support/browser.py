"""Local pages in the headless Chromium that is on the PATH, driven by playwright."""

import atexit
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--autoplay-policy=no-user-gesture-required"]

# A module of browser tests sets `pytestmark = NEEDS_CHROMIUM`.
NEEDS_CHROMIUM = [
    pytest.mark.extended,
    pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH"),
]


@cache
def _chromium():
    """One browser for the whole process, since starting it costs more than most tests."""
    playwright = sync_playwright().start()
    atexit.register(playwright.stop)
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@contextmanager
def new_tab(width=1280, height=900, **options):
    """A blank playwright page with storage of its own. The options are those of `new_context`."""
    with _chromium().new_context(viewport={"width": width, "height": height}, **options) as context:
        yield context.new_page()


@contextmanager
def open_page(path, width=1280, height=900, **options):
    """A playwright page that shows the file. On leaving, it must have been self-contained."""
    with new_tab(width, height, **options) as tab:
        traffic = Traffic.of(tab)
        tab.goto(path.absolute().as_uri())
        yield tab
        assert traffic.requests == {path.absolute().as_uri()}
        assert traffic.errors == []


@dataclass
class Traffic:
    """What a page has asked for, and its errors, which include requests that its policy stopped."""

    requests: set[str] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, tab):
        traffic = cls()

        def note_request(request):
            if not request.url.startswith(("data:", "blob:")):
                traffic.requests.add(request.url)

        def note_message(message):
            if message.type == "error":
                traffic.errors.append(message.text)

        tab.on("request", note_request)
        tab.on("console", note_message)
        tab.on("pageerror", lambda error: traffic.errors.append(str(error)))
        return traffic
