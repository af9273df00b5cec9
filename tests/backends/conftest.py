import gc
import shutil
from functools import cache

import pytest

from dalt_backends import families
from dalt_backends.checkpoint import locate
from dalt_backends.contract import Options
from dalt_backends.reference import load_reference
from simulators.random_models import save_tiny
from tests.support.asr import need_nemo_features


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Releasing a model collects garbage, which would walk all of transformers each time."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def checkpoint_of(tmp_path_factory):
    @cache
    def saved(kind):
        if kind == "parakeet":
            need_nemo_features()
        return locate(str(save_tiny(kind, tmp_path_factory.mktemp(kind))))

    return saved


@pytest.fixture(scope="session")
def backend_of(checkpoint_of):
    return cache(lambda kind, **options: families.load(checkpoint_of(kind), Options(**options)))


@pytest.fixture(scope="session")
def reference_of(checkpoint_of):
    return cache(lambda kind, **options: load_reference(checkpoint_of(kind), Options(**options)))


@pytest.fixture
def copy_of(checkpoint_of, tmp_path):
    """A tiny checkpoint's folder, to be changed."""
    return lambda kind: shutil.copytree(checkpoint_of(kind).folder, tmp_path / kind)
