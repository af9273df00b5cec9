"""The published method for Cohere Transcribe, with transformers' own prompt and `generate()`.

The features are made here, because Cohere's extractor needs librosa in some transformers.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torchaudio.functional import melscale_fbanks
from transformers import BatchFeature, CohereAsrForConditionalGeneration, TokenizersBackend
from transformers.models.cohere_asr.processing_cohere_asr import CohereAsrProcessor

from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Options, Samples
from dalt_backends.loading import load_model, load_part
from dalt_backends.models.cohere import HOP, N_FFT, WINDOW, read_dither
from dalt_backends.reference import nemo_mel
from dalt_backends.reference.beam_search import BeamSearch


class CohereSearch(BeamSearch):
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.model = load_model(CohereAsrForConditionalGeneration, checkpoint, options)
        super().__init__(load_part(TokenizersBackend, checkpoint))
        # Cohere's processor needs only its tokenizer to build the prompt, so a stand-in that holds
        # the tokenizer is enough.
        processor = SimpleNamespace(tokenizer=self.tokenizer)
        self.prompt = CohereAsrProcessor.get_decoder_prompt_ids(processor, options.language)
        self.dither = read_dither(checkpoint)
        n_bands = self.model.config.encoder_config.num_mel_bins
        self.filters = melscale_fbanks(
            N_FFT // 2 + 1, 0, SAMPLE_RATE / 2, n_bands, SAMPLE_RATE, "slaney", "slaney"
        ).numpy()

    def inputs(self, samples: Samples) -> dict[str, Any]:
        noise = torch.randn(len(samples), generator=torch.Generator().manual_seed(len(samples)))
        dithered = samples + self.dither * noise.numpy()
        inputs = nemo_mel.features(dithered, self.filters.T, np.hanning(WINDOW), HOP)
        inputs["decoder_input_ids"] = torch.tensor([self.prompt])
        return dict(BatchFeature(inputs).to(self.model.device, self.model.dtype))


load = CohereSearch
