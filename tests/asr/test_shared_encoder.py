"""Two Whispers with one encoder, as a distilled model and its teacher have."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from dalt_backends.checkpoint import locate
from dalt_backends.models.whisper_network import Stem
from dalt_eval.api import take_the_test
from simulators.random_models import save_tiny
from simulators.stand_ins import write_empty_model, write_system


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return save_tiny("whisper", tmp_path_factory.mktemp("teacher"))


def changed(teacher, folder, name, change):
    shutil.copytree(teacher, folder)
    tensors = load_file(folder / "model.safetensors")
    tensors[name] = change(tensors[name])
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.fixture
def pupil(teacher, tmp_path):
    return changed(teacher, tmp_path / "pupil", "model.decoder.layer_norm.weight", torch.neg)


@pytest.fixture
def take(tmp_path, monkeypatch):
    """Gives the answers, and how many clips went through an encoder."""
    design, heard, convolve = write_system(tmp_path / "system", n_pairs=3), [], Stem.convolve
    monkeypatch.setattr(
        Stem, "convolve", lambda s, clips: heard.extend(clips) or convolve(s, clips)
    )
    monkeypatch.setattr("dalt_backends.hardware.free_memory", lambda: None)

    def take(models, **options):
        heard.clear()
        run = take_the_test(tmp_path / "system", models, design=design, **options).run
        return run.answers.set_index(["model", "filename"])[["vote", "log_odds"]], len(heard)

    return take


@pytest.mark.parametrize("fast", [False, True])
def test_one_pass_gives_the_answers_of_two(fast, teacher, pupil, take):
    (first, n_first), (second, n_second) = (take([model], fast=fast) for model in (teacher, pupil))
    together, n_together = take([teacher, pupil], fast=fast)
    assert not (first.to_numpy() == second.to_numpy()).all()
    assert together.loc[first.index].equals(first)
    assert together.loc[second.index].equals(second)
    assert n_together <= n_first + n_second - 6


def test_each_model_is_completed_whatever_the_other_has_stored(teacher, pupil, take, tmp_path):
    expected, _ = take([teacher, pupil])
    for model in (teacher, pupil):
        folder = tmp_path / f"results-{model.name}"
        take([model], output_folder=folder, subset=[min((tmp_path / "system").iterdir()).name])
        found, _ = take([teacher, pupil], output_folder=folder)
        assert found.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.05)


def test_encoders_are_one_only_if_all_that_they_compute_with_is(teacher, pupil, tmp_path):
    def is_one(other, dtype="float32"):
        first = locate(str(teacher))
        return first.family.have_one_encoder(first, locate(str(other)), dtype)

    last = "model.encoder.layer_norm.weight"
    rounded = changed(teacher, tmp_path / "rounded", last, lambda t: t.bfloat16().float())
    assert is_one(pupil) and is_one(rounded, "bfloat16")
    assert not is_one(rounded)
    assert not is_one(write_empty_model(tmp_path / "damaged"))
    config = json.loads((pupil / "config.json").read_text())
    (pupil / "config.json").write_text(json.dumps(config | {"encoder_attention_heads": 1}))
    assert not is_one(pupil)
