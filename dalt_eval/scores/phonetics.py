"""A design's consonants and features, as people read them."""

import re

# Each phonetic feature of the test designs, explained in plain words for the report.
FEATURES = {
    "voicing": "whether the vocal folds vibrate",
    "nasality": "whether air passes through the nose",
    "sustention": "whether the airflow goes on or is stopped",
    "sibilation": "whether there is a strong hiss",
    "graveness": "whether the energy is low (at the lips or the back) or high (at the tongue tip)",
    "compactness": "whether the energy is gathered mid-spectrum (far back in the mouth) or spread",
    "vowel-likeness": "whether the consonant is open, like a vowel",
    "airflow": "whether a puff of air follows",
    "tone": "the course of the pitch",
}
# The IPA for each symbol of SAMPA and X-SAMPA that differs from it.
_IPA = {
    "B": "β", "C": "ç", "D": "ð", "G": "ɣ", "H": "ɥ", "J": "ɲ", "K": "ɬ", "L": "ʎ", "N": "ŋ",
    "R": "ʁ", "S": "ʃ", "T": "θ", "W": "ʍ", "X": "χ", "Z": "ʒ", "g": "ɡ", "?": "ʔ", "4": "ɾ",
    "5": "ɫ", "'": "ʲ", ":": "ː", "jj": "ʝ", "_h": "ʰ", "_w": "ʷ", "_j": "ʲ",
    "s`": "ʂ", "z`": "ʐ", "t`": "ʈ", "d`": "ɖ", "n`": "ɳ", "l`": "ɭ", "r`": "ɽ", "r\\`": "ɻ",
    "s\\": "ɕ", "z\\": "ʑ", "r\\": "ɹ", "R\\": "ʀ", "j\\": "ʝ", "h\\": "ɦ", "p\\": "ɸ",
}  # fmt: skip
# A pattern for any SAMPA symbol. The longest are tried first, as some begin with shorter ones.
_SYMBOL = re.compile("|".join(map(re.escape, sorted(_IPA, key=len, reverse=True))))


def to_ipa(sampa: str) -> str:
    return _SYMBOL.sub(lambda symbol: _IPA[symbol[0]], sampa)
