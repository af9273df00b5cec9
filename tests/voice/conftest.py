import pytest

from dalt_backends.checkpoint import download, locate
from dalt_eval.voice.model.measuring import ENCODER, ENCODER_REVISION


@pytest.fixture(scope="session")
def real_encoder():
    """Downloads Whisper-small (1 GB) unless it is in the cache."""
    download(locate(ENCODER, ENCODER_REVISION))
