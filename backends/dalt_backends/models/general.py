"""Any model of transformers, through its stock processor and forward pass, a clip at a time.

Most stock models let a batch's padding into their results. Nothing here changes the model, so it
also serves one that the caller holds and trains.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from dalt_backends.checkpoint import fetch_file
from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Options, Request, Samples, TextScore
from dalt_backends.errors import BackendError
from dalt_backends.families import any_ctc
from dalt_backends.loading import check_settings, load_model, load_part, reading

MIN_SAMPLES = SAMPLE_RATE // 10  # stock front ends fail on a clip shorter than their kernels

type Tokens = tuple[int, ...]


def load(checkpoint: Checkpoint, options: Options) -> "General":
    kind = GeneralCtc if checkpoint.family.is_ctc else GeneralDecoder
    return kind(checkpoint, options)


class General(ABC):
    model: Any
    tokenizer: Any

    def __init__(self, checkpoint: Checkpoint, extractor: Any) -> None:
        self.checkpoint = checkpoint
        check_settings(
            checkpoint, getattr(extractor, "__dict__", {}), {"sampling_rate": SAMPLE_RATE}
        )

    @abstractmethod
    def hear(self, clip: Samples, texts: Sequence[str]) -> list[TextScore | None]: ...

    @torch.no_grad()  # not inference mode: what a model caches there would break its training
    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        with _evaluating(self.model):
            return [
                self.hear(request.samples, request.texts)
                if len(request.samples) >= MIN_SAMPLES
                else [None] * len(request.texts)
                for request in requests
            ]

    def tokenize(self, text: str) -> Tokens:
        for written in (text, text.upper()):  # some vocabularies have only capitals
            ids = self.tokenizer.encode(
                written, add_special_tokens=False, split_special_tokens=True
            )
            if ids and self.tokenizer.unk_token_id not in ids:
                return tuple(ids)
        raise BackendError(
            f"{self.checkpoint.name} cannot write {text!r}. "
            "Spell the text another way, or leave this model out."
        )

    def send(self, inputs: Any) -> dict[str, Tensor]:
        batch = transformers.BatchFeature(dict(inputs), tensor_type="pt")
        return dict(batch.to(self.model.device, self.model.dtype))


class GeneralCtc(General):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.symbols = any_ctc.vocabulary(checkpoint, options.language)
        if checkpoint.held:
            self.model, processor = checkpoint.held
            self.extractor, self.tokenizer = processor.feature_extractor, processor.tokenizer
        else:
            self.model = load_ctc(checkpoint, options)
            self.extractor = load_part(transformers.AutoFeatureExtractor, checkpoint)
            if not self.symbols:
                self.tokenizer = load_part(transformers.AutoTokenizer, checkpoint)
        super().__init__(checkpoint, self.extractor)

    def hear(self, clip: Samples, texts: Sequence[str]) -> list[TextScore | None]:
        inputs = self.send(self.extractor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt"))
        logits = self.model(**inputs).logits[0]
        log_probs = logits[: count_frames(self.model, inputs)].float().log_softmax(-1).cpu()
        scores: list[TextScore | None] = []
        for tokens in map(self.tokenize, texts):
            lengths = torch.tensor(len(log_probs)), torch.tensor(len(tokens))
            blank = self.model.config.pad_token_id
            loss = functional.ctc_loss(log_probs, torch.tensor(tokens), *lengths, blank, "sum")
            scores.append(None if loss.isinf() else TextScore(tokens, (-loss.item(),), is_ctc=True))
        return scores

    def tokenize(self, text: str) -> Tokens:
        if self.symbols:
            return tuple(self.symbols[symbol] for symbol in text.split(" "))
        return super().tokenize(text)


def load_ctc(checkpoint: Checkpoint, options: Options) -> Any:
    model = load_model(transformers.AutoModelForCTC, checkpoint, options)
    if any_ctc.has_adapters(checkpoint):
        code = any_ctc.adapter_of(options.language)
        fetch_file(checkpoint, [f"adapter.{code}.safetensors", f"adapter.{code}.bin"])
        with reading(checkpoint):
            model.load_adapter(code)
    return model


def count_frames(model: Any, inputs: dict[str, Tensor]) -> int | None:
    """Some extractors pad even a single clip. transformers has no public count of the rest."""
    for name in ("_get_feat_extract_output_lengths", "_get_subsampling_output_length"):
        if "attention_mask" in inputs and hasattr(model, name):
            return int(getattr(model, name)(inputs["attention_mask"].sum(-1)))
    return None


class GeneralDecoder(General):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.model, self.processor = checkpoint.held or (
            load_model(transformers.AutoModelForSpeechSeq2Seq, checkpoint, options),
            load_part(transformers.AutoProcessor, checkpoint),
        )
        super().__init__(checkpoint, getattr(self.processor, "feature_extractor", None))
        self.language = options.language
        with reading(checkpoint):
            self.tokenizer = self.processor.tokenizer
            self.inputs(np.random.default_rng(0).normal(0, 0.05, SAMPLE_RATE).astype(np.float32))
            self.end = self.tokenizer.eos_token_id
            if self.end is None:
                self.end = int(np.ravel(self.model.generation_config.eos_token_id)[0])

    def inputs(self, clip: Samples) -> dict[str, Tensor]:
        family = self.checkpoint.family
        return self.send(family.inputs(self.checkpoint, self.processor, clip, self.language))

    def hear(self, clip: Samples, texts: Sequence[str]) -> list[TextScore | None]:
        inputs: dict[str, Any] = self.inputs(clip)
        if self.model.config.is_encoder_decoder:
            field, prompt = "decoder_input_ids", self._start(inputs.pop("decoder_input_ids", None))
            inputs.pop("decoder_attention_mask", None)
            inputs["encoder_outputs"] = self.model.get_encoder()(**inputs)
        else:
            field, prompt = "input_ids", inputs.pop("input_ids")[0].tolist()
            inputs.pop("attention_mask", None)
        scores: list[TextScore | None] = []
        for text in texts:
            tokens = [*self.tokenize(text), self.end]
            inputs[field] = torch.tensor([prompt + tokens[:-1]], device=self.model.device)
            logits = self.model(**inputs, use_cache=False).logits[0, -len(tokens) :]
            log_probs = logits.float().log_softmax(-1)[range(len(tokens)), tokens]
            scores.append(TextScore(tuple(tokens), tuple(log_probs.tolist())))
        return scores

    def _start(self, given: Tensor | None) -> list[int]:
        """The decoder's prompt, as `generate()` would complete it."""
        settings = self.model.generation_config
        start = settings.decoder_start_token_id
        start = settings.bos_token_id if start is None else start
        if given is None:
            return [token for token in (start, settings.forced_bos_token_id) if token is not None]
        prompt: list[int] = given[0].tolist()
        return prompt if start in (None, prompt[0]) else [start, *prompt]


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True
