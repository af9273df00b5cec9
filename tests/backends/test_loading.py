"""A checkpoint is used exactly as it was saved, or refused with a message."""

import pytest
import torch
from safetensors.torch import load_file
from transformers.conversion_mapping import get_checkpoint_conversion_mapping

from dalt_backends import families
from dalt_backends.checkpoint import locate
from dalt_backends.contract import Options
from dalt_backends.errors import BackendError
from dalt_backends.models.canary_checkpoint import encoder_name
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED
from simulators.random_models import REAL_SIZES, canary, kit_of, save
from simulators.random_models.kit import Size
from tests.support.asr import DECODERS, KINDS, edit_json, edit_tensors

QUERY = "llm.base_model.model.model.layers.1.self_attn.q_proj"


def load(folder):
    return families.load(locate(str(folder)), Options())


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_tensor_is_refused(kind, copy_of):
    folder = copy_of(kind)
    edit_tensors(folder, lambda t: t.pop(max(name for name in t if name.endswith(".bias"))))
    with pytest.raises(BackendError, match=r"lacks tensors \(1: "):
        load(folder)


@pytest.mark.parametrize("kind", KINDS)
def test_an_unexpected_tensor_is_refused(kind, copy_of):
    folder = copy_of(kind)
    edit_tensors(folder, lambda tensors: tensors.update({"adapter.weight": torch.ones(2)}))
    with pytest.raises(BackendError, match=r"unexpected tensors \(1: .*adapter.weight"):
        load(folder)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tensor_of_another_shape_is_refused(kind, copy_of):
    def widen(tensors):
        name = max(name for name in tensors if name.endswith(".bias"))
        tensors[name] = torch.ones(len(tensors[name]) + 1)

    edit_tensors(folder := copy_of(kind), widen)
    with pytest.raises(BackendError, match=kind):
        load(folder)


@pytest.mark.parametrize("kind", KINDS)
def test_cut_off_weights_are_refused(kind, copy_of):
    weights = copy_of(kind) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(BackendError, match="could not be loaded"):
        load(weights.parent)


@pytest.mark.parametrize("penalty", ["length_penalty", "repetition_penalty"])
@pytest.mark.parametrize("kind", DECODERS)
def test_a_penalty_is_refused(kind, penalty, copy_of):
    folder = copy_of(kind)
    edit_json(folder / "generation_config.json", lambda config: config.update({penalty: 1.1}))
    with pytest.raises(BackendError, match=f"sets {penalty} to 1.1"):
        load(folder)


@pytest.mark.parametrize(
    ("kind", "filename", "setting", "message"),
    [
        ("granite", "config.json", {"has_lora_adapter": True}, "needs a LoRA adapter"),
        ("granite", "config.json", {"audio_token_index": 3_000}, "one place for the audio"),
        ("cohere", "preprocessor_config.json", {"hop_length": 80}, "sets hop_length to 80"),
        ("cohere", "generation_config.json", {"decoder_start_token_id": 4}, "start_token_id to 4"),
        ("canary", "config.json", {"prompt_format": "llama2"}, "sets prompt_format to 'llama2'"),
    ],
)
def test_a_setting_that_would_change_the_answers_is_refused(
    kind, filename, setting, message, copy_of
):
    folder = copy_of(kind)
    edit_json(folder / filename, lambda config: config.update(setting))
    with pytest.raises(BackendError, match=message):
        load(folder)


def test_canary_accounts_for_all_1718_tensors(tmp_path):
    """At the real depth. Loading is strict, so each tensor has a place and each place a tensor."""
    folder = save(canary(Size(32, 8, 2, 32), Size(28, 8, 2, 8)), tmp_path)
    tensors = load_file(folder / "model.safetensors")
    assert len(tensors) == 1_718
    assert sum(tensor.is_floating_point() for tensor in tensors.values()) == 1_686
    assert sum(name.startswith("perception.encoder.") for name in tensors) == 1_292
    assert sum("lora_" in name for name in tensors) == 112
    backend = load(folder)
    assert (len(backend.encoder.encoder.layers), len(backend.decoder.layers)) == (32, 28)


@pytest.mark.parametrize(
    "name",
    [
        "embed_tokens.weight",
        "perception.preprocessor.featurizer.fb",
        "perception.encoder.layers.1.self_attn.pos_bias_u",
        "perception.encoder.layers.0.conv.batch_norm.running_var",
        "llm.base_model.model.model.norm.weight",
        f"{QUERY}.base_layer.weight",
        f"{QUERY}.lora_B.default.weight",
    ],
)
def test_canary_misses_any_kind_of_tensor(name, copy_of):
    edit_tensors(folder := copy_of("canary"), lambda tensors: tensors.pop(name))
    with pytest.raises(BackendError, match=r"lacks tensors \(1: "):
        load(folder)


def test_canary_misses_a_whole_adapter(copy_of):
    def drop(tensors):
        for half in "AB":
            del tensors[f"{QUERY}.lora_{half}.default.weight"]

    edit_tensors(folder := copy_of("canary"), drop)
    with pytest.raises(BackendError, match=r"lacks tensors \(2: "):
        load(folder)


@pytest.mark.parametrize(
    "name",
    [
        "perception.modality_adapter.weight",
        "perception.encoder.layers.2.norm_out.weight",
        "llm.base_model.model.lm_head.weight",
        "llm.base_model.model.model.layers.2.mlp.up_proj.weight",
    ],
)
def test_canary_has_no_place_for_other_tensors(name, copy_of):
    edit_tensors(folder := copy_of("canary"), lambda t: t.update({name: torch.ones(2)}))
    with pytest.raises(BackendError, match=r"unexpected tensors \(1: "):
        load(folder)


def test_canary_renames_its_encoder_as_transformers_does_coheres(checkpoint_of):
    """Both are NeMo's FastConformer. A swap of two tensors of one shape would load cleanly."""
    stored = load_file(checkpoint_of("canary").folder / "model.safetensors")
    names = [name.removeprefix("perception.") for name in stored if ".encoder." in name]
    assert len(names) == 92
    for name in names:
        expected = name
        for renaming in get_checkpoint_conversion_mapping("cohere_asr"):
            expected, _ = renaming.rename_source_key(expected)
        assert f"encoder.{encoder_name(name.removeprefix('encoder.'))}" == expected


@pytest.mark.extended
@pytest.mark.parametrize("model", PUBLISHED)
def test_the_benchmarks_models_have_the_real_sizes(model):
    kit = kit_of(model)
    with torch.device("meta"):
        millions = sum(weight.numel() for weight in kit.build(torch.bfloat16).parameters()) / 1e6
    # Two of the sizes are known to three digits only.
    margin = 5 if REAL_SIZES[model][0] in ("cohere", "canary") else 0.5
    assert millions == pytest.approx(KNOWN_MODELS[model].parameters_millions, abs=margin)
