"""The settings that decide a run's answers."""

import re
import unicodedata
from dataclasses import dataclass

from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS
from dalt_eval.base.choices import Missing, Scoring
from dalt_eval.base.errors import DaltError

LEVEL_RANGE_DBFS = (-70.0, 0.0)
LANGUAGE_NAMES = {"english": "en", "german": "de", "french": "fr", "spanish": "es"}
LANGUAGE_NAMES |= {"chinese": "zh", "mandarin": "zh", "cn": "zh"}


@dataclass(frozen=True)
class Settings:
    """A store holds these under their field names, so none may be renamed."""

    scoring: Scoring
    language: str
    # The carrier phrase is in lower case and unpunctuated, as the study wrote it, or "" for none.
    carrier: str
    level_dbfs: float | None  # the level that speech is set to; None leaves each file as it is
    fast: bool
    missing: Missing

    @classmethod
    def parse(
        cls,
        *,
        scoring: str = Scoring.PUBLISHED,
        language: str = "en",
        carrier: str = "",
        level_dbfs: float | str | None = DEFAULT_LEVEL_DBFS,
        fast: bool = False,
        missing: str = Missing.STOP,
    ) -> "Settings":
        """Make the settings from values in any of the spellings that people type."""
        return cls(
            Scoring(scoring),
            language_code(language),
            plain_carrier(carrier),
            plain_level(level_dbfs),
            fast,
            Missing(missing),
        )


def plain_level(level_dbfs: float | str | None) -> float | None:
    text = str(level_dbfs).lower().replace("−", "-")
    if level_dbfs is None or text == "keep":
        return None
    low, high = LEVEL_RANGE_DBFS
    try:
        level = float(text)
    except ValueError:
        raise DaltError(f"--level takes dBFS, such as -26, or `keep`; not {text!r}.") from None
    if not low <= level <= high:
        raise DaltError(f"A level of {level:g} dBFS is not between {low:g} and {high:g}.")
    return level


def plain_carrier(text: str) -> str:
    """A carrier phrase in lower case with no punctuation. A `{word}` at its end is dropped."""
    text = unicodedata.normalize("NFC", text).lower().replace("’", "'")
    words = re.findall(r"\{word\}|\w+(?:'\w+)*", text)
    if text.count("{") != words.count("{word}") or text.count("{") > 1:
        raise DaltError("A carrier takes one placeholder at most, as in 'say {word} again'.")
    return " ".join(words).removesuffix("{word}").strip()


def corpus_code(language: str) -> str:
    """The name of a language's corpus: its code, or `zh-tonal` for the corpus of Mandarin tones."""
    code = language_code(language)
    return f"{code}-tonal" if language.strip().lower().endswith("tonal") else code


def language_code(language: str) -> str:
    """A language's code, however it was typed: `German`, `DE` and `de-AT` all give `de`."""
    name = re.split(r"[-_]", language.strip().lower())[0]
    code = LANGUAGE_NAMES.get(name, name)
    if not re.fullmatch(r"[a-z]{2,3}", code):
        raise DaltError(f"{language!r} is not a language. Give its code, such as en, de or zh.")
    return code
