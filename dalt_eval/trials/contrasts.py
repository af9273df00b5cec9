"""What tells the two words of a pair apart, worked out from an English pronouncing dictionary."""

from dataclasses import replace
from itertools import product

import pandas as pd

from dalt_backends.english import VOWELS, Phones, look_up
from dalt_eval.base.errors import Problems
from dalt_eval.trials.design import Design
from dalt_eval.trials.english_dalt import word_design

OTHER = "other"  # the feature or position of a pair for which the DALT has no name
SAMPA = {"CH": "tS", "DH": "D", "HH": "h", "JH": "dZ", "NG": "N", "SH": "S", "TH": "T"}
SAMPA |= {"Y": "j", "ZH": "Z"}  # every other consonant is its ARPAbet symbol in lower case
COLUMNS = ["feature", "location", "target_consonant", "alternative_consonant"]


def with_contrasts(design: Design, language: str) -> Design:
    """Fill in the features and positions that a user's table leaves out.

    In English, also refuse pairs that sound alike, which no system could keep apart.
    """
    trials = design.trials.copy()
    pairs = list(zip(trials["target"], trials["alternative"], strict=True))
    contrast_of = dict.fromkeys(pairs, (OTHER, OTHER, "", ""))
    if language == "en":
        _refuse_homophones(design.label, set(pairs))
        dalt = word_design().trials
        dalt_pairs = zip(dalt["target"], dalt["alternative"], strict=True)
        of_dalt = dict(zip(dalt_pairs, dalt[COLUMNS].itertuples(index=False), strict=True))
        features = {frozenset(consonants): feature for feature, _, *consonants in of_dalt.values()}
        contrast_of = {
            pair: of_dalt.get(pair) or _contrast(*pair, features) for pair in contrast_of
        }
    found = pd.DataFrame([contrast_of[pair] for pair in pairs], columns=COLUMNS)
    for column in COLUMNS:
        if (trials[column] == "").all():
            trials[column] = found[column]
    return replace(design, trials=trials)


def _refuse_homophones(label: str, pairs: set[tuple[str, str]]) -> None:
    alike = set()
    for first, second in pairs:
        usual_first, usual_second = look_up(first)[:1], look_up(second)[:1]
        if usual_first and usual_first == usual_second:
            alike.add(" and ".join(sorted([first, second])))
    problems = Problems()
    problems.add(
        f"Pairs of {label} that sound alike",
        sorted(alike),
        "Remove them from the design: they would count against any system.",
    )
    problems.raise_any()


def _contrast(
    target: str, alternative: str, features: dict[frozenset[str], str]
) -> tuple[str, str, str, str]:
    """The `COLUMNS` of a pair, if its words can be said so that they differ in one consonant."""
    for first, second in product(look_up(target), look_up(alternative)):
        if len(first) != len(second):
            continue
        places = [i for i in range(len(first)) if first[i] != second[i]]
        if len(places) != 1 or {first[places[0]], second[places[0]]} & set(VOWELS):
            continue
        (place,) = places
        consonants = [SAMPA.get(word[place], word[place].lower()) for word in (first, second)]
        feature = features.get(frozenset(consonants), OTHER)
        return feature, _position(first, place), consonants[0], consonants[1]
    return OTHER, OTHER, "", ""


def _position(phones: Phones, place: int) -> str:
    if set(phones[:place]).isdisjoint(VOWELS):
        return "initial"
    return "final" if set(phones[place:]).isdisjoint(VOWELS) else "intervocalic"
