"""Cohere Transcribe: a FastConformer, and a decoder that attends to it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import CohereAsrForConditionalGeneration, TokenizersBackend
from transformers.audio_utils import mel_filter_bank

from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Options, Samples
from dalt_backends.layers.attention import additive, varying_lengths
from dalt_backends.layers.conformer import Conformer
from dalt_backends.layers.features import PREEMPHASIS, MelBank
from dalt_backends.layers.forced_choice import ForcedChoice, TokenRows
from dalt_backends.layers.kernels import pack_linears
from dalt_backends.loading import check_settings, load_model, load_part, token_ids

# The stock extractor's, which some versions of transformers cannot build without librosa.
N_FFT, WINDOW, HOP = 512, 400, 160
FEATURES = {"n_fft": N_FFT, "win_length": WINDOW, "hop_length": HOP, "preemphasis": PREEMPHASIS}
DITHER = 1e-5
PROMPT = (
    "▁ <|startofcontext|> <|startoftranscript|> <|emo:undefined|> <|{language}|> <|{language}|> "
    "<|pnc|> <|noitn|> <|notimestamp|> <|nodiarize|>"
)


def load(checkpoint: Checkpoint, options: Options) -> "Cohere":
    dither = read_dither(checkpoint)
    # Not the class that the checkpoint names, which is remote code.
    tokenizer = load_part(TokenizersBackend, checkpoint)
    prompt = token_ids(checkpoint, tokenizer, PROMPT.format(language=options.language).split())
    # generate() would put any other start token before the prompt.
    generation = checkpoint.read_json("generation_config.json")
    check_settings(checkpoint, generation, {"decoder_start_token_id": prompt[0]})
    model = load_model(CohereAsrForConditionalGeneration, checkpoint, options)
    return Cohere(model, tokenizer, prompt, dither)


def read_dither(checkpoint: Checkpoint) -> float:
    """The one setting of the features that may differ from the stock extractor's."""
    settings = checkpoint.feature_settings()
    check_settings(checkpoint, settings, FEATURES)
    return float(settings.get("dither", DITHER))


class Cohere(ForcedChoice):
    def __init__(self, model: Any, tokenizer: Any, prompt: list[int], dither: float) -> None:
        super().__init__(tokenizer, model.proj_out)
        self._prompt, self.dither = prompt, dither
        bank = _mel_bank(model.config.encoder_config.num_mel_bins, self.device)
        self.encoder, self.decoder = Conformer(model.model.encoder, bank), model.model.decoder
        self.min_samples = self.encoder.min_samples
        pack_linears(self.decoder)

    def prompt(self, n_samples: int) -> list[int]:
        return self._prompt

    @varying_lengths()
    def hidden_states(self, clips: Sequence[Samples], rows: TokenRows) -> Tensor:
        frames, is_frame = self.encoder([self._dithered(clip) for clip in clips])
        # With four dimensions, transformers takes a mask as it is and does not wait to read it.
        heard = additive(is_frame[:, None, None], self.dtype)
        return self.decoder(
            input_ids=rows.tokens,
            attention_mask=rows.mask,
            position_ids=rows.positions,
            encoder_hidden_states=frames,
            encoder_attention_mask=heard,
            use_cache=False,
        ).last_hidden_state

    def _dithered(self, clip: Samples) -> Samples:
        """The stock extractor's noise: drawn on the CPU, and seeded by the clip's length."""
        noise = torch.randn(len(clip), generator=torch.Generator().manual_seed(len(clip)))
        return clip + self.dither * noise.numpy()


def _mel_bank(n_bands: int, device: torch.device) -> MelBank:
    filters = mel_filter_bank(
        N_FFT // 2 + 1, n_bands, 0, SAMPLE_RATE / 2, SAMPLE_RATE, norm="slaney", mel_scale="slaney"
    )
    return MelBank(
        torch.tensor(filters.T, dtype=torch.float32, device=device),
        torch.hann_window(WINDOW, periodic=False, device=device),
        HOP,
    )
