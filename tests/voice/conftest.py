import pytest

from dalt_backends.checkpoint import cached_folder
from dalt_eval.voice.model.measuring import ENCODER, ENCODER_REVISION


@pytest.fixture(scope="session")
def real_encoder():
    if not cached_folder(ENCODER, ENCODER_REVISION):
        pytest.skip(f"{ENCODER} is not downloaded")
