import copy

import pytest

from dalt_eval.base.ensembles import PUBLISHED
from simulators.study import simulate_study


@pytest.fixture(scope="session")
def simulated():
    """Of the real size. Shared between tests, so never changed."""
    return simulate_study()


@pytest.fixture(scope="session")
def study_folder(simulated, tmp_path_factory):
    return simulated.write_databases(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def small_original():
    return simulate_study(120, PUBLISHED[3:5], seed=1)


@pytest.fixture
def small(small_original):
    """120 items and two models, for a test to spoil."""
    return copy.deepcopy(small_original)
