"""Clips and requests for the tiny checkpoints, and their scores computed the plain way."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from scipy.signal import lfilter

from dalt_backends.contract import SAMPLE_RATE, Request
from dalt_backends.spelling import spell
from simulators.random_models import TINY_KITS

KINDS = list(TINY_KITS)
DECODERS = [kind for kind in KINDS if not kind.startswith("ctc")]
# Words of several tokens, with shared beginnings, of unequal lengths.
PAIRS = [("bean", "peen"), ("sheave", "sheaf"), ("breeze", "breathe"), ("you", "rue")]
PAIRS += [("oak", "oat"), ("show", "so"), ("flog", "flawed"), ("caught", "taught")]


def clip(n_samples, seed=0):
    """Coloured noise of its own loudness. It ends loud, so that a wrong edge would show."""
    rng = np.random.default_rng([seed, n_samples])
    noise = lfilter([1], [1, rng.uniform(-0.9, 0.9)], rng.normal(size=n_samples))
    swell = 1.2 + np.cos(np.arange(n_samples)[::-1] / rng.uniform(300, 2000))
    return (noise * swell * rng.uniform(0.003, 0.05)).astype(np.float32)


def requests_for(checkpoint, lengths, carrier="", as_published=True):
    requests = []
    for i, n_samples in enumerate(lengths):
        phrases = [(carrier, word) for word in PAIRS[i % len(PAIRS)]]
        texts = spell(checkpoint, phrases, language="en", as_published=as_published)
        requests.append(Request(clip(n_samples, i), tuple(texts)))
    return requests


def flat(scores):
    """Every log-probability of some requests' scores; NaN where a clip was too short."""
    texts = [score for request in scores for score in request]
    return np.concatenate([score.log_probs if score else [np.nan] for score in texts])


@torch.inference_mode()
def plain_log_probs(reference, family, samples, text):
    """One clip and one text, through the stock model's own forward pass."""
    model = reference.model
    if family == "ctc":
        inputs = reference.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        labels = torch.tensor([reference.tokenizer.convert_tokens_to_ids(text.split())])
        return [-model(**inputs, labels=labels).loss.item()]

    tokenizer = reference.tokenizer
    tokens = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
    written = torch.tensor([tokens[:-1]])
    if family == "whisper":
        inputs = dict(reference.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt"))
        prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
        inputs["decoder_input_ids"] = torch.tensor([tokenizer.convert_tokens_to_ids(prompt)])
    else:
        inputs = reference.inputs(samples)
    name = next(key for key in ("decoder_input_ids", "input_ids", "inputs_embeds") if key in inputs)
    if name == "inputs_embeds":
        written = model.get_input_embeddings()(written)
    if name != "decoder_input_ids":
        del inputs["attention_mask"]
    inputs[name] = torch.cat([inputs[name], written], dim=1)
    log_probs = model(**inputs).logits[0, -len(tokens) :].log_softmax(-1)
    return log_probs[range(len(tokens)), tokens].tolist()


def need_nemo_features():
    try:
        return transformers.CohereAsrFeatureExtractor()
    except ImportError:
        pytest.skip("this version's extractor needs librosa")


def edit_json(path, change):
    content = json.loads(path.read_text("utf-8")) if path.exists() else {}
    change(content)
    path.write_text(json.dumps(content), "utf-8")


def edit_tensors(folder, change):
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(tensors)
    path.unlink()
    save_file(tensors, path, {"format": "pt"})
