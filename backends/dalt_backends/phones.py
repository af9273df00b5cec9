"""Writing texts as espeak's phones, exactly as transformers' phoneme tokenizer does.

The phones of the English DALT and of the rhyme set are stored, and need no espeak. To add words:
`python -m dalt_backends.phones < dalt_eval/resources/pairs.csv`
"""

import csv
import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dalt_backends.contract import Checkpoint
from dalt_backends.errors import BackendError, Unspellable

VOICES = {"en": "en-us", "de": "de", "es": "es", "fr": "fr-fr", "zh": "cmn"}
# The stored phones of English words, as espeak's en-us voice gives them.
PRONUNCIATIONS = Path(__file__).with_name("pronunciations.csv")
WORD_END = "|"


def spell(
    checkpoint: Checkpoint, texts: Sequence[str], language: str, as_published: bool
) -> list[str]:
    """Each text as phones from the model's vocabulary, separated by spaces."""
    settings = checkpoint.read_json("tokenizer_config.json")
    vocabulary = checkpoint.read_json("vocab.json")
    own_voice = settings.get("phonemizer_lang") or ""
    voice = own_voice if own_voice.partition("-")[0] == language else VOICES[language]
    delimiter = settings.get("word_delimiter_token")
    word_end = delimiter if isinstance(delimiter, str) else ""
    if word_end and word_end not in vocabulary:
        # wav2vec2-xlsr-53 names a word delimiter that is not in its vocabulary. Its own tokenizer,
        # which the study used, therefore ends every word with <unk>.
        word_end = settings.get("unk_token", "<unk>") if as_published else ""
    spelt = {}
    for text in dict.fromkeys(texts):
        said = _pronounce(text.lower(), voice)
        phones = said.replace(WORD_END, word_end).split()
        if not said.strip(f" {WORD_END}"):
            raise BackendError(
                f"espeak finds nothing to say in {text!r}. "
                f"Spell it in letters, or leave {checkpoint.name} out."
            )
        if unknown := [phone for phone in phones if phone not in vocabulary]:
            raise Unspellable(
                f"{checkpoint.name} has no phone {unknown[0]!r}, which {text!r} needs "
                f"({' '.join(phones)})",
                "Spell the text another way, or leave this model out.",
            )
        spelt[text] = " ".join(phones)
    return [spelt[text] for text in texts]


def _pronounce(text: str, voice: str) -> str:
    """Convert a text to phones, with `|` after each word.

    espeak is given a phrase whole, because neighbouring words change each other's sounds.
    """
    if voice == VOICES["en"] and text in stored():
        return f"{stored()[text]} {WORD_END}"
    return _ask_espeak(text, voice)


@cache
def stored() -> dict[str, str]:
    rows = csv.DictReader(PRONUNCIATIONS.read_text("utf-8").splitlines())
    return {row["word"]: row["phones"] for row in rows}


@cache
def _ask_espeak(text: str, voice: str) -> str:
    if not start_espeak():
        raise BackendError(
            f"The phones of {text!r} are not stored, and espeak is not installed. "
            "Install the extra dalt-eval[espeak], or leave the espeak models out."
        )
    from phonemizer.separator import Separator

    separator = Separator(phone=" ", word=f"{WORD_END} ", syllable="")
    return " ".join(_espeak(voice).phonemize([text], separator=separator))


@cache
def _espeak(voice: str) -> Any:
    from phonemizer.backend import EspeakBackend

    return EspeakBackend(voice, language_switch="remove-flags")


def start_espeak() -> bool:
    """Point phonemizer at the espeak library of the `espeak` extra. False if it is not installed.

    A system's own espeak is never used, because its version could give other phones.
    """
    if not (find_spec("phonemizer") and find_spec("espeakng_loader")):
        return False
    import espeakng_loader

    os.environ["PHONEMIZER_ESPEAK_LIBRARY"] = str(espeakng_loader.get_library_path())
    # If espeak is not told where its data is, it exits the whole Python process.
    os.environ["PHONEMIZER_ESPEAK_DATA_PATH"] = str(espeakng_loader.get_data_path())
    return True


def _rebuild() -> None:
    """Rewrite pronunciations.csv, adding the words of a design or table of pairs on stdin."""
    columns = ("word_a", "word_b", "target", "alternative")
    given = {row[column] for row in csv.DictReader(sys.stdin) for column in row.keys() & columns}
    words = given | stored().keys()
    lines = [f"{w},{_ask_espeak(w, VOICES['en']).strip(f' {WORD_END}')}" for w in sorted(words)]
    PRONUNCIATIONS.write_text("\n".join(["word,phones", *lines, ""]), "utf-8")


if __name__ == "__main__":
    _rebuild()
