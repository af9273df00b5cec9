"""The real repositories are older than `save_pretrained`'s layout. Theirs must score the same."""

import json
import re

import pytest
import torch
from numpy.testing import assert_allclose
from safetensors.torch import load_file, save_file

from dalt_backends import families
from dalt_backends.checkpoint import locate
from dalt_backends.contract import Options
from tests.support.asr import edit_json, edit_tensors, flat, requests_for


@pytest.fixture
def assert_scores_the_same(checkpoint_of, backend_of):
    def check(folder):
        requests = requests_for(checkpoint_of(folder.name), [16_050, 9_000])
        found = families.load(locate(str(folder)), Options()).score(requests)
        assert_allclose(flat(found), flat(backend_of(folder.name).score(requests)))

    return check


def take_weights(folder):
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    path.unlink()
    return tensors


def test_espeak_wav2vec2_is_pickled_with_the_old_weight_norm(copy_of, assert_scores_the_same):
    tensors = take_weights(folder := copy_of("ctc-phones"))
    stem = "wav2vec2.encoder.pos_conv_embed.conv"
    for number, old in enumerate(["weight_g", "weight_v"]):
        new = f"{stem}.parametrizations.weight.original{number}"
        if new in tensors:
            tensors[f"{stem}.{old}"] = tensors.pop(new)
    assert f"{stem}.weight_g" in tensors
    del tensors["wav2vec2.masked_spec_embed"]
    torch.save(tensors, folder / "pytorch_model.bin")
    assert_scores_the_same(folder)


def test_cohere_has_nemos_names_and_stores_its_front_end(copy_of, assert_scores_the_same):
    def publish(tensors):
        for name in list(tensors):
            tensors[name.removeprefix("model.")] = tensors.pop(name)
        assert {"encoder.pre_encode.out.bias", "log_softmax.mlp.layer0.bias"} < tensors.keys()
        tensors |= {f"preprocessor.featurizer.{name}": torch.ones(1) for name in ("fb", "window")}

    edit_tensors(folder := copy_of("cohere"), publish)
    assert_scores_the_same(folder)


@pytest.mark.parametrize("kind", ["granite", "granite-plus"])
def test_granite_is_sharded_and_ties_its_head_in_the_text_config(
    kind, copy_of, assert_scores_the_same
):
    folder = copy_of(kind)
    tensors = {re.sub(r"(\.model)+", ".model", n): t for n, t in take_weights(folder).items()}
    assert "language_model.model.layers.0.mlp.up_proj.weight" in tensors
    assert ("language_model.lm_head.weight" in tensors) == (kind == "granite")
    shard_of = {
        name: f"model-{i % 3 + 1:05}-of-00003.safetensors" for i, name in enumerate(tensors)
    }
    for shard in set(shard_of.values()):
        own = {name: tensors[name] for name in tensors if shard_of[name] == shard}
        save_file(own, folder / shard, {"format": "pt"})
    index = {"metadata": {}, "weight_map": shard_of}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    edit_json(folder / "config.json", lambda config: config.pop("tie_word_embeddings"))
    tokenizer = {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": False}
    edit_json(folder / "tokenizer_config.json", lambda config: config.update(tokenizer))
    if kind == "granite":
        (folder / "generation_config.json").unlink()
        extractor = json.loads((folder / "processor_config.json").read_text())["audio_processor"]
        (folder / "preprocessor_config.json").write_text(json.dumps(extractor))
        edit_json(folder / "processor_config.json", lambda config: config.pop("audio_processor"))
    assert_scores_the_same(folder)
