"""Damage of a known kind is planted in flawless runs, and must be what the report points at."""

import re
from dataclasses import replace

import pytest

from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.report.comparison import compare
from dalt_eval.report.findings import findings
from dalt_eval.report.worst_trials import worst_trials
from dalt_eval.scores.exports import answer_table
from dalt_eval.scores.figures import worst_confusions
from dalt_eval.scores.phonetics import to_ipa
from simulators.stores import dalt_trials, simulate

TRIALS = dalt_trials()


def heard_as(spoken, offered):
    return f"(target_consonant == '{spoken}' and alternative_consonant == '{offered}')"


def planted(name, wrong="target == ''", trials=TRIALS, **options):
    """Every model is wrong where the query holds, and right in the other trials that it hears."""
    run = simulate(name, trials=trials, **options).run
    vote = run.answers["vote"].abs() * (1 - 2 * run.answers.eval(wrong))
    return replace(run, answers=run.answers.assign(vote=vote))


def said(found, name):
    return " ".join(findings(found)[name])


def test_confusions_are_ranked_by_loss_and_not_by_a_lucky_trial():
    is_rare = TRIALS.eval(heard_as("T", "f"))
    trials = TRIALS[~is_rare | (is_rare.cumsum() == 1)]
    always = heard_as("v", "b")
    damage = f"{always} or {heard_as('T', 'f')} or ({heard_as('b', 'p')} and gender == 'male')"
    found = compare([planted("clean", always, trials), planted("anon", damage, trials)])
    worst = worst_confusions(found)
    assert list(worst["label"]) == ["b → p", "θ → f"]
    assert list(worst["share_wrong"]) == [0.5, 1]
    listed = worst_trials(found, 100, audio=False)["anon"]
    assert {trial.versions[1].outcome for trial in listed} == {"0 of 3 wrong"}
    assert len(listed) == len(trials.query(f"({damage}) and not {always}"))


def test_each_systems_worst_confusion_shows():
    slight = f"{heard_as('b', 'p')} and talker == 'EN_01'"
    systems = [planted("clean"), planted("bad", "location == 'final'"), planted("good", slight)]
    assert worst_confusions(compare(systems))["label"].iloc[1] == "b → p"
    assert "Its worst confusion is b → p, as in b" in said(compare(systems[2]), "good")


def test_shares_count_only_answers_that_were_given():
    run = simulate("a", trials=TRIALS.assign(status=["silent", "ok", "ok"] * 384)).run
    rows, exported = compare(run).rows("confusions").set_index("group"), answer_table(run)
    for (spoken, offered), own in run.answers.groupby(
        ["target_consonant", "alternative_consonant"]
    ):
        row = rows.loc[f"{spoken} heard as {offered}"]
        assert row["share_wrong"] == (own["vote"] < 0).sum() / (own["vote"] != 0).sum()
        sides = exported[["present_consonant", "absent_consonant"]]
        assert list(exported.index[(sides == [spoken, offered]).all(axis=1)]) == list(own.index)
        assert row["n_unanswered"] == row["n_trials"] / 3
        assert row["example"] in set(own["target"] + " → " + own["alternative"])


def test_silent_and_missing_output_ranks_first_and_hides_no_confusion():
    gaps = TRIALS.assign(status=["missing"] + ["silent"] * 9 + ["ok"] * 1142)
    found = compare([planted("clean"), planted("anon", heard_as("b", "p"), gaps, missing="chance")])
    outcomes = [trial.versions[0].outcome for trial in worst_trials(found, 10, False)["anon"]]
    assert sorted(outcomes[:10]) == ["no answer (missing)"] + ["no answer (silent)"] * 9
    assert outcomes[10:] == ["3 of 3 wrong"] * 10
    assert "outright in 10 of 1,152 trials, which count as chance: 9 silent;" in said(found, "anon")


def silenced(query):
    return TRIALS.assign(status=TRIALS.eval(query).map({True: "silent", False: "ok"}))


@pytest.mark.parametrize("baseline", [["clean"], []], ids=["against a baseline", "alone"])
def test_silent_words_outrank_a_confusion_and_are_named(baseline):
    has_k = "target_consonant == 'k'"
    anon = planted("anon", f"{heard_as('b', 'p')} and gender == 'male'", silenced(has_k))
    found = compare([*(planted(name) for name in baseline), anon])
    labels = {f"k → {to_ipa(other)}" for other in TRIALS.query(has_k)["alternative_consonant"]}
    ranked = list(worst_confusions(found)["label"])
    assert set(ranked[:-1]) == labels and ranked[-1] == "b → p"
    named = re.search(r"in any trial of the contrasts (.*?)\.", said(found, "anon"))[1]
    assert set(re.split(", | and ", named)) == labels and "b → p" not in said(found, "anon")


def test_a_partly_silent_contrast_is_named_with_its_count_even_if_not_significant():
    found = compare([planted("clean"), planted("anon", trials=silenced("target == 'bean'"))])
    n_trials = len(TRIALS.query(heard_as("b", "p")))
    count = f"no model chose a word in 6 of {n_trials} trials"
    expected = f"worst contrast is b → p, as in bean → peen ({count})."
    assert expected in said(found, "anon")


@pytest.mark.parametrize("n_silent", [0, 6])
def test_trials_in_which_the_models_tie_are_not_called_failures_of_the_system(n_silent):
    run = planted("anon", trials=silenced("target == 'gin'") if n_silent else TRIALS)
    vote = run.answers["vote"].mask(run.answers["target"] == "bean", 0)
    tied = replace(run, answers=run.answers.assign(vote=vote))
    text = said(compare([planted("clean"), tied]), "anon")
    assert "In 6 of 1,152 trials it gave audio, but every model scored the two words alike" in text
    assert "unanswered" not in text
    if n_silent:
        assert "failed outright in 6 of 1,152 trials, which count as chance: 6 silent." in text
    else:
        assert "failed" not in text


def test_a_tie_names_all_that_share_it():
    both_ways = f"{heard_as('b', 'p')} or {heard_as('p', 'b')}"
    text = said(compare(planted("a", both_ways)), "a")
    assert "Its worst confusions, with equal losses, are b → p and p → b." in text
    damaged = planted("anon", "feature in ('voicing', 'nasality')")
    assert "weakest features are nasality and voicing (−1.00)" in said(compare(damaged), "anon")
    text = said(compare([planted("clean"), damaged]), "anon")
    assert "largest drop is in nasality and voicing (−2.00, significant)" in text


@pytest.mark.parametrize(("n_wrong", "is_misheard"), [(2, False), (6, False), (7, True)])
def test_a_word_is_called_misheard_only_if_most_models_misheard_it(n_wrong, is_misheard):
    wrong = f"target == 'bean' and model in {list(PUBLISHED[:n_wrong])}"
    found = compare(planted("a", wrong, TRIALS.query("talker == 'EN_01'"), models=PUBLISHED))
    assert [trial.is_misheard for trial in worst_trials(found, 1, False)["a"]] == [is_misheard]


def test_the_largest_drop_is_named_even_without_an_interval():
    sibilants = TRIALS[TRIALS["feature"] == "sibilation"]
    trials = TRIALS.drop(sibilants.index[36:])
    damage = "feature == 'sibilation' or (feature == 'voicing' and talker == 'EN_01')"
    text = said(compare([planted("clean", trials=trials), planted("anon", damage, trials)]), "anon")
    assert "largest drop is in sibilation (−2.00, on 3 word pairs: too few for an interval)" in text
    assert "the largest significant one is in voicing (−0.33)" in text


@pytest.mark.parametrize(
    ("first", "second", "trials", "verdict"),
    [
        ("target == ''", "talker == 'EN_03'", TRIALS, "from −1.00 (EN_03) to 1.00 (EN_01, EN_02, "),
        ("talker == 'EN_03'", "target == ''", TRIALS, "significantly above clean"),
        ("target == 'bean'", "target == 'gin'", TRIALS, "not significantly different from clean"),
        ("target == ''", "target != ''", TRIALS[:24], "on too few word pairs to be told from"),
    ],
)
def test_the_headline_says_it_in_words(first, second, trials, verdict):
    found = compare([planted("clean", first, trials), planted("anon", second, trials)])
    assert verdict in said(found, "anon")


def test_pairs_without_two_consonants_are_named_by_their_words():
    tonal = TRIALS.assign(alternative_consonant=TRIALS["target_consonant"])
    found = compare(planted("a", "target == 'bean'", tonal))
    assert list(worst_confusions(found)["group"]) == ["bean heard as peen"]


@pytest.mark.parametrize(
    ("sampa", "ipa"),
    [
        ("dZ", "dʒ"),
        ("T", "θ"),
        ("N", "ŋ"),
        ("t`s`_h", "ʈʂʰ"),
        ("ts\\", "tɕ"),
        ("J", "ɲ"),
        ("ʃ", "ʃ"),
    ],
)
def test_sampa_is_shown_as_ipa(sampa, ipa):
    assert to_ipa(sampa) == ipa
