"""A design's consonants and features, as people read them."""

import re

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
# The symbols of SAMPA and X-SAMPA that are not their own IPA letter.
_IPA = dict(zip("BCDGHJKLNRSTWXZg?45':", "βçðɣɥɲɬʎŋʁʃθʍχʒɡʔɾɫʲː", strict=True))
_IPA |= {"s`": "ʂ", "z`": "ʐ", "t`": "ʈ", "d`": "ɖ", "n`": "ɳ", "l`": "ɭ", "r`": "ɽ", "r\\`": "ɻ"}
_IPA |= {"s\\": "ɕ", "z\\": "ʑ", "r\\": "ɹ", "R\\": "ʀ", "j\\": "ʝ", "h\\": "ɦ", "p\\": "ɸ"}
_IPA |= {"_h": "ʰ", "_w": "ʷ", "_j": "ʲ", "jj": "ʝ"}
_SYMBOL = re.compile("|".join(map(re.escape, sorted(_IPA, key=len, reverse=True))))


def to_ipa(sampa: str) -> str:
    return _SYMBOL.sub(lambda symbol: _IPA[symbol[0]], sampa)
