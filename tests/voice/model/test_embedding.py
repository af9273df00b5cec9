"""The encoder's embedding against transformers' own layers, on random weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from dalt_backends.checkpoint import locate
from dalt_backends.contract import Options
from dalt_backends.embedding import LayerEmbedder
from dalt_eval.voice.training import train_model
from simulators.random_models import save_tiny
from simulators.voices import RATE, simulated_data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny("whisper", tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="module")
def embedder(folder):
    return LayerEmbedder(locate(str(folder)), Options(), n_layers=2)


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.05, int(seconds * RATE)).astype(np.float32)


def test_a_full_window_pools_the_stock_layers(folder, embedder):
    encoder = WhisperForConditionalGeneration.from_pretrained(folder).model.encoder.eval()
    extractor, units = WhisperFeatureExtractor.from_pretrained(folder), []
    features = extractor(noise(30), sampling_rate=RATE, return_tensors="pt").input_features
    for layer in encoder.layers[:2]:
        layer.fc2.register_forward_pre_hook(lambda _, inputs: units.append(inputs[0][0].mean(0)))
    with torch.inference_mode():
        hidden = encoder(features, output_hidden_states=True).hidden_states[1][0].numpy()
    expected = np.stack([hidden.mean(axis=0), hidden.std(axis=0)])
    assert embedder.embed(noise(30))[:, 0] == pytest.approx(expected, abs=1e-3)
    assert embedder.frames(noise(30), depth=1) == pytest.approx(hidden, abs=1e-3)
    assert embedder.activity(noise(30)) == pytest.approx(np.stack(units), abs=1e-4)


def test_only_the_counted_frames_are_pooled(embedder):
    samples, is_first = np.r_[noise(1), 10 * noise(1, seed=1)], np.arange(100) < 50
    first, second = (embedder.activity(samples, own) for own in (is_first, ~is_first))
    assert (first + second) / 2 == pytest.approx(embedder.activity(samples), abs=1e-5)
    assert first != pytest.approx(second, abs=1e-3)


def test_a_long_recording_is_heard_to_its_end(embedder):
    first, second = noise(20.5), 10 * noise(20.5, seed=1)
    means = [embedder.embed(part)[0] for part in (first, second)]
    whole = embedder.embed(np.concatenate([first, second]))[0]
    assert whole == pytest.approx(np.mean(means, axis=0), abs=1e-4)
    assert whole != pytest.approx(means[0], abs=1e-3)


def test_a_corpus_of_vowels_trains_the_encoder_and_rates_no_bare_sentences():
    data = simulated_data(n=30)
    vowels = replace(data.voices, seconds=data.voices.seconds * [1, 0])
    model = train_model(replace(data, voices=vowels)).model
    assert set(model.rate(vowels)["basis"]) == {"encoder, vowels"}
    assert model.rate(replace(data.voices, seconds=data.voices.seconds * [0, 1])).empty
