"""The published method for Qwen3-ASR, with its own processor and `generate()`."""

from typing import Any

from transformers import Qwen3ASRForConditionalGeneration, Qwen3ASRProcessor

from dalt_backends.contract import Checkpoint, Options, Samples
from dalt_backends.loading import load_model, load_part
from dalt_backends.reference.beam_search import BeamSearch


class QwenSearch(BeamSearch):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.model = load_model(Qwen3ASRForConditionalGeneration, checkpoint, options)
        self.processor = load_part(Qwen3ASRProcessor, checkpoint)
        self.language = options.language
        super().__init__(self.processor.tokenizer)

    def inputs(self, samples: Samples) -> dict[str, Any]:
        inputs = self.processor.apply_transcription_request(samples, language=self.language)
        return dict(inputs.to(self.model.device, self.model.dtype))


load = QwenSearch
