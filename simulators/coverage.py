"""How often the intervals hold the truth of a simulated world."""

import numpy as np
import pandas as pd
from scipy.special import expit

from dalt_eval.stats import bootstrap
from simulators.stores import FEATURES

SKILLS = {"clean": 3.8, "anonymized": 2.0}  # they score about 0.90 and 0.63, as in the study


def coverage(world, n_models, n_repeats, seed=0):
    """The percentage of simulated tests whose interval holds the true value.

    The rows are the two systems and their difference; the columns are "all" and each feature.
    """
    generator = np.random.default_rng(seed)
    truths = [world.truth(skill) for skill in SKILLS.values()]
    truths.append(truths[1] - truths[0])
    index = pd.MultiIndex.from_product([FEATURES, range(16)], names=["feature", "pair"])
    groups = {"all": slice(None)} | {f: slice(16 * i, 16 * i + 16) for i, f in enumerate(FEATURES)}
    indexes = {group: index[rows] for group, rows in groups.items()}
    targets = np.array([[truth.mean(), *truth] for truth in truths])
    hits = np.zeros(targets.shape)
    for _ in range(n_repeats):
        chances = expit(world.log_odds([*SKILLS.values()], generator)).reshape(2, len(index), -1)
        n_answers = n_models * chances.shape[-1]
        margins = 2 * generator.binomial(n_models, chances).sum(axis=-1) - n_answers
        for column, (group, rows) in enumerate(groups.items()):
            clean, other = (
                pd.DataFrame({"numerator": own[rows], "denominator": n_answers}, indexes[group])
                for own in margins
            )
            difference = bootstrap.difference(other, clean, is_voting=True)
            found = (bootstrap.score(clean), bootstrap.score(other), difference)
            for row, (_, low, high) in enumerate(found):
                hits[row, column] += low <= targets[row, column] <= high
    return pd.DataFrame(100 * hits / n_repeats, [*SKILLS, "difference"], list(groups))
