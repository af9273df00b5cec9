"""The scoring rules, and the voting on their answers."""

import hashlib
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_backends.contract import TextScore
from dalt_eval.answers.decision import CHANCE, Answer, NullSound, acoustic_score, decide
from dalt_eval.base.choices import Metric, Scoring
from dalt_eval.stats.voting import scores, to_log_odds

END = 99


def test_the_two_rules_on_a_case_where_they_differ():
    short = TextScore((1, END), (-2.0, -1.0))  # sum -3, mean -1.5
    long = TextScore((2, 3, 4, END), (-2.5, -0.5, -0.5, -0.5))  # sum -4, mean -1
    assert decide(short, long, Scoring.PUBLISHED) == Answer(-1, 0.5)
    assert decide(short, long, Scoring.POSTERIOR) == Answer(1, 1.0)


def test_a_ctc_loss_is_divided_by_its_length_only_as_published():
    three, four = TextScore((1, 2, 3), (-6.0,), True), TextScore((1, 2, 3, 4), (-7.0,), True)
    assert decide(three, four, Scoring.PUBLISHED) == Answer(-1, 0.25)
    assert decide(three, four, Scoring.POSTERIOR) == Answer(1, 1.0)


def test_a_word_whose_tokens_begin_the_others_is_answered():
    so, sow = TextScore((1, END), (-1.0, -0.25)), TextScore((1, 2, END), (-1.0, -3.25, -0.5))
    assert decide(so, sow, Scoring.PUBLISHED) == Answer(1, 3.0)


@pytest.mark.parametrize("scoring", Scoring)
def test_a_text_too_long_for_its_clip_neither_wins_nor_loses(scoring):
    fits = TextScore((1,), (-9.0,), True)
    assert decide(None, fits, scoring) == decide(fits, None, scoring) == CHANCE


texts = st.lists(st.tuples(st.integers(0, 2), st.floats(-50, 0)), min_size=1, max_size=4).map(
    lambda steps: TextScore(*zip(*steps, (END, -1.0), strict=True))
)


@given(texts, texts, st.sampled_from(Scoring))
def test_it_does_not_matter_which_word_is_the_target(first, second, scoring):
    forth, back = decide(first, second, scoring), decide(second, first, scoring)
    assert (forth.vote, forth.log_odds) == (-back.vote, back.log_odds)


def with_probabilities(*probabilities):
    return [TextScore((1, END), (math.log(p / 0.5), math.log(0.5))) for p in probabilities]


def test_the_acoustic_rule_takes_a_rare_word_that_the_sound_favours():
    rare = acoustic_score(with_probabilities(0.06, 0.02), with_probabilities(0.0005, 0.0015))
    common = acoustic_score(with_probabilities(0.1, 0.3), with_probabilities(0.01, 0.03))
    answer = decide(rare, common, Scoring.ACOUSTIC)  # 40 times likelier against 10 times
    assert (answer.vote, answer.log_odds) == (1, pytest.approx(math.log(4)))
    assert acoustic_score([None, None], with_probabilities(0.1, 0.1)) is None


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=2), st.floats(-900, 0))
def test_how_common_a_word_is_does_not_change_its_acoustic_score(spellings, rarity):
    def rarer(scores):
        return [TextScore((0, *s.tokens), (rarity, *s.log_probs)) for s in scores]

    heard, prior = zip(*spellings, strict=True)
    expected = acoustic_score(heard, prior).log_probs
    assert acoustic_score(rarer(heard), rarer(prior)).log_probs == pytest.approx(expected, abs=1e-9)


def test_the_null_sound_is_the_same_everywhere():
    """Stored answers rest on it, and their keys hold only its length and level."""
    samples = NullSound().samples
    assert (len(samples), 20 * np.log10(samples.std())) == (24_000, pytest.approx(-70, abs=0.1))
    assert hashlib.sha256(samples.tobytes()).hexdigest()[:12] == "83bd103a104d"


def score(rows, metric):
    table = pd.DataFrame(rows, columns=["item", "vote", "log_odds"]).assign(group=0)
    return scores(table, metric, ["group"]).item()


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from([-1, 1]), st.floats(0, 9)), min_size=1)
)
def test_voting_equals_the_studys_formulas(rows):
    p = [1 / (1 + math.exp(-log_odds)) for _, _, log_odds in rows]
    signs, items = [vote for _, vote, _ in rows], {item for item, _, _ in rows}
    ratio = sum(s * (math.log(q) - math.log(1 - q)) for s, q in zip(signs, p, strict=True))
    assert score(rows, Metric.HARD_VOTING) == pytest.approx(np.mean(signs))
    assert score(rows, Metric.SOFT_VOTING) == pytest.approx(np.dot(signs, p) / sum(p))
    assert score(rows, Metric.LOG_LIKELIHOOD_RATIO) == pytest.approx(ratio / len(items), abs=1e-8)


def test_the_surest_answers_count_most_in_the_likelihood_ratio():
    sure = decide(TextScore((1,), (0.0,)), TextScore((2,), (-800.0,)), Scoring.PUBLISHED)
    assert score([(0, sure.vote, sure.log_odds)], Metric.LOG_LIKELIHOOD_RATIO) == 800
    assert to_log_odds(1.0) == pytest.approx(24 * math.log(2))
