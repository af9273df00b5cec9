"""Texts as each model is to be given them. Loads no torch, so stored answers are found quickly."""

from collections.abc import Sequence

from backends.contract import UNSPACED_LANGUAGES, Checkpoint
from backends.errors import BackendError, Unspellable

MAX_TEXT_CHARACTERS = 400  # well inside the shortest decoder context, Whisper's 448 tokens
PLACE = "{word}"


def spell(
    checkpoint: Checkpoint,
    phrases: Sequence[tuple[str, str]],
    *,
    language: str,
    as_published: bool,
) -> list[str]:
    """Spell each (carrier, word) as the model's family does."""
    texts = [in_carrier(carrier, word, language) for carrier, word in phrases]
    if too_long := [text for text in texts if len(text) > MAX_TEXT_CHARACTERS]:
        raise BackendError(
            f"The text {too_long[0][:40]!r}... is too long: over {MAX_TEXT_CHARACTERS} characters."
        )
    check_language(checkpoint.name, language, checkpoint.family.languages(checkpoint))
    return checkpoint.family.spell(checkpoint, texts, language, as_published)


def in_carrier(carrier: str, word: str, language: str) -> str:
    """The word in its place, or else after the carrier, which may be empty."""
    if PLACE not in carrier:
        carrier += PLACE if language in UNSPACED_LANGUAGES else f" {PLACE}"
    return carrier.replace(PLACE, word).strip()


def check_language(model: str, language: str, known: Sequence[str]) -> None:
    if known and language not in known:
        only = f" (only {', '.join(known)})" if len(known) < 10 else ""
        raise Unspellable(f"{model} does not know the language {language!r}{only}", "Leave it out.")
