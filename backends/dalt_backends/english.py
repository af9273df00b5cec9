"""The phones of English words, in ARPAbet without stress marks. Needs neither torch nor espeak.

They come from the CMU Pronouncing Dictionary, which the package pocketsphinx carries under a BSD
licence. A word that the dictionary lacks is sounded out by the usual rules of English spelling.
"""

import re
import unicodedata
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

type Phones = tuple[str, ...]

DICTIONARY = "pocketsphinx/model/en-us/cmudict-en-us.dict"
# The dictionary lists a word's further pronunciations as "word(2)", and so on up to this number.
MAX_PRONUNCIATIONS = 4
CONSONANTS = tuple("B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split())  # noqa: SIM905
VOWELS = tuple("AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split())  # noqa: SIM905

_BEFORE_SILENT_E = r"(?=(?:[^aeiouwxy]|th)e[sd]?$)"
# A spelling rule is a pattern of letters and its phones. At each place in a word, the first rule
# that matches is used.
_SPELLING_RULES = [
    (r"^[gkp]n", "N"),
    (r"^wr|^rh", "R"),
    (r"^ps", "S"),
    (r"^x", "Z"),
    (r"^gh|gue$|gu(?=[aeiy])", "G"),
    (r"m[bn](?=s?$)", "M"),
    (r"gn(?=s?$)", "N"),
    (r"[ts]?[ts]ion", "SH AH N"),
    (r"ch(?=[lr])", "K"),
    (r"t?ch|tsch", "CH"),
    (r"tz", "T S"),
    (r"sc?h", "SH"),
    (r"zh", "ZH"),
    (r"ph|ff?", "F"),
    (r"th(?=e[sd]?$)|(?<=^)dh", "DH"),
    (r"th", "TH"),
    (r"wh?", "W"),
    (r"dg|j|g(?=e[sd]?$)|g(?=y)", "JH"),
    (r"n(?=ge[sd]?$)", "N"),
    (r"ng|n(?=k)", "NG"),
    (r"gh", ""),
    (r"gg?", "G"),
    (r"que$|ck|kh|kk?", "K"),
    (r"qu", "K W"),
    (r"s?c(?=[eiy])", "S"),
    (r"cc?(?![eiy])|c|q", "K"),
    (r"x", "K S"),
    (r"(?<=[cgsxz])es$|(?<=[cs]h)es$", "IH Z"),
    (r"(?<=[fkpt])s$|(?<=[fkpt]e)s$|(?<=th)s$|(?<=[^aeiou][aiou])s$", "S"),
    (r"ss", "S"),
    (r"s$|(?<=[aeiouy][iu])s(?=ed?$)(?<!ous)|zz?", "Z"),
    (r"s", "S"),
    (r"(?<=..[dt])ed$", "IH D"),
    (r"(?<=..[cfhkpsx])ed$", "T"),
    (r"(?<=..[^aeiou])le$", "AH L"),
    (r"bb?", "B"),
    (r"dd?", "D"),
    (r"h(?=[aeiouy])", "HH"),
    (r"h", ""),
    (r"ll?", "L"),
    (r"mm?", "M"),
    (r"nn?", "N"),
    (r"pp?", "P"),
    (r"rr?", "R"),
    (r"tt?", "T"),
    (r"vv?", "V"),
    (r"^y(?=[aeiou])", "Y"),
    (r"[eiu]rr?(?![aeiouy])", "ER"),
    (r"ee|ea|ie|ey$|(?<=...)y$", "IY"),
    (r"a[iy]|e[iy]|a" + _BEFORE_SILENT_E, "EY"),
    (r"igh|y$|[iy]" + _BEFORE_SILENT_E, "AY"),
    (r"o[ae]|ow$|o$|o" + _BEFORE_SILENT_E, "OW"),
    (r"oo|e[uw]|u[ei]|u$|u" + _BEFORE_SILENT_E, "UW"),
    (r"o[uw]", "AW"),
    (r"o[iy]", "OY"),
    (r"a[uw]|o(?=r)", "AO"),
    (r"e" + _BEFORE_SILENT_E, "IY"),
    (r"a(?=r)|o", "AA"),
    (r"a$|u", "AH"),
    (r"a", "AE"),
    (r"e", "EH"),
    (r"[iy]", "IH"),
]
_SILENT_E = re.compile(r"e[sd]?$")


def words_of(text: str) -> list[str]:
    """The words of a text in lower case, without accents or punctuation. Numerals are kept."""
    decomposed = unicodedata.normalize("NFKD", text.lower().replace("’", "'"))
    plain = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    return re.findall(r"[^\W_]+(?:'[^\W_]+)*", plain)


def pronunciations(word: str) -> tuple[Phones, ...]:
    """Every way to say a lower-case word, the usual way first; none if it cannot be read out."""
    if listed := look_up(word):
        return listed
    letters = word.replace("'", "")
    if not re.fullmatch("[a-z]+", letters):
        return ()
    phones = sound_out(letters)
    return (phones,) if phones else ()


def look_up(word: str) -> tuple[Phones, ...]:
    """The dictionary's pronunciations of a word, the usual one first. Nothing is guessed."""
    entries = [word, *(f"{word}({number})" for number in range(2, MAX_PRONUNCIATIONS + 1))]
    return tuple(tuple(dictionary()[entry].split()) for entry in entries if entry in dictionary())


@cache
def dictionary() -> dict[str, str]:
    """The phones of each entry, separated by spaces."""
    path = Path(str(distribution("pocketsphinx").locate_file(DICTIONARY)))
    return dict(line.split(" ", 1) for line in path.read_text("utf-8").splitlines())


def sound_out(letters: str) -> Phones:
    """Guess a word's phones from its letters, which must be in a to z."""
    phones: list[str] = []
    position = 0
    while position < len(letters):
        said, end = _first_rule(letters, position)
        has_vowel = any(phone in VOWELS for phone in phones)
        is_silent_e = has_vowel and said == "EH" and _SILENT_E.match(letters, position)
        if not is_silent_e:
            phones += said.split()
        position = end
    return tuple(phones)


def _first_rule(letters: str, position: int) -> tuple[str, int]:
    """The phones of the first spelling rule that fits at a position, and where its letters end."""
    for pattern, phones in _SPELLING_RULES:
        if match := re.compile(pattern).match(letters, position):
            return phones, match.end()
    raise ValueError(f"No spelling rule covers {letters[position]!r} in {letters!r}.")
