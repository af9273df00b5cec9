"""The optimised backend for Cohere Transcribe: a FastConformer and a Transformer decoder."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import CohereAsrForConditionalGeneration, TokenizersBackend
from transformers.audio_utils import mel_filter_bank

from dalt_backends.contract import SAMPLE_RATE, Checkpoint, Options, Samples
from dalt_backends.layers.conformer import Conformer
from dalt_backends.layers.features import PREEMPHASIS, MelBank
from dalt_backends.layers.forced_choice import ForcedChoice, TokenRows
from dalt_backends.layers.kernels import additive_mask, pack_linears
from dalt_backends.loading import check_settings, load_model, load_part, token_ids

# The settings of Cohere's feature extractor are copied here, because some versions of transformers
# cannot build the extractor without librosa.
N_FFT, WINDOW, HOP = 512, 400, 160
FEATURES = {"n_fft": N_FFT, "win_length": WINDOW, "hop_length": HOP, "preemphasis": PREEMPHASIS}
DITHER = 1e-5
PROMPT = (
    "▁ <|startofcontext|> <|startoftranscript|> <|emo:undefined|> <|{language}|> <|{language}|> "
    "<|pnc|> <|noitn|> <|notimestamp|> <|nodiarize|>"
)


def load(checkpoint: Checkpoint, options: Options) -> "Cohere":
    dither = read_dither(checkpoint)
    # The tokenizer class that Cohere's checkpoint names is remote code, so the generic one is used.
    tokenizer = load_part(TokenizersBackend, checkpoint)
    prompt = token_ids(checkpoint, tokenizer, PROMPT.format(language=options.language).split())
    # Cohere's start token must be the prompt's first token. The study's call of `generate()` would
    # have put any other start token before the prompt.
    generation = checkpoint.read_json("generation_config.json")
    check_settings(checkpoint, generation, {"decoder_start_token_id": prompt[0]})
    model = load_model(CohereAsrForConditionalGeneration, checkpoint, options)
    return Cohere(model, tokenizer, prompt, dither)


def read_dither(checkpoint: Checkpoint) -> float:
    """Read how much dither noise Cohere adds, and refuse unusual feature settings."""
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

    def hidden_states(self, clips: Sequence[Samples], rows: TokenRows) -> Tensor:
        frames, is_frame = self.encoder([self._dithered(clip) for clip in clips])
        # Give the decoder a 4-D attention mask, which transformers uses unchanged. transformers
        # would inspect the values of a 2-D mask, which stalls a GPU.
        frame_mask = additive_mask(is_frame[:, None, None], self.dtype)
        return self.decoder(
            input_ids=rows.tokens,
            attention_mask=rows.mask,
            position_ids=rows.positions,
            encoder_hidden_states=frames,
            encoder_attention_mask=frame_mask,
            use_cache=False,
        ).last_hidden_state

    def _dithered(self, clip: Samples) -> Samples:
        """Add the faint noise that Cohere's extractor adds, seeded by the clip's length."""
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
