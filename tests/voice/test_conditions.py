"""The simulated rooms that ratings are measured in, against Schroeder's decay curve."""

import numpy as np
import pytest
from scipy import signal

from simulators.conditions import RATE, room


@pytest.mark.extended
@pytest.mark.parametrize(("ringing_s", "distance_m"), [(0.3, 0.3), (0.6, 0.3), (0.6, 1)])
def test_a_room_rings_for_as_long_as_it_says(ringing_s, distance_m):
    found = []
    for seed in range(6):
        echo = room(signal.unit_impulse(RATE), ringing_s, distance_m, np.random.default_rng(seed))
        left_db = 10 * np.log10(np.cumsum(echo[::-1] ** 2)[::-1] / np.sum(echo**2) + 1e-30)
        falling = np.flatnonzero((left_db > -30) & (left_db < -10))
        found.append(-60 / np.polyfit(falling / RATE, left_db[falling], 1)[0])
    assert np.mean(found) == pytest.approx(ringing_s, rel=0.04)
