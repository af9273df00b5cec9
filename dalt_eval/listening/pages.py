"""A listener's page. It holds sounds and pairs of words, but no system's name or right answer."""

import base64
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dalt_eval.base.audio import SAMPLE_RATE, Samples, encoded
from dalt_eval.base.errors import DaltError
from dalt_eval.base.pages import render_page
from dalt_eval.base.tables import read_text
from dalt_eval.listening.formats import RESPONSE_VERSION, ListenerPage, Role, Slot
from dalt_eval.trials.silence import loud_margins

TEMPLATES = Path(__file__).with_name("templates")
MAX_TEXT_BYTES = 2**20
# Some texts of a listener's page must keep a placeholder, which the page fills in.
PLACEHOLDERS = {
    "trap": "{word}",
    "wrong": "{word}",
    "listener": "{number}",
    "participant": "{id}",
    "begun": "{time}",
}
# A listener may always answer during the last half second of a recording, even if noise hides where
# the word ends.
LAST_SECONDS = 0.5
# A button press in a trial's first half second is ignored, as it may be a double tap on the
# previous answer.
DOUBLE_TAP_SECONDS = 0.5


@dataclass(frozen=True)
class Sound:
    """A recording, encoded for playing in a listener's page."""

    flac: bytes
    seconds: float
    # A listener's answer is accepted only once the word has ended. `answer_after` is that time in
    # the recording, in seconds.
    answer_after: float

    @classmethod
    def of(cls, samples: Samples) -> Self:
        seconds = len(samples) / SAMPLE_RATE
        _, n_after_word = loud_margins(samples)
        word_end = seconds - max(n_after_word / SAMPLE_RATE, LAST_SECONDS)
        return cls(encoded(samples, "FLAC"), seconds, round(max(word_end, DOUBLE_TAP_SECONDS), 3))


# A listening test's sounds are looked up by the system's name and the recording's name.
type Sounds = Mapping[tuple[str, str], Sound]


@dataclass(frozen=True)
class Wording:
    """All that the listeners of one test read, apart from the words of their trials."""

    texts: dict[str, str]
    # `untranslated` names the page's texts that the user's translation lacks.
    untranslated: list[str]
    completion_url: str
    completion_code: str


def read_wording(
    texts: Path | None, consent: Path | None, completion_url: str, completion_code: str
) -> Wording:
    """The texts of a listener's page, with the user's translation and consent text if given."""
    if completion_url and not completion_url.lower().startswith(("https://", "http://")):
        raise DaltError(
            f"--completion-url must begin with https:// or http://, and {completion_url!r} does "
            "not. For a code that listeners type into the platform, use --completion-code."
        )
    defaults = tomllib.loads(read_text(TEMPLATES / "texts.toml"))
    own = _read_own_texts(texts, defaults) if texts else {}
    if consent:
        own["consent"] = _read(consent)
    merged = defaults | own
    is_translated = not merged["language"].lower().startswith(defaults["language"])
    untranslated = [name for name in defaults if is_translated and name not in own]
    return Wording(merged, untranslated, completion_url, completion_code.strip())


def render(
    page: ListenerPage,
    sounds: Sounds,
    wording: Wording,
    *,
    number: int,
    word_language: str,
    minutes: int,
) -> str:
    """Build the HTML page on which one listener takes the test."""
    texts = {name: text.replace("{minutes}", str(minutes)) for name, text in wording.texts.items()}
    texts["listener"] = texts["listener"].replace("{number}", str(number))
    sample = next(slot for slot in page.slots if slot.role == Role.VOLUME)
    data = {
        "version": RESPONSE_VERSION,
        "page": page.id,
        "file": f"answers-{number:03}.json",
        "sample": _audio(sounds[sample.system, sample.recording]),
        "trials": [_trial(slot, sounds) for slot in page.answered_slots],
        "texts": texts,
        "completionUrl": wording.completion_url,
    }
    return render_page(
        TEMPLATES / "test.html.jinja",
        title=texts["title"],
        language=texts["language"],
        word_language=word_language,
        texts=texts,
        completion_code=wording.completion_code,
        data=data,
    )


def _trial(slot: Slot, sounds: Sounds) -> dict[str, object]:
    """The data that a listener's page needs to present one trial.

    A golden trial, which checks attention, looks like a scored one.
    """
    if slot.role == Role.TRAP:
        return {"words": slot.words, "choose": slot.target}
    sound = sounds[slot.system, slot.recording]
    trial = {"words": slot.words, "audio": _audio(sound), "answerAfter": sound.answer_after}
    if slot.role == Role.PRACTICE:
        trial["spoken"] = slot.target
    return trial


def _audio(sound: Sound) -> str:
    return base64.b64encode(sound.flac).decode()


def _read_own_texts(path: Path, defaults: Mapping[str, str]) -> dict[str, str]:
    advice = f"Start from a copy of {TEMPLATES / 'texts.toml'}."
    try:
        texts = tomllib.loads(_read(path))
    except tomllib.TOMLDecodeError as error:
        raise DaltError(f"{path} is not TOML: {error}. {advice}") from error
    for name, text in texts.items():
        if name not in defaults or not isinstance(text, str):
            raise DaltError(f"In {path}, {name} is not one of the page's texts. {advice}")
        if name in PLACEHOLDERS and PLACEHOLDERS[name] not in text:
            raise DaltError(
                f"In {path}, {name} lacks {PLACEHOLDERS[name]}, which the page fills in."
            )
    return texts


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
