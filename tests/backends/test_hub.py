"""Finding and fetching models, against a loopback Hub."""

import json
import re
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
        server.refusals = {GATED: (403, {"X-Error-Code": "GatedRepo"})}
        yield server


def downloaded(dalt):
    dalt("models", "--csv", "models.csv")
    return set(pd.read_csv("models.csv").query("downloaded")["model"]) - {"ear"}


def test_after_a_fetch_a_run_touches_no_network(bench, hub):
    assert bench.dalt("fetch", "models", "--models", "open").code == 0
    assert downloaded(bench.dalt) == set(ENSEMBLES["open"])
    assert not any(path.endswith(".bin") for path in hub.requests)
    hub.requests.clear()
    revisions = [model["revision"] for model in bench.json("--models", "open")["models"][1:]]
    assert revisions == [KNOWN_MODELS[name].revision for name in ENSEMBLES["open"]]
    assert COMMIT not in revisions
    assert hub.requests == []


@pytest.mark.parametrize("gives_sizes", [True, False])
def test_a_run_downloads_the_weights_that_it_lacks(bench, hub, gives_sizes):
    hub.gives_sizes = gives_sizes
    assert bench.take("--models", PUBLISHED[3]).code == 0
    assert downloaded(bench.dalt) == {PUBLISHED[3]}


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


def test_every_known_model_is_pinned_to_a_commit():
    for model in KNOWN_MODELS.values():
        if model.ensemble != "bundled":
            assert re.fullmatch("[0-9a-f]{40}", model.revision or ""), model.name


def advised_fetch(error):
    [line] = [line for line in error.splitlines() if line.startswith("  dalt fetch models")]
    return line.split()[1:]


def test_the_advised_command_fetches_just_the_missing_models(bench, hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    command = advised_fetch(bench.take("--models", "lean").err)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert bench.dalt(*command).code == 0
    assert downloaded(bench.dalt) == set(ENSEMBLES["lean"])


def test_canarys_tokenizer_is_pinned_and_comes_with_the_advised_command(dalt, hub, tmp_path):
    canary, text_model = "nvidia/canary-qwen-2.5b", "Qwen/Qwen3-1.7B"
    hub.repositories[canary] = write_empty_model(tmp_path / "canary")
    config = {"perception": {}, "pretrained_llm": text_model}
    (tmp_path / "canary/config.json").write_text(json.dumps(config))
    hub.repositories[text_model] = write_empty_model(tmp_path / "text")
    hub.refusals[text_model] = (403, {})
    command = advised_fetch(dalt("fetch", "models", "--models", canary).err)
    del hub.refusals[text_model]
    assert command[-1] == canary
    assert dalt(*command).code == 0
    assert f"/{text_model}/resolve/" in "".join(hub.requests)
    assert not any(COMMIT in path or "/main" in path for path in hub.requests)


NO_PERMISSION = "Please enable access to public gated repositories in your fine-grained token"


@pytest.mark.parametrize(
    ("status", "headers", "advice"),
    [
        (403, {"X-Error-Message": NO_PERMISSION}, "huggingface.co/settings/tokens"),
        (401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "hf auth login"),
        (404, {"X-Error-Code": "RevisionNotFound"}, f"hf download {GATED} --local-dir"),
        (403, {}, "(HTTP 403 Forbidden)"),
    ],
)
def test_a_refusal_is_told_from_a_network_fault(status, headers, advice, dalt, hub):
    hub.refusals[GATED] = status, headers
    error = " ".join(dalt("fetch", "models", "--models", GATED).err.split())
    assert advice in error
    assert ("where the hugging face hub can be reached" in error.lower()) == (not headers)
