"""Texts as each model is to be given them. Loads no torch, so stored answers are found quickly."""

from collections.abc import Sequence

from backends import phones
from backends.contract import MODEL_CARD, Checkpoint
from backends.errors import BackendError

UNSPACED_LANGUAGES = ("zh", "ja")
PHONE_TOKENIZER = "Wav2Vec2PhonemeCTCTokenizer"
MAX_TEXT_CHARACTERS = 400  # well inside the shortest decoder context, Whisper's 448 tokens


def spell(
    checkpoint: Checkpoint,
    phrases: Sequence[tuple[str, str]],
    *,
    language: str,
    as_published: bool,
) -> list[str]:
    """Spell each (carrier, word). The carrier may be empty.

    The study gives every decoder bare lower-case text; otherwise a text starts as the model would
    start it. A CTC model gets its own symbols, separated by spaces.
    """
    gap = "" if language in UNSPACED_LANGUAGES else " "
    texts = [f"{carrier}{gap}{word}".strip() for carrier, word in phrases]
    if too_long := [text for text in texts if len(text) > MAX_TEXT_CHARACTERS]:
        raise BackendError(
            f"The text {too_long[0][:40]!r}... is too long: over {MAX_TEXT_CHARACTERS} characters."
        )
    family = checkpoint.family
    if uses_phones(checkpoint):
        return phones.spell(checkpoint, texts, language)
    _check_language(checkpoint, language)
    if family.name == "ctc":
        return _letters(checkpoint, texts)
    if as_published:
        return texts
    return [family.own_start + (t[0].upper() + t[1:] if family.capitalises else t) for t in texts]


def uses_phones(checkpoint: Checkpoint) -> bool:
    return checkpoint.read_json("tokenizer_config.json").get("tokenizer_class") == PHONE_TOKENIZER


def _letters(checkpoint: Checkpoint, texts: Sequence[str]) -> list[str]:
    vocabulary = checkpoint.read_json("vocab.json")
    delimiter = checkpoint.read_json("tokenizer_config.json").get("word_delimiter_token") or "|"
    symbols = {symbol.lower(): symbol for symbol in vocabulary} | {" ": delimiter}
    for text in texts:
        if unknown := [letter for letter in text if symbols.get(letter) not in vocabulary]:
            raise BackendError(
                f"{checkpoint.name} has no symbol for {unknown[0]!r}, which {text!r} needs. "
                "Spell the text in plain letters, or leave this model out."
            )
    return [" ".join(symbols[letter] for letter in text) for text in texts]


def _check_language(checkpoint: Checkpoint, language: str) -> None:
    known = checkpoint.family.languages or _declared_languages(checkpoint)
    if known and language not in known:
        only = f" (only {', '.join(known)})" if len(known) < 10 else ""
        raise BackendError(
            f"{checkpoint.name} does not know the language {language!r}{only}. Leave it out."
        )


def _declared_languages(checkpoint: Checkpoint) -> Sequence[str]:
    """Empty where the checkpoint does not say."""
    if checkpoint.family.name == "whisper":
        if not is_multilingual_whisper(checkpoint):
            return ["en"]
        tokens = checkpoint.read_json("generation_config.json").get("lang_to_id", {})
        return [token.strip("<|>") for token in tokens]
    from huggingface_hub.repocard import metadata_load

    card = checkpoint.folder / MODEL_CARD
    declared = (metadata_load(card) or {}).get("language") or [] if card.exists() else []
    codes = [str(code) for code in (declared if isinstance(declared, list) else [declared])]
    return [] if "multilingual" in codes else [code.partition("-")[0] for code in codes]


def is_multilingual_whisper(checkpoint: Checkpoint) -> bool:
    english_only_vocabulary = 51_864
    by_size = checkpoint.read_json("config.json").get("vocab_size") != english_only_vocabulary
    return bool(checkpoint.read_json("generation_config.json").get("is_multilingual", by_size))
