"""Any other speech-to-text model, through `generate()`."""

from typing import Any

from backends.contract import Checkpoint, Options, Samples
from backends.loading import NEUTRAL_GENERATION
from backends.models.general import GeneralDecoder
from backends.reference.beam_search import BeamSearch


class GeneralSearch(BeamSearch):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.loaded = GeneralDecoder(checkpoint, options)
        self.model = self.loaded.model
        super().__init__(self.loaded.tokenizer, self.loaded.end)

    def inputs(self, samples: Samples) -> dict[str, Any]:
        # A checkpoint's own penalties are no part of the method.
        return self.loaded.inputs(samples) | NEUTRAL_GENERATION


load = GeneralSearch
