"""Granite Speech and Granite Speech Plus: a conformer and a Q-Former in front of Granite."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from transformers import AutoModelForSpeechSeq2Seq, GraniteSpeechProcessor

from dalt_backends.contract import Checkpoint, Options, Samples
from dalt_backends.errors import BackendError
from dalt_backends.layers.audio_prompt import AudioPrompt, Frame
from dalt_backends.layers.features import MelBank, floored_log_mel, prefix_mask
from dalt_backends.layers.kernels import pack_linears
from dalt_backends.loading import load_model, load_part
from dalt_backends.models.granite_encoder import encode


def load(checkpoint: Checkpoint, options: Options) -> "Granite":
    if checkpoint.read_json("config.json").get("has_lora_adapter", True):
        raise BackendError(
            f"{checkpoint.name} needs a LoRA adapter to hear speech, which is not supported. "
            "Choose Granite Speech 4.0 or later."
        )
    processor = load_part(GraniteSpeechProcessor, checkpoint)
    model = load_model(AutoModelForSpeechSeq2Seq, checkpoint, options)
    frame = Frame.around(model.config.audio_token_id, checkpoint, processor, options.language)
    # Before version 5.26, and so in the study, transformers left out the model's own divisor.
    divisor = 1.0 if options.as_published else model.config.text_config.logits_scaling
    return Granite(model, processor, frame, divisor)


class Granite(AudioPrompt):
    def __init__(self, model: Any, processor: Any, frame: Frame, logit_divisor: float) -> None:
        decoder = model.model.language_model  # applies the embedding multiplier itself
        super().__init__(processor.tokenizer, decoder, model.lm_head, frame, logit_divisor)
        self.encoder, self.projector = model.model.encoder, model.model.projector
        mel = processor.audio_processor.mel_filters
        self.bank = MelBank(
            mel.mel_scale.fb.T.to(self.device),
            mel.spectrogram.window.to(self.device),
            mel.hop_length,
        )
        self.min_samples = self.bank.n_fft // 2 + 1  # the STFT reflects this much of each end
        pack_linears(self.encoder)
        pack_linears(self.projector)

    def n_embeddings(self, n_samples: int) -> int:
        n_windows = math.ceil(self._n_frames(n_samples) // 2 / self.projector.window_size)
        return n_windows * self.projector.num_queries

    def embed(self, clips: Sequence[Samples]) -> Tensor:
        # The encoder reads frames in pairs. An odd last one only counts towards the mel floor.
        is_frame = prefix_mask([self._n_frames(len(clip)) for clip in clips], self.device, 2)
        mel = floored_log_mel(self.bank, clips, is_frame).to(self.dtype)
        pairs = mel.mT.unflatten(1, (-1, 2)).flatten(2)
        return self.projector(encode(self.encoder, pairs, is_frame[:, 1::2]))

    def _n_frames(self, n_samples: int) -> int:
        return n_samples // self.bank.hop + 1
