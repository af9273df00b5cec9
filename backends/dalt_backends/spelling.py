"""Texts as each model is to be given them. Loads no torch, so stored answers are found quickly."""

from collections.abc import Sequence

from dalt_backends.contract import UNSPACED_LANGUAGES, Checkpoint, capitalised
from dalt_backends.errors import BackendError, Unspellable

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


def spell_both_ways(
    checkpoint: Checkpoint, phrases: Sequence[tuple[str, str]], *, language: str
) -> list[tuple[str, ...]]:
    """Each word in lower case, and with a capital and a full stop: a model may write either.

    A CTC model has one spelling, and an unknown decoder may lack capitals and punctuation.
    """
    family, usual = (
        checkpoint.family,
        spell(checkpoint, phrases, language=language, as_published=False),
    )
    if family.is_ctc or not family.is_tuned:
        return [(text,) for text in usual]
    start, stop = ("", "。") if language in UNSPACED_LANGUAGES else (family.own_start, ".")

    def both(carrier: str, word: str) -> tuple[str, str]:
        carrier = capitalised(carrier) if family.capitalises else carrier
        lower, upper = (in_carrier(carrier, form, language) for form in (word, capitalised(word)))
        return start + lower + stop * lower[0].isupper(), start + upper + stop

    return [both(*phrase) for phrase in phrases]


def in_carrier(carrier: str, word: str, language: str) -> str:
    """The word in its place, or else after the carrier, which may be empty."""
    if PLACE not in carrier:
        carrier += PLACE if language in UNSPACED_LANGUAGES else f" {PLACE}"
    return carrier.replace(PLACE, word).strip()


def check_language(model: str, language: str, known: Sequence[str]) -> None:
    if known and language not in known:
        only = f" (only {', '.join(known)})" if len(known) < 10 else ""
        raise Unspellable(f"{model} does not know the language {language!r}{only}", "Leave it out.")
