"""The published method for Whisper, with its own processor and `generate()`."""

from typing import Any

from transformers import WhisperForConditionalGeneration, WhisperProcessor

from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Options, Samples
from dalt_backends.families.whisper import is_multilingual
from dalt_backends.loading import load_model, load_part
from dalt_backends.reference.beam_search import BeamSearch


class WhisperSearch(BeamSearch):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.model = load_model(WhisperForConditionalGeneration, checkpoint, options)
        self.processor = load_part(WhisperProcessor, checkpoint)
        task = {"language": options.language, "task": "transcribe"}
        self.task = task if is_multilingual(checkpoint) else {}
        super().__init__(self.processor.tokenizer)

    def inputs(self, samples: Samples) -> dict[str, Any]:
        inputs = self.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        features = inputs.input_features.to(self.model.device, self.model.dtype)
        return {"input_features": features, **self.task}


load = WhisperSearch
