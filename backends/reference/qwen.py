"""Qwen3-ASR through its stock processor and `generate()`."""

from typing import Any

from torch import Tensor
from transformers import Qwen3ASRForConditionalGeneration, Qwen3ASRProcessor

from backends.checkpoint import Checkpoint
from backends.contract import Options, Samples
from backends.loading import load_model, load_part
from backends.reference.beam_search import BeamSearch


class QwenSearch(BeamSearch):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.model = load_model(Qwen3ASRForConditionalGeneration, checkpoint, options)
        self.processor = load_part(Qwen3ASRProcessor, checkpoint)
        self.language = options.language
        super().__init__(self.processor.tokenizer)

    def inputs(self, samples: Samples) -> dict[str, Any]:
        inputs = self.processor.apply_transcription_request(samples, language=self.language)
        return dict(inputs.to(self.model.device, self.model.dtype))

    def generate(self, samples: Samples, **settings: Any) -> Tensor:
        return self.model.generate(**self.inputs(samples), **settings)


load = QwenSearch
