"""The published method for a speech-to-text model that has no optimised backend."""

from typing import Any

from dalt_backends.contract import Checkpoint, Options, Samples
from dalt_backends.loading import NEUTRAL_GENERATION
from dalt_backends.models.general import GeneralDecoder
from dalt_backends.reference.beam_search import BeamSearch


class GeneralSearch(BeamSearch):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.loaded = GeneralDecoder(checkpoint, options)
        self.model = self.loaded.model
        super().__init__(self.loaded.tokenizer, self.loaded.end)

    def inputs(self, samples: Samples) -> dict[str, Any]:
        # Override a checkpoint's length and repetition penalties, which the study's method does not
        # use.
        return self.loaded.inputs(samples) | NEUTRAL_GENERATION


load = GeneralSearch
