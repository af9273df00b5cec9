"""Who the patient is, among simulated voiceprints: a letter is a second of speech, or a vowel."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from dalt_eval.voice.model import second_voice
from dalt_eval.voice.model.hearing import Unratable
from dalt_eval.voice.model.second_voice import TRUST, Pieces, other_pieces
from dalt_eval.voice.prediction import rate_or_refuse
from dalt_eval.voice.training import train_model
from simulators.voices import simulated_data

# A voiceprint, a severity, and how like a voice it is. `h` is a hum.
MAPPED = {"c": (1, 0, 10, 1), "p": (0, 1, 50, 1), "h": (-1, 0, 30, -1)}


def turns(text):
    """`c` is the clinician and `p` the patient; a capital is a vowel, and a space is a pause."""
    places, letters = zip(*((at, x) for at, x in enumerate(text) if x != " "), strict=True)
    mapped = np.array([MAPPED[letter.lower()] for letter in letters], float)
    edges = 40 * np.array(places)[:, None] + (0, 39)
    return Pieces(edges, np.char.isupper(letters), mapped), mapped, TRUST["encoder"]


@pytest.mark.parametrize(
    "text",
    [
        "cccc P pppppppp",
        "cccc pppppppp",
        "pppppppp P ccc",
        "pppppppp cccccc",
        "cc ppp cc ppp cc ppp cc ppp",
        "cc C P pppppppp",
        "C P",
        "ccc " + "pppppppp cccc " * 25 + "pppppppp",
        "H pppp",
        "hhhh P",
    ],
)
def test_all_but_the_patient_is_left_out(text):
    assert list(other_pieces(*turns(text))) == [x not in "pP" for x in text.replace(" ", "")]


@pytest.mark.parametrize("text", ["pppppppp P", "P pppppppp", "P P", "P", "ppp " * 450])
def test_a_patient_alone_is_kept_whole(text):
    assert not other_pieces(*turns(text)).any()


@pytest.mark.parametrize(
    ("text", "start_s"),
    [("cccccccccc P", 11), ("ccccc P ccccc P", 6), ("cccccccccccc ppppp", 13), ("P P C C", 4)],
)
def test_a_clinician_never_passes_for_the_patient(text, start_s):
    with pytest.raises(Unratable, match=rf"the second from {start_s}\.0 s"):
        other_pieces(*turns(text))


def test_a_take_without_any_voice_is_refused():
    with pytest.raises(Unratable, match="not a voice"):
        other_pieces(*turns("H hhh"))


def test_a_long_take_may_drift():
    pieces, mapped, trust = turns("p" * 600)
    mapped[:, 0] = np.linspace(-0.4, 0.4, 600)
    assert not other_pieces(pieces, mapped, trust).any()


@pytest.mark.parametrize("seed", range(5))
def test_the_odds_are_those_of_the_gaussian_model(seed, monkeypatch):
    for prior in ("HEALTHIER", "TURN", "VOWEL"):
        monkeypatch.setattr(second_voice, prior, 0)
    random, size = np.random.default_rng(seed), second_voice.DIMENSIONS
    task, precision = random.integers(2, size=7), random.uniform(0.2, 2, 7)
    prints, is_other = random.normal(size=(7, size)), random.permutation(7) < 3
    shared = np.linalg.inv(second_voice.AMONG_SPEAKERS)[np.ix_(task, task)]
    noise = np.diag(1 / precision)
    two, one = (
        stats.multivariate_normal(cov=noise + shared * is_same).logpdf(prints.T).sum()
        for is_same in (is_other[:, None] == is_other, 1)
    )
    found = second_voice._log_odds(task == 1, prints / size**0.5, precision, task, is_other[None])
    assert found == pytest.approx([two - one])


def test_a_vowel_far_worse_than_the_speech_is_refused_unless_it_is_marked():
    """One simulated speaker's vowels, beside another's sentences."""
    data = simulated_data(n=60)
    model, severity = train_model(data).model, data.consensus(["severity"])["severity"]
    worst, best = severity.idxmax(), severity.idxmin()
    voices = data.voices.take(np.array([worst, best, best, best, worst]))
    voices.embeddings[2:4, 0] = voices.embeddings[0, 0]
    voices.embeddings[4, 0] = voices.embeddings[1, 0]
    visit = voices.visits[3]
    voices.visits[3] = replace(visit, segments={visit.files[0]: {"vowels": [(0, 1)]}})
    rated, reasons = rate_or_refuse(model, voices)
    assert (list(rated.index), list(reasons)) == ([0, 1, 3, 4], [2])
    assert "two people may speak" in reasons[2]
