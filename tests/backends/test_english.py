"""The phones of English words."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_backends import english
from dalt_eval.resources import RHYME_DESIGN
from dalt_eval.trials.design import english_pairs

SAMPA = "b tS d D f g h dZ k l m n N p r s S t T v w j z Z"
ARPABET = dict(zip(SAMPA.split(), english.CONSONANTS, strict=True))


def consonants(phones):
    return [phone for phone in phones if phone in english.CONSONANTS]


def test_every_word_of_the_bundled_designs_has_the_consonant_that_its_design_says():
    pairs, rhyme = english_pairs(), pd.read_csv(RHYME_DESIGN, keep_default_na=False)
    words = [
        *pairs[["word_a", "consonant_a_sampa", "location"]].to_numpy(),
        *pairs[["word_b", "consonant_b_sampa", "location"]].to_numpy(),
        *rhyme[["target", "target_consonant_SAMPA", "location"]].to_numpy(),
    ]
    for word, sampa, location in words:
        usual = english.pronunciations(word)[0]
        assert usual[0 if location == "initial" else -1] == ARPABET[sampa], word


def test_the_spelling_rules_give_the_dictionarys_consonants_for_most_monosyllables():
    entries = [(word, english.look_up(word)) for word in english.dictionary() if word.isalpha()]
    agreements = [
        consonants(english.sound_out(word)) in [consonants(way) for way in ways]
        for word, ways in entries[::20]
        if sum(phone in english.VOWELS for phone in ways[0]) == 1
    ]
    assert len(agreements) > 500
    assert sum(agreements) / len(agreements) > 0.9


@pytest.mark.parametrize(
    ("word", "phones"),
    [("blicked", "B L IH K T"), ("knadge", "N AE JH"), ("zeethe", "Z IY DH"), ("zoth", "Z AA TH")],
)
def test_a_made_up_word_is_sounded_out(word, phones):
    assert word not in english.dictionary()
    assert english.pronunciations(word) == (tuple(phones.split()),)


@given(st.text("abcdefghijklmnopqrstuvwxyz", min_size=1, max_size=12))
def test_any_letters_give_only_known_phones(letters):
    assert set(english.sound_out(letters)) <= {*english.CONSONANTS, *english.VOWELS}


def test_words_lose_their_case_accents_and_punctuation():
    assert english.words_of("Say “Café”, don’t re-do 2!") == [
        "say",
        "cafe",
        "don't",
        "re",
        "do",
        "2",
    ]


@pytest.mark.parametrize("word", ["2", "b4", "日本"])
def test_digits_and_other_scripts_have_no_pronunciation(word):
    assert english.pronunciations(word) == ()


def test_every_entry_of_the_dictionary_can_be_looked_up():
    words = {entry.partition("(")[0] for entry in english.dictionary()}
    assert sum(len(english.look_up(word)) for word in words) == len(english.dictionary())
