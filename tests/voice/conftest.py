import pytest

from dalt_backends.checkpoint import download, locate
from dalt_eval.voice.model.measuring import ENCODER, ENCODER_REVISION


@pytest.fixture(scope="session")
def real_encoder():
    """Downloads Whisper-small (1 GB) unless it is in the cache."""
    download(locate(ENCODER, ENCODER_REVISION))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_encoder" in item.fixturenames:
            item.add_marker(pytest.mark.extended)
