"""Who the patient is, among simulated voiceprints: a letter is a second of one speaker."""

import numpy as np
import pytest

from dalt_eval.voice.model.second_voice import LIMITS, Pieces, TwoVoices, check_vowels, other_pieces

AS_THEY_ARE = (np.eye(3, 2), LIMITS["encoder"])


def turns(text):
    """`c` is the clinician and `p` the patient; capitals hold a vowel, and a space is a pause."""
    places, letters = zip(*((at, x) for at, x in enumerate(text) if x != " "), strict=True)
    prints = np.array([(letter in "cC", letter in "pP") for letter in letters], float)
    frames = [40 * at + np.arange(40) for at in places]
    return Pieces(frames, np.char.isupper(letters), np.ones(len(frames)), prints)


@pytest.mark.parametrize("text", ["cccc PPP pppppppp", "cccc pppppppp", "pppppppp PPP ccc"])
def test_the_clinician_is_left_out(text):
    found = other_pieces(turns(text), *AS_THEY_ARE)
    assert list(found) == [letter == "c" for letter in text.replace(" ", "")]


@pytest.mark.parametrize("text", ["pppppppp PPP", "PPP pppppppp", "pppp PPP"])
def test_a_patient_alone_is_kept_whole(text):
    assert not other_pieces(turns(text), *AS_THEY_ARE).any()


@pytest.mark.parametrize("text", ["cccccccccc PPP", "ccccc PPP ccccc PPP", "cccccccccccc ppppp"])
def test_long_instructions_never_pass_for_the_patient(text):
    with pytest.raises(TwoVoices):
        other_pieces(turns(text), *AS_THEY_ARE)


def test_a_vowel_that_the_clinician_holds_first_is_noticed():
    check_vowels(turns("PPP PPP"), *AS_THEY_ARE)
    with pytest.raises(TwoVoices, match=r"the second from 4\.0 s"):
        check_vowels(turns("CCC PPP"), *AS_THEY_ARE)
