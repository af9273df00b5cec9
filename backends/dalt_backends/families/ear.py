"""`ear`: a small model of English phones, trained for this test and shipped in the package."""

import hashlib
import importlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from dalt_backends import english
from dalt_backends.contract import Backend, Checkpoint, Family, Options
from dalt_backends.errors import BackendError, Unspellable

EAR = "ear"
WEIGHTS = Path(__file__).parents[1] / "ear.safetensors"
# `ear` is given texts like "DH AH / DH IY | B AE K", for "the back".
BETWEEN_WORDS = " | "
BETWEEN_PRONUNCIATIONS = " / "


class EarFamily(Family):
    def spell(
        self, checkpoint: Checkpoint, texts: Sequence[str], language: str, as_published: bool
    ) -> list[str]:
        """Each text as phones, which are the same under every scoring rule."""
        return [_phones_of(text) for text in texts]

    def load(self, checkpoint: Checkpoint, options: Options) -> Backend:
        return importlib.import_module("dalt_backends.models.ear").load(checkpoint, options)


FAMILY = EarFamily(EAR, is_ctc=True, known_languages="en", uses_transformers=False)


@cache
def bundled() -> Checkpoint:
    """The checkpoint of `ear`. Its revision is the start of the file's SHA-256."""
    try:
        digest = hashlib.sha256(WEIGHTS.read_bytes()).hexdigest()
    except OSError as error:
        raise BackendError(f"{WEIGHTS} cannot be read. Install dalt-eval again.") from error
    return Checkpoint(
        name=EAR,
        revision=digest[:40],
        folder=WEIGHTS.parent,
        family=FAMILY,
        text_folder=WEIGHTS.parent,
        weight_files=(WEIGHTS,),
    )


def _phones_of(text: str) -> str:
    words = [english.pronunciations(word) for word in english.words_of(text)]
    if not words or not all(words):
        raise Unspellable(
            f"{EAR} cannot pronounce {text!r}",
            "Spell it in the letters a to z, with any number in words, or leave this model out.",
        )
    return BETWEEN_WORDS.join(
        BETWEEN_PRONUNCIATIONS.join(" ".join(phones) for phones in word) for word in words
    )
