from dataclasses import replace

import numpy as np
import pytest
import torch

from dalt_backends.checkpoint import locate
from dalt_backends.contract import TextScore
from dalt_backends.families import FAMILIES
from dalt_backends.spelling import spell_both_ways
from dalt_eval.answers.decision import NullSound
from dalt_eval.answers.runs import load_run
from simulators.stand_ins import write_empty_model


def test_batches_go_from_long_to_short_and_models_one_after_another(bench, fake, tmp_path):
    bench.take("--batch-size", 10, "--models", write_empty_model(tmp_path / "other", b"other"))
    assert [len(batch) for batch in fake.batches] == [10, 10, 4] * 2
    lengths = [len(request.samples) for batch in fake.batches[:3] for request in batch]
    assert lengths == sorted(lengths, reverse=True)


@pytest.mark.parametrize(
    "error", [MemoryError(), torch.OutOfMemoryError(), RuntimeError("no room")]
)
def test_a_batch_is_halved_when_memory_runs_out(bench, fake, error):
    expected = bench.json()["estimates"]
    fake.batches.clear()
    room = 3

    def before_batch(requests):
        if len(requests) > room:
            raise error

    fake.before_batch = before_batch
    assert bench.json("--overwrite", "--batch-size", 12)["estimates"] == expected
    assert [len(batch) for batch in fake.batches] == [3] * 8
    room = 0
    cause = "(no room)" if error.args else "does not fit in memory"
    assert cause in bench.take("--overwrite").err


def test_a_callers_autocast_does_not_reach_the_model(bench, fake):
    seen = []
    fake.before_batch = lambda requests: seen.append(torch.is_autocast_enabled("cpu"))
    with torch.autocast("cpu", torch.bfloat16):
        bench.take()
    assert seen == [False] * 3


def test_a_probability_that_is_no_number_stops_the_run(bench, fake):
    fake.one = lambda samples, text: TextScore((1,), (float("nan"),))
    assert "not numbers" in bench.take().err


def test_a_clip_too_short_for_the_model_counts_as_chance(bench, fake):
    fake.one = lambda samples, text: None
    result = bench.json()
    assert (result["score"], result["estimates"][0]["n_trials"]) == (0, 24)
    assert any("24 answers counted as chance" in note for note in result["notes"])


def test_the_carrier_reaches_the_model_as_each_rule_spells_it(bench, fake):
    bench.take("--carrier", "Please, select  the word: ")
    bench.take("--carrier", "please select the word", "--scoring", "posterior")
    texts = {text for batch in fake.batches for request in batch for text in request.texts}
    assert {"please select the word bean", " Please select the word bean"} <= texts


@pytest.mark.parametrize(
    ("family", "language", "carrier", "word", "expected"),
    [
        ("whisper", "en", "", "back", (" back", " Back.")),
        ("whisper", "en", "say {word} again", "back", (" Say back again.", " Say Back again.")),
        ("whisper", "en", "{word} again", "back", (" back again", " Back again.")),
        ("qwen", "de", "das wort ist", "öl", ("Das wort ist öl.", "Das wort ist Öl.")),
        ("qwen", "zh", "请选择", "爸", ("请选择爸", "请选择爸。")),
        ("granite", "en", "say", "back", ("say back", "say Back.")),
        ("any_decoder", "en", "say", "back", ("say back",)),
    ],
)
def test_the_acoustic_rules_spellings(family, language, carrier, word, expected, tmp_path):
    folder = write_empty_model(tmp_path / "model")
    (folder / "generation_config.json").write_text('{"lang_to_id": {"<|en|>": 1}}')
    checkpoint = replace(locate(str(folder)), family=FAMILIES[family])
    assert spell_both_ways(checkpoint, [(carrier, word)], language=language) == [expected]


def on_null(request):
    return np.array_equal(request.samples, NullSound().samples)


def test_the_null_sound_is_heard_once_for_each_text_and_only_when_there_is_work(bench, fake):
    bench.take("--scoring", "acoustic", "--carrier", "please select the word")
    requests = [request for batch in fake.batches for request in batch]
    nulls = [text for request in filter(on_null, requests) for text in request.texts]
    assert sorted(nulls) == sorted({t for r in requests if not on_null(r) for t in r.texts})
    assert len(requests) == 24 + 2
    bench.take("--scoring", "acoustic", "--carrier", "please select the word")
    assert fake.n_heard == len(requests)


def test_another_null_sound_is_another_question_and_a_stored_run_keeps_its_own(bench, monkeypatch):
    first = bench.json("--scoring", "acoustic")
    monkeypatch.setattr(NullSound.__init__, "__defaults__", (1.5, -40.0))
    stored = load_run(bench.results / "system.db")
    assert stored.answers["vote"].mean() == pytest.approx(first["score"])
    bench.take("--scoring", "acoustic")
    assert not load_run(bench.results / "system.db").plan.keys & stored.plan.keys


def test_a_model_that_says_nothing_of_the_null_sound_is_refused(bench, fake):
    one = fake.one
    fake.one = lambda samples, text: None if samples.std() < 1e-3 else one(samples, text)
    assert "--scoring posterior" in bench.take("--scoring", "acoustic").err


@pytest.mark.parametrize(("has_instructions", "dtype"), [(True, "bfloat16"), (False, "float32")])
def test_bfloat16_is_picked_only_where_the_hardware_has_it(
    bench, monkeypatch, has_instructions, dtype
):
    monkeypatch.setattr("dalt_backends.hardware.has_avx512", lambda: True)
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: has_instructions)
    assert bench.json("--device", "cpu")["models"][0]["dtype"] == dtype
