import pytest

from simulators.stores import dalt_trials, simulate, with_audio

SYSTEMS = {"clean-voice": 4.0, "secret-codec": 2.0, "secret-vocoder": 1.0}


@pytest.fixture(scope="session")
def trials(tmp_path_factory):
    """12 pairs by two talkers: 48 trials, each with a tone of its own."""
    whole = dalt_trials()
    few = whole[(whole.index // 12 % 8 == 0) & whole["talker"].isin(["EN_01", "EN_04"])]
    return with_audio(few, tmp_path_factory.mktemp("audio"), seconds=0.1)


@pytest.fixture(scope="session")
def stores(trials, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    return [
        simulate(name, skill, trials=trials).save(folder / f"{name}.db")
        for name, skill in SYSTEMS.items()
    ]
