"""Writing the words of a test, in their carrier phrase, as each model is to be given them."""

from collections.abc import Sequence

from dalt_backends.contract import UNSPACED_LANGUAGES, Checkpoint, capitalised
from dalt_backends.errors import BackendError, Unspellable

# The limit on a text's length keeps it within the shortest decoder context, Whisper's 448 tokens.
MAX_TEXT_CHARACTERS = 400
# The placeholder marks where the test word goes in a carrier phrase.
PLACE = "{word}"


def spell(
    checkpoint: Checkpoint,
    phrases: Sequence[tuple[str, str]],
    *,
    language: str,
    as_published: bool,
) -> list[str]:
    """Put each word into its carrier phrase, and spell the text as the model needs it."""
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
    """Spell each word in its carrier phrase in two ways, since a decoder may write either.

    The first has the word in lower case, and the second has it with a capital. A text that begins
    with a capital ends with a full stop, and so does the second text always.
    CTC models get one text, and so do decoders that may lack capitals and punctuation.
    """
    family = checkpoint.family
    usual = spell(checkpoint, phrases, language=language, as_published=False)
    if family.is_ctc or not family.is_optimised:
        return [(text,) for text in usual]
    prefix, full_stop = ("", "。") if language in UNSPACED_LANGUAGES else (family.text_prefix, ".")
    spellings: list[tuple[str, ...]] = []
    for carrier, word in phrases:
        if family.capitalises:
            carrier = capitalised(carrier)
        lower = in_carrier(carrier, word, language)
        if lower[0].isupper():
            lower += full_stop
        upper = in_carrier(carrier, capitalised(word), language) + full_stop
        spellings.append((prefix + lower, prefix + upper))
    return spellings


def in_carrier(carrier: str, word: str, language: str) -> str:
    """Put a word where a carrier phrase says `{word}`, or else at the phrase's end.

    The carrier phrase may be empty.
    """
    if PLACE not in carrier:
        carrier += PLACE if language in UNSPACED_LANGUAGES else f" {PLACE}"
    return carrier.replace(PLACE, word).strip()


def check_language(model: str, language: str, known: Sequence[str]) -> None:
    """Refuse a language that a model lacks. A model that lists no languages may try any."""
    if known and language not in known:
        only = f" (only {', '.join(known)})" if len(known) < 10 else ""
        raise Unspellable(f"{model} does not know the language {language!r}{only}", "Leave it out.")
