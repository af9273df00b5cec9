"""Simulated listeners of known skill, who answer the pages of a listening test.

`python -m simulators.listeners` prints how often the intervals hold the truth.
"""

import itertools
import json
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from dalt_eval.listening.formats import Role, Slot
from dalt_eval.listening.intervals import ListenerVotes, forecast
from dalt_eval.listening.schedule import Schedule
from simulators.stores import World, dalt_trials

# Three systems' log-odds of a right answer, which give about the study's scores: 0.92, 0.85, 0.72.
SKILLS = {"clean": 4.2, "good": 3.4, "poor": 2.55}


@dataclass(frozen=True)
class Crowd:
    """A population of listeners, whose random effects add to those of the words, in log-odds."""

    world: World = field(default_factory=World)
    listener_sd: float = 0.45  # the spread of a listener's skill that all systems share
    own_listener_sd: float = 0.2  # the spread of a listener's skill with one system

    def truth(self, skill):
        """The score over all the listeners and pairs that there could be."""
        sd = np.linalg.norm([self.world.recording_sd, self.listener_sd, self.own_listener_sd])
        return replace(self.world, recording_sd=sd).truth(skill).mean()

    def votes(self, skills, system, trial, listener, generator):
        """Draw a vote (1 or -1) for each answer.

        `system`, `trial` and `listener` hold each answer's index into `skills`, `dalt_trials()`
        and the listeners.
        """
        n_listeners = listener.max() + 1
        of_words = self.world.log_odds(skills, generator).reshape(len(skills), -1)
        shared = generator.normal(0, self.listener_sd, n_listeners)
        own = generator.normal(0, self.own_listener_sd, (len(skills), n_listeners))
        of_listeners = shared + own
        chance = expit(of_words[system, trial] + of_listeners[system, listener])
        return np.where(generator.random(len(chance)) < chance, 1, -1)


def dalt_slots(system):
    columns = ["recording", "talker", "feature", "location", "target", "alternative"]
    return [Slot(system=system, **row) for row in dalt_trials()[columns].to_dict("records")]


def respond(page, path, chance_right, generator, finished="2027-01-02T12:00:00Z", participant=""):
    """Write a listener's file for a page. `chance_right(slot)` is the chance of a right answer."""
    words = [
        slot.target if generator.random() < chance_right(slot) else slot.alternative
        for slot in page.answered_slots
    ]
    response = {
        "format": "dalt-listening-response",
        "version": 2,
        "page": page.id,
        "participant": participant,
        "finished": finished,
        "choices": [{"word": word, "replays": 0, "seconds": 2.5} for word in words],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(response))
    return path


def coverage(crowd, n_listeners, n_trials, n_repeats, seed=0):
    """Simulate many listening tests, and summarise the intervals of their scores and differences.

    The columns are the true value, the per cent of intervals that held it, their mean half width,
    and the half width that `listening-test make` would forecast.
    """
    generator, names = np.random.default_rng(seed), list(SKILLS)
    systems = [dalt_slots(name) for name in names]
    place = {(slot.recording, slot.alternative): i for i, slot in enumerate(systems[0])}
    pages = itertools.islice(Schedule(systems, systems[0], n_trials, seed).pages(), n_listeners)
    table = pd.DataFrame(
        {
            "listener": listener,
            "system": names.index(slot.system),
            "feature": slot.feature,
            "pair": slot.pair,
            "trial": place[slot.recording, slot.alternative],
        }
        for listener, page in enumerate(pages)
        for slot in page
        if slot.role == Role.TEST
    )
    system, trial, listener = (table[name].to_numpy() for name in ("system", "trial", "listener"))
    votes, intervals = ListenerVotes(table.assign(vote=0)), []
    for _ in range(n_repeats):
        votes.vote = crowd.votes(list(SKILLS.values()), system, trial, listener, generator)
        scores = [votes.score(index) for index in (0, 1, 2)]
        differences = [votes.difference(index, 0) for index in (1, 2)]
        intervals.append(scores + differences)
    true_scores = np.array([crowd.truth(skill) for skill in SKILLS.values()])
    truths = np.append(true_scores, true_scores[1:] - true_scores[0])
    _, low, high = np.array(intervals).transpose(2, 0, 1)
    of_score, of_gap = forecast(n_listeners, table["pair"].nunique(), len(table) / len(names))
    return pd.DataFrame(
        {
            "truth": truths,
            "covered": 100 * ((low <= truths) & (truths <= high)).mean(axis=0),
            "half_width": (high - low).mean(axis=0) / 2,
            "forecast": [of_score, of_score, of_score, of_gap, of_gap],
        },
        index=[*names, *(f"{name} - {names[0]}" for name in names[1:])],
    )


if __name__ == "__main__":
    for n_listeners in (6, 12, 24, 48):
        print(f"\n{n_listeners} simulated listeners, 192 trials each, 4,000 tests")
        print(coverage(Crowd(), n_listeners, 192, 4_000).round(3))
