"""The catch-all family for transformers' CTC models, over letters, phones or word pieces."""

from collections.abc import Sequence
from typing import Any

from dalt_backends import phones
from dalt_backends.contract import Checkpoint, Family
from dalt_backends.errors import Unspellable

PHONE_TOKENIZER = "Wav2Vec2PhonemeCTCTokenizer"
SYMBOL_TOKENIZERS = (PHONE_TOKENIZER, "Wav2Vec2CTCTokenizer", "Wav2Vec2Tokenizer")
# Meta's MMS has an adapter for each language, named by a three-letter code. For a language that is
# not listed here, the user gives MMS's own code, such as `swh`.
MMS_CODES = {"en": "eng", "de": "deu", "es": "spa", "fr": "fra", "zh": "cmn-script_simplified"}


class AnyCtcFamily(Family):
    def recognises(self, config: dict[str, Any]) -> bool:
        return any(name.endswith("ForCTC") for name in config.get("architectures") or ())

    def languages(self, checkpoint: Checkpoint) -> Sequence[str]:
        if uses_phones(checkpoint):
            return list(phones.VOICES)
        if not has_adapters(checkpoint):
            return super().languages(checkpoint)
        codes = checkpoint.read_json("vocab.json")
        return [*codes, *(language for language, code in MMS_CODES.items() if code in codes)]

    def spell(
        self, checkpoint: Checkpoint, texts: Sequence[str], language: str, as_published: bool
    ) -> list[str]:
        """Spell each text in a CTC model's letters or phones, separated by spaces.

        For a model over word pieces, the texts are left as they are, for its tokenizer to split.
        """
        if uses_phones(checkpoint):
            return phones.spell(checkpoint, texts, language, as_published)
        if not (known := vocabulary(checkpoint, language)):
            return list(texts)
        delimiter = checkpoint.read_json("tokenizer_config.json").get("word_delimiter_token")
        symbols = {symbol.lower(): symbol for symbol in known}
        symbols[" "] = delimiter if isinstance(delimiter, str) else "|"
        for text in texts:
            if unknown := [letter for letter in text if symbols.get(letter) not in known]:
                raise Unspellable(
                    f"{checkpoint.name} has no symbol for {unknown[0]!r}, which {text!r} needs",
                    "Spell the text in plain letters, or leave this model out.",
                )
        return [" ".join(symbols[letter] for letter in text) for text in texts]


def uses_phones(checkpoint: Checkpoint) -> bool:
    return checkpoint.read_json("tokenizer_config.json").get("tokenizer_class") == PHONE_TOKENIZER


def has_adapters(checkpoint: Checkpoint) -> bool:
    return any(isinstance(entry, dict) for entry in checkpoint.read_json("vocab.json").values())


def adapter_of(language: str) -> str:
    return MMS_CODES.get(language, language)


def vocabulary(checkpoint: Checkpoint, language: str) -> dict[str, int]:
    """The id of each of a CTC model's letters or phones. Empty for a model over word pieces."""
    kind = checkpoint.read_json("tokenizer_config.json").get("tokenizer_class")
    symbols = checkpoint.read_json("vocab.json") if kind in (None, *SYMBOL_TOKENIZERS) else {}
    return symbols[adapter_of(language)] if has_adapters(checkpoint) else symbols


FAMILY = AnyCtcFamily("any_ctc", is_ctc=True, needs_float32=True)
