import pandas as pd

from dalt_backends.models.whisper import Whisper
from simulators.random_models import save_tiny


def verdicts(dalt, *models):
    assert dalt("doctor", "--models", *models, "--csv", "checks.csv").code == 1
    return pd.read_csv("checks.csv").groupby("check")["passed"].all().to_dict()


def test_random_weights_fail_on_accuracy_alone(dalt, tmp_path):
    assert verdicts(dalt, save_tiny("ctc", tmp_path / "model")) == {
        "access": True,
        "accuracy": False,
        "batched = single": True,
        "ours = published method": True,
    }


def test_a_leak_between_clips_and_an_absent_model_are_caught(dalt, tmp_path, monkeypatch):
    sound = Whisper.hidden_states
    monkeypatch.setattr(Whisper, "hidden_states", lambda *a: sound(*a) * len(a[1]))
    assert not any(verdicts(dalt, save_tiny("whisper", tmp_path / "model"), "no model").values())
