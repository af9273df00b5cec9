import itertools
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_eval.listening.formats import Role, Slot
from dalt_eval.listening.schedule import N_UNSCORED, Schedule
from simulators.listeners import dalt_slots


def table_of(systems, n_trials, n_listeners, seed=0):
    pages = itertools.islice(Schedule(systems, systems[0], n_trials, seed).pages(), n_listeners)
    return pd.DataFrame(
        dict(slot) | {"listener": listener, "pair": slot.pair, "place": place}
        for listener, page in enumerate(pages)
        for place, slot in enumerate(page)
    )


def spread(table, *columns):
    """The most trials of any combination less the fewest, absent ones included."""
    counts = pd.crosstab(table[columns[0]], [table[column] for column in columns[1:]]).to_numpy()
    return counts.max() - counts.min()


def made_up(system, n_pairs, talkers):
    return [
        Slot(
            system=system,
            recording=f"{target} {talker}",
            talker=talker,
            feature=f"feature {pair % 3}",
            location="initial",
            target=target,
            alternative=alternative,
        )
        for pair in range(n_pairs)
        for target, alternative in itertools.permutations([f"a{pair}", f"b{pair}"])
        for talker in talkers
    ]


@pytest.mark.parametrize("n_systems", [1, 2, 3, 4])
def test_the_english_dalt_is_balanced(n_systems):
    table = table_of([dalt_slots(f"s{n}") for n in range(n_systems)], 192, 12)
    heard = table[table["role"] != Role.TRAP]
    assert not heard.duplicated(["listener", "recording"]).any()
    scored = table[table["role"] == Role.TEST].assign(word=lambda t: t["target"] + t["pair"])
    assert scored["word"].nunique() == 192
    assert spread(scored, "listener", "word") == 0
    assert spread(scored, "system", "word") == 0
    assert spread(scored, "system", "recording") <= 12 // n_systems // 6 + 1
    assert spread(scored, "listener", "system", "is_target_left") == 0
    assert spread(scored, "listener", "system", "feature") <= 1
    assert spread(scored, "system", "word", "is_target_left") <= 2
    assert scored.groupby("system")["recording"].agg(Counter).map(repr_sorted).nunique() == 1


def repr_sorted(counts):
    return repr(sorted(counts.items()))


@given(st.integers(9, 20), st.integers(2, 4), st.integers(1, 5), st.integers(1, 11), st.data())
def test_any_design_is_balanced(n_pairs, n_talkers, n_systems, n_listeners, data):
    systems = [made_up(f"s{n}", n_pairs, "wxyz"[:n_talkers]) for n in range(n_systems)]
    n_trials = data.draw(st.integers(n_systems, 2 * n_pairs * n_talkers - N_UNSCORED))
    pages = Schedule(systems, systems[0], n_trials, data.draw(st.integers(0, 9))).pages()
    everyone = Counter()
    for page in itertools.islice(pages, n_listeners):
        roles = {"volume": 1, "practice": 4, "golden": 12, "trap": 3, "test": n_trials}
        assert Counter(slot.role for slot in page) == roles
        assert max(Counter(slot.recording for slot in page if slot.is_heard).values()) == 1
        assert sum(slot.is_target_left for slot in page if slot.role == Role.GOLDEN) == 6
        scored = [slot for slot in page if slot.role == Role.TEST]
        assert abs(2 * sum(slot.is_target_left for slot in scored) - n_trials) <= 1
        for system in systems:
            sides = [slot.is_target_left for slot in scored if slot.system == system[0].system]
            assert abs(len(sides) - n_trials / n_systems) < 1
            assert abs(2 * sum(sides) - len(sides)) <= 1
        words = Counter(slot.target for slot in scored)
        assert all(abs(words[slot.target] - n_trials / 2 / n_pairs) < 1 for slot in systems[0])
        everyone.update(words)
    uses = [everyone[slot.target] for slot in systems[0]]
    assert max(uses) - min(uses) <= n_systems


def test_a_recording_that_serves_two_pairs_is_heard_once():
    trials = made_up("s", 20, "x")
    trials += [trial.model_copy(update={"alternative": "other"}) for trial in trials]
    table = table_of([trials], 40 - N_UNSCORED, 8)
    assert not table[table["role"] != Role.TRAP].duplicated(["listener", "recording"]).any()
    assert set(table.groupby("listener").size()) == {43}


def test_systems_with_voices_of_their_own_share_the_words():
    table = table_of([made_up("a", 20, "xy"), made_up("b", 20, "uvw")], 40, 12)
    scored = table[table["role"] == Role.TEST]
    assert spread(scored, "system", "target") == 0
    assert scored.groupby("system")["talker"].nunique().tolist() == [2, 3]


def test_the_checks_lie_all_through_a_page_and_leave_the_easy_words_to_the_test():
    trials = dalt_slots("s")
    table = table_of([trials], 192, 6)
    golden = table[table["role"] == Role.GOLDEN]
    assert golden.groupby("listener")["place"].diff().max() < 20
    scored = table[table["role"] == Role.TEST]
    assert trials[0].recording in set(golden["recording"]) & set(scored["recording"])
