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
from dalt_eval.listening.intervals import Answers, forecast
from dalt_eval.listening.schedule import Schedule
from simulators.stores import World, dalt_trials

# They score about 0.92, 0.85 and 0.72, as the study's listeners did.
SKILLS = {"clean": 4.2, "good": 3.4, "poor": 2.55}


@dataclass(frozen=True)
class Crowd:
    """Adds to a world of words the random effects of listeners, in log-odds."""

    world: World = field(default_factory=World)
    listener_sd: float = 0.45  # the same for every system
    own_listener_sd: float = 0.2

    def truth(self, skill):
        """The score over all the listeners and pairs that there could be."""
        sd = np.linalg.norm([self.world.recording_sd, self.listener_sd, self.own_listener_sd])
        return replace(self.world, recording_sd=sd).truth(skill).mean()

    def votes(self, skills, system, trial, listener, generator):
        """For rows that index the skills, `dalt_trials()` and the listeners."""
        n_listeners = listener.max() + 1
        of_words = self.world.log_odds(skills, generator).reshape(len(skills), -1)
        of_listeners = generator.normal(0, self.listener_sd, n_listeners) + generator.normal(
            0, self.own_listener_sd, (len(skills), n_listeners)
        )
        chance = expit(of_words[system, trial] + of_listeners[system, listener])
        return np.where(generator.random(len(chance)) < chance, 1, -1)


def dalt_slots(system):
    columns = ["recording", "talker", "feature", "location", "target", "alternative"]
    return [Slot(system=system, **row) for row in dalt_trials()[columns].to_dict("records")]


def respond(page, path, chance_right, generator, finished="2027-01-02T12:00:00Z"):
    """Write a page's response. `chance_right` takes a slot."""
    choices = [
        slot.target if generator.random() < chance_right(slot) else slot.alternative
        for slot in page.slots
        if slot.is_answered
    ]
    response = {"format": "dalt-listening-response", "version": 1, "page": page.id}
    response |= {"finished": finished}
    response |= {"choices": [{"word": word, "replays": 0, "seconds": 2.5} for word in choices]}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(response))
    return path


def coverage(crowd, n_listeners, n_trials, n_repeats, seed=0):
    """Per cent covered, the mean half width and its forecast, for the scores and differences."""
    generator, names = np.random.default_rng(seed), list(SKILLS)
    systems = [dalt_slots(name) for name in names]
    place = {(slot.recording, slot.alternative): i for i, slot in enumerate(systems[0])}
    pages = itertools.islice(Schedule(systems, systems[0], n_trials, seed).pages(), n_listeners)
    table = pd.DataFrame(
        {"listener": listener, "system": names.index(slot.system), "feature": slot.feature}
        | {"pair": slot.pair, "trial": place[slot.recording, slot.alternative]}
        for listener, page in enumerate(pages)
        for slot in page
        if slot.role == Role.TEST
    )
    rows = [table[column].to_numpy() for column in ("system", "trial", "listener")]
    answers, found = Answers(table.assign(vote=0)), []
    for _ in range(n_repeats):
        answers.vote = crowd.votes(list(SKILLS.values()), *rows, generator)
        found.append([*map(answers.score, range(3)), *(answers.difference(i, 0) for i in (1, 2))])
    truths = np.array([crowd.truth(skill) for skill in SKILLS.values()])
    truths = np.append(truths, truths[1:] - truths[0])
    _, low, high = np.array(found).transpose(2, 0, 1)
    reaches = forecast(n_listeners, table["pair"].nunique(), len(table) / len(names))
    return pd.DataFrame(
        {"truth": truths, "covered": 100 * ((low <= truths) & (truths <= high)).mean(axis=0)}
        | {"reach": (high - low).mean(axis=0) / 2, "forecast": np.repeat(reaches, [3, 2])},
        index=[*names, *(f"{name} - {names[0]}" for name in names[1:])],
    )


if __name__ == "__main__":
    for n_listeners in (6, 12, 24, 48):
        print(f"\n{n_listeners} simulated listeners, 192 trials each, 4,000 tests")
        print(coverage(Crowd(), n_listeners, 192, 4_000).round(3))
