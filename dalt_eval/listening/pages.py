"""A listener's page. It holds sounds and pairs of words, and nothing that tells them apart."""

import base64
import tomllib
from collections.abc import Mapping
from pathlib import Path

from dalt_eval.base.errors import DaltError
from dalt_eval.base.pages import render_page
from dalt_eval.base.tables import read_text
from dalt_eval.listening.formats import Page, Role, Slot

TEMPLATES = Path(__file__).with_name("templates")
MAX_TEXT_BYTES = 2**20
NEEDS_WORD = ("trap", "wrong")

type Sounds = Mapping[tuple[str, str], bytes]  # FLAC, by system and recording


def read_texts(texts: Path | None, consent: Path | None) -> dict[str, str]:
    """All that a listener reads: ours, replaced by whatever the two files hold."""
    found = tomllib.loads(read_text(TEMPLATES / "texts.toml"))
    if texts:
        advice = f"Start from a copy of {TEMPLATES / 'texts.toml'}."
        try:
            own = tomllib.loads(_read(texts))
        except tomllib.TOMLDecodeError as error:
            raise DaltError(f"{texts} is not TOML: {error}. {advice}") from error
        for name, text in own.items():
            if name not in found or not isinstance(text, str):
                raise DaltError(f"In {texts}, {name} is not one of the page's texts. {advice}")
            if name in NEEDS_WORD and "{word}" not in text:
                raise DaltError(f"In {texts}, {name} lacks {{word}}, where the word will stand.")
        found |= own
    return found | ({"consent": _read(consent)} if consent else {})


def render(
    page: Page, number: int, sounds: Sounds, texts: Mapping[str, str], language: str, minutes: int
) -> str:
    def sound(slot: Slot) -> str:
        return base64.b64encode(sounds[slot.system, slot.recording]).decode()

    def trial(slot: Slot) -> dict[str, object]:
        if slot.role == Role.TRAP:
            return {"words": slot.words, "choose": slot.target}
        feedback = {"spoken": slot.target} if slot.role == Role.PRACTICE else {}
        return {"words": slot.words, "audio": sound(slot), **feedback}

    texts = {name: text.replace("{minutes}", str(minutes)) for name, text in texts.items()}
    data = {
        "page": page.id,
        "file": f"answers-{number:03}.json",
        "sample": next(sound(slot) for slot in page.slots if slot.role == Role.VOLUME),
        "trials": [trial(slot) for slot in page.slots if slot.is_answered],
        "texts": texts,
    }
    return render_page(
        TEMPLATES / "test.html.jinja",
        title=texts["title"],
        language=texts["language"],
        word_language=language,
        texts=texts,
        data=data,
    )


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise DaltError(f"{path} is over {MAX_TEXT_BYTES >> 20} MB. Give a file of plain text.")
        text = "\n".join(line.rstrip() for line in read_text(path).splitlines()).strip()
    except OSError as error:
        raise DaltError(f"Cannot read {path}: {error.strerror}.") from error
    if not text:
        raise DaltError(f"{path} is empty. Write the text in it, or leave the option out.")
    return text
