"""A design of three columns, whose features and positions are worked out."""

import pandas as pd
import pytest

from dalt_eval.api import DaltError, word_list
from dalt_eval.resources import RHYME_DESIGN
from dalt_eval.trials.contrasts import COLUMNS, with_contrasts
from dalt_eval.trials.design import read_design

WORDS = ["filename", "target", "alternative"]


def worked_out(*pairs, language="en"):
    table = pd.DataFrame([(f"{n}.wav", *pair) for n, pair in enumerate(pairs)], columns=WORDS)
    return with_contrasts(read_design(table), language).trials[COLUMNS].to_numpy().tolist()


def test_what_is_worked_out_is_what_the_rhyme_set_says():
    design = read_design(RHYME_DESIGN)
    found = with_contrasts(read_design(design.trials[WORDS]), "en").trials
    is_known = found["feature"] != "other"
    assert is_known.mean() > 0.95  # a word may be missing from the dictionary
    expected = design.trials.loc[is_known, COLUMNS]
    assert found.loc[is_known, COLUMNS].to_numpy().tolist() == expected.to_numpy().tolist()


def test_other_pairs_are_never_given_a_feature():
    pairs = [("rapid", "rabid"), ("light", "right"), ("bit", "bet"), ("blorp", "plorp")]
    assert worked_out(*pairs) == [
        ["voicing", "intervocalic", "p", "b"],
        ["other", "initial", "l", "r"],
        ["other", "other", "", ""],
        ["other", "other", "", ""],
    ]
    assert worked_out(("bad", "pad"), language="de") == [["other", "other", "", ""]]


def test_a_pair_that_sounds_alike_is_blamed_on_the_design():
    table = pd.DataFrame([("a.wav", "knight", "night", "f", "l")], columns=[*WORDS, *COLUMNS[:2]])
    with pytest.raises(DaltError, match=r"(?s)sound alike.*knight and night.*from the design"):
        word_list(design=table)


def test_three_columns_give_the_result_of_five(bench):
    expected = bench.json()["estimates"]
    pd.read_csv(bench.design)[WORDS].to_csv(bench.design, sep=";", index=False)
    result = bench.json()
    assert result["estimates"] == expected
    assert bench.json("--skip-asr")["estimates"] == result["estimates"]
