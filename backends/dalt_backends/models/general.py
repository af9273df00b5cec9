"""The backends for any model of transformers, through its own processor and forward pass.

They score one clip at a time, because most of these models let a batch's padding change their
results. They never alter a model, so they also serve one that the caller holds and trains.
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
from dalt_backends.contract import (
    SAMPLE_RATE,
    Checkpoint,
    Options,
    Request,
    Samples,
    TextScore,
    Tokens,
)
from dalt_backends.errors import BackendError
from dalt_backends.families import any_ctc
from dalt_backends.layers.kernels import without_cudnn_attention
from dalt_backends.loading import check_settings, load_model, load_part, reading

# Clips under 0.1 s get no scores, because some models' convolutions fail on them.
MIN_SAMPLES = SAMPLE_RATE // 10


def load(checkpoint: Checkpoint, options: Options) -> "General":
    if checkpoint.family.is_ctc:
        return GeneralCtc(checkpoint, options)
    return GeneralDecoder(checkpoint, options)


class General(ABC):
    model: Any
    tokenizer: Any

    def __init__(self, checkpoint: Checkpoint, extractor: Any) -> None:
        self.checkpoint = checkpoint
        check_settings(
            checkpoint, getattr(extractor, "__dict__", {}), {"sampling_rate": SAMPLE_RATE}
        )

    @abstractmethod
    def score_clip(self, clip: Samples, texts: Sequence[str]) -> list[TextScore | None]: ...

    # Score under `no_grad`, not in inference mode: tensors that a model caches in inference mode
    # would break its later training.
    @torch.no_grad()
    def score(self, requests: Sequence[Request]) -> list[list[TextScore | None]]:
        with _evaluating(self.model), without_cudnn_attention():
            return [
                self.score_clip(request.samples, request.texts)
                if len(request.samples) >= MIN_SAMPLES
                else [None] * len(request.texts)
                for request in requests
            ]

    def tokenize(self, text: str) -> Tokens:
        # Try the text in capitals too, because some vocabularies have no lower-case letters.
        for written in (text, text.upper()):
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
        if checkpoint.user_object:
            self.model, processor = checkpoint.user_object
            self.extractor, self.tokenizer = processor.feature_extractor, processor.tokenizer
        else:
            self.model = load_ctc(checkpoint, options)
            self.extractor = load_part(transformers.AutoFeatureExtractor, checkpoint)
            if not self.symbols:
                self.tokenizer = load_part(transformers.AutoTokenizer, checkpoint)
        super().__init__(checkpoint, self.extractor)

    def score_clip(self, clip: Samples, texts: Sequence[str]) -> list[TextScore | None]:
        inputs = self.send(self.extractor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt"))
        logits = self.model(**inputs).logits[0]
        log_probs = logits[: count_frames(self.model, inputs)].float().log_softmax(-1).cpu()
        scores: list[TextScore | None] = []
        for tokens in map(self.tokenize, texts):
            loss = functional.ctc_loss(
                log_probs,
                torch.tensor(tokens),
                input_lengths=torch.tensor(len(log_probs)),
                target_lengths=torch.tensor(len(tokens)),
                blank=self.model.config.pad_token_id,
                reduction="sum",
            )
            scores.append(None if loss.isinf() else TextScore(tokens, (-loss.item(),), is_ctc=True))
        return scores

    def tokenize(self, text: str) -> Tokens:
        if self.symbols:
            return tuple(self.symbols[symbol] for symbol in text.split(" "))
        return super().tokenize(text)


def load_ctc(checkpoint: Checkpoint, options: Options) -> Any:
    """A CTC model of transformers, with the language's adapter if it has adapters, as MMS does."""
    model = load_model(transformers.AutoModelForCTC, checkpoint, options)
    if any_ctc.has_adapters(checkpoint):
        code = any_ctc.adapter_of(options.language)
        fetch_file(checkpoint, [f"adapter.{code}.safetensors", f"adapter.{code}.bin"])
        with reading(checkpoint):
            model.load_adapter(code)
    return model


def count_frames(model: Any, inputs: dict[str, Tensor]) -> int | None:
    """How many of a CTC model's output frames are not padding, or None if all are the clip's.

    Some extractors pad even a single clip, and transformers has only private methods to count.
    """
    for name in ("_get_feat_extract_output_lengths", "_get_subsampling_output_length"):
        if "attention_mask" in inputs and hasattr(model, name):
            return int(getattr(model, name)(inputs["attention_mask"].sum(-1)))
    return None


class GeneralDecoder(General):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.model, self.processor = checkpoint.user_object or (
            load_model(transformers.AutoModelForSpeechSeq2Seq, checkpoint, options),
            load_part(transformers.AutoProcessor, checkpoint),
        )
        super().__init__(checkpoint, getattr(self.processor, "feature_extractor", None))
        self.language = options.language
        with reading(checkpoint):
            self.tokenizer = self.processor.tokenizer
            # A processor that cannot make inputs should fail now, while the model is being loaded.
            self.inputs(np.random.default_rng(0).normal(0, 0.05, SAMPLE_RATE).astype(np.float32))
            self.end = self.tokenizer.eos_token_id
            if self.end is None:
                self.end = int(np.ravel(self.model.generation_config.eos_token_id)[0])

    def inputs(self, clip: Samples) -> dict[str, Tensor]:
        family = self.checkpoint.family
        return self.send(family.inputs(self.checkpoint, self.processor, clip, self.language))

    def score_clip(self, clip: Samples, texts: Sequence[str]) -> list[TextScore | None]:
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
        """The decoder's prompt from the model's processor, with the start token put before it.

        transformers' `generate()` adds the start token in the same way.
        """
        settings = self.model.generation_config
        start = settings.decoder_start_token_id
        start = settings.bos_token_id if start is None else start
        if given is None:
            return [token for token in (start, settings.forced_bos_token_id) if token is not None]
        prompt: list[int] = given[0].tolist()
        return prompt if start in (None, prompt[0]) else [start, *prompt]


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Switch off dropout for a while, and then put each module back in the mode that it had."""
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True
