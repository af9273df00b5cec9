"""Recognising the parts of a take from simulated frames, and which proposals are safe to rate."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

from dalt_eval.voice.model import recognition
from dalt_eval.voice.model.proposal import proposed, why_unsafe
from dalt_eval.voice.model.recognition import OTHER_LABEL, VOWEL_LABEL, Templates, best_path
from dalt_eval.voice.recordings.segments import Part
from dalt_eval.voice.recordings.visits import Take, Visit

KINDS = {"V": ("vowel", 3), "v": ("vowel", 0.3), "O": ("other", 3), "o": ("other", 0.3)}


def visit(*files):
    """A digit is that sentence, V a vowel and O other sound. Lower case is brief."""
    takes = []
    for text in files:
        parts = []
        for at, letter in enumerate(text):
            task, seconds = KINDS.get(letter, ("sentence", 2))
            parts.append(Part(task, 4 * at, 4 * at + seconds, letter if letter.isdigit() else ""))
        takes.append(Take(Path(f"{text}.wav"), parts=tuple(parts)))
    return proposed(Visit(Path("visit"), tuple(takes)))


@pytest.mark.parametrize(
    "files", ["VV123456", "312456V", "V", "Vo", "Vv", "123", "V12345", "V12o34v56", "VVV 12", "V V"]
)
def test_one_persons_take_is_safe(files):
    assert why_unsafe(visit(*files.split())) == ""


@pytest.mark.parametrize(
    ("files", "reason", "kept_at"),
    [
        ("OVo", "3.3 s of sound that is neither", [1]),
        ("1V2", "only some of the sentences", [1]),
        ("VV", "a vowel before another", [1]),
        ("1122", "said again later (at 0.0 s)", [1, 3]),
        ("1V123456", "said again later", [1, 2, 3, 4, 5, 6, 7]),
        ("O123456", "3.0 s of sound", [1, 2, 3, 4, 5, 6]),
        ("V OO", "OO.wav has 6.0 s", [0]),
    ],
)
def test_where_two_may_speak_the_likely_patient_is_proposed_but_not_rated(files, reason, kept_at):
    found = visit(*files.split())
    assert reason in why_unsafe(found)
    assert [part.start_s / 4 for part in found.takes[0].parts if part.task != "other"] == kept_at


@pytest.mark.parametrize("seed", range(5))
def test_the_best_path_is_the_best_of_all_paths(seed):
    """With one sentence of three templates, against trying every sequence of states."""
    random, n_frames = np.random.default_rng(seed), 6
    labels = np.array([0, 0, 0, VOWEL_LABEL, OTHER_LABEL])
    templates = Templates(np.zeros(5), np.eye(5), 4 * np.eye(5), labels)
    encoded, numbers = random.normal(size=(n_frames, 5)), np.cumsum(random.choice([1, 9], n_frames))
    gains = templates.cosines(encoded)
    gains[:, 4] = np.maximum(gains[:, 4], gains.max(axis=1) - recognition.OTHER_MARGIN)
    firsts, lasts = (0, 3, 4), (2, 3, 4)

    def score(path):
        total = gains[range(n_frames), path].sum()
        for before, after, gap in zip(path, path[1:], np.diff(numbers), strict=False):
            if before != after and before in lasts and after in firsts:
                total -= recognition.COST_AFTER_PAUSE if gap > 1 else recognition.COST_WITHIN_SOUND
            elif after - before not in (0, 1):
                return -np.inf
        return total if path[0] in firsts and path[-1] in lasts else -np.inf

    best = max(product(range(5), repeat=n_frames), key=score)
    assert tuple(best_path(numbers, encoded, templates)[0]) == best


def test_files_that_share_a_sentence_are_not_rated_as_one_visit():
    assert why_unsafe(visit("V", "123", "456")) == ""
    assert "V123456.wav and 123.wav hold the same sentence" in why_unsafe(visit("V123456", "123"))
