"""Finding and fetching models, against a loopback Hub."""

import shutil

import pandas as pd
import pytest
from huggingface_hub import constants

from dalt_eval.base.ensembles import ENSEMBLES, KNOWN_MODELS, PUBLISHED
from simulators.stand_ins import write_empty_model
from tests.support.hub import COMMIT, serving

GATED = "CohereLabs/cohere-transcribe-03-2026"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Has a stand-in under each of the twelve names."""
    with serving() as server:
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        folder = write_empty_model(tmp_path / "repository")
        (folder / "pytorch_model.bin").write_bytes(b"the same weights again")
        server.repositories = dict.fromkeys(PUBLISHED, folder)
        server.gated = {GATED}
        yield server


def downloaded(dalt):
    dalt("models", "--csv", "models.csv")
    return set(pd.read_csv("models.csv").query("downloaded")["model"])


def test_after_a_fetch_a_run_touches_no_network(bench, hub):
    assert bench.dalt("fetch", "models", "--models", "open").code == 0
    assert downloaded(bench.dalt) == set(ENSEMBLES["open"])
    assert not any(path.endswith(".bin") for path in hub.requests)
    hub.requests.clear()
    revisions = [model["revision"] for model in bench.json("--models", "open")["models"][1:]]
    assert revisions == [KNOWN_MODELS[name].revision or COMMIT for name in ENSEMBLES["open"]]
    assert hub.requests == []


def test_a_pinned_model_is_found_in_a_cache_that_others_filled(dalt, hub, tmp_path):
    pin = KNOWN_MODELS[PUBLISHED[1]].revision
    write_empty_model(tmp_path / f"cache/models--{PUBLISHED[1].replace('/', '--')}/snapshots/{pin}")
    assert downloaded(dalt) == {PUBLISHED[1]}


def test_a_gated_model_stops_the_run_before_any_weights_come(bench, hub, fake):
    outcome = bench.take("--models", "published", "nobody/nothing")
    assert outcome.code == 1
    for part in (f"https://huggingface.co/{GATED}", "--models open", "nobody/nothing is neither"):
        assert part in outcome.err
    assert not any(path.endswith(".safetensors") for path in hub.requests)
    assert fake.loads == []


def test_a_model_with_only_a_bin_file_is_fetched(dalt, hub):
    (hub.repositories[PUBLISHED[1]] / "model.safetensors").unlink()
    assert dalt("fetch", "models", "--models", PUBLISHED[1]).code == 0
    assert downloaded(dalt) == {PUBLISHED[1]}


def test_a_download_that_breaks_off_does_not_look_whole(dalt, hub):
    hub.cut_off = {"model.safetensors"}
    assert "could not be downloaded" in dalt("fetch", "models", "--models", PUBLISHED[3]).err
    assert downloaded(dalt) == set()


def test_offline_and_not_cached(bench, hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "dalt fetch models" in bench.take("--models", PUBLISHED[3]).err
    assert hub.requests == []


def test_too_little_disk_space(dalt, hub, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=70)  # a stand-in's weights have 7 bytes
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "Make room" in dalt("fetch", "models", "--models", "open").err


def test_offline_gives_one_error_for_all_models(bench, hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    error = " ".join(bench.take("--models", "open", "openai/wisper-base").err.split())
    assert error.count("not in the cache") == 1
    assert all(name in error for name in ENSEMBLES["open"])
    assert error.endswith("Did you mean openai/whisper-base?")
