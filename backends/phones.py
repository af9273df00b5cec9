"""Texts as espeak phones, exactly as the phoneme tokenizer of transformers gives them.

The English DALT's words are stored, so the main job needs no espeak. To rebuild them:
`python -m backends.phones < dalt_eval/resources/pairs.csv`
"""

import csv
import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from backends.contract import Checkpoint
from backends.errors import BackendError

VOICES = {"en": "en-us", "de": "de", "es": "es", "fr": "fr-fr", "zh": "cmn"}
PRONUNCIATIONS = Path(__file__).with_name("pronunciations.csv")  # in VOICES["en"]
WORD_END = "|"


def spell(checkpoint: Checkpoint, texts: Sequence[str], language: str) -> list[str]:
    """Each text as symbols of the checkpoint's vocabulary, separated by spaces."""
    settings, vocabulary = map(checkpoint.read_json, ("tokenizer_config.json", "vocab.json"))
    own_voice = settings.get("phonemizer_lang") or ""
    voice = own_voice if own_voice.partition("-")[0] == language else VOICES.get(language)
    if voice is None:
        raise BackendError(
            f"{checkpoint.name} cannot be given phones in the language {language!r} "
            f"(only {', '.join(VOICES)}). Leave it out."
        )
    delimiter = settings.get("word_delimiter_token")
    word_end = delimiter if isinstance(delimiter, str) and delimiter in vocabulary else ""
    spelt = {}
    for text in dict.fromkeys(texts):
        phones = _pronounce(text.lower(), voice).replace(WORD_END, word_end).split()
        if not phones:
            raise BackendError(
                f"espeak finds nothing to say in {text!r}. "
                f"Spell it in letters, or leave {checkpoint.name} out."
            )
        if unknown := [phone for phone in phones if phone not in vocabulary]:
            raise BackendError(
                f"{checkpoint.name} has no phone {unknown[0]!r}, which {text!r} needs "
                f"({' '.join(phones)}). Spell the text another way, or leave this model out."
            )
        spelt[text] = " ".join(phones)
    return [spelt[text] for text in texts]


def _pronounce(text: str, voice: str) -> str:
    """Phones, with WORD_END after each word. A phrase is said whole, since words affect others."""
    if voice == VOICES["en"] and text in _stored():
        return f"{_stored()[text]} {WORD_END}"
    return _ask_espeak(text, voice)


@cache
def _stored() -> dict[str, str]:
    rows = csv.DictReader(PRONUNCIATIONS.read_text("utf-8").splitlines())
    return {row["word"]: row["phones"] for row in rows}


@cache
def _ask_espeak(text: str, voice: str) -> str:
    try:
        from phonemizer.separator import Separator

        espeak = _espeak(voice)
    except ImportError as error:
        raise BackendError(
            f"The phones of {text!r} are not stored, and espeak is not installed. "
            "Install the extra dalt-eval[espeak], or leave the espeak models out."
        ) from error
    separator = Separator(phone=" ", word=f"{WORD_END} ", syllable="")
    return " ".join(espeak.phonemize([text], separator=separator))


@cache
def _espeak(voice: str) -> Any:
    import espeakng_loader
    from phonemizer.backend import EspeakBackend

    # Always the bundled espeak, so that phones are the same everywhere. Without its data path,
    # it ends the whole process.
    os.environ["PHONEMIZER_ESPEAK_LIBRARY"] = str(espeakng_loader.get_library_path())
    os.environ["PHONEMIZER_ESPEAK_DATA_PATH"] = str(espeakng_loader.get_data_path())
    return EspeakBackend(voice, language_switch="remove-flags")


def _rebuild() -> None:
    words = {row[column] for row in csv.DictReader(sys.stdin) for column in ("word_a", "word_b")}
    lines = [f"{w},{_ask_espeak(w, VOICES['en']).strip(f' {WORD_END}')}" for w in sorted(words)]
    PRONUNCIATIONS.write_text("\n".join(["word,phones", *lines, ""]), "utf-8")


if __name__ == "__main__":
    _rebuild()
